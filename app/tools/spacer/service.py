"""From a patient's volumes or structure set to the advice."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from app.notices import Notice, report
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.contract.regimen import Regimen
from app.toolkit.models.model_file import ModelFile
from app.tools.spacer import paper
from app.tools.spacer.display.result import present, reason
from app.tools.spacer.display.text import rounded
from app.tools.spacer.method import applicability
from app.tools.spacer.method.applicability import completed
from app.tools.spacer.method.equations import PUBLISHED, SpacerParameters
from app.tools.spacer.method.facts import PatientFacts, case_facts, stated_regimen, typed_facts
from app.tools.spacer.schemas import Assessment, AssessmentInputs, Limits, SpacerPolicy

CHOICES = {"spacer": "Implant a spacer", "no_spacer": "No spacer"}
_DISAGREE = Notice(
    code="equations_disagree",
    message="The two equations disagree: the predicted reduction is larger than the value predicted without "
    "a spacer. No planning goal is given.",
)


def structure_needs(_model: ModelFile[Any] | None = None) -> Sequence[StructureNeed]:
    return (
        StructureNeed("rectum", "Rectum", "Rectum"),
        StructureNeed("ctv", "CTV", "CTV"),
        StructureNeed("ptv", "PTV", "PTV", without="Build it from the CTV, with the model's margins"),
    )


def slots_for(
    inputs: AssessmentInputs, context: Context, active: Mapping[str, SpacerParameters]
) -> list[str]:
    """The active model of the patient's regimen."""
    regimen = completed(stated_regimen(inputs, context.case), context.policy.regimen)
    return applicability.fitting_slots(regimen, active)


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
    limits = parameters.limits(context.policy or Limits())
    # A command has no clinic, and its default is the regimen of the model that it was given.
    default = (context.policy if isinstance(context.policy, SpacerPolicy) else parameters.treatment).regimen
    regimen = completed(completed(facts.regimen, default), parameters.treatment.regimen)
    result = assess(facts, regimen, parameters, number, limits)
    advice = result.decision if result.decision in CHOICES else None
    shown = partial(present, result, facts, regimen, context.model, limits)
    return Answer(result, shown, choices=CHOICES, advice=advice)


def recorded_regimen(outputs: Mapping[str, Any], model: ModelFile[Any] | None) -> Regimen:
    """The regimen that a saved assessment is for, with the model's where it was assumed."""
    stated = Regimen(outputs["prescription_gy"], outputs["fractions"])
    return completed(stated, model.parameters.treatment.regimen) if model else stated


def assess(
    facts: PatientFacts, regimen: Regimen, parameters: SpacerParameters, number: int, limits: Limits
) -> Assessment:
    """The advice. `regimen` is the patient's, with whatever is not stated filled in."""
    named = applicability.read_for(parameters, regimen)
    # An outcome with no regimen joins a cohort as the paper's, so any other is recorded even if assumed.
    recorded = regimen if regimen.differs_from(PUBLISHED.treatment.regimen) else facts.regimen
    variant = parameters.variants[number]
    given = partial(
        Assessment,
        **vars(facts.measurements),
        **vars(limits),
        variant=number,
        dose_level_gy=named.dose_level_gy,
        prescription_gy=recorded.prescription_gy,
        fractions=recorded.fractions,
        structures=facts.structures,
        margins_mm=facts.margins_mm or None,
    )
    if obstacles := tuple(applicability.obstacles(parameters, facts, regimen)):
        return given(decision="not_applicable", reason=obstacles[0].message, warnings=obstacles)

    values = facts.measurements.predictors
    pre, delta = variant.pre_rv55_pct.predict(values), variant.delta_rv55_pct.predict(values)
    pre_pct, delta_pct = pre.interval(), delta.interval()
    step = paper.stopped_at(pre_pct.value, delta_pct.value, *limits.pair)
    target_pct = paper.target_pct(pre_pct.value, delta_pct.value)
    extrapolations = list(applicability.extrapolations(parameters, variant, facts, regimen, delta_pct.value))
    return given(
        decision="no_spacer" if step else "spacer",
        reason=reason(named.metric, step, rounded(pre_pct.value, delta_pct.value, limits), limits),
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
            *applicability.assumptions(parameters, facts.regimen, regimen),
        ),
    )
