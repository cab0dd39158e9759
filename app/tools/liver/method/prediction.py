"""One patient's prediction: the curve in Gy, the goals, the objectives and the similar plans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.errors import InputError
from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.results import Interval
from app.tools.liver.method.curves import METRIC_COLUMNS, SCORED, ring_distances
from app.tools.liver.method.goals import Goal, goals_for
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
from app.tools.liver.method.ranges import other_targets, unusual_anatomy, unusual_prescription
from app.tools.liver.method.structures import Contoured, Definition, organ_of
from app.tools.liver.paper import MEAN, METRICS, Rings
from app.tools.liver.schemas import GoalResult, Objective, Policy, Prediction, SimilarCase

_SIMILAR_CASES = 5


@dataclass(frozen=True)
class Question:
    """`found` is None for typed rings."""

    rings: Rings
    found: Contoured | None
    prescription_gy: float | None
    fractions: int | None
    child_pugh: str | None


@dataclass(frozen=True)
class Predicted:
    result: Prediction
    forecast: Forecast | None
    goals: Sequence[Goal]  # those that cover this patient, in the order of `result.goals`
    parameters: Parameters | None
    simulated: bool

    @property
    def marks(self) -> list[str]:
        """What must stay with any figure that is copied or downloaded."""
        return ["SIMULATED: not for treating anyone"] * self.simulated + [
            "Extrapolation"
        ] * self.result.extrapolation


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


def predict(question: Question, context: Context, notices: Sequence[Notice]) -> Predicted:
    model, found, gy, rings = context.model, question.found, question.prescription_gy, question.rings
    parameters: Parameters | None = model.parameters if model else None
    wanted = wanted_structures(context)
    warnings = [*(found.notices if found else ()), *notices]
    fractions = question.fractions or (parameters.fractions if parameters else None)
    fields = ring_fields(rings, found, wanted)
    organ = fields["organ"]
    written = goals_for(organ, policy_of(context).goals)
    goals = [goal for goal in written if goal.covers(fractions, question.child_pugh)]
    fields |= {"prescription_gy": gy, "fractions": fractions, "child_pugh": question.child_pugh}
    fields["goals"] = tuple(GoalResult(goal=str(g), unit=g.metric.unit, source=g.source) for g in goals)

    outlook = None
    if model is None or parameters is None:
        message = "No model is active, so no dose is predicted."
        warnings.append(Notice(code="no_model", message=message, severity="note"))
    elif parameters.fractions and fractions != parameters.fractions:
        message = f"The model is for {parameters.fractions} fractions, and doesn't apply to {fractions}."
        warnings.append(Notice(code="other_fractionation", message=message))
    else:
        assert gy
        warnings += _unstated_fractions(question.fractions, parameters.fractions)
        geometry = None
        if found:
            found.require_sound()
            warnings += _other_structures(found, wanted)
            geometry = found.anatomy.geometry
        unusual = [*(other_targets(found, wanted) if found else ()), *unusual_anatomy(model, rings, geometry)]
        outlook = forecast(parameters, rings.fractions, geometry)
        fields |= _doses(outlook, gy, rings, parameters.cases)
        judged = _judged(goals, fields["goals"], outlook, gy, rings.organ_cc)
        if goals and not unusual and not any(each.withheld for each in judged):
            fields["highest_prescription_gy"] = highest_prescription_gy(
                goals, outlook, rings.organ_cc, parameters.prescription_range_gy
            )
        warnings += [*unusual, *unusual_prescription(parameters, gy)]
        extrapolation = any(notice.code.endswith("_outside_range") for notice in warnings)
        fields |= {"goals": judged, "extrapolation": extrapolation, "unusual_anatomy": bool(unusual)}
    if not goals:
        warnings.append(_no_goals(organ, written, fractions, question.child_pugh))
    simulated = bool((model and model.origin == "simulated") or (context.case and context.case.simulated))
    return Predicted(Prediction(**fields, warnings=tuple(warnings)), outlook, goals, parameters, simulated)


def _unstated_fractions(given: int | None, trained: int | None) -> Iterator[Notice]:
    if trained and not given:
        message = f"The model's own {trained} fractions are assumed."
        yield Notice(code="fractions_assumed", message=message, severity="note")
    if given and not trained:
        message = f"The model doesn't state its number of fractions. Check that its plans had {given}."
        yield Notice(code="model_fractions_unknown", message=message)


def _other_structures(found: Contoured, wanted: Definition) -> Iterator[Notice]:
    used = found.definition
    if found.organ.casefold() != organ_of(wanted.organ).casefold():
        cause = f"The model is for the organ {wanted.organ}, not “{used.organ}”."
        raise InputError(cause, "Choose that organ, or a model for this one.", field="organ")
    if wanted.high_target and not used.high_target:
        remedy = "Name it. With one dose level, name the target itself."
        raise InputError("The model needs the high-dose target.", remedy, field="high_target")
    if used.leaves_out != wanted.leaves_out:
        message = (
            f"The model is of {wanted.organ_words}, but this is {used.organ_words}. The doses may differ."
        )
        yield Notice(code="definition_outside_range", message=message)


def _no_goals(organ: str, written: Sequence[Goal], fractions: int | None, child_pugh: str | None) -> Notice:
    if not written:
        return Notice(code="no_goals", message=f"The clinic has no goals for {organ}.", severity="note")
    whom = "; ".join(dict.fromkeys(goal.whom for goal in written))
    missing = ["the number of fractions"] * (fractions is None)
    could_cover = any(goal.child_pugh and fractions in (None, goal.fractions) for goal in written)
    missing += ["the liver function"] * (child_pugh is None and could_cover)
    then = f"Give {' and '.join(missing)}." if missing else "An admin can add goals that cover this patient."
    return Notice(
        code="goals_not_judged", message=f"No goal is judged: the clinic's goals are for {whom}. {then}"
    )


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


def _judged(
    goals: Sequence[Goal], results: Sequence[GoalResult], outlook: Forecast, gy: float, organ_cc: float | None
) -> tuple[GoalResult, ...]:
    if not goals:
        return ()
    curves = [as_dvh(curve, gy, organ_cc) for curve in (outlook.expected, outlook.low, outlook.high)]
    possible = possible_dvhs(outlook, gy, organ_cc)
    judged = []
    for goal, result in zip(goals, results, strict=True):
        try:
            value, *edges = (evaluate(curve, goal.metric, gy) for curve in curves)
            interval = Interval(value=value, low=min(edges), high=max(edges))
            found: dict[str, Any] = {"predicted": interval, "chance": chance(goal, possible, gy)}
        except MetricUnavailable as error:
            found = {"withheld": error.cause if organ_cc else f"{goal.metric} needs the organ's volume."}
        judged.append(result.model_copy(update=found))
    return tuple(judged)
