"""Which column of a table is A, B, the patient and the groups, where the user hasn't said."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.errors import AmbiguousError, InputError
from app.formats.tables.table import Table
from app.toolkit.models.cohort_columns import NO_COLUMN
from app.tools.compare.schemas import MOST_GROUP_COLUMNS, Columns

PATIENT = re.compile(r"(patient|pat|pt|case|subject)(id|no|nr|number|name)?|id|mrn")
_GROUP = re.compile(
    r"(group|site|tumou?rsite|cancersite|structure|organ|roi|metric|parameter|quantity)s?(name)?"
)
_ITEM = re.compile(r"(beam|field|arc)(id|no|nr|number|name)?|item")
_SAMPLED_ROWS = 500


def named_like(table: Table, pattern: re.Pattern[str] | str) -> list[int]:
    return [
        i
        for i, name in enumerate(table.columns)
        if re.fullmatch(pattern, re.sub(r"[\W_]", "", name.casefold()))
    ]


def group_like(table: Table) -> list[int]:
    return named_like(table, _GROUP)[:MOST_GROUP_COLUMNS]


@dataclass(frozen=True)
class Layout:
    a: int
    b: int
    patient: int | None
    by: tuple[int, ...]
    item: int | None
    unit: int | None


def find(table: Table, name: str, field: str) -> int:
    try:
        return table.column(name)
    except InputError as error:
        error.field = field
        raise


def patient_column(table: Table, chosen: str | None) -> int | None:
    """A column that is plainly the patient's is used unasked: ignoring it would overstate the evidence."""
    if chosen:
        return None if chosen == NO_COLUMN else find(table, chosen, "patient")
    found = named_like(table, PATIENT)
    # "ID" and "Case" may number the rows, so the column with the fewest different values is the safe one.
    return min(found, key=lambda index: len({row[index] for row in table.rows}), default=None)


def value_columns(table: Table, taken: Sequence[int | None]) -> list[int]:
    """Those that hold mostly numbers, and aren't named for something else."""
    labels = {*taken, *named_like(table, PATIENT), *group_like(table), *named_like(table, _ITEM)}
    return [index for index in range(len(table.columns)) if index not in labels and _is_numeric(table, index)]


def _is_numeric(table: Table, index: int) -> bool:
    filled = [row for row in table.rows if row[index]]
    cells = replace(table, rows=filled[:: 1 + len(filled) // _SAMPLED_ROWS]).numbers(index)
    return 2 * sum(isinstance(cell, float | AmbiguousError) for cell in cells) > len(cells)


def lay_out(table: Table, chosen: Columns) -> Layout:
    a, b = (find(table, name, field) if name else None for name, field in ((chosen.a, "a"), (chosen.b, "b")))
    by = tuple(dict.fromkeys(find(table, name, "by") for name in chosen.by or ()))
    patient = patient_column(table, chosen.patient)
    if a is None or b is None:
        spare, wanted = value_columns(table, [a, b, patient, *by]), (a is None) + (b is None)
        field = "a" if a is None else "b"
        if len(spare) < wanted:
            remedy = "Put each method's values in a column of its own, with each pair in one row."
            raise InputError("The table doesn't have two columns of numbers.", remedy, field=field)
        if len(spare) > wanted:
            names = ", ".join(f"“{table.columns[index][:40]}”" for index in spare[:12])
            raise AmbiguousError(f"Several columns hold numbers: {names}.", "Choose A and B.", field=field)
        a, b = spare[0] if a is None else a, spare[-1] if b is None else b
    if a == b:
        raise InputError("A and B are the same column.", "Choose one for each method.", field="b")
    if {a, b} & {patient, *by}:
        raise InputError(
            "A method's column is also given as the patient or a group.", "Give each its own column."
        )
    if patient in by:
        raise InputError(
            "The patient's column can't also be a group.", "Group by site or metric.", field="by"
        )
    item, unit = (next(iter(named_like(table, pattern)), None) for pattern in (_ITEM, "units?"))
    return Layout(a, b, patient, by, item, unit)
