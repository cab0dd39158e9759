"""Cumulative DVHs in a table, in one of four layouts.

- One dose column, and a column for each structure.
- A dose column before each structure's, as TomoTherapy and PlanIQ write.
- Percentages under a row of what 100% is, as Brainlab writes.
- The three columns structure, dose and volume.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import numpy as np

from app.errors import AmbiguousError, InputError
from app.formats.dvh_exports.curves import (
    EXPORT_AGAIN,
    GY_PER_UNIT,
    LARGEST,
    Contents,
    Values,
    check_one_patient,
    check_reaches_zero,
    check_start,
    cumulative_dvh,
    gy_per_unit,
    is_cc,
)
from app.formats.numbers import read_with
from app.formats.tables.headings import heading_key, matching, split_unit
from app.formats.tables.roles import is_patient_heading
from app.formats.tables.table import Table

DOSE_WORD = re.compile(r"(?i)(?<![a-z])(dos(e|is|i)|c?gy)(?![a-z])")
_DOSE_HEADING = re.compile(r"(?i)(.*[ _])?dos(e|is|i)([ _]bins?)?|c?gy")
_CONVERTED_DOSE = re.compile(r"(?i)eqd|^(bed|ntd|biological|equivalent|effective|fraction)[ _]")
_DIFFERENTIAL = re.compile(r"(?i)differential|(?<![a-z])d(volume|v ?/ ?dd)")
_STRUCTURE_HEADINGS = ("structure", "structure name", "structure ID", "ROI", "ROI name", "organ", "name")
_PLAN_HEADINGS = ("plan", "plan name", "plan ID", "plan label")
_VOLUME_WORDS = re.compile(r"(?i)[ _]*\b(relative |absolute )?(volume|value)$")
_TOMOTHERAPY_NAME = re.compile(r"\((STANDARD|[A-Z]+ DVH)\)$")
# No treatment gives half of a structure this many Gy, or this percentage of its prescription.
_SURELY_CGY_FROM = 1000
_HIGHEST_PRESCRIPTION_GY = 200
_TOTAL = re.compile(r"\[%\] *([\d.,]{1,20})")


@dataclass(frozen=True)
class _Columns:
    """Where one curve is in the table: its dose and volume columns, and its rows."""

    structure: str
    plan: str
    dose: int
    volume: int
    rows: Sequence[int]


def is_tomotherapy(table: Table) -> bool:
    return bool(_TOMOTHERAPY_NAME.search(table.columns[0]))


def holds_dvhs(table: Table) -> bool:
    """Whether dose runs one way down a column and volume the other, which a table of patients doesn't do."""
    table, _ = _without_totals(table)
    return any(_runs_as_a_dvh(table, each) for each in islice(_columns(table), 3))


def _runs_as_a_dvh(table: Table, first: _Columns) -> bool:
    doses, volumes = table.numbers(first.dose), table.numbers(first.volume)
    pairs = [(doses[row], volumes[row]) for row in first.rows]
    values = np.array([pair for pair in pairs if all(isinstance(value, float) for value in pair)])
    if len(values) < 3:
        return False
    steps = np.diff(values, axis=0) * np.sign(values[-1, 0] - values[0, 0])
    return bool((steps[:, 0] > 0).mean() > 0.8 and (steps[:, 1] <= 0).mean() > 0.8)


def read(table: Table) -> Contents:
    for index in _patient_columns(table):
        check_one_patient(row[index] for row in table.rows)
    table, totals = _without_totals(table)
    found = list(_columns(table))
    _check_is_cumulative_and_physical(table, found)
    numbers = lru_cache(maxsize=2)(table.numbers)  # a dose column and a volume column at a time
    curves = [(each, *_values(table, each, numbers(each.dose), numbers(each.volume))) for each in found]
    if totals:
        return _from_percentages(curves, totals)
    contents = Contents()
    dose_units = {each.dose: _unit(table, each.dose) for each in found}
    if unstated := [index for index, unit in dose_units.items() if not unit]:
        _check_is_surely_cgy(table.columns[unstated[0]], [c for c in curves if c[0].dose in unstated])
        contents.notes.append(
            "The dose column has no unit. It was read as cGy, because its values are too large for Gy or %."
        )
    for each, dose, volume in curves:
        unit = _unit(table, each.volume) or ""
        if not (is_tomotherapy(table) and is_cc(unit)):  # its rows start at the structure's lowest dose
            check_start(each.structure, dose, volume, unit)
        check_reaches_zero(each.structure, volume, within=0 if is_tomotherapy(table) else 0.001)
        stated = re.fullmatch(r"% of (\d{1,9}(?:\.\d+)?) cc", unit)
        volume_cc = float(volume[0]) if is_cc(unit) and len(volume) else float(stated[1]) if stated else None
        dose_gy = dose * gy_per_unit(dose_units[each.dose] or "cGy", each.structure)
        dvh = cumulative_dvh(each.structure, dose_gy, volume, volume_cc=volume_cc or None)
        contents.add(each.structure, each.plan, dvh)
    return contents


def _check_is_cumulative_and_physical(table: Table, found: list[_Columns]) -> None:
    if any(map(_DIFFERENTIAL.search, [*table.columns, *table.overheads])):
        raise InputError("The table's headings say that it is a differential DVH.", EXPORT_AGAIN)
    for heading in {table.columns[each.dose] for each in found}:
        if _CONVERTED_DOSE.search(heading):
            cause = f"The column “{heading}” seems not to be the physical dose of the whole course."
            raise AmbiguousError(cause, "Give that dose, under the heading “Dose (Gy)”.")


def _without_totals(table: Table) -> tuple[Table, list[float]]:
    """The table less Brainlab's row of “[%] 1200.000”, and each column's 100% from that row."""
    stated = [_TOTAL.fullmatch(cell) for cell in table.rows[0]] if table.rows else []
    if not any(stated):
        return table, []
    totals = [read_with(found[1].replace(",", "."), ".") if found else None for found in stated]
    rest = replace(table, rows=table.rows[1:], row_numbers=table.row_numbers[1:])
    return rest, [total or 0.0 for total in totals]


def _from_percentages(curves: list[tuple[_Columns, Values, Values]], totals: list[float]) -> Contents:
    contents = Contents()
    for each, dose_pct, volume_pct in curves:
        whole_dose, volume_cc = totals[each.dose], totals[each.volume]
        unit = "cGy" if whole_dose > _SURELY_CGY_FROM else "Gy"
        if not 0 < whole_dose * GY_PER_UNIT[unit.lower()] <= _HIGHEST_PRESCRIPTION_GY:
            cause = (
                f"The file gives 100% of the dose as {whole_dose:g} with no unit, which could be Gy or cGy."
            )
            raise AmbiguousError(cause, "Export it with absolute dose, or give the DICOM files.")
        check_start(each.structure, dose_pct, volume_pct, "%")
        check_reaches_zero(each.structure, volume_pct, within=0.001)
        dose_gy = dose_pct / 100 * whole_dose * GY_PER_UNIT[unit.lower()]
        dvh = cumulative_dvh(each.structure, dose_gy, volume_pct, volume_cc=volume_cc or None)
        contents.add(each.structure, each.plan, dvh)
        contents.notes = [
            "The file gives no units. The row under the header was read as the 100% values: "
            f"{whole_dose:g} {unit}, and each structure's volume in cc. Check them in the planning system."
        ]
    return contents


def _columns(table: Table) -> Iterator[_Columns]:
    stems = [split_unit(heading)[0] for heading in table.columns]
    doses = _dose_columns(table, stems)
    absolute = {
        index for index in doses if table.unit(index) != "%" and not _CONVERTED_DOSE.search(stems[index])
    }
    # Next to an absolute dose, the same dose in percent or as EQD2 adds nothing.
    usable = [index for index in doses if index in absolute or absolute.isdisjoint((index - 1, index + 1))]
    names = _named(table, _STRUCTURE_HEADINGS)
    volumes = [index for index, stem in enumerate(stems) if _VOLUME_WORDS.search(stem)]
    if not doses:
        return
    if names and volumes:
        plans, rows = _named(table, _PLAN_HEADINGS), dict[tuple[str, ...], list[int]]()
        patients = _patient_columns(table)
        for row, cells in enumerate(table.rows):
            key = (cells[names[0]], cells[plans[0]] if plans else "", *(cells[index] for index in patients))
            rows.setdefault(key, []).append(row)
        volume = next((index for index in volumes if is_cc(table.unit(index))), volumes[0])
        dose = min(absolute or usable)
        yield from (_Columns(key[0], key[1], dose, volume, own) for key, own in rows.items())
        return
    dose, found = usable[0], []
    for index, heading in enumerate(table.columns):
        if index in doses:
            dose = index if index in usable else dose
        elif _is_volumes(table, index):
            has_unit = is_cc(table.unit(index)) or re.search("%|fraction", table.unit(index) or "")
            name = _VOLUME_WORDS.sub("", stems[index] if has_unit else heading)
            if is_tomotherapy(table):
                name = _TOMOTHERAPY_NAME.sub("", table.columns[dose - 1])
            name = name.strip() or table.overheads[index] or table.overheads[dose]
            found.append(_Columns(name or stems[index], "", dose, index, range(len(table.rows))))
    # Beside a structure's cc, its percentages add nothing.
    in_cc = {(each.structure, each.dose) for each in found if is_cc(table.unit(each.volume))}
    yield from (c for c in found if is_cc(table.unit(c.volume)) or (c.structure, c.dose) not in in_cc)


def _dose_columns(table: Table, stems: list[str]) -> list[int]:
    """A structure may be named “PTV high dose”, but its column runs the other way."""
    named = [index for index, stem in enumerate(stems) if _DOSE_HEADING.fullmatch(stem)]
    surest = next((index for index in named if (_unit(table, index) or "").lower() in GY_PER_UNIT), None)
    way = _direction(table, named[0] if surest is None else surest) if named else 0
    return [index for index in named if _direction(table, index) * way >= 0]


def _direction(table: Table, index: int) -> float:
    cells = [row[index].rstrip(" %") for row in table.rows if row[index]] or [""]
    first, last = (read_with(cell, ".") or read_with(cell, ",") or 0.0 for cell in (cells[0], cells[-1]))
    return float(np.sign(last - first))


def _named(table: Table, headings: Sequence[str]) -> list[int]:
    return [index for heading in headings for index in matching(table.columns, heading)]


def _patient_columns(table: Table) -> list[int]:
    """The columns that name patients. Here “Name” is the structure's, and “ID” may number the rows."""
    keys = map(heading_key, table.columns)
    return [i for i, key in enumerate(keys) if is_patient_heading(key) and key not in ("name", "id")]


def _is_volumes(table: Table, index: int) -> bool:
    """Not a column of remarks, of TomoTherapy's names, or of row numbers."""
    heading = table.columns[index]
    if _TOMOTHERAPY_NAME.search(heading) or heading.lower() in ("column 1", "bin", "index", "row", "#"):
        return False
    cells = [row[index] for row in table.rows[:100] if row[index]]
    return not cells or any(cell[0].isdigit() or cell[0] in ".," for cell in cells)


def _unit(table: Table, index: int) -> str | None:
    heading = table.columns[index]
    return heading if heading.lower() in ("gy", "cgy") else table.unit(index)


def _values(
    table: Table,
    columns: _Columns,
    doses: list[float | InputError | None],
    volumes: list[float | InputError | None],
) -> tuple[Values, Values]:
    rows = []
    for row in columns.rows:
        dose, volume = doses[row], volumes[row]
        for value in (dose, volume):
            if isinstance(value, InputError):
                raise value
        if not isinstance(volume, float):
            continue
        if not isinstance(dose, float) or max(abs(dose), abs(volume)) > LARGEST:
            cause = f"Row {table.row_numbers[row]} lacks its dose, or has a number too large for a DVH."
            raise InputError(cause, EXPORT_AGAIN)
        rows.append((dose, -volume, table.row_numbers[row]))
    steps = np.diff([dose for dose, _, _ in rows])
    if steps.min(initial=0) < 0 < steps.max(initial=0) and len({row[0] for row in rows}) < len(rows):
        cause = f"The doses of “{columns.structure}” start again further down, as if it had two curves."
        raise AmbiguousError(cause, "Tell the curves apart with a “Structure” or a “Plan” column.")
    # The rows may have been sorted the other way.
    dose_column, negated, row_numbers = np.array(sorted(rows), np.float64).reshape(-1, 3).T
    if len(rises := np.flatnonzero(-np.diff(negated) > 0.001 * np.abs(negated).max(initial=0))):
        first, second = sorted(int(number) for number in row_numbers[rises[0] : rises[0] + 2])
        cause = f"In rows {first} and {second}, the volume of “{columns.structure}” rises with the dose."
        raise InputError(cause, "Correct the rows, or export a cumulative DVH.")
    return dose_column, -negated


def _check_is_surely_cgy(heading: str, curves: list[tuple[_Columns, Values, Values]]) -> None:
    medians = (dose[volume >= volume[0] / 2].max(initial=0) for _, dose, volume in curves if volume.any())
    if max(medians, default=0) <= _SURELY_CGY_FROM:
        raise AmbiguousError(
            f"The column “{heading}” has no unit, and could be in Gy, cGy or percent.",
            f"Put the unit in its heading, as in “{heading} (Gy)”.",
        )
