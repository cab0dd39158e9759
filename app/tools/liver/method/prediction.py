"""One patient's prediction: the curve in Gy, the goals, the objectives and the similar plans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.dosimetry.protocols.goals import Goal
from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.protocols.judging import unjudged
from app.toolkit.protocols.protocol import ProtocolChoice
from app.tools.liver.method import applicability
from app.tools.liver.method.curves import METRIC_COLUMNS, SCORED, ring_distances
from app.tools.liver.method.goals import GoalsInForce, goals_in_force
from app.tools.liver.method.predictor import (
    Cases,
    Forecast,
    Parameters,
    as_dvh,
    chance,
    forecast,
    highest_prescription_gy,
    possible_dvhs,
)
from app.tools.liver.method.structures import Contoured, Definition, organ_of
from app.tools.liver.paper import MEAN, METRICS, Rings
from app.tools.liver.schemas import Objective, Policy, PredictedGoal, Prediction, SimilarCase

_SIMILAR_CASES = 5


@dataclass(frozen=True)
class Predicted:
    """A prediction's result, with what its display and a plan check need besides."""

    result: Prediction
    forecast: Forecast | None
    goals: GoalsInForce  # its `own` are in the order of `result.goals`
    parameters: Parameters | None
    simulated: bool

    @property
    def marks(self) -> list[str]:
        """What must stay with any figure that is copied or downloaded."""
        marks = ["SIMULATED: not for treating anyone"] if self.simulated else []
        return [*marks, "Extrapolation"] if self.result.extrapolation else marks


def policy_of(context: Context) -> Policy:
    return context.policy or Policy()


def wanted_structures(context: Context) -> Definition:
    return context.model.parameters.definition if context.model else Definition()


def ring_fields(rings: Rings, found: Contoured | None, wanted: Definition) -> dict[str, Any]:
    anatomy = found.anatomy if found else None
    return {
        "organ": found.organ if found else organ_of(wanted.organ),
        "definition": found.definition if found else wanted,
        "organ_cc": rings.organ_cc,
        "inside_target_fraction": rings.inside_target_fraction,
        "ring_fractions": rings.fractions,
        "beyond_rings_fraction": rings.beyond_fraction,
        "target_cc": anatomy.target.volume_cc if anatomy else None,
        "high_target_cc": anatomy.high_target.volume_cc if anatomy and anatomy.high_target else None,
    }


def predict(
    rings: Rings, found: Contoured | None, regimen: Regimen, choice: ProtocolChoice, context: Context
) -> Predicted:
    """The achievable dose, where a model applies. `found` is None for typed rings."""
    model, gy = context.model, regimen.prescription_gy
    parameters: Parameters | None = model.parameters if model else None
    warnings = list(found.notices if found else ())
    fractions = regimen.fractions or (parameters.fractions if parameters else None)
    fields = ring_fields(rings, found, wanted_structures(context))
    organ, target_cc = fields["organ"], fields["target_cc"]
    regimen_used = Regimen(gy, fractions)
    in_force = goals_in_force(organ, fields["definition"], regimen_used, choice, context)
    goals = in_force.own
    fields |= {"prescription_gy": gy, "fractions": fractions, "child_pugh": choice.child_pugh}
    fields["protocol"] = in_force.protocol and in_force.protocol.stamp
    fields["goals"] = tuple(PredictedGoal.of(unjudged(goal, organ)) for goal in goals)

    outlook = None
    if model is None or parameters is None:
        message = "No model is active, so no dose is predicted."
        warnings.append(Notice(code="no_model", message=message, severity="note"))
    elif reasons := list(applicability.misfits(parameters, fractions, found)):
        warnings += reasons
    else:
        assert gy
        geometry = found.anatomy.geometry if found else None
        unusual = list(applicability.unusual_anatomy(model, rings, geometry))
        warnings += [*unusual, *applicability.unusual_conditions(parameters, gy, found)]
        warnings += _unstated_fractions(regimen.fractions, parameters.fractions)
        outlook = forecast(parameters, rings.fractions, geometry)
        chances = tuple(_chances(goals, organ, outlook, regimen_used, rings.organ_cc, target_cc))
        if goals and not unusual and not any(each.withheld for each in chances):
            fields["highest_prescription_gy"] = highest_prescription_gy(
                goals, outlook, rings.organ_cc, parameters.prescription_range_gy, fractions, target_cc
            )
        fields |= _doses(outlook, gy, rings, parameters.cases)
        fields |= {"goals": chances, "unusual_anatomy": bool(unusual)}
    fields["extrapolation"] = any(notice.code.endswith("_outside_range") for notice in warnings)
    warnings += in_force.notices
    simulated = bool((model and model.origin == "simulated") or (context.case and context.case.simulated))
    return Predicted(Prediction(**fields, warnings=tuple(warnings)), outlook, in_force, parameters, simulated)


def _unstated_fractions(given: int | None, trained: int | None) -> Iterator[Notice]:
    if trained and not given:
        message = f"The model's own {trained} fractions are assumed."
        yield Notice(code="fractions_assumed", message=message, severity="note")
    if given and not trained:
        message = f"The model doesn't state its number of fractions. Check that its plans had {given}."
        yield Notice(code="model_fractions_unknown", message=message)


def _doses(outlook: Forecast, gy: float, rings: Rings, cases: Cases | None) -> dict[str, Any]:
    predicted = {
        metric: Interval(value=outlook.expected[i] * gy, low=outlook.low[i] * gy, high=outlook.high[i] * gy)
        for metric, i in zip(METRICS, METRIC_COLUMNS, strict=True)
    }
    objectives = [
        Objective(
            metric=metric,
            volume_cc=rings.organ_cc * decile / 10 if rings.organ_cc and metric != MEAN else None,
            dose_gy=predicted[metric].value,
            ambitious_gy=predicted[metric].low,
        )
        for decile, metric in enumerate(SCORED, 1)
    ]
    return {
        "applicable": True,
        "method": outlook.predictor.method,
        "predicted": predicted,
        "objectives": tuple(objectives),
        "similar_cases": tuple(_similar(cases, rings, gy)) if cases else (),
    }


def _similar(cases: Cases, rings: Rings, gy: float) -> Iterator[SimilarCase]:
    distances, doses = ring_distances(np.array(rings.fractions), cases.rings.values()), cases.doses.values()
    for i in np.argsort(distances)[:_SIMILAR_CASES]:
        yield SimilarCase(
            number=cases.numbers[i],
            ring_difference=distances[i],
            organ_cc=cases.organs_cc[i],
            prescription_gy=cases.prescriptions_gy[i],
            scaled_mean_gy=float(doses[i, -1]) * gy,
        )


def _chances(
    goals: Sequence[Goal],
    organ: str,
    outlook: Forecast,
    regimen: Regimen,
    organ_cc: float | None,
    target_cc: float | None,
) -> Iterator[PredictedGoal]:
    """Each goal with its predicted value, and the probability that a plan meets it."""
    gy, fractions = regimen.prescription_gy, regimen.fractions
    assert gy
    curves = [as_dvh(curve, gy, organ_cc) for curve in (outlook.expected, outlook.low, outlook.high)]
    possible = possible_dvhs(outlook, gy, organ_cc) if goals else []
    for goal in goals:
        try:
            goal = goal.at(gy, target_cc)
            value, *edges = (evaluate(curve, goal.metric, gy, fractions) for curve in curves)
            interval = Interval(value=value, low=min(edges), high=max(edges))
            found: dict[str, Any] = {"predicted": interval, "chance": chance(goal, possible, gy, fractions)}
        except MetricUnavailable as error:
            lacks_volume = not organ_cc and "cc" in (goal.metric.unit, goal.metric.amount_unit)
            found = {"withheld": f"{goal.metric} needs the organ's volume." if lacks_volume else error.cause}
        yield PredictedGoal.of(unjudged(goal, organ), **found)
