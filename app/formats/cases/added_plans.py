"""Other plans' doses, placed on the chosen plan's scan so that they can be added to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.dosimetry.dose import DoseGrid
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.choices import Option, choose, matching
from app.formats.cases.plan_dvhs import PlanDvhs
from app.formats.cases.summation import PlanDose
from app.formats.dicom.structure_set import StructureSet

_FIELD = "add_plan"


@dataclass(frozen=True, eq=False)
class PlacedDose:
    """A plan's dose in the chosen scan's coordinates. `is_registered` if it is from another scan."""

    dose: PlanDose
    grid: DoseGrid
    is_registered: bool


def main_plan(
    case: Case, scan: str | None, plan: str | None, added: Sequence[str]
) -> tuple[str | None, str | None]:
    """The choices of structure set and plan, completed where the plans to add leave only one."""
    if not added:
        return scan, plan
    options = case.all_dose_options()
    taken = [choose("plan", options, choice, _FIELD) for choice in added]
    left = matching(options, plan) if plan else [option for option in options if option.value not in taken]
    if len(left) != 1:
        return scan, plan
    dose = left[0].value
    scans = [each for each in case.structure_sets if each.uid in dose.structure_set_uids] or [
        each for each in case.structure_sets if dose.files[0].frame_of_reference in each.frames
    ]
    return scan or (scans[0].uid if len(scans) == 1 else None), plan or left[0].key


def addable_plans(case: Case, dvhs: PlanDvhs) -> dict[str, str]:
    """The label of each other plan with a dose grid, on any scan, under the key that chooses it."""
    return {
        option.key: option.label
        for option in case.all_dose_options()
        if dvhs.dose and option.value.has_grid and not _plan_uids(option.value) & _plan_uids(dvhs.dose)
    }


def placed_doses(case: Case, dvhs: PlanDvhs, choices: Sequence[str]) -> list[PlacedDose]:
    """The doses of the chosen plans. A plan that would be counted twice is refused."""
    if not (dvhs.grid and dvhs.dose and dvhs.structure_set):
        raise InputError(
            "Plans are added voxel by voxel, which DVHs alone don't allow.",
            "Give each plan's RTDOSE, and the structure set.",
            field=_FIELD,
        )
    options: list[Option[PlanDose]] = case.all_dose_options()
    counted, placed = _plan_uids(dvhs.dose), []
    for choice in choices:
        dose = choose("plan", options, choice, _FIELD)
        if counted & _plan_uids(dose):
            cause = f"“{dose.label}” is already in the sum, so it would be counted twice."
            raise InputError(cause, "Add each plan once, and not the plan that is chosen.", field=_FIELD)
        counted |= _plan_uids(dose)
        placed.append(_placed(case, dose, dvhs.structure_set))
    return placed


def _plan_uids(dose: PlanDose) -> set[str]:
    """What identifies a dose and the plans in it. A plan sum holds several."""
    first = dose.files[0]
    return {first.uid or first.source.sha256, *first.plan_uids, *([dose.plan.uid] if dose.plan else [])} - {
        ""
    }


def _placed(case: Case, dose: PlanDose, scan: StructureSet) -> PlacedDose:
    frame = dose.files[0].frame_of_reference or (dose.plan.frame_of_reference if dose.plan else "")
    if frame in scan.frames or (not (frame and scan.frames) and scan.uid in dose.structure_set_uids):
        return PlacedDose(dose, dose.grid(), False)
    matrix = case.transform(frame, scan.frame_of_reference)
    if matrix is None:
        raise InputError(
            f"“{dose.label}” is not on the scan of “{scan.label}”, and no registration joins the two scans.",
            "Add their rigid registration (REG), exported from the planning system.",
            field=_FIELD,
        )
    return PlacedDose(dose, dose.grid().moved(matrix), True)
