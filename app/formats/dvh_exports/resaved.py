"""A planning system's text after a spreadsheet has opened and saved it."""

import csv
import re
from collections.abc import Iterable

_SAMPLE = 8000
_QUOTED_LINE = re.compile(r'(?m)^"(.*)"$')


def as_exported(text: str) -> str:
    """With spaces between the values of a row, and no quotation marks around a line."""
    if separator := _separator(text):
        try:
            return from_rows(csv.reader(text.split("\n"), delimiter=separator))
        except csv.Error:
            return text
    return _QUOTED_LINE.sub(r"\1", text) if '"' in text else text


def from_rows(rows: Iterable[list[str]]) -> str:
    return "\n".join(" ".join(filter(None, map(str.strip, row))) for row in rows)


def _separator(text: str) -> str | None:
    """The systems put tabs or several spaces between values, so a row without those has another separator."""
    lines = [line[:200] for line in text[:_SAMPLE].split("\n")]
    rows = [line for line in lines if ":" not in line and line.rstrip(',;" ')[-1:].isdigit()]
    for sign in ";,":
        separated = [
            row for row in rows if sign in row and not re.search(r"\t|\d  +\d|^[\d,]+ [\d, ]+$", row)
        ]
        if 2 * len(separated) > len(rows):
            return sign
    return None
