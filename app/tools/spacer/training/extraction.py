"""A cohort's row from a patient's two plans: one before the implant, and one after."""

from collections.abc import Mapping

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.metrics import evaluate
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.mapping import map_structures
from app.tools.spacer.method.applicability import other_margins
from app.tools.spacer.method.case_facts import measure, plan_regimen, read_contours, spacer_name
from app.tools.spacer.method.equations import Treatment
from app.tools.spacer.service import structure_needs
from app.tools.spacer.training.rows import CohortRow, ExtractionOptions

_EXPORT = "Export the structure set, plan and dose from both before and after the implant, and no others."


def extract(case: Case, options: ExtractionOptions, aliases: Mapping[str, str]) -> CohortRow:
    treatment, needs = options.treatment, structure_needs()
    before, after = _before_and_after(case, options.structure_set)
    first = map_structures(options.model_copy(update={"structure_set": before.uid}), case, needs, aliases)
    second = map_structures(options.model_copy(update={"structure_set": after.uid}), case, needs[:1], aliases)
    contours = read_contours(before, first, treatment)
    for notice in other_margins(treatment, contours.margins_mm(), contours.slice_mm):
        raise InputError(notice.message.partition(". The")[0] + ".", "State the cohort's own margins.")
    doses = {
        "pre_rv55_pct": _v55_pct(case, before, str(first.rectum), options.plan, treatment),
        "post_rv55_pct": _v55_pct(case, after, str(second.rectum), None, treatment),
    }
    return validate(CohortRow, measure(contours, with_wall=True).model_dump() | doses)


def _before_and_after(case: Case, named_before: str | None) -> tuple[StructureSet, StructureSet]:
    """Told apart by the user's word, else by the spacer's contour, else by the scans' dates."""
    if len(case.structure_sets) != 2:
        raise InputError(
            f"Two structure sets are needed, and the files hold {len(case.structure_sets)}.", _EXPORT
        )
    first, second = case.structure_sets
    if named_before:
        return (first, second) if case.structure_set(named_before) is first else (second, first)
    if spacer_name(first) and spacer_name(second):
        raise InputError("Both structure sets have a spacer contoured.", _EXPORT)
    if spacer_name(first):
        return second, first
    if not spacer_name(second) and not "" < first.study_date < second.study_date:
        cause = "Neither a spacer's contour nor the scans' dates tell which structure set came first."
        raise InputError(cause, "Contour the spacer, and name it “Spacer”.")
    return first, second


def _v55_pct(
    case: Case, structure_set: StructureSet, rectum: str, choice: str | None, treatment: Treatment
) -> float:
    dose = case.dose(structure_set, choice)
    if dose is None:
        raise InputError("A structure set has no dose.", _EXPORT)
    plan = case.plan(structure_set, choice)
    if plan and (regimen := plan_regimen(plan)).differs_from(treatment):
        cause = f"A plan is {regimen}, and the cohort is of {treatment.regimen}."
        raise InputError(cause, "Train each regimen on its own.")
    return evaluate(compute_dvh(structure_set.structure(rectum), dose), "V55Gy[%]")
