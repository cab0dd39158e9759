"""What a patient's files say: the volumes, the regimen, and whether a spacer is already there."""

import re
from collections.abc import Iterator
from functools import partial

from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice
from app.toolkit.contract.inputs import problems_of, validate
from app.toolkit.contract.mapping import named
from app.tools.spacer.method.applicability import Regimen, model_margins_mm
from app.tools.spacer.method.contours import Contours, build_ptv
from app.tools.spacer.method.equations import Treatment, Variant
from app.tools.spacer.method.patient_facts import DISTANCE_UNUSED, SPACER_STATED, PatientFacts
from app.tools.spacer.schemas import MEASUREMENTS, AssessmentInputs, Measurements, StructureChoices

_SPACER_NAME = re.compile(r"spacer|space[\W_]?oar|hydrogel|barrigel|bioprotect|(?<![a-z])(gel|soh)(?![a-z])")
# As in "Rectum_preSpacer", which is a contour from before the implant.
_NOT_IMPLANTED = re.compile(r"(no|pre|before|without|virtual)[\W_]?(spac|hydrogel|gel|soh)")
_PARTS = {"rectum_cc": "rectum", "wall_cc": "rectum", "ctv_cc": "ctv", "distance_cm": "ctv"}


def case_facts(inputs: AssessmentInputs, case: Case, treatment: Treatment, variant: Variant) -> PatientFacts:
    for name in (*MEASUREMENTS, "margin_mm", "posterior_margin_mm"):
        if getattr(inputs, name) is not None and name != "distance_cm":
            cause = f"{AssessmentInputs.model_fields[name].title} was typed, but is measured from the files."
            raise InputError(cause, "Leave it out, or type all the volumes without files.", field=name)
    structure_set = case.structure_set(inputs.structure_set)
    contours = read_contours(structure_set, inputs, treatment)
    built = not named(inputs.ptv)
    regimen, notices = _regimen(inputs, case, structure_set)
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
    measurements = measure(contours, with_wall)
    if inputs.distance_cm is not None and "distance_cm" not in variant.reads:
        notices.append(DISTANCE_UNUSED)
    elif inputs.distance_cm is not None:
        drawn = f" The contours give {measurements.distance_cm:.2f} cm." if measurements.distance_cm else ""
        message = f"The wall's distance was entered as {inputs.distance_cm:g} cm, and that is used.{drawn}"
        notices.append(Notice(code="distance_entered", message=message))
        measurements = measurements.model_copy(update={"distance_cm": inputs.distance_cm})
    return PatientFacts(
        measurements=measurements,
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


def plan_regimen(plan: Plan) -> Regimen:
    """Of several dose levels, the highest is the prostate's. Fraction groups follow each other."""
    return Regimen(max(plan.prescriptions_gy, default=None), sum(_counts(plan)) or None, plan.is_brachy)


def _counts(plan: Plan) -> list[int]:
    """A group of setup fields alone adds no fractions."""
    treating = [group for group in plan.fraction_groups if group.beam_numbers or group.application_setups]
    return [group.fractions for group in treating or plan.fraction_groups if group.fractions]


def _described(plan: Plan) -> str:
    levels = ", at its highest dose level" if len(plan.prescriptions_gy) > 1 else ""
    groups = f" (fraction groups of {' + '.join(map(str, _counts(plan)))})" if len(_counts(plan)) > 1 else ""
    return f"The plan “{plan.label}” is {plan_regimen(plan)}{groups}{levels}."


def _regimen(
    inputs: AssessmentInputs, case: Case, structure_set: StructureSet
) -> tuple[Regimen, list[Notice]]:
    """A regimen entered in full overrides the plan's, since the patient may be replanned."""
    typed = Regimen(inputs.prescription_gy, inputs.fractions)
    in_full = None not in (typed.prescription_gy, typed.fractions)
    try:
        plans = list(filter(None, [case.plan(structure_set, inputs.plan)]))
    except AmbiguousError as error:
        plans = case.plans_for(structure_set)
        if not in_full and len(set(map(plan_regimen, plans))) > 1:
            raise AmbiguousError(
                f"{error.cause} Their regimens differ.", error.remedy, field="plan"
            ) from None
    plans = [plan for plan in plans if str(plan_regimen(plan))]
    if not plans:
        return typed, []
    if str(typed) and (other := [plan for plan in plans if plan_regimen(plan).differs_from(typed)]):
        conflict = f"{' '.join(map(_described, other))} But {typed} was entered."
        if not in_full:
            remedy = "Enter both the prescription and the fractions to override the plan, or neither."
            raise InputError(conflict, remedy, field="prescription_gy" if typed.fractions else "fractions")
        return typed, [Notice(code="plan_overridden", message=f"{conflict} The entry is used.")]
    planned = plan_regimen(plans[0])
    regimen = Regimen(
        typed.prescription_gy or planned.prescription_gy,
        typed.fractions or planned.fractions,
        planned.brachytherapy,
    )
    return regimen, [Notice(code="regimen_from_plan", message=_described(plans[0]), severity="note")]
