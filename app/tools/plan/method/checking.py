"""One plan against a protocol and any typed goals."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from app.dosimetry.dvh import Dvh
from app.dosimetry.protocols.goals import Goal
from app.errors import InputError
from app.notices import Notice, collecting, report
from app.toolkit.protocols.judging import GoalResult, PlanUnderCheck, verdict_of
from app.toolkit.protocols.prescriptions import is_target
from app.toolkit.protocols.protocol import Protocol
from app.tools.plan.schemas import PlanResult

_MOST_UNCHECKED = 3


@dataclass(frozen=True)
class Checked:
    """A plan's result, with the dose that its pictures are drawn from."""

    plan: PlanUnderCheck
    result: PlanResult

    @cached_property
    def unchecked_ptvs(self) -> dict[str, Dvh]:
        """The PTVs' DVHs by name, where no goal is about any target."""
        plan, dvhs = self.plan, {}
        ptvs = plan.matcher.find("PTV")
        if not any(goal.structure in ptvs or is_target(goal.structure) for goal in self.result.goals):
            for name in ptvs[:_MOST_UNCHECKED]:
                with suppress(InputError), collecting():
                    dvhs[name] = plan.dvh(name, "PTV")
        return dvhs


def check(plan: PlanUnderCheck, protocol: Protocol | None, typed: Sequence[Goal]) -> Checked:
    goals = _protocol_goals(plan, protocol) if protocol else []
    goals += (_typed_goal(plan, goal) for goal in typed)
    if not goals:
        raise InputError("There are no goals to check.", "Choose a protocol, or type goals.", field="goal")
    report(*plan.target_notices(plan.targets_gy))
    dvhs, regimen = plan.dose.dvhs, plan.regimen
    result = PlanResult(
        plan=dvhs.name,
        verdict=verdict_of(goals),
        goals=tuple(goals),
        planned_from=dvhs.description,
        prescription_gy=regimen.prescription_gy,
        fractions=regimen.fractions,
        targets_gy=dict(plan.targets_gy),
    )
    return Checked(plan, result)


def _protocol_goals(plan: PlanUnderCheck, protocol: Protocol) -> list[GoalResult]:
    """The protocol's goals. For a patient whom it doesn't cover, they have values and no status."""
    goals, regimen, name = protocol.parsed_goals, plan.regimen, f"“{protocol.name}”"
    for goal in goals:
        plan.matcher.require_clear(goal.structure)
    obstacle = ""
    if misfits := list(protocol.misfits(regimen, plan.liver_function)):
        obstacle = f"{name} is for {protocol.whom}, and doesn't cover {' or '.join(misfits)}."
        report(Notice(code="protocol_misfit", message=f"{obstacle} Its goals are not evaluable."))
    elif unknowns := protocol.unknowns(regimen):
        message = f"{name} is for {protocol.whom}, which is assumed. Give {' and '.join(unknowns)}."
        report(Notice(code="regimen_assumed", message=message))
    elif not protocol.admits_prescription(regimen.prescription_gy):
        message = f"{name} is for {protocol.whom}, but this plan is {regimen}."
        report(Notice(code="other_prescription", message=message))
    if not obstacle and _all_above(goals, regimen.prescription_gy):
        message = (
            f"Every goal of {name} is at a dose above the prescription, {regimen.prescription_gy:g} Gy, "
            "so meeting them says little. If this plan is one phase of a course, add the others."
        )
        report(Notice(code="goals_above_prescription", message=message))
    judged = plan.judge(goals, obstacle)
    # A structure whose goals are all for other patients must not pass unnoticed.
    listed = {each.protocol_structure for each in judged}
    others = {goal.structure: goal for goal in goals if goal.structure not in listed}
    for structure, goal in others.items():
        names = plan.matcher.find(structure) or [structure]
        reason = f"No goal for {structure} covers this patient."
        judged += (plan.judge_one(goal, each, obstacle or reason) for each in names)
    return judged


def _all_above(goals: Sequence[Goal], prescription_gy: float | None) -> bool:
    """Whether all the goals are volumes at doses above the prescription, such as V50Gy in a 46 Gy plan."""
    levels_gy = [
        m.amount if (m := goal.metric).kind == "V" and m.amount_unit == "Gy" else 0 for goal in goals
    ]
    return bool(prescription_gy and min(levels_gy, default=0) > prescription_gy)


def _typed_goal(plan: PlanUnderCheck, goal: Goal) -> GoalResult:
    """A typed goal's one line. A structure of exactly its name is meant, and no other of its class."""
    found = plan.matcher.find(goal.structure)
    exact = [name for name in found if name.casefold() == goal.structure.casefold()]
    if len(exact) != 1:
        plan.matcher.require_clear(goal.structure, one_target=True)
    if len(exact or found) > 1:
        cause = f"Several structures were chosen for {goal.structure}, and a typed goal is for one."
        raise InputError(cause, f"Type a goal for each, or for “{' + '.join(found)}”.", field="goal")
    is_other = not goal.may_cover(plan.regimen.fractions, plan.liver_function)
    obstacle = f"It is for {goal.whom}, and doesn't cover this patient." if is_other else ""
    return plan.judge_one(goal, (exact or found or [goal.structure])[0], obstacle)
