"""What a patient's files say: the volumes, the regimen, and whether a spacer is already there."""

import re
from collections.abc import Iterator
from functools import partial

from app.errors import AmbiguousError, InputError
from app.formats.case import Case
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.inputs import problems_of, validate
from app.toolkit.mapping import named
from app.toolkit.results import Notice
from app.tools.spacer.applicability import Regimen, model_margins_mm
from app.tools.spacer.contours import Contours, build_ptv
from app.tools.spacer.equations import Treatment, Variant
from app.tools.spacer.patient_facts import SPACER_STATED, PatientFacts
from app.tools.spacer.schemas import MEASUREMENTS, AssessmentInputs, Measurements, StructureChoices

_SPACER_NAME = re.compile(r"spacer|space[\W_]?oar|hydrogel|barrigel|bioprotect|(?<![a-z])(gel|soh)(?![a-z])")
# As in "Rectum_preSpacer", which is a contour from before the implant.
_NOT_IMPLANTED = re.compile(r"(no|pre|before|without|virtual)[\W_]?(spac|hydrogel|gel|soh)")
_PARTS = {"rectum_cc": "rectum", "wall_cc": "rectum", "ctv_cc": "ctv", "distance_cm": "ctv"}


def case_facts(inputs: AssessmentInputs, case: Case, treatment: Treatment, variant: Variant) -> PatientFacts:
    for name in (*MEASUREMENTS, "margin_mm", "posterior_margin_mm"):
        if getattr(inputs, name) is not None:
            cause = f"{AssessmentInputs.model_fields[name].title} was typed, but is measured from the files."
            raise InputError(cause, "Leave it out, or type all the volumes without files.", field=name)
    structure_set = case.structure_set(inputs.structure_set)
    contours = read_contours(structure_set, inputs, treatment)
    built = not named(inputs.ptv)
    regimen, notices = _regimen(inputs, case, structure_set, treatment)
    if built:
        message = f"The PTV was built from the CTV, with the model's margins ({treatment.margins})."
        notices.append(Notice(code="ptv_built", message=message, severity="note"))
    notices += _contour_doubts(contours)

    spacer, evidence = spacer_name(structure_set), SPACER_STATED if inputs.spacer_present else None
    if spacer and inputs.spacer_present is None:
        evidence = f"The contour “{spacer}” shows a spacer already in place"
        message = f"If “{spacer}” is not an implanted spacer, state that none is in place."
        notices.append(Notice(code="spacer_contour", message=message, severity="note"))
    elif spacer and not inputs.spacer_present:
        message = f"No spacer is stated to be in place, but the structure set has a contour named “{spacer}”."
        notices.append(Notice(code="spacer_contour", message=message))

    with_wall = not variant.reads.isdisjoint(("wall_cc", "distance_cm"))
    return PatientFacts(
        measurements=measure(contours, with_wall),
        regimen=regimen,
        spacer_evidence=evidence,
        margins_mm=model_margins_mm(treatment) if built else contours.margins_mm(),
        slice_mm=contours.slice_mm,
        structures={
            "rectum": contours.rectum.name,
            "ctv": contours.ctv.name,
            "ptv": None if built else contours.ptv.name,
        },
        notices=tuple(notices),
        pictures=partial(contours.pictures, "PTV (built)" if built else "PTV", with_wall),
    )


def read_contours(structure_set: StructureSet, settled: StructureChoices, treatment: Treatment) -> Contours:
    rectum, ctv = (structure_set.structure(name) for name in (*named(settled.rectum), *named(settled.ctv)))
    given = [structure_set.structure(name) for name in named(settled.ptv)]
    for field, target in zip(("ctv", "ptv"), (ctv, *given), strict=False):
        if target.name == rectum.name:
            cause = f"“{rectum.name}” is named as both the rectum and the {field.upper()}."
            raise InputError(cause, "Name a different structure for each.", field=field)
    return Contours(rectum, ctv, given[0] if given else build_ptv(ctv, treatment))


def measure(contours: Contours, with_wall: bool) -> Measurements:
    values: dict[str, float | None] = {
        "rectum_cc": contours.rectum.volume_cc,
        "ctv_cc": contours.ctv.volume_cc,
        "overlap_cc": contours.overlap_cc,
    }
    if with_wall:
        values["wall_cc"] = min(contours.wall.volume_cc, contours.rectum.volume_cc)
        values["distance_cm"] = contours.distance_cm()
    try:
        return validate(Measurements, values)
    except InputError as error:
        problem = problems_of(error)[0]
        cause = f"{problem.cause.rstrip('.')}, but measures {values[str(problem.field)]:.4g}."
        raise InputError(
            cause, "Check which structures are named.", field=_PARTS[str(problem.field)]
        ) from None


def spacer_name(structure_set: StructureSet) -> str | None:
    for name in structure_set.names:
        plain = name.casefold()
        if (
            _SPACER_NAME.search(plain)
            and not _NOT_IMPLANTED.search(plain)
            and not structure_set.is_empty(name)
        ):
            return name
    return None


def _contour_doubts(contours: Contours) -> Iterator[Notice]:
    if len(contours.rectum.runs_mm) > 1:
        message = (
            "The rectum's contour skips slices, so its volume is too small. Interpolate it and export again."
        )
        yield Notice(code="rectum_gaps", message=message)
    if len(contours.ptv.runs_mm) > 1 or len(contours.ctv.runs_mm) > 1:
        message = "The CTV's or the PTV's contour skips slices, so the volumes may be too small. Check them."
        yield Notice(code="target_gaps", message=message)
    if contours.ptv.volume_cc <= contours.ctv.volume_cc:
        message = "The PTV is no larger than the CTV. Check which structure is named for each."
        yield Notice(code="ptv_within_ctv", message=message)


def plan_regimen(plan: Plan, treatment: Treatment) -> Regimen:
    """Of several dose levels, the highest is the prostate's.

    Several fraction groups may follow each other or share days, so their count is open if either way fits.
    """
    counts = [group.fractions for group in plan.fraction_groups if group.fractions]
    fractions = plan.fractions
    if len(counts) > 1 and treatment.fractions not in (sum(counts), max(counts)):
        fractions = sum(counts)
    return Regimen(max(plan.prescriptions_gy, default=None), fractions, plan.is_brachy)


def _regimen(
    inputs: AssessmentInputs, case: Case, structure_set: StructureSet, treatment: Treatment
) -> tuple[Regimen, list[Notice]]:
    """A regimen entered in full overrides the plan's, since the patient may be replanned."""
    typed = Regimen(inputs.prescription_gy, inputs.fractions)
    in_full = None not in (typed.prescription_gy, typed.fractions)
    try:
        plan = case.plan(structure_set, inputs.plan)
    except AmbiguousError as error:
        plans = case.plans_for(structure_set)
        if in_full:
            return typed, []
        if len({plan_regimen(each, treatment) for each in plans}) > 1:
            raise AmbiguousError(
                f"{error.cause} Their regimens differ.", error.remedy, field="plan"
            ) from None
        plan = plans[0]
    planned = plan_regimen(plan, treatment) if plan else Regimen()
    if plan is None or not str(planned):
        return typed, []
    if str(typed) and planned.differs_from(typed):
        conflict = f"The plan “{plan.label}” is {planned}, but {typed} was entered."
        if not in_full:
            remedy = "Enter both the prescription and the fractions to override the plan, or neither."
            raise InputError(conflict, remedy, field="prescription_gy" if typed.fractions else "fractions")
        return typed, [Notice(code="plan_overridden", message=f"{conflict} The entry is used.")]
    regimen = Regimen(
        typed.prescription_gy or planned.prescription_gy, typed.fractions or planned.fractions, plan.is_brachy
    )
    levels = ", at its highest dose level" if len(plan.prescriptions_gy) > 1 else ""
    message = f"The plan “{plan.label}” is {planned}{levels}."
    return regimen, [Notice(code="regimen_from_plan", message=message, severity="note")]
