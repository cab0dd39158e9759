"""Which column of a table is A, B, the patient and the groups, where the user hasn't said."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from app.errors import AmbiguousError, InputError
from app.formats.patient import patient_key
from app.formats.tables.headings import heading_key
from app.formats.tables.roles import NAME_HEADINGS, is_patient_heading, is_summary
from app.formats.tables.table import Table
from app.toolkit.contract.inputs import validate
from app.toolkit.models.cohort_columns import NO_COLUMN
from app.tools.compare.schemas import MOST_GROUP_COLUMNS, Columns, PairedRows

_GROUP = r"(group|site|tumou?rsite|cancersite|structure|organ|roi|metric|parameter|quantity)s?(name)?"
_ITEM = r"(beam|field|arc)s?(id|no|nr|number|name)?|item"
_ROW_NUMBER = "id|case|case(id|no|nr|number)"  # these may number the rows, and not the patients
_CHOOSE_PATIENT = f"Choose the patient's column (--patient), or “{NO_COLUMN}” if each row is another patient."
_SAMPLED_ROWS = 500


def named_like(table: Table, pattern: str) -> list[int]:
    """The columns whose headings match, without their letter case, spaces and punctuation."""
    return [index for index, name in enumerate(table.columns) if re.fullmatch(pattern, heading_key(name))]


def group_like(table: Table) -> list[int]:
    return named_like(table, _GROUP)[:MOST_GROUP_COLUMNS]


@dataclass(frozen=True)
class Layout:
    """The index of each column that is read."""

    a: int
    b: int
    patient: int | None
    by: dict[int, str]  # each with its name as it was asked for, which is the key that a script expects
    item: int | None
    unit: int | None


def _find(table: Table, name: str, field: str) -> int:
    try:
        return table.column(name)
    except InputError as error:
        error.field = field
        raise


def patient_like(table: Table) -> list[int]:
    """The columns that are headed as patients' are, with IDs before names."""
    names = named_like(table, "|".join(map(heading_key, NAME_HEADINGS)))
    found = [index for index, name in enumerate(table.columns) if is_patient_heading(name)]
    numbers = named_like(table, _ROW_NUMBER)
    return sorted(found, key=lambda index: (index in names, index in numbers))


def _patient_column(table: Table, chosen: str | None, taken: Sequence[int | None]) -> int | None:
    """The chosen column, or else the one that is headed as the patients'. Headings that disagree raise."""
    if chosen:
        return None if chosen == NO_COLUMN else _find(table, chosen, "patient")
    found = [index for index in patient_like(table) if index not in taken]
    rows = [row for row in table.rows if all(row[index] and not is_summary(row[index]) for index in found)]

    def count(*columns: int) -> int:
        return len({tuple(patient_key(row[index]) for index in columns) for row in rows})

    def numbers_rows(index: int) -> bool:
        return all(row[index] == str(number) for number, row in enumerate(rows, 1))

    if any(count(index) < len(rows) for index in found):
        numbering = [index for index in named_like(table, _ROW_NUMBER) if numbers_rows(index)]
        found = [index for index in found if index not in numbering]
    if any(count(index) != count(*found) for index in found):
        cause = f"The columns {_listed(table, found)} could each name the patients, and they disagree."
        raise AmbiguousError(cause, _CHOOSE_PATIENT, field="patient")
    return found[0] if found else None


def require_no_patients(table: Table, layout: Layout) -> None:
    """Ask before each row is counted as a patient, if a column suggests that some rows share one."""
    rows = [
        row for row in table.rows if row[layout.a] and row[layout.b] and not any(map(is_summary, row[:1]))
    ]
    groups = {*layout.by, *group_like(table)}
    others = {*range(len(table.columns))} - {layout.a, layout.b, layout.unit, *groups}

    def repeats(index: int) -> bool:
        cells = {row[index] for row in rows}
        distinct = len({(row[index], *(row[each] for each in groups)) for row in rows})
        if len(cells - {""}) < 2 or any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in cells):
            return False
        # Whole numbers may be a third method's values, of which a few are equal by chance.
        return distinct <= 0.75 * len(rows) if _is_numeric(table, index) else distinct < len(rows)

    if repeating := [index for index in sorted(others) if repeats(index)]:
        cause = (
            f"No column is chosen as the patient, but values repeat under {_listed(table, repeating)}, so "
            "several rows may be one patient's. Counting them as patients would make the interval too narrow."
        )
        raise AmbiguousError(cause, _CHOOSE_PATIENT, field="patient")


def _listed(table: Table, columns: Sequence[int]) -> str:
    return ", ".join(f"“{table.columns[index][:40]}”" for index in columns[:12])


def _value_columns(table: Table, taken: Sequence[int | None]) -> list[int]:
    """The columns that hold mostly numbers, and aren't named for something else."""
    labels = {*taken, *patient_like(table), *group_like(table), *named_like(table, _ITEM)}
    return [index for index in range(len(table.columns)) if index not in labels and _is_numeric(table, index)]


def _is_numeric(table: Table, index: int) -> bool:
    filled = [row for row in table.rows if row[index]]
    cells = replace(table, rows=filled[:: 1 + len(filled) // _SAMPLED_ROWS]).numbers(index)
    return 2 * sum(isinstance(cell, float | AmbiguousError) for cell in cells) > len(cells)


def lay_out(table: Table, chosen: Columns) -> Layout:
    a, b = (_find(table, name, field) if name else None for name, field in ((chosen.a, "a"), (chosen.b, "b")))
    by = {_find(table, name, "by"): name for name in chosen.by or ()}
    patient = _patient_column(table, chosen.patient, [a, b, *by])
    if a is None or b is None:
        spare, wanted = _value_columns(table, [a, b, patient, *by]), (a is None) + (b is None)
        field = "a" if a is None else "b"
        if len(spare) < wanted:
            remedy = "Put each method's values in a column of its own, with each pair in one row."
            raise InputError("The table doesn't have two columns of numbers.", remedy, field=field)
        if len(spare) > wanted:
            cause = f"Several columns hold numbers: {_listed(table, spare)}."
            raise AmbiguousError(cause, "Choose A and B.", field=field)
        spare.sort(key=lambda index: bool(re.search(r"(?<![a-z])new", table.columns[index].casefold())))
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


def as_in_study(table: Table, earlier: PairedRows) -> dict[str, Any]:
    """The columns that a saved study was read from, as far as this table has them."""
    found: dict[str, Any] = {"patient": NO_COLUMN} if earlier.patient_column == NO_COLUMN else {}
    for field, name in ("a", earlier.a_label), ("b", earlier.b_label), ("patient", earlier.patient_column):
        if name:
            with suppress(InputError):
                found[field] = table.columns[table.column(name)]
    with suppress(InputError):
        found["by"] = tuple(table.columns[table.column(name)] for name in earlier.group_columns)
    return found


def proposed_columns(table: Table, earlier: PairedRows | None) -> dict[str, Any]:
    """The `Columns` that a form starts with: a saved study's, or else those that the headings suggest."""
    values: dict[str, Any] = {"a": None, "b": None, "patient": None}
    values["by"] = [table.columns[index] for index in group_like(table)]
    values |= as_in_study(table, earlier) if earlier else {}
    with suppress(InputError):  # reading the rows says the same, beside the choices
        layout = lay_out(table, validate(Columns, values))
        found = {"a": layout.a, "b": layout.b, "patient": layout.patient}
        values |= {name: table.columns[index] for name, index in found.items() if index is not None}
    return values
