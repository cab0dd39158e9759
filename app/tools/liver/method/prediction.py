"""One patient's prediction: the curve in Gy, the goals, the objectives and the similar plans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.tools.liver.method import applicability
from app.tools.liver.method.curves import METRIC_COLUMNS, SCORED, ring_distances
from app.tools.liver.method.goals import Goal, GoalResult, parse_goals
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
from app.tools.liver.schemas import Objective, Policy, Prediction, SimilarCase

_SIMILAR_CASES = 5


@dataclass(frozen=True)
class Predicted:
    """A prediction's result, with what its display and a plan check need besides."""

    result: Prediction
    forecast: Forecast | None
    goals: Sequence[Goal]  # the organ's goals that cover this patient, in the order of `result.goals`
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
    rings: Rings, found: Contoured | None, regimen: Regimen, child_pugh: str | None, context: Context
) -> Predicted:
    """The achievable dose, where a model applies. `found` is None for typed rings."""
    model, gy = context.model, regimen.prescription_gy
    parameters: Parameters | None = model.parameters if model else None
    warnings = list(found.notices if found else ())
    fractions = regimen.fractions or (parameters.fractions if parameters else None)
    fields = ring_fields(rings, found, wanted_structures(context))
    organ, written = fields["organ"], parse_goals(policy_of(context).goals)
    goals = [goal for goal in written if goal.is_for(organ) and goal.covers(fractions, child_pugh)]
    fields |= {"prescription_gy": gy, "fractions": fractions, "child_pugh": child_pugh}
    fields["goals"] = tuple(goal.unjudged(organ) for goal in goals)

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
        chances = tuple(_chances(goals, organ, outlook, gy, rings.organ_cc))
        if goals and not unusual and not any(each.withheld for each in chances):
            fields["highest_prescription_gy"] = highest_prescription_gy(
                goals, outlook, rings.organ_cc, parameters.prescription_range_gy
            )
        fields |= _doses(outlook, gy, rings, parameters.cases)
        fields |= {"goals": chances, "unusual_anatomy": bool(unusual)}
    fields["extrapolation"] = any(notice.code.endswith("_outside_range") for notice in warnings)
    warnings += _uncovered(organ, written, fractions, child_pugh)
    simulated = bool((model and model.origin == "simulated") or (context.case and context.case.simulated))
    return Predicted(Prediction(**fields, warnings=tuple(warnings)), outlook, goals, parameters, simulated)


def _unstated_fractions(given: int | None, trained: int | None) -> Iterator[Notice]:
    if trained and not given:
        message = f"The model's own {trained} fractions are assumed."
        yield Notice(code="fractions_assumed", message=message, severity="note")
    if given and not trained:
        message = f"The model doesn't state its number of fractions. Check that its plans had {given}."
        yield Notice(code="model_fractions_unknown", message=message)


def _uncovered(
    organ: str, written: Sequence[Goal], fractions: int | None, child_pugh: str | None
) -> Iterator[Notice]:
    """A notice if no goal for the organ covers the patient, or if it can't be told whether a goal does."""
    own = [goal for goal in written if goal.is_for(organ)]
    # The liver's goals are no concern of a patient in whom another organ is being checked.
    relevant = [goal for goal in written if organ == "Liver" or not goal.is_for("Liver")]
    if waiting := [goal for goal in relevant if goal.awaits(fractions, child_pugh)]:
        missing = [] if fractions else ["the number of fractions"]
        missing += (
            ["the liver function"] if not child_pugh and any(goal.child_pugh for goal in waiting) else []
        )
        whom = "; ".join(dict.fromkeys(goal.whom for goal in waiting))
        message = f"The goals for {whom} are not judged. Give {' and '.join(missing)}."
        yield Notice(code="goals_not_judged", message=message)
    elif not own:
        yield Notice(code="no_goals", message=f"The clinic has no goals for {organ}.", severity="note")
    elif not any(goal.covers(fractions, child_pugh) for goal in own):
        whom = "; ".join(dict.fromkeys(goal.whom for goal in own))
        message = f"No goal for {organ} covers this patient: they are for {whom}. An admin can add one."
        yield Notice(code="goals_not_judged", message=message)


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
    goals: Sequence[Goal], organ: str, outlook: Forecast, gy: float, organ_cc: float | None
) -> Iterator[GoalResult]:
    """Each goal with its predicted value, and the probability that a plan meets it."""
    curves = [as_dvh(curve, gy, organ_cc) for curve in (outlook.expected, outlook.low, outlook.high)]
    possible = possible_dvhs(outlook, gy, organ_cc) if goals else []
    for goal in goals:
        try:
            value, *edges = (evaluate(curve, goal.metric, gy) for curve in curves)
            interval = Interval(value=value, low=min(edges), high=max(edges))
            found: dict[str, Any] = {"predicted": interval, "chance": chance(goal, possible, gy)}
        except MetricUnavailable as error:
            found = {"withheld": error.cause if organ_cc else f"{goal.metric} needs the organ's volume."}
        yield goal.unjudged(organ).model_copy(update=found)
