"""One patient's prediction: from the model where there is one, and otherwise from the reference plan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from app.dosimetry.protocols.goals import Goal
from app.errors import InputError
from app.formats.dicom.plan import Plan
from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.dose_prediction.curves import MEAN
from app.toolkit.dose_prediction.estimate import UNCALIBRATED, Estimate
from app.toolkit.dose_prediction.forecast import Forecast, predicted_goals
from app.toolkit.dose_prediction.objectives import objectives_of
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.dose_prediction.schemas import PredictedGoal
from app.toolkit.protocols.judging import unjudged
from app.toolkit.protocols.prescriptions import is_target
from app.tools.liver.method import applicability
from app.tools.liver.method.goals import GoalsInForce, goals_in_force
from app.tools.liver.method.predictor import Cases, Parameters, forecast_patient, highest_prescription_gy
from app.tools.liver.method.reference import planning_case, steered
from app.tools.liver.method.rings import ring_distances
from app.tools.liver.method.structures import Contoured, Definition, organ_of
from app.tools.liver.paper import Rings
from app.tools.liver.schemas import (
    MeanAtPrescription,
    PatientInputs,
    Policy,
    Prediction,
    RingsResult,
    SimilarCase,
)

_SIMILAR_CASES = 5
_USUAL_PRESCRIPTIONS_GY = (27.5, 30, 35, 40, 45, 50)  # those of RTOG 1112, in five fractions


@dataclass(frozen=True)
class Predicted:
    """A prediction's result, with what its display and a plan check need besides."""

    result: Prediction
    forecast: Forecast | None
    goals: GoalsInForce  # its `own` are in the order of `result.goals`
    parameters: Parameters | None
    simulated: bool


@dataclass(frozen=True)
class Patient:
    """What a prediction is made from. Typed rings have no contours and no plan."""

    rings: Rings
    regimen: Regimen
    found: Contoured | None = None
    plan: Plan | None = None


def policy_of(context: Context) -> Policy:
    return context.policy or Policy()


def wanted_structures(context: Context) -> Definition:
    return context.model.parameters.definition if context.model else Definition()


def rings_result(rings: Rings, found: Contoured | None, wanted: Definition) -> RingsResult:
    anatomy = found.anatomy if found else None
    return RingsResult(
        organ=found.organ if found else organ_of(wanted.organ),
        definition=found.definition if found else wanted,
        organ_cc=rings.organ_cc,
        inside_target_fraction=rings.inside_target_fraction,
        ring_fractions=rings.fractions,
        beyond_rings_fraction=rings.beyond_fraction,
        target_cc=anatomy.target.volume_cc if anatomy else None,
        high_target_cc=anatomy.high_target.volume_cc if anatomy and anatomy.high_target else None,
        warnings=tuple(found.notices) if found else (),
    )


def predict(patient: Patient, inputs: PatientInputs, context: Context, *, for_planning: bool) -> Predicted:
    """The achievable dose. `for_planning` adds the other organs and the trade-off."""
    model, found = context.model, patient.found
    parameters: Parameters | None = model.parameters if model else None
    gy, fractions = patient.regimen.prescription_gy, patient.regimen.fractions
    regimen = Regimen(gy, fractions or (parameters.fractions if parameters else None))
    rings = rings_result(patient.rings, found, wanted_structures(context))
    goals = goals_in_force(rings.organ, rings.definition, regimen, inputs, context)
    result = Prediction(
        **dict(rings),
        prescription_gy=gy,
        fractions=regimen.fractions,
        child_pugh=inputs.child_pugh,
        protocol=goals.protocol and goals.protocol.stamp,
        goals=tuple(PredictedGoal.of(unjudged(goal, rings.organ)) for goal in goals.own),
    )
    outlook = None
    notices = list(applicability.misfits(parameters, regimen.fractions, found)) if parameters else []
    if not (found or model):
        message = "No model is active, and the reference plan needs contours, so no dose is predicted."
        notices = [Notice(code="no_model", message=message, severity="note")]
    elif not notices:
        case = planning_case(found, regimen, context.aliases) if found else None
        if model:
            anatomy = found.anatomy if found else None
            outlook = forecast_patient(model.parameters, patient.rings, regimen, anatomy, case)
            notices = list(applicability.cautions(model, patient.rings, patient.regimen, found))
            result = _with_doses(result, outlook, goals.own)
            result = _with_training(result, outlook, goals.own, model.parameters, notices)
        if found and case and (not model or (for_planning and _has_other_organs(case, goals))):
            estimate, unplaced = steered(found, case, goals, inputs, patient.plan, context.aliases)
            if not outlook:
                outlook = estimate.forecast(found.definition.organ)
                # In a check it decides nothing, and mustn't crowd out what does.
                notices = [UNCALIBRATED.model_copy(update={} if for_planning else {"severity": "note"})]
                result = _with_doses(result, outlook, goals.own)
            if for_planning:
                result = _with_other_organs(result, estimate, unplaced)
            else:
                result = result.model_copy(update={"reference_plan": estimate.summary()})
    extrapolation = any(notice.code.endswith("_outside_range") for notice in notices)
    warnings = (*result.warnings, *notices, *goals.notices)
    result = result.model_copy(update={"extrapolation": extrapolation, "warnings": warnings})
    simulated = bool((model and model.origin == "simulated") or (context.case and context.case.simulated))
    return Predicted(result, outlook, goals, parameters, simulated)


def _has_other_organs(case: PlanningCase, goals: GoalsInForce) -> bool:
    """Whether other organs at risk are contoured or required. A model says nothing of them."""
    return len(case.organs) > 1 or any(not (g.optional or is_target(g.structure)) for g in goals.others)


def _with_doses(result: Prediction, outlook: Forecast, goals: Sequence[Goal]) -> Prediction:
    """The result with what any forecast gives."""
    gy, organ_cc, target_cc = result.prescription_gy, result.organ_cc, result.target_cc
    assert gy
    regimen, name = Regimen(gy, result.fractions), result.definition.organ_words
    found = {
        "applicable": True,
        "basis": outlook.basis,
        "method": outlook.method,
        "predicted": outlook.doses_gy(gy),
        "goals": tuple(predicted_goals(goals, result.organ, outlook, regimen, organ_cc, target_cc)),
        "objectives": tuple(objectives_of(name, outlook, gy, organ_cc, goals=goals, target_cc=target_cc)),
    }
    return result.model_copy(update=found)


def _with_training(
    result: Prediction,
    outlook: Forecast,
    goals: Sequence[Goal],
    parameters: Parameters,
    cautions: list[Notice],
) -> Prediction:
    """The result with what only a model gives: its most similar plans, and the highest prescription."""
    range_gy, cases = parameters.prescription_range_gy, parameters.cases
    is_unusual = any(each.code == "anatomy_outside_range" for each in cautions)
    found: dict[str, Any] = {
        "unusual_anatomy": is_unusual,
        "similar_cases": tuple(_similar(cases, result)) if cases else (),
        "mean_by_prescription": tuple(_means(result, goals, range_gy, lambda gy: outlook.doses_gy(gy)[MEAN])),
    }
    if goals and not is_unusual and not any(each.withheld for each in result.goals):
        found["highest_prescription_gy"] = highest_prescription_gy(
            goals, outlook, result.organ_cc, range_gy, result.fractions, result.target_cc
        )
    return result.model_copy(update=found)


def _with_other_organs(
    result: Prediction, estimate: Estimate, unplaced: Sequence[PredictedGoal]
) -> Prediction:
    """The result with the reference plan's trade-off, and the other organs' goals and objectives."""
    case, own = estimate.case, result.definition.organ
    goals, objectives = [], list(result.objectives)
    for name in (name for name in case.organs if name != own):
        forecast, steering = estimate.forecast(name), estimate.goals.get(name, ())
        goals += case.predicted_goals(name, forecast, steering)
        objectives += case.objectives(name, forecast, steering)
    found: dict[str, Any] = {
        "reference_plan": estimate.summary(own if own in estimate.spared else estimate.hardest()),
        "other_goals": (*goals, *unplaced),
        "objectives": tuple(objectives),
    }
    if result.basis == "reference_plan":
        range_gy, mean_at = (case.top_gy / 2, 2 * case.top_gy), partial(estimate.mean_at, own)
        found["mean_by_prescription"] = tuple(_means(result, estimate.goals[own], range_gy, mean_at))
    return result.model_copy(update=found)


def _means(
    result: Prediction,
    goals: Sequence[Goal],
    range_gy: tuple[float, float],
    mean_at: Callable[[float], Interval],
) -> Iterator[MeanAtPrescription]:
    """A liver's achievable mean at its own prescription, and at each usual one within a range."""
    assert result.prescription_gy
    usual_gy = (gy for gy in _USUAL_PRESCRIPTIONS_GY if range_gy[0] <= gy <= range_gy[1])
    mean_goal = next((goal for goal in goals if str(goal.metric) == MEAN and goal.is_upper), None)
    for gy in sorted({result.prescription_gy, *usual_gy}) if result.organ == "Liver" else ():
        try:
            limit_gy = mean_goal and mean_goal.at(gy, result.target_cc).limit.value
        except InputError:
            limit_gy = None
        yield MeanAtPrescription(prescription_gy=gy, mean_gy=mean_at(gy), limit_gy=limit_gy)


def _similar(cases: Cases, result: Prediction) -> Iterator[SimilarCase]:
    assert result.prescription_gy
    distances = ring_distances(np.array(result.ring_fractions), cases.rings.values())
    for i in np.argsort(distances)[:_SIMILAR_CASES]:
        yield SimilarCase(
            number=cases.numbers[i],
            ring_difference=distances[i],
            organ_cc=cases.organs_cc[i],
            prescription_gy=cases.prescriptions_gy[i],
            scaled_mean_gy=float(cases.doses.values()[i, -1]) * result.prescription_gy,
        )
