"""A cohort's grid of patients by structures, and the pictures of one patient's row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.errors import ForedoseError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import PlanDvhs, plan_dvhs
from app.formats.dicom.structure_set import StructureSet
from app.notices import collecting
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.display.charts import Axis, Chart, Series
from app.toolkit.display.looks import drawing_case, look_of
from app.toolkit.display.presentation import Block, Text
from app.toolkit.dvh.slices import Stack, slice_picture
from app.toolkit.models.extraction import PLAN, SCAN, Cell, Survey, plans_by_label, scans_by_label
from app.toolkit.models.trainer import Row

_ISODOSE_SHARES = (0.95, 0.5)
_CURVE_POINTS = 120
_OPEN = {"ambiguous": "Ambiguous", "missing": "No match"}


@dataclass(frozen=True)
class Shown:
    """One cell of the grid, in words."""

    lines: list[tuple[str, str]]  # each name, with its volume
    problem: str = ""
    is_corrected: bool = False


def columns(parts: Sequence[StructureNeed], surveys: Sequence[Survey]) -> list[StructureNeed]:
    """The parts worth a column: not one that nobody has, nor a structure set or plan without a rival."""

    def says_something(need: StructureNeed, cell: Cell | None) -> bool:
        if need.field in (SCAN, PLAN):
            return cell is not None and len(cell.candidates) > 1
        return bool(need.standard or (cell and cell.names))

    return [need for need in parts if any(says_something(need, each.cell(need.field)) for each in surveys)]


def shown(cell: Cell | None) -> Shown:
    if cell is None:
        return Shown([])
    if cell.status in _OPEN:
        return Shown([(name, "") for name in cell.candidates], _OPEN[cell.status])
    volumes = ["not measurable" if cc is None else f"{cc:,.1f} cc" for cc in cell.volumes_cc]
    lines = list(zip(cell.names, volumes or [""] * len(cell.names), strict=True))
    return Shown(lines or [("None", "")], is_corrected=cell.status == "chosen")


def pictures(case: Case | None, survey: Survey, row: Row | None) -> list[Block]:
    """A slice through the matched structures and their DVHs, as far as the files and the row give them."""
    own = [curve] if row and (curve := row.dvh()) else []
    scan_cell = survey.cell(SCAN)
    if case is None or scan_cell is None or not scan_cell.names:
        return _dvh_chart(own)
    names = list(
        dict.fromkeys(
            name for cell in survey.cells for name, cc in zip(cell.names, cell.volumes_cc, strict=False) if cc
        )
    )
    try:
        with collecting(), drawing_case(case):
            scan = scans_by_label(case).get(scan_cell.names[0])
            if scan is None or not names:
                return _dvh_chart(own)
            plan = _plan(case, scan, survey.cell(PLAN))
            prescription_gy = getattr(row, "prescription_gy", None)
            return [_slice(scan, names, plan, prescription_gy), *_dvh_chart(_curves(names, plan) + own)]
    except ForedoseError as error:
        return [Text(title="No picture", paragraphs=(str(error),)), *_dvh_chart(own)]


def _plan(case: Case, scan: StructureSet, cell: Cell | None) -> PlanDvhs | None:
    key = plans_by_label(case, scan).get(cell.names[0]) if cell and cell.names else None
    return plan_dvhs(case, scan, key) if key else None


def _slice(scan: StructureSet, names: Sequence[str], plan: PlanDvhs | None, gy: float | None) -> Block:
    structures = [scan.structure(name) for name in names]
    stack = Stack.through(structures, "axial")
    index = stack.index_through(min(structures, key=lambda structure: structure.volume_cc))
    looks = [(structure, *look_of(structure.name)) for structure in structures]
    levels_gy = [round(share * gy, 1) for share in _ISODOSE_SHARES] if gy else []
    return slice_picture(stack, index, looks, structures, plan.grid if plan else None, levels_gy)


def _curves(names: Sequence[str], plan: PlanDvhs | None) -> list[Series]:
    curves = []
    for name in names:
        if plan and name in plan.names:
            dvh, (ink, stroke) = plan.dvh(name), look_of(name)
            doses_gy = np.linspace(0, 1.01 * dvh.dose_gy[-1], _CURVE_POINTS)
            x, y = doses_gy.round(2).tolist(), (100 * dvh.fraction_at(doses_gy)).round(2).tolist()
            label = name if dvh.covered_fraction > 0.99 else f"{name} (partly outside the dose grid)"
            curves.append(Series(label=label, x=x, y=y, ink=ink, stroke=stroke))
    return curves


def _dvh_chart(curves: Sequence[Series]) -> list[Block]:
    if not curves:
        return []
    chart = Chart(
        title="DVH",
        description=f"Cumulative DVHs of {', '.join(curve.label for curve in curves)}.",
        x=Axis(label="Dose (Gy)", low=0),
        y=Axis(label="Volume (%)", low=0, high=102),
        series=tuple(curves),
    )
    return [chart]
