"""A patient's files as a row of a training cohort, and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.contract.mapping import StructureNeed, choice_of, map_structures
from app.toolkit.models.arrays import Array
from app.tools.rectum.method.dose import evaluable
from app.tools.rectum.method.planning_scan import planning_scan
from app.tools.rectum.method.scans import Series, read_series
from app.tools.rectum.method.surface import bounds_mm
from app.tools.rectum.paper import Floats
from app.tools.rectum.schemas import NEEDS, REMARKS, DoseBlock, ScanInputs, ShapeRow

_DOSE_SPACING_MM = 2.5
_DOSE_MARGIN_MM = 10


def needs(_model_or_options: object) -> Sequence[StructureNeed]:
    return NEEDS


def planning_set(case: Case, options: ScanInputs) -> StructureSet:
    """The structure set that the options name, or else the plan's own."""
    if options.structure_set or not case.structure_sets:
        return case.structure_set(options.structure_set)
    return planning_scan(case)


def extract(case: Case, options: ScanInputs, aliases: Mapping[str, str]) -> ShapeRow:
    """A patient's row, from their structure sets and any dose."""
    options = options.model_copy(update={"structure_set": choice_of(case, planning_set(case, options))})
    options = map_structures(options, case, NEEDS, aliases)
    series = read_series(case, options, aliases)
    if len(series.scans) < 2:
        raise InputError(
            "There is only one scan with its own rectum contour, so it shows no motion.",
            "Add this patient's repeat structure sets.",
        )
    try:
        chosen = case.plan_dose(series.planning.structure_set, options.plan)
        dose = chosen.grid() if chosen and not (chosen.plan and chosen.plan.is_brachy) else None
    except InputError:
        # Only the report needs a dose, and it counts the patients whose dose it couldn't use.
        return row_of(case, series, None, dose_unusable=True)
    return row_of(case, series, dose)


def row_of(case: Case, series: Series, dose: DoseGrid | None, dose_unusable: bool = False) -> ShapeRow:
    """The row of scans that have been read. An effective dose isn't pooled with others' physical doses."""
    shapes = np.array([scan.shape for scan in series.scans])
    remarks = [notice.code for notice in series.notices if notice.code in REMARKS]
    if dose_unusable or (dose and (dose.effective or not evaluable(series.planning.rectum, dose))):
        dose, remarks = None, [*remarks, "dose_unusable"]
    return ShapeRow(
        patient_id=case.patient.id or None,
        simulated=case.simulated,
        scans=len(shapes),
        planning_cc=round(series.planning.rectum.volume_cc, 1),
        alignments=tuple(dict.fromkeys(scan.alignment for scan in series.scans[1:])),
        remarks=tuple(dict.fromkeys(remarks)),
        shapes=Array.of(shapes - series.anchor_mm, "<f4"),
        dose=_dose_block(dose, series, shapes) if dose else None,
    )


def _dose_block(dose: DoseGrid, series: Series, shapes: Floats) -> DoseBlock:
    low, high = bounds_mm(shapes[0], shapes[1:].mean(axis=0)) + np.array([[-1], [1]]) * _DOSE_MARGIN_MM
    axes = [np.arange(a, b, _DOSE_SPACING_MM) for a, b in zip(low, high, strict=True)]
    points = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], axis=-1)
    values_gy = dose.nearest(points.reshape(-1, 3))[0].reshape(points.shape[:3])
    origin_mm = tuple((low - series.anchor_mm).tolist())
    return DoseBlock(values_gy=Array.of(values_gy, "<f4"), origin_mm=origin_mm, spacing_mm=_DOSE_SPACING_MM)


def vectors_of(row: ShapeRow) -> Floats:
    return row.shapes.values().reshape(row.scans, -1).astype(float)


def dose_of(row: ShapeRow) -> DoseGrid | None:
    block = row.dose
    return DoseGrid.regular(block.values_gy.values(), block.origin_mm, block.spacing_mm) if block else None
