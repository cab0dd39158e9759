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
from app.formats.tables.layout import HEADER_WITHIN_ROWS, Record, fit, has_number, header_position, is_units
from app.formats.tables.splitting import split
from app.formats.tables.workbooks import Sheets, read_sheets
from app.formats.text import decode

_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\ufeff\u200b\u200e\u200f\x1a")
_RULED_LINE = re.compile(r"```\w*|[-=:–]*")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Table:
    """A table's cells as text. Rows are numbered as in a spreadsheet; `skipped` has (row number, why)."""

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
    """The table in a file or in pasted text. `expected` column names help to find the header and sheet."""
    expected = list(expected)
    if isinstance(source, str):
        limits.TABLE_BYTES.check(len(source), "Pasted text")
        return table_in("Pasted text", source, expected)
    name, data = source.name, source.read(limits.TABLE_BYTES)
    if data.startswith(b"PK\x03\x04"):
        return table_in(name, read_sheets(name, data), expected)
    if data.startswith(_OLD_EXCEL):
        cause = "It is an old or a password-protected Excel workbook."
        raise InputError(cause, "Save it as XLSX or CSV, without a password.", file=name)
    text = decode(data)
    if data and (not text or "\0" in text):
        raise InputError("It is neither a CSV file nor a workbook.", "Save it as XLSX or CSV.", file=name)
    return table_in(name, text, expected)


def table_in(name: str, content: str | Sheets, expected: Sequence[str]) -> Table:
    """The table in a file's text, or on the best of its sheets."""
    rows, delimiter = (
        split(name, content) if isinstance(content, str) else (_sheet(name, content, expected), "")
    )
    if delimiter == "," and _is_one_column(rows):
        rows, delimiter = [[",".join(cells)] for cells in rows], ""
    return _table(name, rows, expected, delimiter)


def _is_one_column(rows: list[list[str]]) -> bool:
    """Whether there is a single heading, and every comma under it is a decimal comma."""
    filled = filter(any, rows)
    heading = next(filled, [])
    is_heading = len(heading) == 1 and not has_number(heading)
    return is_heading and all(
        len(cells) == 1 or read_with(",".join(cells), ",") is not None for cells in filled
    )


def _sheet(name: str, sheets: Sheets, expected: Sequence[str]) -> list[list[str]]:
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
    return sheets[best[0]] if best else []


def _table(name: str, rows: list[list[str]], expected: Sequence[str], delimiter: str) -> Table:
    records, skipped = _records(rows)
    if not records:
        raise InputError("The table is empty.", "Give a header row, and a row for each case.", file=name)
    limits.TABLE_COLUMNS.check(max(len(cells) for _, cells in records), name)
    at, has_header = header_position(records, expected)
    header, body = records[at][1], records[at + has_header :]
    skipped += [(number, "It is above the header.") for number, _ in records[:at]]
    if has_header:
        skipped += [(number, "It repeats the header.") for number, cells in body if cells == header]
        body = [record for record in body if record[1] != header]
        if body and is_units(body[0][1]):
            header = list(map(_with_unit, header, body.pop(0)[1] + [""] * len(header)))
    else:
        header = [""] * max(len(cells) for _, cells in body)
    limits.TABLE_CELLS.check(len(header) * len(body), name)
    for number, cells in body:
        _check_width(name, number, cells, len(header), delimiter)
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


def _records(rows: list[list[str]]) -> tuple[list[Record], list[tuple[int, str]]]:
    """The rows that hold something, cleaned and numbered, and the ruled lines that were left out."""
    clean = lru_cache(typed=True)(_clean)  # equal cells share one string: most of a DVH table is 100 or 0
    records, skipped = [], []
    for number, cells in enumerate(rows, 1):
        cells[:] = map(clean, cells)
        if not all(map(_RULED_LINE.fullmatch, cells)):
            records.append((number, cells))
        elif any(cells):
            skipped.append((number, "It is only a ruled line."))
    return records, skipped


def _check_width(name: str, number: int, cells: list[str], width: int, delimiter: str) -> None:
    if any(cells[width:]):
        cause = f"Row {number} has more cells than the header, so its values can't be given their columns."
        remedy = "Give every column a heading. With decimal commas, separate the cells by semicolons."
        raise AmbiguousError(cause, remedy, file=name)
    if delimiter == " " and len(cells) < width:
        cause = f"Row {number} has fewer cells than the header, and spaces don't show which are missing."
        raise AmbiguousError(cause, "Separate the cells by tabs, commas or semicolons.", file=name)


def _with_unit(heading: str, below: str) -> str:
    unit = known_unit(below)
    return heading if unit in (None, split_unit(heading)[1]) else f"{heading} ({unit})"


def _clean(cell: str) -> str:
    if isinstance(cell, Exact):
        return cell
    cell = (cell if cell.isascii() and "\x1a" not in cell else cell.translate(_INVISIBLE)).strip()
    # ="00123" is how an export keeps Excel from dropping the zeros.
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell
