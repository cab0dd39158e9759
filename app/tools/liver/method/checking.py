"""A plan against the prediction and the goals."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.notices import Notice
from app.toolkit.contract.results import Interval
from app.toolkit.models.model_file import ModelFile
from app.tools.liver.method.curves import SCORED
from app.tools.liver.method.goals import Goal
from app.tools.liver.method.planned import Planned
from app.tools.liver.method.prediction import Predicted
from app.tools.liver.paper import METRICS
from app.tools.liver.schemas import GoalResult, MetricVerdict, PlanCheck, Verdict

_USUAL_COVER_PCT = 95


def metric_verdict(planned_gy: float | None, predicted: Interval, threshold_gy: float) -> MetricVerdict:
    """A difference counts when it is both unusual, being outside the band, and larger than the threshold."""
    if planned_gy is None:
        return "withheld"
    if planned_gy > max(predicted.high, predicted.value + threshold_gy):
        return "improvable"
    return "better" if planned_gy < min(predicted.low, predicted.value - threshold_gy) else "as_expected"


def check(
    predicted: Predicted, planned: Planned, threshold_gy: float, model: ModelFile[Any] | None
) -> PlanCheck:
    result = predicted.result
    assert result.prescription_gy
    doses_gy, withheld = planned.doses_gy()
    goals = tuple(
        _held_to(goal, own, planned, result.prescription_gy)
        for goal, own in zip(predicted.goals, result.goals, strict=True)
    )
    bands = result.predicted or {}
    verdicts = {
        metric: metric_verdict(doses_gy[metric], band, threshold_gy) for metric, band in bands.items()
    }
    savings = {
        metric: Interval(value=gy - band.value, low=gy - band.high, high=gy - band.low)
        for metric, band in bands.items()
        if verdicts[metric] == "improvable" and (gy := doses_gy[metric]) is not None
    }
    warnings = [*result.warnings, *_undercovered(planned, result.prescription_gy, model)]
    if withheld:
        warnings.append(Notice(code="outside_dose_grid", message=str(withheld)))
    return PlanCheck(
        **dict(result) | {"goals": goals, "warnings": tuple(warnings)},
        planned={metric: doses_gy[metric] for metric in METRICS},
        planned_from=planned.source,
        threshold_gy=threshold_gy,
        verdict=_verdict(verdicts, goals),
        metric_verdicts=verdicts,
        savings_gy=savings,
    )


def _held_to(goal: Goal, result: GoalResult, planned: Planned, prescription_gy: float) -> GoalResult:
    try:
        value = evaluate(planned.dvh, goal.metric, prescription_gy)
    except MetricUnavailable as error:
        return result.model_copy(update={"withheld": error.cause})
    return result.model_copy(update={"planned": value, "met": goal.is_met_by(value)})


def _verdict(metrics: Mapping[str, MetricVerdict], goals: Sequence[GoalResult]) -> Verdict:
    scored = [verdict for metric, verdict in metrics.items() if metric in SCORED]
    if "improvable" in scored:
        return "improvable"
    if any(goal.met is False for goal in goals):
        return "goals_not_met"
    if "withheld" in scored or any(goal.met is None for goal in goals):
        return "incomplete"
    return "as_expected" if scored else "goals_met" if goals else "not_judged"


def _undercovered(planned: Planned, prescription_gy: float, model: ModelFile[Any] | None) -> Iterator[Notice]:
    """The easiest way to spare an organ is to underdose the target."""
    least_pct = (
        model.input_ranges.get("target_d95_pct", (_USUAL_COVER_PCT,))[0] if model else _USUAL_COVER_PCT
    )
    if planned.target_cover_gy is not None:
        cover_pct = 100 * planned.target_cover_gy / prescription_gy
        if cover_pct < min(least_pct, _USUAL_COVER_PCT):
            message = (
                f"The target's D95% is only {cover_pct:.0f}% of the prescription, so the organ may be "
                "spared at its cost. Check the prescription, and that the plan covers every target."
            )
            yield Notice(code="target_undercovered", message=message)
