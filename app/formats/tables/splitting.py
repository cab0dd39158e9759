"""Splitting text into rows of cells."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice

from app.errors import AmbiguousError, InputError
from app.formats import limits

_DELIMITERS = (",", ";", "\t", "|", " ")
_SAMPLE_LINES, _SAMPLE_WIDTH = 60, 500
_SPACES = re.compile(r"(?<! ) ++(?![(\[])")  # but not those before a heading's unit


def find_delimiter(lines: Sequence[str]) -> str | None:
    """What separates the cells of these lines: empty for a single column, and None if it is undecidable."""
    from clevercsv import Detector  # slow to load, and DICOM files don't need it

    sample = "\n".join(line[:_SAMPLE_WIDTH] for line in lines).replace("\0", "")  # it can't parse a NUL
    dialect = Detector().detect(sample, delimiters=_DELIMITERS)
    return dialect.delimiter if dialect else None


def split(name: str, text: str) -> tuple[list[list[str]], str]:
    """The rows of a table, and its delimiter."""
    filled = (line.strip(" \n") for line in io.StringIO(text, newline=None) if line.strip())
    delimiter = find_delimiter(list(islice(filled, _SAMPLE_LINES))) if text.strip() else ""
    if delimiter is None:
        remedy = "Save it as XLSX, or with tabs or semicolons between the cells."
        raise AmbiguousError("It isn't clear what separates its cells.", remedy, file=name)
    delimiter = delimiter or "\t"
    limits.TABLE_CELLS.check(text.count(delimiter) + max(text.count("\n"), text.count("\r")), name)
    if delimiter == " ":
        return [_SPACES.split(line.strip()) for line in io.StringIO(text, newline=None)], delimiter
    rows = _cells(name, text, delimiter, strict=False)
    # A stray quotation mark makes one cell of all the rows up to the next.
    if '"' in text and any("\n" in cell for row in rows for cell in row):
        _cells(name, text, delimiter, strict=True)
    return rows, delimiter


def _cells(name: str, text: str, delimiter: str, *, strict: bool) -> list[list[str]]:
    rows: list[list[str]] = []
    lines = io.StringIO(text, newline=None)
    try:
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=strict))
    except csv.Error:
        fault = "" if strict else "has a cell far too long for a table, or "
        cause = f"Row {len(rows) + 1} {fault}opens a quotation mark that is never closed."
        raise InputError(cause, "Correct it.", file=name) from None
    return rows
