"""A plan's verdict: against every goal in force, its targets' coverage, and the prediction."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.results import Interval
from app.tools.liver.method.curves import SCORED
from app.tools.liver.method.goals import GoalResult, parse_goals
from app.tools.liver.method.planned import COVERED_PCT, Planned
from app.tools.liver.method.prediction import Predicted, policy_of
from app.tools.liver.paper import METRICS
from app.tools.liver.schemas import MetricVerdict, PlanCheck, Prediction, Verdict


def metric_verdict(planned_gy: float | None, predicted: Interval, threshold_gy: float) -> MetricVerdict:
    """One metric's verdict. A difference counts when it is outside the band and over the threshold."""
    if planned_gy is None:
        return "withheld"
    if planned_gy > max(predicted.high, predicted.value + threshold_gy):
        return "improvable"
    return "better" if planned_gy < min(predicted.low, predicted.value - threshold_gy) else "as_expected"


def check(predicted: Predicted, planned: Planned, threshold_gy: float, context: Context) -> PlanCheck:
    result, warnings = predicted.result, list(predicted.result.warnings)
    doses_gy, withheld = planned.doses_gy()
    if withheld:
        code = "outside_dose_grid" if planned.is_physical else "effective_not_judged"
        warnings.append(Notice(code=code, message=str(withheld)))
    goals = tuple(_judged_goals(predicted, planned, context))
    bands = result.predicted or {}
    verdicts = {
        metric: metric_verdict(doses_gy[metric], band, threshold_gy) for metric, band in bands.items()
    }
    savings = {
        metric: Interval(value=gy - band.value, low=gy - band.high, high=gy - band.low)
        for metric, band in bands.items()
        if verdicts[metric] == "improvable" and (gy := doses_gy[metric]) is not None
    }
    cover_gy = planned.target_cover_gy
    cover_pct = None if cover_gy is None else 100 * cover_gy / planned.prescription_gy
    undercovered = cover_pct is not None and cover_pct < _least_cover_pct(result, context)
    if undercovered:
        message = "A target is underdosed, so a low dose to the organ is no sign of a good plan."
        warnings.append(Notice(code="target_undercovered", message=f"{message} Check the prescription."))
        verdicts = {metric: own if own == "improvable" else "withheld" for metric, own in verdicts.items()}
    uncovered = any(notice.code == "goals_not_judged" for notice in warnings)
    # With no liver function given and no goal in force, the verdict is that of the prediction alone.
    lacks_goals = uncovered and bool(goals or (result.child_pugh and verdicts))
    return PlanCheck(
        **dict(result) | {"goals": goals, "warnings": tuple(warnings)},
        plan=planned.dvhs.name,
        planned={metric: doses_gy[metric] for metric in METRICS},
        planned_from=planned.dvhs.description,
        target_d95_pct=cover_pct,
        not_judged=tuple(_gaps(predicted, planned, goals, uncovered)),
        threshold_gy=threshold_gy,
        verdict=_verdict(verdicts, goals, undercovered, lacks_goals),
        metric_verdicts=verdicts,
        savings_gy=savings,
    )


def _judged_goals(predicted: Predicted, planned: Planned, context: Context) -> Iterator[GoalResult]:
    """Every goal in force: the organ's own, beside their predictions, and then the other structures'."""
    result = predicted.result
    for goal, own in zip(predicted.goals, result.goals, strict=True):
        judged = goal.judged(result.organ, partial(planned.value, None))
        yield judged.model_copy(update={"predicted": own.predicted, "chance": own.chance})
    # A structure that is drawn but empty, or left out of an export, is listed too.
    names = list(dict.fromkeys([*planned.found.structure_set.names, *planned.dvhs.names]))
    for goal in parse_goals(policy_of(context).goals):
        if goal.covers(result.fractions, result.child_pugh) and not goal.is_for(result.organ):
            fitting = goal.structures_among(names, context.aliases)
            chosen = [name for name in fitting if name in result.definition.target]
            for name in chosen or fitting or [goal.structure]:
                yield goal.judged(name, partial(planned.value, name))


def _least_cover_pct(result: Prediction, context: Context) -> float:
    """The lowest acceptable D95%. Another organ's model may merge several dose levels into its target."""
    trained = context.model.input_ranges.get("target_d95_pct") if context.model else None
    return min(trained[0], COVERED_PCT) if trained and result.organ != "Liver" else COVERED_PCT


def _gaps(
    predicted: Predicted, planned: Planned, goals: Sequence[GoalResult], uncovered: bool
) -> Iterator[str]:
    """What the verdict doesn't speak for."""
    result = predicted.result
    if not planned.is_physical:
        yield "an effective dose"
        return
    if uncovered and result.goals:
        yield "the goals that depend on the liver function"
    elif uncovered:
        yield f"the dose limits for {result.organ}, as no goal is known to cover this patient"
    if predicted.parameters and not result.predicted:
        yield "the sparing, as the model doesn't apply"
    if unknown := [goal.structure for goal in goals if goal.met is None]:
        yield f"the goals for {', '.join(dict.fromkeys(unknown))}"
    if planned.doses_gy()[1]:
        yield "the dose outside the grid"
    if unknown := [name for name, doses in planned.targets_gy.items() if not doses]:
        yield f"the coverage of {', '.join(unknown)}"
    if result.fractions and not planned.regimen.fractions:
        yield f"the number of fractions, which is assumed to be {result.fractions}"


def _verdict(
    metrics: Mapping[str, MetricVerdict], goals: Sequence[GoalResult], undercovered: bool, lacks_goals: bool
) -> Verdict:
    """The worst finding."""
    scored = [verdict for metric, verdict in metrics.items() if metric in SCORED]
    if any(goal.met is False for goal in goals):
        return "goals_not_met"
    if undercovered:
        return "target_undercovered"
    if "improvable" in scored:
        return "improvable"
    if lacks_goals or "withheld" in scored or any(goal.met is None for goal in goals):
        return "incomplete"
    return "as_expected" if scored else "goals_met" if goals else "not_judged"
