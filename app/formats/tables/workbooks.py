"""XLSX sheets as rows of text."""

import datetime
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError

from app.errors import InputError
from app.formats import limits
from app.formats.numbers import Exact
from app.formats.sources import ZIP_FAULTS

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERALS = re.compile(r'"[^"]*"|[\\_*].')
_REFERENCE = re.compile(r"([A-Z]{1,7})(\d{1,9})")

Place = tuple[int, int]


def read_sheets(name: str, data: bytes) -> dict[str, list[list[str]]]:
    """Each visible sheet, from its cell A1."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.WORKBOOK_BYTES.check(sum(entry.file_size for entry in archive.infolist()), name)
            formats = _number_formats(archive)
            shown = {sheet: _survey(name, archive, path, formats) for sheet, path in _visible_sheets(archive)}
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            return {sheet: _rows(workbook, sheet, formatted) for sheet, formatted in shown.items()}
    except (*ZIP_FAULTS, CalamineError, ElementTree.ParseError, LookupError, RuntimeError):
        raise InputError(
            "It can't be read as an XLSX workbook.", "Save it as XLSX or CSV.", file=name
        ) from None


def _rows(workbook: CalamineWorkbook, name: str, formatted: dict[Place, str]) -> list[list[str]]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [
        [_text(value, formatted.get((row, column), "")) for column, value in enumerate(values)]
        for row, values in enumerate(rows)
    ]


def _visible_sheets(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = targets[{key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]]
        if sheet.get("state", "visible") == "visible" and "chartsheet" not in target:
            yield sheet.get("name", ""), posixpath.join("/xl", target).lstrip("/")


def _number_formats(archive: zipfile.ZipFile) -> dict[str | None, str]:
    """By style number, the formats that change what a number means: percentages and zero-padded IDs."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = (
        _LITERALS.sub("", (codes | _BUILT_IN_FORMATS).get(style.get("numFmtId"), ""))
        for style in styles.iterfind("{*}cellXfs/{*}xf")
    )
    return {str(number): code for number, code in enumerate(used) if re.search("%|^00+$", code)}


def _survey(
    name: str, archive: zipfile.ZipFile, path: str, formats: dict[str | None, str]
) -> dict[Place, str]:
    """The cells with one of `formats`. It also bounds the sheet, which calamine allocates whole."""
    formatted, row, rows, columns = {}, 0, 0, 0
    with archive.open(path) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.rpartition("}")[2] != "row":
                continue
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                column += 1
                if reference := _REFERENCE.fullmatch(cell.get("r", "").upper()):
                    column = sum((ord(c) - 64) * 26**power for power, c in enumerate(reference[1][::-1]))
                    row = int(reference[2])
                if len(cell):
                    rows, columns = max(rows, row), max(columns, column)
                    if code := formats.get(cell.get("s")):
                        formatted[row - 1, column - 1] = code
            limits.TABLE_CELLS.check(rows * columns, name)
            element.clear()
    return formatted


def _text(value: object, number_format: str) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if "%" in number_format:
        return Exact(f"{value * 100:.15g}%")
    return Exact(f"{value:.15g}".zfill(len(number_format)))
