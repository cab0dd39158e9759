"""XLSX sheets as rows of text, as a spreadsheet shows them."""

import datetime
import io
import re
import warnings
import zipfile
from itertools import islice
from typing import Any

from app.errors import InputError
from app.formats import limits
from app.formats.numbers import Exact

Sheets = dict[str, list[list[str]]]
_LITERALS = re.compile(r'"[^"]*"|[\\_*].')
warnings.filterwarnings("ignore", module="openpyxl")  # about features that reading values doesn't need


def read_sheets(name: str, data: bytes, first_rows: int | None = None) -> Sheets:
    """The rows of each visible sheet, from its cell A1: all of them, or only the first."""
    from openpyxl import load_workbook  # slow to load, and most tables are text

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.WORKBOOK_BYTES.check(sum(entry.file_size for entry in archive.infolist()), name)
        workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: _rows(name, sheet, first_rows) for sheet in visible}
    except InputError:
        raise
    except Exception:  # A damaged workbook fails in the zip, in the XML or in any of openpyxl's checks.
        cause = "It can't be read as an XLSX workbook."
        raise InputError(cause, "Save it as XLSX or CSV.", file=name) from None


def _rows(name: str, sheet: Any, first_rows: int | None) -> list[list[str]]:
    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut the table short.
    rows: list[list[str]] = []
    cells_read = 0
    for number, cells in enumerate(islice(sheet.iter_rows(), first_rows), 1):
        limits.SHEET_ROWS.check(number, name)
        if not cells:
            continue
        cells_read += len(cells)
        limits.TABLE_CELLS.check(cells_read, name)
        texts = [_text(cell) for cell in cells]
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            limits.TABLE_CELLS.check(number * len(texts), name)
            rows += [*([] for _ in range(len(rows) + 1, number)), texts]
    width = max(map(len, rows), default=0)
    limits.TABLE_CELLS.check(len(rows) * width, name)
    return [row + [""] * (width - len(row)) for row in rows]


def _text(cell: Any) -> str:
    """A cell's value, with the two formats that change what a number means: percentages and padded IDs."""
    value = cell.value
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    shown_as = _LITERALS.sub("", cell.number_format or "")
    if "%" in shown_as:
        return Exact(f"{value * 100:.15g}%")
    return Exact(f"{value:.15g}".zfill(0 if shown_as.strip("0") else len(shown_as)))
