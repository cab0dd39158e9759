"""From a patient's volumes or structure set to the advice."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from app.errors import InputError
from app.notices import Notice
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.models.model_file import ModelFile
from app.tools.spacer.display.equation_text import beside_limit
from app.tools.spacer.display.result import present
from app.tools.spacer.method import applicability, flowchart
from app.tools.spacer.method.equations import SpacerParameters, Variant
from app.tools.spacer.method.patient_facts import PatientFacts, typed_facts
from app.tools.spacer.method.predictors import predictor_values
from app.tools.spacer.schemas import Assessment, AssessmentInputs, Limits

CHOICES = {"spacer": "Implant a spacer", "no_spacer": "No spacer"}
_DISAGREE = Notice(
    code="equations_disagree",
    message="The two equations disagree: the predicted reduction is larger than the V55Gy predicted without "
    "a spacer. No planning target is given.",
)


def structure_needs(model: ModelFile[Any] | None = None) -> Sequence[StructureNeed]:
    margins = f" ({model.parameters.treatment.margins})" if model else ""
    return (
        StructureNeed("rectum", "Rectum", "Rectum"),
        StructureNeed("ctv", "CTV", "CTV"),
        StructureNeed("ptv", "PTV", "PTV", without=f"Build it from the CTV{margins}"),
    )


def choose_variant(parameters: SpacerParameters, asked: int | None) -> tuple[int, Variant]:
    variants, default = parameters.variants, parameters.default_variant
    number = default if asked is None else asked
    if number not in variants:
        cause = f"The model in use has no Model {number} variant."
        raise InputError(cause, f"Use its Model {default}.", field="variant")
    return number, variants[number]


def run(inputs: AssessmentInputs, context: Context) -> Answer:
    assert context.model is not None
    parameters: SpacerParameters = context.model.parameters
    number, variant = choose_variant(parameters, inputs.variant)
    if context.case is None:
        facts = typed_facts(inputs, variant)
    else:
        from app.tools.spacer.method.case_facts import case_facts

        facts = case_facts(inputs, context.case, parameters.treatment, variant)
    limits = context.policy or Limits()
    result = assess(facts, parameters, number, limits)
    advice = result.decision if result.decision in CHOICES else None
    return Answer(
        result, partial(present, result, facts, context.model, limits), choices=CHOICES, advice=advice
    )


def assess(facts: PatientFacts, parameters: SpacerParameters, number: int, limits: Limits) -> Assessment:
    treatment, variant = parameters.treatment, parameters.variants[number]
    given = partial(
        Assessment,
        **vars(facts.measurements),
        **vars(limits),
        variant=number,
        prescription_gy=facts.regimen.prescription_gy,
        fractions=facts.regimen.fractions,
        structures=facts.structures,
        margins_mm=facts.margins_mm or None,
    )
    overlap_cc = facts.measurements.overlap_cc
    if obstacles := list(
        applicability.obstacles(treatment, facts.regimen, overlap_cc, facts.spacer_evidence)
    ):
        warnings = (*obstacles, *facts.notices)
        return given(decision="not_applicable", reason=obstacles[0].message, warnings=warnings)

    values = predictor_values(facts.measurements)
    pre, delta = variant.pre_rv55_pct.predict(values), variant.delta_rv55_pct.predict(values)
    pre_pct, delta_pct = pre.interval(), delta.interval()
    step = flowchart.stopped_at(pre_pct.value, delta_pct.value, limits.omega1_pct, limits.omega2_pct)
    target_pct = flowchart.target_pct(pre_pct.value, delta_pct.value)
    extrapolations = [
        *applicability.outside_ranges(parameters.fitted_ranges, variant, values),
        *applicability.other_margins(treatment, facts.margins_mm, facts.slice_mm),
    ]
    return given(
        decision="no_spacer" if step else "spacer",
        reason=_reason(step, pre_pct.value, delta_pct.value, target_pct, limits),
        stopped_at=step,
        extrapolation=bool(extrapolations),
        pre_rv55_pct=pre_pct,
        delta_rv55_pct=delta_pct,
        target_rv55_pct=target_pct,
        chance_of_omega1=pre.chance_of_reaching(limits.omega1_pct),
        chance_of_omega2=delta.chance_of_reaching(limits.omega2_pct),
        warnings=(
            *extrapolations,
            *([_DISAGREE] if target_pct is None else []),
            *facts.notices,
            *applicability.assumptions(treatment, facts.regimen),
        ),
    )


def _reason(
    step: flowchart.Step | None, pre_pct: float, delta_pct: float, target_pct: float | None, limits: Limits
) -> str:
    pre, delta = beside_limit(pre_pct, limits.omega1_pct), beside_limit(delta_pct, limits.omega2_pct)
    if step == "omega1":
        return f"Rectal V55Gy is expected to be {pre}% without one, below the {limits.omega1_pct:g}% limit."
    if step == "omega2":
        return (
            f"Rectal V55Gy is expected to fall by only {delta} points from {pre}%, "
            f"short of the {limits.omega2_pct:g} required."
        )
    if target_pct is None:
        return f"Rectal V55Gy is expected to be {pre}% without one, and its expected fall also passes."
    return f"Rectal V55Gy is expected to fall from {pre}% to {target_pct:.1f}%."
