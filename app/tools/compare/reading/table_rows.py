"""From a table, pasted or saved, to a study's rows. A row that can't be used is listed with why."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from app.errors import AmbiguousError, InputError
from app.formats.limits import Limit
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.formats.tables.headings import known_unit, split_unit
from app.formats.tables.roles import is_summary, may_be_summary
from app.formats.tables.table import Table, read_table
from app.notices import Notice
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.study import LeftOut, Origin, shortened
from app.toolkit.models.units import factor
from app.tools.compare.reading.table_columns import (
    Layout,
    group_like,
    lay_out,
    named_like,
    require_no_patients,
)
from app.tools.compare.schemas import LARGEST_VALUE, LONGEST_NAME, MOST_PAIRS, Columns, Pair, PairedRows

SUMMARY_ROW = "It is a summary of other rows."
_ROWS = Limit(MOST_PAIRS, "rows", "Split the table.")


def open_table(source: Source, chosen: Columns) -> Table:
    table = read_table(
        source, [name for name in (chosen.a, chosen.b, chosen.patient, *(chosen.by or ())) if name]
    )
    _ROWS.check(len(table.rows), source.name)
    return table


def is_simulated(table: Table) -> bool:
    marks = (row[index].strip().casefold() for index in named_like(table, "simulated") for row in table.rows)
    return any(mark not in ("", "0", "false", "no") for mark in marks)


def table_rows(source: Source, table: Table, chosen: Columns) -> PairedRows:
    layout = lay_out(table, chosen)
    if layout.patient is None and not chosen.patient:
        require_no_patients(table, layout)
    unit, scale = _unit(table, layout, chosen.unit)
    summaries = _summary_rows(table, layout)
    table, filled = _filled_down(table, layout, summaries)
    found = list(_read(table, layout, summaries, unit, scale))
    pairs = [each for each in found if isinstance(each, Pair)]
    left_out = [each for each in found if isinstance(each, LeftOut)]
    if not pairs:
        first = f" {left_out[0].where}: {left_out[0].why}" if left_out else ""
        remedy = "Each row needs a number for both methods."
        raise InputError(f"The table has no pair of numbers.{first}", remedy, file=source.name)
    labels = [_label(table, index) for index in (layout.a, layout.b)]
    distinct = all(labels) and labels[0] != labels[1]
    values = {
        "pairs": pairs,
        "left_out": left_out,
        "a_label": labels[0] if distinct else "A",
        "b_label": labels[1] if distinct else "B",
        "group_columns": list(layout.by.values()),
        "patient_column": chosen.patient if layout.patient is None else table.columns[layout.patient],
        "notices": [*filled, *_notices(table, layout, chosen, scale)],
        "origins": [Origin.of(source)],
        "simulated": is_simulated(table),
    }
    return validate(PairedRows, values)


def _tidy(text: str) -> str:
    return shortened(" ".join(unicodedata.normalize("NFKC", text).split()), LONGEST_NAME)


def _label(table: Table, index: int) -> str:
    """The header without its unit."""
    name = table.columns[index] if table.has_header else ""
    return _tidy(split_unit(name)[0] if _header_unit(table, index) else name)


def _header_unit(table: Table, index: int) -> str:
    """The unit in a heading's brackets, unless they hold something else, as in “Dose (AAA)”."""
    return known_unit(table.unit(index) or "") or ""


def _unit(table: Table, layout: Layout, typed: str) -> tuple[str, float]:
    """B's unit, and what turns A's values into it."""
    unit_a, unit_b = _header_unit(table, layout.a), _header_unit(table, layout.b)
    scale = factor(unit_a, unit_b) if unit_a and unit_b else 1
    if scale is None:
        raise InputError(
            f"A is in {unit_a} and B is in {unit_b}.", "Choose two columns of the same quantity.", field="b"
        )
    return unit_b or unit_a or typed, scale


def _summary_rows(table: Table, layout: Layout) -> set[int]:
    """The numbers of the rows that sum up others.

    “Mean” and “Lung total” are also a metric and a structure, so they count only as a patient or beam.
    """
    columns = [i for i in (layout.patient, layout.item) if i is not None and i not in layout.by]
    # In a row that names neither, the label is in the first column.
    first = [] if 0 in (*layout.by, *group_like(table)) else [0]
    cells = [{row[i] for i in columns if row[i]} or {row[i] for i in first} for row in table.rows]
    labels = set[str]().union(*cells)
    marks = set(filter(is_summary, labels))
    unsure = set(filter(may_be_summary, labels)) - marks
    # “SD” or “Max” is a patient if its row names a beam, or if no other such label goes with it.
    if not (marks or len(unsure) > 1 or any(own & unsure for own in cells[-1:])):
        unsure = set()
    found = set(_totals(table, layout))
    for number, row, own in zip(table.row_numbers, table.rows, cells, strict=True):
        is_beam = None not in (layout.patient, layout.item) and all(row[index] for index in columns)
        if own & marks or (own & unsure and not is_beam):
            found.add(number)
    return found


def _totals(table: Table, layout: Layout) -> Iterator[int]:
    """The numbers of the unlabelled rows whose values are the sums of the rows above them."""
    labels = [index for index in (layout.patient, layout.item) if index is not None]
    sums, starts = [np.zeros(2)], {"table": 0, "total": 0}  # the running sums, and where each sum could begin
    last: dict[int, str] = {}
    for number, row, *values in zip(
        table.row_numbers, table.rows, table.numbers(layout.a), table.numbers(layout.b), strict=True
    ):
        if not all(isinstance(value, float) and value for value in values):
            continue
        unnamed = not row[labels[-1]] if labels else any(map(is_summary, row))
        # A plan's total in a group of its own is a value like any other.
        unnamed &= all(row[i] in ("", last.get(i)) or is_summary(row[i]) for i in layout.by)
        spans = (sums[-1] - sums[start] for start in starts.values() if start < len(sums) - 2)
        if unnamed and any(np.allclose(span, np.array(values), rtol=1e-6, atol=0) for span in spans):
            starts["total"] = len(sums) - 1
            yield number
            continue
        for index in (*layout.by, *labels[:1]):
            if row[index] and row[index] != last.get(index):
                starts[str(index)], last[index] = len(sums) - 1, row[index]
        sums.append(sums[-1] + np.array(values))


def _filled_down(table: Table, layout: Layout, summaries: set[int]) -> tuple[Table, list[Notice]]:
    """The table with a patient or group that is written once for all its rows, as in merged cells, filled in.

    In such a column no name is repeated in the next row, and most have a blank below.
    """
    rows, notices = [list(row) for row in table.rows], []
    valued = [
        row
        for number, row in zip(table.row_numbers, rows, strict=True)
        # A row that names no beam where the others do may be their total.
        if number not in summaries
        and (row[layout.a] or row[layout.b])
        and (layout.item is None or row[layout.item])
    ]
    for index in (*layout.by, *(() if layout.patient is None else (layout.patient,))):
        steps = [(above, below) for above, below in pairwise(row[index] for row in valued) if above]
        blanks = sum(not below for _, below in steps)
        if not blanks or 2 * blanks < len(steps) or any(above == below for above, below in steps):
            continue
        for above, below in pairwise(valued):
            below[index] = below[index] or above[index]
        message = f"An empty cell under “{table.columns[index][:60]}” was read as the one above it."
        notices.append(Notice(code="filled_down", message=message, severity="note"))
    return replace(table, rows=rows), notices


def _names(table: Table, index: int | None) -> list[str]:
    """Each row's label in one column. “PTV” and “ptv ” are one name, spelt as it first was."""
    cells = ["" if index is None else row[index] for row in table.rows]
    spellings: dict[str, str] = {}
    names = {cell: spellings.setdefault(patient_key(cell), _tidy(cell)) for cell in dict.fromkeys(cells)}
    return [names[cell] for cell in cells]


def _read(
    table: Table, layout: Layout, summaries: set[int], unit: str, scale: float
) -> Iterator[Pair | LeftOut]:
    names = [table.columns[index][:60] for index in (layout.a, layout.b)]
    labels = zip(
        *(_names(table, index) for index in (layout.patient, layout.item, layout.unit, *layout.by)),
        strict=True,
    )
    for number, a, b, row in zip(
        table.row_numbers, table.numbers(layout.a), table.numbers(layout.b), labels, strict=True
    ):
        where, (patient, item, own_unit), group = f"Row {number}", row[:3], row[3:]
        if number in summaries:
            yield LeftOut(where=where, why=SUMMARY_ROW)
        elif why := _fault(where, names, (a, b)):
            is_note = not isinstance(a, float) and not isinstance(b, float) and not all(group)
            yield LeftOut(where=where, why=why, group=None if is_note else group, patient=patient)
        elif layout.patient is not None and not patient:
            why = "It names no patient. Fill in the patient on every row."
            yield LeftOut(where=where, why=why, group=group if all(group) else None)
        else:
            assert isinstance(a, float) and isinstance(b, float)
            # Rounding keeps 2500 cGy equal to 25 Gy.
            a = a if scale == 1 else float(f"{a * scale:.14g}")
            yield Pair(a=a, b=b, patient=patient, group=group, item=item, unit=own_unit or unit)


def _fault(where: str, names: Sequence[str], values: Sequence[float | InputError | None]) -> str:
    for name, value in zip(names, values, strict=True):
        if isinstance(value, AmbiguousError):
            # Leaving out every value of a thousand or more would bias the result.
            raise value
        if isinstance(value, InputError):
            return f"In {value.cause.removeprefix(f'{where}, ')}"
        if value is not None and abs(value) > LARGEST_VALUE / 1000:
            return f"In column “{name}”: {value:g} is too large to be a plan's value."
    missing = [name for name, value in zip(names, values, strict=True) if value is None]
    return f"It is unpaired: there is no value for {' or '.join(missing)}." if missing else ""


def _notices(table: Table, layout: Layout, chosen: Columns, scale: float) -> Iterator[Notice]:
    for why in dict.fromkeys(why for _, why in table.skipped):
        rows = ", ".join(str(number) for number, reason in table.skipped if reason == why)
        yield Notice(code="rows_skipped", message=f"Row {rows} was not read. {why}", severity="note")
    if layout.patient is not None and not chosen.patient:
        message = f"The column “{table.columns[layout.patient][:60]}” was taken as the patient."
        yield Notice(code="patient_column", message=message, severity="note")
    if scale != 1:
        message = f"A was converted from {_header_unit(table, layout.a)} to {_header_unit(table, layout.b)}."
        yield Notice(code="converted", message=message, severity="note")
    unused = (index for index in group_like(table) if index not in (*layout.by, layout.patient))
    if mixed := [table.columns[i][:60] for i in unused if len({row[i] for row in table.rows} - {""}) > 1]:
        message = (
            f"Rows of different {' and '.join(mixed)} are pooled. Group by them unless that is what you mean."
        )
        yield Notice(code="pooled", message=message)
    if any(
        not row[index].strip() for index in layout.by for row in table.rows if row[layout.a] and row[layout.b]
    ):
        message = "Some rows have an empty group cell, and aren't in the group above them. Fill them in."
        yield Notice(code="blank_group", message=message)
