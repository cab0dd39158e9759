"""Tables as people save them: CSV in any dialect, XLSX, or text pasted from a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from app.errors import AmbiguousError, InputError
from app.formats import limits
from app.formats.headings import known_unit, matching, split_unit
from app.formats.numbers import Exact, ambiguous_number, decimal_marks, read_with
from app.formats.sources import Source

_DELIMITERS = [",", ";", "\t", "|"]
_HEADER_WITHIN_ROWS = 50
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\ufeff\u200b\u200e\u200f\x1a")
_RULED_LINE = re.compile(r"```\w*|[-=:]{3,}|")
_SPACES = re.compile(r"(?<! ) ++(?![(\[])")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"

Record = tuple[int, list[str]]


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
        if not marks and self._point_is_decimal(texts):
            marks = {"."}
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

    def _point_is_decimal(self, texts: list[str]) -> bool:
        """With no other sign, 1.234 is in doubt only in a semicolon file or beside numbers such as 987."""
        if any("," in text for text in texts):
            return False
        in_hundreds = any(len(text) == 3 and text.isdigit() for text in texts)
        return self.delimiter == "," or not (self.delimiter == ";" or in_hundreds)


def read_table(source: Source | str, expected: Iterable[str] = (), *, sheet: str | None = None) -> Table:
    """`source` is a file, or pasted text. `expected` column names help to find the header and the sheet."""
    expected = list(expected)
    if isinstance(source, str):
        limits.TABLE_BYTES.check(len(source), "Pasted text")
        return _from_text("Pasted text", source, expected)
    data = source.read(limits.TABLE_BYTES)
    if data.startswith(b"PK\x03\x04"):
        return _from_workbook(source.name, data, expected, sheet)
    if data.startswith(_OLD_EXCEL):
        cause = "It is an old or a password-protected Excel workbook."
        raise InputError(cause, "Save it as XLSX or CSV, without a password.", file=source.name)
    from app.formats.text import decode

    text = decode(data)
    if data and (not text or "\0" in text):
        raise InputError(
            "It is neither a CSV file nor a workbook.", "Save it as XLSX or CSV.", file=source.name
        )
    return _from_text(source.name, text, expected)


def _from_text(name: str, text: str, expected: list[str]) -> Table:
    delimiter = _delimiter(text)
    limits.TABLE_CELLS.check(text.count(delimiter) + max(text.count("\n"), text.count("\r")), name)
    if delimiter == " ":
        return _table(name, [_SPACES.split(line.strip()) for line in text.splitlines()], expected, delimiter)
    rows: list[list[str]] = []
    try:
        rows.extend(
            csv.reader(
                io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=delimiter != "\t"
            )
        )
    except csv.Error:
        rows.append(['"\n' * 2])
    if rows and text.count('"') % 2 and any("\n" in cell for cell in rows[-1]):
        cause = f"Row {len(rows)} opens a quotation mark that is never closed."
        raise InputError(cause, "Close it or remove it.", file=name)
    return _table(name, rows, expected, delimiter)


def _delimiter(text: str) -> str:
    lines = [line.strip(" ")[:500] for line in text[:200_000].splitlines() if line.strip()][:100]
    if not any(sign in line for line in lines for sign in "\t;|"):
        # Only numbers tell these two layouts from ordinary cells, and CleverCSV doesn't look at them.
        words = [_SPACES.split(line) for line in lines]
        spaced = all(len(row) == len(words[0]) > 1 and not row[0].endswith(",") for row in words)
        if (
            spaced
            and all(_is_number(row[-1]) for row in words[1:])
            and not re.search(r"\D,|,\D", "".join(lines))
        ):
            return " "
        if not lines or ("," not in lines[0] and all(map(_is_number, lines[1:]))):
            return "\t"
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(lines), delimiters=_DELIMITERS)
    return dialect.delimiter if dialect and dialect.delimiter in _DELIMITERS else "\t"


def _from_workbook(name: str, data: bytes, expected: list[str], sheet: str | None) -> Table:
    from app.formats.workbooks import read_sheets

    sheets = read_sheets(name, data)
    if sheet is not None and sheet not in sheets:
        raise InputError(f"There is no sheet “{sheet}”.", f"Choose one of: {', '.join(sheets)}.", file=name)
    fit = {
        title: (
            max((_fit(row, expected) for row in rows[:_HEADER_WITHIN_ROWS]), default=0),
            sum(map(_has_number, rows)) > 1,
            any(map(any, rows)),
        )
        for title, rows in sheets.items()
        if sheet in (None, title)
    }
    best = [title for title in fit if fit[title] == max(fit.values()) and any(fit[title])]
    if len(best) > 1:
        cause = f"The sheets {', '.join(f'“{title}”' for title in best)} could each be the table."
        raise AmbiguousError(cause, "Hide the others, or save the one that you need as CSV.", file=name)
    return _table(name, sheets[best[0]] if best else [], expected, "")


def _table(name: str, rows: list[list[str]], expected: list[str], delimiter: str) -> Table:
    records = [
        (number, cells) for number, row in enumerate(rows, 1) if any(cells := [_clean(c) for c in row])
    ]
    records = [record for record in records if not all(map(_RULED_LINE.fullmatch, record[1]))]
    if not records:
        raise InputError("The table is empty.", "Give a header row, and a row for each case.", file=name)
    limits.TABLE_COLUMNS.check(max(len(cells) for _, cells in records), name)
    at, has_header = _header_position(records, expected)
    skipped = [(number, "It is above the header.") for number, _ in records[:at]]
    header, body = records[at][1], records[at + has_header :]
    if not has_header:
        header = [""] * max(len(cells) for _, cells in body)
    elif body and _is_units(body[0][1]):
        units = body.pop(0)[1] + [""] * len(header)
        header = [
            f"{h} ({known_unit(unit)})" if known_unit(unit) else h
            for h, unit in zip(header, units, strict=False)
        ]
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
        cells += [""] * (len(header) - len(cells))
    kept = [i for i, heading in enumerate(header) if heading or any(cells[i] for _, cells in body)]
    return Table(
        name,
        [" ".join(header[index][:200].split()) or f"Column {index + 1}" for index in kept],
        [[cells[index] for index in kept] for _, cells in body],
        [number for number, _ in body],
        skipped,
        has_header,
        delimiter,
    )


def _header_position(records: list[Record], expected: list[str]) -> tuple[int, bool]:
    """Where the table starts, and whether that row is a header."""
    top = [cells for _, cells in records[:_HEADER_WITHIN_ROWS]]
    filled = [sum(map(bool, cells)) for cells in top]
    usual = max(Counter(filled).items(), key=lambda pair: pair[0] * pair[1])[0]
    fits = [(_fit(cells, expected), count) for cells, count in zip(top, filled, strict=True)]
    at = fits.index(max(fits))
    # A title such as "Patient: all" can hold an expected word too.
    if fits[at][0] > 1 or (fits[at][0] and filled[at] >= usual):
        return at, True
    first_data = next(
        (i for i, cells in enumerate(top) if _has_number(cells) and filled[i] >= usual), len(top)
    )
    headers = [i for i in range(first_data) if not _has_number(top[i]) and not _is_units(top[i])]
    # A table's first heading is often left blank.
    headers = [i for i in headers if filled[i] >= max(usual - 1, min(usual, 2))]
    # A header that is narrower than its rows is a fault to report, not a title to pass over.
    above = first_data - 1
    if not headers and above >= 0 and filled[above] > 1 and not _has_number(top[above]):
        return above, True
    if not headers:
        return next((i for i, count in enumerate(filled) if count >= min(usual, 2)), 0), False
    # Of equally wide rows of text, the first is the header and the others are rows without values.
    return max(headers, key=lambda i: (filled[i], i if usual == 1 else -i)), True


def _fit(cells: list[str], expected: list[str]) -> int:
    texts = (
        [cell[:200] for cell in cells[:500] if cell] if expected and sum(map(_is_number, cells)) < 3 else []
    )
    return len({index for name in expected for index in matching(texts, name)}) if texts else 0


def _is_number(cell: str) -> bool:
    return any(read_with(cell.removesuffix("%"), mark) is not None for mark in ".,")


def _has_number(cells: list[str]) -> bool:
    return any(map(_is_number, cells))


def _is_units(cells: list[str]) -> bool:
    units = [known_unit(cell) for cell in cells if cell.strip("-–[]()")]
    return bool(units) and all(units)


def _clean(cell: str) -> str:
    if isinstance(cell, Exact):
        return cell
    cell = (cell if cell.isascii() and "\x1a" not in cell else cell.translate(_INVISIBLE)).strip()
    # ="00123" is how an export keeps Excel from dropping the zeros.
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell
