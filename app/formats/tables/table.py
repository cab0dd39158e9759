"""Tables as people save them: CSV in any dialect, XLSX, or text pasted from a spreadsheet."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from app.errors import AmbiguousError, InputError
from app.formats import limits
from app.formats.numbers import Exact, ambiguous_number, decimal_marks, read_with
from app.formats.sources import Source
from app.formats.tables.headings import known_unit, matching, split_unit
from app.formats.tables.layout import (
    HEADER_WITHIN_ROWS,
    Record,
    fit,
    has_number,
    header_position,
    is_units,
)
from app.formats.tables.splitting import split
from app.formats.tables.workbooks import read_sheets
from app.formats.text import decode

_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\ufeff\u200b\u200e\u200f\x1a")
_RULED_LINE = re.compile(r"```\w*|[-=:–]*")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Table:
    """`row_numbers` are as a spreadsheet shows them. `skipped` has (row number, why) for rows left out."""

    name: str
    columns: list[str]
    rows: list[list[str]]
    row_numbers: list[int]
    skipped: list[tuple[int, str]]
    has_header: bool = True
    delimiter: str = ""
    overheads: Sequence[str] = ()  # the row above the header, which may name groups of columns

    def column(self, name: str) -> int:
        found = matching(self.columns, name)
        if len(found) == 1:
            return found[0]
        if found:
            places = " and ".join(str(index + 1) for index in found)
            cause = f"Columns {places} could each be “{name}”."
            raise AmbiguousError(cause, "Rename or remove all but one.", file=self.name)
        remedy = f"Its columns are: {', '.join(self.columns)}." if self.has_header else "Add a header row."
        raise InputError(f"The table has no column “{name}”.", remedy, file=self.name)

    def unit(self, index: int) -> str | None:
        return split_unit(self.columns[index])[1]

    def numbers(self, index: int) -> list[float | InputError | None]:
        """For each row its number, None if the cell is blank, or the error that says why it isn't one."""
        texts = [self._bare(row[index], self.unit(index)) for row in self.rows]
        marks = decimal_marks(text for text in texts if not isinstance(text, Exact)) or self._decimal_marks
        marks = marks or self._usual_mark(texts)
        mark = next(iter(marks)) if len(marks) == 1 else None
        return [self._number(text, mark, row, index) if text else None for row, text in enumerate(texts)]

    def _number(self, text: str, mark: str | None, row: int, index: int) -> float | InputError:
        mark = "." if isinstance(text, Exact) else mark
        if mark and (value := read_with(text, mark)) is not None:
            return value
        readings = {read_with(text, mark) for mark in ".,"} - {None}
        if len(readings) == 1:
            return readings.pop() or 0.0
        fault: InputError = InputError(
            f"“{text[:40]}” is not a number.", "Correct it, or leave the cell empty."
        )
        if readings:
            fault = ambiguous_number(text)
        where = f"Row {self.row_numbers[row]}, column “{self.columns[index]}”"
        return type(fault)(f"{where}: {fault.cause}", fault.remedy, file=self.name)

    @staticmethod
    def _bare(text: str, unit: str | None) -> str:
        """Without a unit that says no more than the heading, or the apostrophe that keeps a cell as text."""
        if text[-1:].isdigit() and text[0] != "'":
            return text
        found = re.fullmatch(r"'?(.*\d) ?(\D*3?)", text[:100])
        if found and (not found[2] or (known_unit(found[2]) or "?") == (unit or "%")):
            return type(text)(found[1])
        return text

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return decimal_marks(cell for row in self.rows for cell in row if not isinstance(cell, Exact))

    def _usual_mark(self, texts: list[str]) -> set[str]:
        """With no other sign, semicolons go with decimal commas. Numbers such as 987 cast doubt on either."""
        commas = sum("," in text for text in texts)
        in_hundreds = any(len(text) == 3 and text.isdigit() for text in texts)
        if self.delimiter == ";":
            return {","} if commas > 2 and not in_hundreds and "." not in "".join(texts) else set()
        return {"."} if not commas and (self.delimiter == "," or not in_hundreds) else set()


def read_table(source: Source | str, expected: Iterable[str] = ()) -> Table:
    """`source` is a file, or pasted text. `expected` column names help to find the header and the sheet."""
    expected = list(expected)
    if isinstance(source, str):
        limits.TABLE_BYTES.check(len(source), "Pasted text")
        return _from_text("Pasted text", source, expected)
    data = source.read(limits.TABLE_BYTES)
    if data.startswith(b"PK\x03\x04"):
        return _from_workbook(source.name, data, expected)
    if data.startswith(_OLD_EXCEL):
        cause = "It is an old or a password-protected Excel workbook."
        raise InputError(cause, "Save it as XLSX or CSV, without a password.", file=source.name)
    text = decode(data)
    if data and (not text or "\0" in text):
        raise InputError(
            "It is neither a CSV file nor a workbook.", "Save it as XLSX or CSV.", file=source.name
        )
    return _from_text(source.name, text, expected)


def _from_text(name: str, text: str, expected: list[str]) -> Table:
    rows, delimiter = split(name, text)
    return _table(name, rows, expected, delimiter)


def _from_workbook(name: str, data: bytes, expected: list[str]) -> Table:
    sheets = read_sheets(name, data)
    rank = {
        title: (
            max((fit(row, expected) for row in rows[:HEADER_WITHIN_ROWS]), default=0),
            sum(map(has_number, rows)) > 1,
            any(map(any, rows)),
        )
        for title, rows in sheets.items()
    }
    best = [title for title in rank if rank[title] == max(rank.values()) and any(rank[title])]
    if len(best) > 1:
        cause = f"The sheets {', '.join(f'“{title}”' for title in best)} could each be the table."
        raise AmbiguousError(cause, "Hide the others, or save the one that you need as CSV.", file=name)
    return _table(name, sheets[best[0]] if best else [], expected, "")


def _table(name: str, rows: list[list[str]], expected: list[str], delimiter: str) -> Table:
    for cells in rows:
        cells[:] = map(_clean, cells)
    records = [(number, cells) for number, cells in enumerate(rows, 1) if any(cells)]
    ruled = {number for number, cells in records if all(map(_RULED_LINE.fullmatch, cells))}
    records = [record for record in records if record[0] not in ruled]
    if not records:
        raise InputError("The table is empty.", "Give a header row, and a row for each case.", file=name)
    limits.TABLE_COLUMNS.check(max(len(cells) for _, cells in records), name)
    at, has_header = header_position(records, expected)
    skipped = [(number, "It is above the header.") for number, _ in records[:at]]
    skipped += [(number, "It is only a ruled line.") for number in ruled]
    header, body = records[at][1], records[at + has_header :]
    if at and not has_header and delimiter == "," and all(map(_may_be_decimal, body)):
        cause = "It could be one column with decimal commas, or two columns without a header."
        raise AmbiguousError(cause, "Give each column a heading, with semicolons between them.", file=name)
    if not has_header:
        header = [""] * max(len(cells) for _, cells in body)
    elif body and is_units(body[0][1]):
        units = body.pop(0)[1] + [""] * len(header)
        header = [_with_unit(heading, known_unit(unit)) for heading, unit in zip(header, units, strict=False)]
    limits.TABLE_CELLS.check(len(header) * len(body), name)
    skipped += [
        (number, "It repeats the header.") for number, cells in body if cells == records[at][1] and has_header
    ]
    body = [record for record in body if not has_header or record[1] != records[at][1]]
    for number, cells in body:
        if any(cells[len(header) :]):
            raise AmbiguousError(
                f"Row {number} has more cells than the header, so its values can't be given their columns.",
                "Give every column a heading. With decimal commas, separate the cells by semicolons.",
                file=name,
            )
        if delimiter == " " and len(cells) < len(header):
            cause = f"Row {number} has fewer cells than the header, and spaces don't show which are missing."
            raise AmbiguousError(cause, "Separate the cells by tabs, commas or semicolons.", file=name)
        cells += [""] * (len(header) - len(cells))
    kept = [i for i, heading in enumerate(header) if heading or any(cells[i] for _, cells in body)]
    above = (records[at - 1][1] if at and has_header else []) + [""] * len(header)
    for _, cells in body:
        cells[:] = [cells[index] for index in kept]
    return Table(
        name,
        [" ".join(header[index][:200].split()) or f"Column {index + 1}" for index in kept],
        [cells for _, cells in body],
        [number for number, _ in body],
        sorted(skipped),
        has_header,
        delimiter,
        [above[index] for index in kept],
    )


def _may_be_decimal(record: Record) -> bool:
    return len(record[1]) <= 2 and all(cell.lstrip("-").isdigit() for cell in record[1])


def _with_unit(heading: str, unit: str | None) -> str:
    return heading if unit in (None, split_unit(heading)[1]) else f"{heading} ({unit})"


def _clean(cell: str) -> str:
    if isinstance(cell, Exact):
        return cell
    cell = (cell if cell.isascii() and "\x1a" not in cell else cell.translate(_INVISIBLE)).strip()
    # ="00123" is how an export keeps Excel from dropping the zeros.
    cell = cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell
    return _shared(cell) if len(cell) < 12 else cell


@lru_cache(maxsize=1024)
def _shared(cell: str) -> str:
    """One string for equal cells, since most of a DVH table is 100 or 0."""
    return cell
