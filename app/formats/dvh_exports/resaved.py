"""A planning system's text as it was exported, even after a spreadsheet has opened and saved it."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from app.formats.tables.splitting import find_delimiter
from app.formats.tables.workbooks import Sheets

_SAMPLE = 8000
_PADDING = re.compile(r"\s{2,}")
_QUOTED_LINE = re.compile(r'(?m)^"(.*)"$')


def as_exported(content: str | Sheets) -> str:
    """The text, with spaces between the values of a row, and no quotation marks around a line."""
    if not isinstance(content, str):
        return _from_rows(chain(*content.values()))
    text = re.sub(r"\r\n?", "\n", content).replace("\ufeff", "").replace("\xa0", " ").rstrip("\x1a")
    if separator := _separator(text):
        with suppress(csv.Error):
            return _from_rows(csv.reader(text.split("\n"), delimiter=separator))
    return _QUOTED_LINE.sub(r"\1", text)


def _from_rows(rows: Iterable[list[str]]) -> str:
    return "\n".join(" ".join(filter(None, map(str.strip, row))) for row in rows)


def _separator(text: str) -> str | None:
    """The comma or semicolon between the values of its rows. The systems themselves use tabs or spaces."""
    lines = [line[:200].strip() for line in text[:_SAMPLE].split("\n")]
    rows = [
        _PADDING.sub("\t", line) for line in lines if ":" not in line and line.rstrip(',;"')[-1:].isdigit()
    ]
    delimiter = find_delimiter(rows[:30]) if rows else None
    return delimiter if delimiter in (",", ";") else None
