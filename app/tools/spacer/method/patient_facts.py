"""What is known of a patient before any model is applied, whether it was typed or measured."""

from collections.abc import Callable
from dataclasses import dataclass, field

from app.errors import InputError
from app.notices import Notice
from app.toolkit.contract.inputs import InvalidFields, validate
from app.toolkit.display.presentation import Block
from app.tools.spacer.method.applicability import SIDES, Regimen
from app.tools.spacer.method.equations import Variant
from app.tools.spacer.schemas import MEASUREMENTS, AssessmentInputs, Measurements, StructureChoices

SPACER_STATED = "A spacer is already in place"
DISTANCE_UNUSED = Notice(
    code="distance_unused",
    message="A distance was entered, but this variant of the model doesn't use it.",
    severity="note",
)


@dataclass(frozen=True)
class PatientFacts:
    measurements: Measurements
    regimen: Regimen
    spacer_evidence: str | None = None  # why a spacer is taken to be in place, as a clause
    margins_mm: dict[str, float] = field(default_factory=dict)
    slice_mm: float | None = None
    structures: dict[str, str | None] | None = None
    notices: tuple[Notice, ...] = ()
    pictures: Callable[[], tuple[Block, ...]] = tuple


def typed_facts(inputs: AssessmentInputs, variant: Variant) -> PatientFacts:
    for name in StructureChoices.model_fields:
        if getattr(inputs, name) is not None:
            cause = (
                f"{StructureChoices.model_fields[name].title} is named, but there are no files to find it in."
            )
            raise InputError(cause, "Give the patient's RTSTRUCT, or type the volumes alone.", field=name)
    values = {name: getattr(inputs, name) for name in MEASUREMENTS}
    needed = {"rectum_cc", "ctv_cc", "overlap_cc", *variant.reads}
    remedy = "Enter it, or give a structure set to measure it in."
    if missing := [name for name in values if name in needed and values[name] is None]:
        fields = Measurements.model_fields
        raise InvalidFields([InputError(f"{fields[n].title} is missing.", remedy, field=n) for n in missing])

    stated_mm = dict.fromkeys(SIDES, inputs.margin_mm) | {"posterior": inputs.posterior_margin_mm}
    unused = inputs.distance_cm is not None and "distance_cm" not in variant.reads
    return PatientFacts(
        measurements=validate(Measurements, values),
        regimen=Regimen(inputs.prescription_gy, inputs.fractions),
        spacer_evidence=SPACER_STATED if inputs.spacer_present else None,
        margins_mm={side: mm for side, mm in stated_mm.items() if mm is not None},
        notices=(DISTANCE_UNUSED,) if unused else (),
    )
