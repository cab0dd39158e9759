"""The reference plan for a patient of this tool, whose organ and targets have been confirmed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.dosimetry.protocols.goals import Goal
from app.dosimetry.reference_plan.intent import Target
from app.dosimetry.reference_plan.planner import share_inside
from app.formats.dicom.plan import Plan
from app.formats.names import candidates
from app.notices import Notice, report
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.estimate import Estimate, place_goals
from app.toolkit.dose_prediction.planning import PlanningCase, named_levels
from app.toolkit.dose_prediction.schemas import PredictedGoal, TechniqueChoice
from app.toolkit.protocols.matching import Matcher
from app.tools.liver.method.goals import GoalsInForce
from app.tools.liver.method.structures import Contoured

_ELECTIVE_SHARE = 0.8  # of the top dose, as in 56 and 70 Gy
_WITHIN = 0.95


def planning_case(found: Contoured, regimen: Regimen, aliases: Mapping[str, str]) -> PlanningCase:
    """The patient with every organ at risk, and this tool's organ as it is defined."""
    assert regimen.prescription_gy
    targets = _dose_levels(found, regimen.prescription_gy, aliases)
    case = PlanningCase.of(found.structure_set, targets, regimen, aliases)
    standard = f"{found.organ}-{found.definition.leaves_out}".removesuffix("-")
    return case.with_organ(found.anatomy.organ.renamed(found.definition.organ), standard)


def _dose_levels(found: Contoured, top_gy: float, aliases: Mapping[str, str]) -> list[Target]:
    """The levels that the PTVs within the targets are named for, or else the prescription to every target."""
    scan, used, anatomy = found.structure_set, found.definition, found.anatomy
    others = [
        n for n in candidates(scan.names, "PTV", aliases) if n not in used.target and not scan.is_empty(n)
    ]
    within = [name for name in others if share_inside(scan.reading(name).structure, anatomy.target) > _WITHIN]
    if levels := named_levels(scan, [*used.target, *within], top_gy):
        return levels
    high = anatomy.high_target
    if high is None or high.volume_cc > _WITHIN * anatomy.target.volume_cc:
        return [Target(scan.structure(name), top_gy) for name in used.target]
    rest_gy = round(_ELECTIVE_SHARE * top_gy, 1)
    message = f"The reference plan gives {rest_gy:g} Gy to the targets outside “{high.name}”."
    report(
        Notice(code="lower_level_assumed", message=f"{message} The Plan tool takes each target's own dose.")
    )
    rest = (Target(scan.structure(name), rest_gy) for name in used.target if name != high.name)
    return [Target(high, top_gy), *rest]


@dataclass(frozen=True)
class Steered:
    """The reference plan under the goals in force, and those that are for other organs than this tool's."""

    estimate: Estimate
    others: Mapping[str, Sequence[Goal]]  # by organ
    unplaced: Sequence[PredictedGoal]  # their structures are absent or can't be derived


def steered(
    found: Contoured,
    case: PlanningCase,
    goals: GoalsInForce,
    matcher: Matcher,
    choice: TechniqueChoice,
    plan: Plan | None,
) -> Steered:
    own = found.definition.organ
    # The organ's name stands for it as it is defined here, so a goal for its whole can't be predicted.
    wanted = [goal for goal in goals.others if own not in matcher.find(goal.structure)]
    case, others, unplaced = place_goals(case, wanted, matcher)
    return Steered(Estimate(case, {own: goals.own, **others}, choice, plan), others, unplaced)
