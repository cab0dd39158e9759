"""What is known of a patient before a model is applied, from typed volumes or from their files."""

import re
from dataclasses import dataclass

from app.dosimetry.geometry.margins import measure_margins
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, report
from app.toolkit.contract.inputs import InvalidFields, problems_of, validate
from app.toolkit.contract.mapping import named
from app.toolkit.contract.regimen import Regimen, case_regimen
from app.tools.spacer.method.equations import Treatment, Variant
from app.tools.spacer.paper import SIDES, Contours, build_ptv
from app.tools.spacer.schemas import MEASUREMENTS, AssessmentInputs, Measurements, StructureChoices

_SPACER_NAME = re.compile(r"spacer|space[\W_]?oar|hydrogel|barrigel|bioprotect|(?<![a-z])(gel|soh)(?![a-z])")
# As in "Rectum_preSpacer", which is a contour from before the implant.
_NOT_IMPLANTED = re.compile(r"(no|pre|before|without|virtual)[\W_]?(spac|hydrogel|gel|soh)")
_PARTS = {"rectum_cc": "rectum", "wall_cc": "rectum", "ctv_cc": "ctv", "distance_cm": "ctv"}

_SPACER_STATED = "A spacer is already in place"


@dataclass(frozen=True)
class PatientFacts:
    measurements: Measurements
    regimen: Regimen
    spacer_evidence: str | None  # why a spacer is taken to be in place, as a clause
    margins_mm: dict[str, float]  # from CTV to PTV, by side
    contours: Contours | None = None
    structures: dict[str, str | None] | None = None
    distance_entered: bool = False  # in place of the one that the contours give


def stated_regimen(inputs: AssessmentInputs, case: Case | None) -> Regimen:
    """The regimen as it is typed, completed from the plan."""
    if case is None:
        return inputs.regimen
    structure_set = case.structure_set(inputs.structure_set)
    return case_regimen(case, structure_set, inputs.plan, inputs.regimen, highest_level=True)


def typed_facts(inputs: AssessmentInputs, variant: Variant) -> PatientFacts:
    for name, info in StructureChoices.model_fields.items():
        if getattr(inputs, name) is not None:
            cause = f"{info.title} is named, but there are no files to find it in."
            raise InputError(cause, "Give the patient's RTSTRUCT, or type the volumes alone.", field=name)
    values = {name: getattr(inputs, name) for name in MEASUREMENTS}
    needed = {"rectum_cc", "ctv_cc", "overlap_cc", *variant.reads}
    remedy = "Enter it, or give a structure set to measure it in."
    if missing := [name for name in values if name in needed and values[name] is None]:
        fields = Measurements.model_fields
        raise InvalidFields([InputError(f"{fields[n].title} is missing.", remedy, field=n) for n in missing])

    stated_mm = dict.fromkeys(SIDES, inputs.margin_mm) | {"posterior": inputs.posterior_margin_mm}
    return PatientFacts(
        measurements=validate(Measurements, values),
        regimen=inputs.regimen,
        spacer_evidence=_SPACER_STATED if inputs.spacer_present else None,
        margins_mm={side: mm for side, mm in stated_mm.items() if mm is not None},
    )


def case_facts(inputs: AssessmentInputs, case: Case, treatment: Treatment, variant: Variant) -> PatientFacts:
    for name in (*MEASUREMENTS, "margin_mm", "posterior_margin_mm"):
        if getattr(inputs, name) is not None and name != "distance_cm":
            cause = f"{AssessmentInputs.model_fields[name].title} was typed, but is measured from the files."
            raise InputError(cause, "Leave it out, or type all the volumes without files.", field=name)
    structure_set = case.structure_set(inputs.structure_set)
    contours = read_contours(structure_set, inputs, treatment)
    built = not named(inputs.ptv)
    regimen = stated_regimen(inputs, case)
    if built:
        message = f"The PTV was built from the CTV, with the model's margins ({treatment.margins})."
        report(Notice(code="ptv_built", message=message, severity="note"))

    measurements = measure(contours, with_wall=not variant.reads.isdisjoint(("wall_cc", "distance_cm")))
    distance_entered = inputs.distance_cm is not None and "distance_cm" in variant.reads
    if distance_entered:
        drawn = f" The contours give {measurements.distance_cm:.2f} cm." if measurements.distance_cm else ""
        message = f"The wall's distance was entered as {inputs.distance_cm:g} cm, and that is used.{drawn}"
        report(Notice(code="distance_entered", message=message))
        measurements = measurements.model_copy(update={"distance_cm": inputs.distance_cm})
    ptv = None if built else contours.ptv.name
    return PatientFacts(
        measurements=measurements,
        regimen=regimen,
        spacer_evidence=_spacer_evidence(structure_set, inputs.spacer_present),
        margins_mm=treatment.margins_mm if built else measured_margins_mm(contours),
        contours=contours,
        structures={"rectum": contours.rectum.name, "ctv": contours.ctv.name, "ptv": ptv},
        distance_entered=distance_entered,
    )


def _spacer_evidence(structure_set: StructureSet, stated: bool | None) -> str | None:
    spacer = spacer_name(structure_set)
    if spacer and stated is None:
        message = f"If “{spacer}” is not an implanted spacer, state that none is in place."
        report(Notice(code="spacer_contour", message=message, severity="note"))
        return f"The contour “{spacer}” shows a spacer already in place"
    if spacer and not stated:
        message = f"No spacer is stated to be in place, but the structure set has a contour named “{spacer}”."
        report(Notice(code="spacer_contour", message=message))
    return _SPACER_STATED if stated else None


def measured_margins_mm(contours: Contours) -> dict[str, float]:
    margins = measure_margins(contours.ctv, contours.ptv)
    return {side: round(getattr(margins, f"{side}_mm"), 2) for side in SIDES}


def read_contours(structure_set: StructureSet, settled: StructureChoices, treatment: Treatment) -> Contours:
    rectum, ctv = (structure_set.structure(name) for name in (*named(settled.rectum), *named(settled.ctv)))
    given = [structure_set.structure(name) for name in named(settled.ptv)]
    for field, target in zip(("ctv", "ptv"), (ctv, *given), strict=False):
        if target.name == rectum.name:
            cause = f"“{rectum.name}” is named as both the rectum and the {field.upper()}."
            raise InputError(cause, "Name a different structure for each.", field=field)
    if given and given[0].volume_cc <= ctv.volume_cc:
        cause = f"The PTV, “{given[0].name}”, is no larger than the CTV, “{ctv.name}”."
        raise InputError(cause, "Check which structure is named for each.", field="ptv")
    return Contours(rectum, ctv, given[0] if given else build_ptv(ctv, treatment.margins_mm))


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
    """The name of the contour of an implanted spacer, if there is one."""
    for name in structure_set.names:
        is_implant = _SPACER_NAME.search(name.casefold()) and not _NOT_IMPLANTED.search(name.casefold())
        if is_implant and not structure_set.is_empty(name):
            return name
    return None
