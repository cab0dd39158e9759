"""A plan's verdict: its protocol's check, with the targets' coverage and the prediction laid over it."""

from collections.abc import Iterator, Mapping, Sequence

from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.planned import PlannedDose
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import counted
from app.toolkit.dose_prediction.curves import SCORED
from app.toolkit.dose_prediction.schemas import PredictedGoal
from app.toolkit.protocols.display import metric_words, structure_words, unevaluable_words
from app.toolkit.protocols.judging import GoalResult, PlanUnderCheck, every_name, verdict_of
from app.toolkit.protocols.matching import Matcher, parse_choices
from app.tools.liver.method.planned import COVERED_PCT, Planned
from app.tools.liver.method.prediction import Predicted, policy_of
from app.tools.liver.paper import METRICS
from app.tools.liver.schemas import CheckInputs, MetricVerdict, PlanCheck, Prediction, Verdict

_ORGAN = "the organ"  # its curve's name among the plan's structures


def metric_verdict(planned_gy: float | None, predicted: Interval, threshold_gy: float) -> MetricVerdict:
    """One metric's verdict. A difference counts when it is outside the band and over the threshold."""
    if planned_gy is None:
        return "withheld"
    if planned_gy > max(predicted.high, predicted.value + threshold_gy):
        return "improvable"
    return "better" if planned_gy < min(predicted.low, predicted.value - threshold_gy) else "as_expected"


def check(predicted: Predicted, planned: Planned, inputs: CheckInputs, context: Context) -> PlanCheck:
    threshold_gy = policy_of(context).threshold_gy if inputs.threshold_gy is None else inputs.threshold_gy
    result, warnings = predicted.result, list(predicted.result.warnings)
    doses_gy, withheld = planned.doses_gy()
    if withheld:
        code = "outside_dose_grid" if planned.is_physical else "effective_not_judged"
        warnings.append(Notice(code=code, message=str(withheld)))
    plan = _under_check(predicted, planned, inputs, context)
    goals = tuple(_judged_goals(predicted, plan))
    bands = result.predicted if result.predicted and result.basis == "model" else {}
    verdicts = {
        metric: metric_verdict(doses_gy[metric], band, threshold_gy) for metric, band in bands.items()
    }
    savings = {
        metric: Interval(value=gy - band.value, low=gy - band.high, high=gy - band.low)
        for metric, band in bands.items()
        if verdicts[metric] == "improvable" and (gy := doses_gy[metric]) is not None
    }
    covers_pct = [100 * gy[1] / (plan.prescription_gy(n) or 1) for n, gy in planned.targets_gy.items() if gy]
    cover_pct = min(covers_pct, default=None)
    warnings += (each for each in plan.target_notices(planned.targets_gy) if each.code == "target_overdosed")
    undercovered = cover_pct is not None and cover_pct < _least_cover_pct(result, context)
    if undercovered:
        message = "A target is underdosed, so a low dose to the organ is no sign of a good plan."
        warnings.append(Notice(code="target_undercovered", message=f"{message} Check the prescription."))
    least_gy = planned.prescription_gy * COVERED_PCT / 100
    lower = [name for name in planned.targets_gy if (plan.prescription_gy(name) or 0) < least_gy]
    if lower and verdicts:
        message = f"The prediction is for {planned.prescription_gy:g} Gy to every target"
        warnings.append(
            Notice(code="target_levels", message=f"{message}, but {', '.join(lower)} is prescribed less.")
        )
    if undercovered or lower:
        verdicts = {metric: own if own == "improvable" else "withheld" for metric, own in verdicts.items()}
    if above := tuple(_above_reference_plan(result, doses_gy, threshold_gy)):
        message = (
            f"A better plan may be possible: {result.organ} is above the reference plan's interval in "
            f"{', '.join(map(metric_words, above))}. This doesn't change the verdict."
        )
        warnings.append(Notice(code="above_reference_plan", message=message))
    # With no liver function given and no goal in force, the verdict is that of the prediction alone.
    lacks_goals = _is_uncovered(result) and bool(goals or (result.child_pugh and verdicts))
    return PlanCheck(
        **dict(result) | {"goals": goals, "warnings": tuple(warnings)},
        plan=planned.dvhs.name,
        planned={metric: doses_gy[metric] for metric in METRICS},
        planned_from=planned.dvhs.description,
        target_d95_pct=cover_pct,
        above_reference_plan=above,
        not_judged=tuple(entry for entry, _ in gaps(predicted, planned, goals)),
        threshold_gy=threshold_gy,
        verdict=_verdict(verdicts, goals, planned, undercovered, lacks_goals),
        metric_verdicts=verdicts,
        savings_gy=savings,
    )


def _above_reference_plan(
    result: Prediction, doses_gy: Mapping[str, float | None], threshold_gy: float
) -> Iterator[str]:
    """The metrics that are above an uncalibrated band. They prompt a second look, and decide nothing."""
    bands = result.predicted if result.predicted and result.basis == "reference_plan" else {}
    for metric in SCORED if bands else ():
        if metric_verdict(doses_gy[metric], bands[metric], threshold_gy) == "improvable":
            yield metric


def _under_check(
    predicted: Predicted, planned: Planned, inputs: CheckInputs, context: Context
) -> PlanUnderCheck:
    """The plan as any protocol's check takes it, with the organ and the targets that were confirmed here."""
    result, dvhs = predicted.result, planned.dvhs
    chosen = {"ptv": list(planned.targets_gy)} | parse_choices(inputs.structure, every_name(dvhs))
    plan = PlanUnderCheck(
        PlannedDose(dvhs, result.fractions, planned.is_physical),
        Matcher(dvhs.names, dvhs.structure_set, context.aliases, chosen),
        Regimen(planned.prescription_gy, result.fractions),
        liver_function=result.child_pugh,
        rbe_weighted=planned.is_physical,
        curves={_ORGAN: planned.dvh},
    )
    return plan.under(predicted.goals.protocol)


def _judged_goals(predicted: Predicted, plan: PlanUnderCheck) -> Iterator[PredictedGoal]:
    """Every goal in force: the organ's own, beside their predictions, and then the other structures'."""
    result = predicted.result
    for goal, own in zip(predicted.goals.own, result.goals, strict=True):
        judged = plan.judge_one(goal, _ORGAN)
        yield PredictedGoal.of(judged, structure=result.organ, predicted=own.predicted, chance=own.chance)
    yield from map(PredictedGoal.of, plan.judge(predicted.goals.others))


def _least_cover_pct(result: Prediction, context: Context) -> float:
    """The lowest acceptable D95%. Another organ's model may merge several dose levels into its target."""
    trained = context.model.input_ranges.get("target_d95_pct") if context.model else None
    return min(trained[0], COVERED_PCT) if trained and result.organ != "Liver" else COVERED_PCT


def gaps(predicted: Predicted, planned: Planned, goals: Sequence[GoalResult]) -> Iterator[tuple[str, str]]:
    """What the verdict doesn't speak for: its entry in `not_judged`, and any sentence for the headline."""
    result, organ = predicted.result, predicted.result.organ
    if not planned.is_physical:
        yield "an effective dose", "Its dose is an effective dose, so limits of physical dose don't apply."
        return
    if _is_uncovered(result) and result.goals:
        sentence = "The goals that depend on the Child-Pugh class are not checked."
        yield "the goals that depend on the liver function", sentence
    elif _is_uncovered(result):
        sentence = f"The dose to {organ} was not checked against any limit."
        yield f"the dose limits for {organ}, as no goal is known to cover this patient", sentence
    if predicted.parameters and not result.predicted:
        sentence = "The model doesn't apply, so the sparing is not assessed."
        yield "the sparing, as the model doesn't apply", sentence
    if needed := [goal for goal in goals if goal.status == "not_evaluable" and not goal.is_excused]:
        yield f"{counted(len(needed), 'goal')} for {structure_words(needed)}", unevaluable_words(needed)
    if excused := [goal for goal in goals if goal.is_excused]:
        names = structure_words(excused)
        yield f"{counted(len(excused), 'goal')} for absent optional structures ({names})", ""
    if planned.doses_gy()[1]:
        yield "the dose outside the grid", f"Part of {organ} is outside the dose grid."
    if unseen := ", ".join(name for name, doses in planned.targets_gy.items() if not doses):
        yield f"the coverage of {unseen}", f"The coverage of {unseen} is unknown."
    if result.fractions and not planned.regimen.fractions:
        sentence = f"The model's {result.fractions} fractions are assumed."
        yield f"the number of fractions, which is assumed to be {result.fractions}", sentence


def _is_uncovered(result: Prediction) -> bool:
    return any(notice.code == "goals_not_judged" for notice in result.warnings)


def _verdict(
    metrics: Mapping[str, MetricVerdict],
    goals: Sequence[GoalResult],
    planned: Planned,
    undercovered: bool,
    lacks_goals: bool,
) -> Verdict:
    """The worst finding. An underdosed target is named as such, though it misses its own goals too."""
    scored = [verdict for metric, verdict in metrics.items() if metric in SCORED]
    judged = [g for g in goals if not (g.is_excused or (undercovered and g.structure in planned.targets_gy))]
    by_goals = verdict_of(judged) if judged else None
    if by_goals == "goals_not_met":
        return by_goals
    if undercovered:
        return "target_undercovered"
    if "improvable" in scored:
        return "improvable"
    if lacks_goals or "withheld" in scored or by_goals == "incomplete":
        return "incomplete"
    if by_goals == "variation":
        return by_goals
    return "as_expected" if scored else by_goals or "not_judged"
