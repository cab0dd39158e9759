"""The reference plan for a patient of this tool, whose organ and targets have been confirmed."""

from collections.abc import Mapping

from app.dosimetry.reference_plan.intent import Target
from app.dosimetry.reference_plan.planner import share_inside
from app.formats.dicom.plan import Plan
from app.formats.names import candidates
from app.notices import Notice, report
from app.toolkit.contract.mapping import NO_STRUCTURE
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.estimate import Estimate, place_goals
from app.toolkit.dose_prediction.planning import PlanningCase, drawn_matcher, named_levels
from app.toolkit.dose_prediction.schemas import PredictedGoal
from app.tools.liver.method.goals import GoalsInForce
from app.tools.liver.method.structures import Contoured
from app.tools.liver.schemas import PatientInputs

_ELECTIVE_SHARE = 0.8  # of the top dose, as in 56 and 70 Gy
_WITHIN = 0.95


def planning_case(found: Contoured, regimen: Regimen, aliases: Mapping[str, str]) -> PlanningCase:
    """The patient with every organ at risk, and this tool's organ as it is defined."""
    assert regimen.prescription_gy
    found.require_sound()
    targets = _dose_levels(found, regimen.prescription_gy, aliases)
    case = PlanningCase.of(found.structure_set, targets, regimen, aliases)
    standard = found.definition.standard(found.organ)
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


def steered(
    found: Contoured,
    case: PlanningCase,
    goals: GoalsInForce,
    inputs: PatientInputs,
    plan: Plan | None,
    aliases: Mapping[str, str],
) -> tuple[Estimate, list[PredictedGoal]]:
    """The reference plan under the goals in force, and the goals whose structures can't be had."""
    scan, own = found.structure_set, found.definition.organ
    # A check's choices may name curves of an export, which have no contours.
    drawn = {NO_STRUCTURE, *drawn_matcher(scan, aliases).names}
    choices = [line for line in inputs.structure if line.partition("=")[2].strip() in drawn]
    matcher = drawn_matcher(scan, aliases, choices)
    # The organ's name stands for it as it is defined here, so a goal for its whole can't be predicted.
    wanted = [goal for goal in goals.others if own not in matcher.find(goal.structure)]
    case, others, unplaced = place_goals(case, wanted, matcher)
    return Estimate(case, {own: goals.own, **others}, inputs, plan), unplaced
