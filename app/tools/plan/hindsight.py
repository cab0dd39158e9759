"""A checked plan beside what was achievable, and as something to learn from."""

from collections.abc import Iterator, Sequence

from app.dosimetry.protocols.goals import meets
from app.errors import InputError
from app.notices import Notice, collecting, report
from app.toolkit.contract.analysis import Context, Finding, Observation
from app.toolkit.display.presentation import Text
from app.toolkit.dose_prediction.curves import MEAN
from app.toolkit.dose_prediction.forecast import observation
from app.toolkit.dose_prediction.schemas import PredictedGoal
from app.toolkit.protocols.display import metric_words
from app.toolkit.protocols.judging import GoalResult
from app.toolkit.protocols.prescriptions import is_target
from app.toolkit.protocols.protocol import Protocol
from app.tools.plan.method.checking import Checked
from app.tools.plan.method.intent import Intent, as_planning, read_intent
from app.tools.plan.method.prediction import predict
from app.tools.plan.model import Parameters, models_of
from app.tools.plan.schemas import CheckInputs
from app.tools.plan.training.rows import PlanRow, row_of

_MATERIAL = 0.02  # of a goal's limit


def achievable(
    checked: Checked, protocol: Protocol | None, inputs: CheckInputs, context: Context
) -> list[PredictedGoal]:
    """The organs' goals, each with the planned and the achievable value. It reports any past the band."""
    intent = _intent(checked, protocol, inputs, context)
    predicted = predict(intent, protocol, as_planning(inputs), models_of(context)).result
    planned = {goal.label: goal for goal in checked.result.goals}
    goals = [
        PredictedGoal.of(own, predicted=goal.predicted, chance=goal.chance)
        for goal in predicted.goals
        if goal.predicted and (own := planned.get(goal.label)) and own.value is not None
    ]
    if worse := [f"{goal.structure} {metric_words(goal.metric)}" for goal in goals if _is_worse(goal)]:
        message = (
            f"A better plan may be possible for {'; '.join(worse)}: it is outside the achievable interval."
        )
        report(Notice(code="above_achievable", message=f"{message} This doesn't change the verdict."))
    return goals


def _is_worse(goal: PredictedGoal) -> bool:
    """Whether the planned value is materially past the band, on the side that the goal forbids."""
    assert goal.predicted and goal.value is not None
    slack = _MATERIAL * (goal.limit or 0)
    edge = goal.predicted.high + slack if goal.sign in "≤<" else goal.predicted.low - slack
    return not meets(goal.value, goal.sign, edge)


def finding(checked: Checked, protocol: Protocol | None, inputs: CheckInputs, context: Context) -> Finding:
    """A saved check as an outcome: its row for a cohort, and its mean doses for monitoring."""
    try:
        with collecting():
            intent, name = _intent(checked, protocol, inputs, context), protocol.name if protocol else ""
            row = row_of(intent, checked.plan.dose.dvhs, _organs(checked.result.goals, intent), name)
    except InputError as error:
        return Finding(blocks=(Text(paragraphs=(f"This plan can't train a model. {error.cause}",)),))
    row = row.model_copy(update={"simulated": bool(context.case and context.case.simulated)})
    return Finding(
        blocks=(Text(paragraphs=("This plan's doses are kept for training a model.",)),),
        observations=tuple(_observations(row, context.model.parameters)) if context.model else (),
        row=row.model_dump(mode="json"),
    )


def _intent(checked: Checked, protocol: Protocol | None, inputs: CheckInputs, context: Context) -> Intent:
    """What the checked plan set out to do, at the doses that its targets were judged by."""
    plan = checked.plan
    if plan.dose.added:
        raise InputError(
            "A sum of plans has no achievable dose.", "Leave out the added plans.", field="add_plan"
        )
    assert context.case
    ptvs = plan.matcher.find("PTV")
    lines = ptvs if "ptv" in plan.matcher.chosen else []
    if inputs.target or (protocol and protocol.targets):
        names = dict.fromkeys([*ptvs, *(name for name in plan.targets_gy if not is_target(name))])
        lines = [f"{name}={gy}" if (gy := plan.prescription_gy(name)) else name for name in names]
    stated = {
        "target": lines,
        "prescription_gy": plan.regimen.prescription_gy,
        "fractions": plan.regimen.fractions,
    }
    return read_intent(context.case, as_planning(inputs).model_copy(update=stated), context.aliases)


def _organs(goals: Sequence[GoalResult], intent: Intent) -> list[str]:
    targets = {each.structure.name for each in intent.case.targets}
    judged = (goal for goal in goals if goal.value is not None and goal.structure not in targets)
    return list(
        dict.fromkeys(goal.protocol_structure for goal in judged if not is_target(goal.protocol_structure))
    )


def _observations(row: PlanRow, parameters: Parameters) -> Iterator[Observation]:
    for name, own in row.organs.items():
        if fit := parameters.organs.get(name):
            mean = fit.forecast(own.geometry, own.reference).doses_gy(row.prescription_gy)[MEAN]
            yield observation(f"{name}: mean dose", mean, own.doses_gy[-1])
