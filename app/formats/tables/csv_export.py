"""CSV that a spreadsheet opens as it was meant: UTF-8, and no cell that runs as a formula."""

import csv
import io
import math
from collections.abc import Iterable
from itertools import chain

from app.formats.numbers import read_with

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def write_csv(header: Iterable[object], rows: Iterable[Iterable[object]]) -> bytes:
    """A CSV file, with empty cells for None and NaN. Its byte-order mark makes Excel read UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in chain([header], rows))
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(value)
    runs = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if runs and read_with(text, ".") is None else text
