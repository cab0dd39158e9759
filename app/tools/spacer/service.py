"""From a patient's volumes or structure set to the advice."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from app.notices import Notice, report
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.models.model_file import ModelFile
from app.tools.spacer import paper
from app.tools.spacer.display.result import present, reason
from app.tools.spacer.method import applicability
from app.tools.spacer.method.equations import SpacerParameters
from app.tools.spacer.method.facts import PatientFacts, case_facts, typed_facts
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


def run(inputs: AssessmentInputs, context: Context) -> Answer:
    assert context.model is not None
    parameters: SpacerParameters = context.model.parameters
    number, variant = parameters.variant(inputs.variant)
    if context.case is None:
        facts = typed_facts(inputs, variant)
    else:
        facts = case_facts(inputs, context.case, parameters.treatment, variant)
    if inputs.distance_cm is not None and "distance_cm" not in variant.reads:
        message = "A distance was entered, but this variant of the model doesn't use it."
        report(Notice(code="distance_unused", message=message, severity="note"))
    limits = context.policy or Limits()
    result = assess(facts, parameters, number, limits)
    advice = result.decision if result.decision in CHOICES else None
    shown = partial(present, result, facts, context.model, limits)
    return Answer(result, shown, choices=CHOICES, advice=advice)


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
    obstacles = tuple(applicability.obstacles(treatment, facts.regimen, overlap_cc, facts.spacer_evidence))
    if obstacles:
        return given(decision="not_applicable", reason=obstacles[0].message, warnings=obstacles)

    values = facts.measurements.predictors
    pre, delta = variant.pre_rv55_pct.predict(values), variant.delta_rv55_pct.predict(values)
    pre_pct, delta_pct = pre.interval(), delta.interval()
    step = paper.stopped_at(pre_pct.value, delta_pct.value, limits.omega1_pct, limits.omega2_pct)
    target_pct = paper.target_pct(pre_pct.value, delta_pct.value)
    extrapolations = [
        *applicability.outside_ranges(parameters, variant, values),
        *applicability.other_margins(treatment, facts.margins_mm, facts.contours),
    ]
    return given(
        decision="no_spacer" if step else "spacer",
        reason=reason(step, pre_pct.value, delta_pct.value, target_pct, limits),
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
            *applicability.assumptions(parameters, facts.regimen),
        ),
    )
