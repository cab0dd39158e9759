"""DVHs in a table: one dose column and a column for each structure; a dose column before each, as TomoTherapy
writes; or the three columns structure, dose and volume.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.errors import AmbiguousError, InputError
from app.formats.dvh_exports.curves import (
    EXPORT_AGAIN,
    Contents,
    Values,
    check_reaches_zero,
    check_starts_whole,
    cumulative_dvh,
    gy_per_unit,
    is_cc,
)
from app.formats.headings import matching, split_unit
from app.formats.tables import Table

DOSE_WORD = re.compile(r"(?i)(?<![a-z])(dos(e|is|i)|c?gy)(?![a-z])")
_DOSE_HEADING = re.compile(r"(?i)(.*[ _])?dos(e|is|i)([ _]bins?)?|c?gy")
_VOLUME_WORDS = re.compile(r"(?i)[ _]*\b(relative |absolute )?(volume|value)$")
_TOMOTHERAPY_NAME = re.compile(r"\((STANDARD|[A-Z]+ DVH)\)$")
# No treatment gives half of a structure this many Gy, or this percentage of its prescription.
_SURELY_CGY_FROM = 1000


@dataclass(frozen=True)
class _Columns:
    structure: str
    dose: int
    volume: int
    rows: Sequence[int]


def is_tomotherapy(table: Table) -> bool:
    return bool(_TOMOTHERAPY_NAME.search(table.columns[0]))


def holds_dvhs(table: Table) -> bool:
    """Whether dose runs one way down a column and volume the other, which a table of patients doesn't do."""
    if not (first := next(_columns(table), None)):
        return False
    doses, volumes = table.numbers(first.dose), table.numbers(first.volume)
    pairs = [(doses[row], volumes[row]) for row in first.rows]
    values = np.array([pair for pair in pairs if all(isinstance(value, float) for value in pair)])
    if len(values) < 3:
        return False
    steps = np.diff(values, axis=0) * np.sign(values[-1, 0] - values[0, 0])
    return bool((steps[:, 0] > 0).mean() > 0.8 and (steps[:, 1] <= 0).mean() > 0.8)


def read(table: Table) -> Contents:
    found = list(_columns(table))
    numbers = {index: table.numbers(index) for index in {i for c in found for i in (c.dose, c.volume)}}
    curves = [(each, *_values(table, each, numbers[each.dose], numbers[each.volume])) for each in found]
    contents = Contents()
    for each, dose, volume in curves:
        if not (dose_unit := _unit(table, each.dose)):
            dose_unit = _evident_unit(table.columns[each.dose], curves)
            contents.notes = [
                "The dose column has no unit. It was read as cGy, since no other unit is possible."
            ]
        unit = _unit(table, each.volume) or ""
        absolute = is_cc(unit)
        # A spreadsheet may hold 100% as 1.
        if not absolute and len(volume) and (dose[0] > 0 or "%" in unit) and volume[0] != 1:
            check_starts_whole(each.structure, volume)
        check_reaches_zero(each.structure, volume, within=0 if is_tomotherapy(table) else 0.001)
        stated = re.fullmatch(r"% of (\d{1,9}(?:\.\d+)?) cc", unit)
        volume_cc = float(volume[0]) if absolute and len(volume) else float(stated[1]) if stated else None
        dose_gy = dose * gy_per_unit(dose_unit, each.structure)
        contents.add(each.structure, "", cumulative_dvh(each.structure, dose_gy, volume, volume_cc=volume_cc))
    return contents


def _columns(table: Table) -> Iterator[_Columns]:
    stems = [split_unit(heading)[0] for heading in table.columns]
    doses = [index for index, stem in enumerate(stems) if _DOSE_HEADING.fullmatch(stem)]
    names = [index for word in ("structure", "roi", "name") for index in matching(table.columns, word)]
    volumes = [index for index, stem in enumerate(stems) if _VOLUME_WORDS.search(stem)]
    if doses and names and volumes:
        rows: dict[str, list[int]] = {}
        for row, cells in enumerate(table.rows):
            rows.setdefault(cells[names[0]], []).append(row)
        volume = next((index for index in volumes if is_cc(table.unit(index))), volumes[0])
        yield from (_Columns(name, doses[0], volume, own) for name, own in rows.items())
        return
    dose = None
    for index, heading in enumerate(table.columns):
        if index in doses:
            # Of two dose columns side by side, the absolute one is used.
            dose = dose if dose == index - 1 and table.unit(index) == "%" else index
        elif dose is not None and not _TOMOTHERAPY_NAME.search(heading):
            has_unit = is_cc(table.unit(index)) or re.search("%|fraction", table.unit(index) or "")
            name = _VOLUME_WORDS.sub("", stems[index] if has_unit else heading)
            if is_tomotherapy(table):
                name = _TOMOTHERAPY_NAME.sub("", table.columns[dose - 1])
            yield _Columns(name.strip() or stems[index], dose, index, range(len(table.rows)))


def _unit(table: Table, index: int) -> str | None:
    heading = table.columns[index]
    return heading if heading.lower() in ("gy", "cgy") else table.unit(index)


def _values(
    table: Table,
    columns: _Columns,
    doses: list[float | InputError | None],
    volumes: list[float | InputError | None],
) -> tuple[Values, Values]:
    pairs = []
    for row in columns.rows:
        dose, volume = doses[row], volumes[row]
        for value in (dose, volume):
            if isinstance(value, InputError):
                raise value
        if volume is not None and (not isinstance(dose, float) or max(abs(dose), abs(volume)) > 1e12):  # type: ignore[arg-type]
            raise InputError(f"Row {table.row_numbers[row]} has no valid dose and volume.", EXPORT_AGAIN)
        if volume is not None:
            pairs.append((dose, volume))
    values = np.array(pairs, np.float64).reshape(-1, 2)
    # Rows may have been sorted the other way.
    values = values[np.lexsort([-values[:, 1], values[:, 0]])]
    return values[:, 0], values[:, 1]


def _evident_unit(heading: str, curves: list[tuple[_Columns, Values, Values]]) -> str:
    if any(
        volume.any() and dose[volume >= volume[0] / 2].max(initial=0) > _SURELY_CGY_FROM
        for _, dose, volume in curves
    ):
        return "cGy"
    raise AmbiguousError(
        f"The column “{heading}” has no unit, and could be in Gy, cGy or percent.",
        f"Put the unit in its heading, as in “{heading} (Gy)”.",
    )
