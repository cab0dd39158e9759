"""A patient's reference plan under a protocol's goals: its DVHs, the conflicts, and the trade-off."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import evaluate
from app.dosimetry.protocols.goals import Goal
from app.dosimetry.reference_plan.band import BandedDvh
from app.dosimetry.reference_plan.intent import Limit
from app.dosimetry.reference_plan.planner import Planner, ReferencePlan
from app.errors import InputError
from app.formats.dicom.plan import Plan
from app.formats.names import standard_name
from app.notices import Notice, report
from app.toolkit.contract.results import Interval
from app.toolkit.dose_prediction.curves import MEAN
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.objectives import limit_of
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.dose_prediction.schemas import (
    Conflict,
    PredictedGoal,
    ReferenceSummary,
    TechniqueChoice,
    TradeOff,
    TradeOffStep,
)
from app.toolkit.dose_prediction.technique import choose_technique
from app.toolkit.protocols.judging import unjudged
from app.toolkit.protocols.matching import Matcher, StructureAbsent, is_class
from app.toolkit.protocols.prescriptions import is_target

UNCALIBRATED = Notice(
    code="reference_plan",
    message="Doses are estimated from an idealised plan on these contours (the reference plan), "
    "which this clinic's plans haven't calibrated.",
)
TRADE_OFF_WEIGHTS = (0.0, 1.0, 3.0, 10.0)
_ALONE_WEIGHT = 3.0
_MOST_CONFLICTING_ORGANS = 4
_COVERED = 0.95
_MATERIAL = 0.02  # of a limit: a smaller loss is no conflict


def place_goals(
    case: PlanningCase, goals: Sequence[Goal], matcher: Matcher
) -> tuple[PlanningCase, dict[str, list[Goal]], list[PredictedGoal]]:
    """The case with every organ that the goals name; the goals by organ; and those that have no organ.

    Goals for targets are left out, since the reference plan is made to cover them.
    """
    targets = {each.structure.name for each in case.targets}
    placed: dict[str, list[Goal]] = {}
    unplaced = []
    for goal in goals:
        wanted, first = goal.structure, next(matcher.parts(goal.structure))
        if is_class(first) or is_target(first) or targets.intersection(matcher.find(first)):
            continue
        try:
            matcher.require_clear(wanted)
            found = [matcher.drawn(name) for name in matcher.find(wanted)] or [matcher.contours(wanted)]
        except InputError as error:
            why = {"withheld": error.cause, "absent": isinstance(error, StructureAbsent)}
            unplaced.append(PredictedGoal.of(unjudged(goal, wanted), **why))
            continue
        for structure in found:
            case = case.with_organ(structure, standard_name(wanted) or wanted)
            placed.setdefault(structure.name, []).append(goal)
    return case, placed, unplaced


class Estimate:
    """One patient's reference plan. `goals` are by organ, and steer it."""

    def __init__(
        self,
        case: PlanningCase,
        goals: Mapping[str, Sequence[Goal]],
        choice: TechniqueChoice,
        plan: Plan | None,
    ) -> None:
        self.case, self.goals = case, goals
        self.technique, self._technique_words = choose_technique(choice, plan, case.stereotactic)
        self.spared = {organ.structure.name: organ for organ in case.spared if organ.weight}
        self._planner = Planner(case.targets, case.spared, self.technique, case.body)
        self._limits = self._limits_at(case.top_gy)
        self._plan = self._planner.plan(limits=self._limits)
        report(*self._short_coverage())

    def forecast(self, organ: str) -> Forecast:
        return Forecast.of_reference(self._plan.banded(self.case.organs[organ].structure), self.case.top_gy)

    def mean_at(self, organ: str, prescription_gy: float) -> Interval:
        """An organ's mean dose with its band, if every target's dose were scaled to another prescription."""
        plan = replace(self._planner.plan(limits=self._limits_at(prescription_gy)), top_gy=prescription_gy)
        value, low, high = plan.banded(self.case.organs[organ].structure).metric(MEAN)
        return Interval(value=value, low=low, high=high)

    def summary(self, trade_off_organ: str | None = None) -> ReferenceSummary:
        """The set-up. With an organ, also the conflicts and that organ's trade-off, which take more plans."""
        case = self.case
        return ReferenceSummary(
            technique=self._technique_words,
            gantry_deg=tuple(round(angle, 1) for angle in self.technique.gantry_deg),
            stereotactic=self.technique.stereotactic,
            body=case.body.name if case.body else None,
            targets_gy={each.structure.name: each.dose_gy for each in case.targets},
            spared=tuple(self.spared),
            conflicts=tuple(self._conflicts()) if trade_off_organ else (),
            trade_off=self._trade_off(trade_off_organ) if trade_off_organ else None,
        )

    def hardest(self) -> str | None:
        """The spared organ that is furthest from its goals, or else the one with the highest mean dose."""
        shortfalls = {goal.structure: _shortfall(goal) for goal in reversed(self._worst_first)}

        def difficulty(name: str) -> tuple[float, float]:
            return shortfalls.get(name, -math.inf), self._dvh(self._plan, name).mean_gy

        return max(self.spared, key=difficulty, default=None)

    def _dvh(self, plan: ReferencePlan, organ: str) -> Dvh:
        return plan.dvh(self.case.organs[organ].structure)

    def _limits_at(self, prescription_gy: float) -> dict[str, list[Limit]]:
        """The goals' limits at a prescription, in the scale of this plan's own."""
        scale, target_cc = self.case.top_gy / prescription_gy, self.case.target.volume_cc
        limits = {}
        for name, goals in self.goals.items():
            organ_cc = self.case.organs[name].structure.volume_cc
            own = (limit_of(goal, organ_cc, prescription_gy, target_cc) for goal in goals)
            limits[name] = [replace(limit, dose_gy=scale * limit.dose_gy) for limit in own if limit]
        return limits

    def _judged(self, plan: ReferencePlan) -> dict[str, PredictedGoal]:
        """The goals that can be evaluated in a plan, by their labels."""
        case = self.case
        judged: dict[str, PredictedGoal] = {}
        for name, goals in self.goals.items():
            dvh = self._dvh(plan, name)
            exact = Forecast.of_reference(BandedDvh(dvh, dvh, dvh), case.top_gy)
            lines = case.predicted_goals(name, exact, goals)
            judged |= {line.label: line for line in lines if line.predicted}
        return judged

    @cached_property
    def _worst_first(self) -> list[PredictedGoal]:
        return sorted(self._judged(self._plan).values(), key=_shortfall, reverse=True)

    def _conflicts(self) -> Iterator[Conflict]:
        """Each missed goal, with those that are lost when its organ alone is spared."""
        now = {goal.label: goal for goal in self._worst_first}
        missed = [goal for goal in now.values() if _shortfall(goal) > 0]
        for organ in list(dict.fromkeys(goal.structure for goal in missed))[:_MOST_CONFLICTING_ORGANS]:
            weights = dict.fromkeys(self.case.organs, 0.0) | {organ: _ALONE_WEIGHT}
            alone = self._judged(self._planner.plan(weights, {organ: self._limits[organ]}))
            lost = tuple(
                label
                for label, goal in alone.items()
                if goal.structure != organ and _shortfall(goal) > max(_shortfall(now[label]) + _MATERIAL, 0)
            )
            for own in (alone[goal.label] for goal in missed if goal.structure == organ):
                assert own.predicted
                rivals = () if _shortfall(own) > 0 else lost or ("Sparing of other organs",)
                yield Conflict(goal=own.label, with_goals=rivals, alone=own.predicted.value, unit=own.unit)

    def _trade_off(self, organ: str) -> TradeOff:
        """Every spared organ's dose as this one's weight rises."""
        spared = self.spared
        if organ not in spared:
            cause = f"“{organ}” is not an organ that the reference plan spares."
            raise InputError(cause, f"Choose one of: {', '.join(spared)}.", field="spare")
        metrics = {name: "D2%[Gy]" if each.serial else MEAN for name, each in spared.items()}
        steps = []
        for weight in TRADE_OFF_WEIGHTS:
            limits = self._limits if weight else {**self._limits, organ: []}
            plan = self._planner.plan({organ: weight}, limits)
            doses_gy = {name: evaluate(self._dvh(plan, name), metric) for name, metric in metrics.items()}
            steps.append(TradeOffStep(weight=weight, doses_gy=doses_gy))
        return TradeOff(organ=organ, metrics=metrics, steps=tuple(steps))

    def _short_coverage(self) -> Iterator[Notice]:
        pairs = zip(self.case.targets, self._plan.optimum.coverage, strict=True)
        if short := [f"“{t.structure.name}” ({share:.0%})" for t, share in pairs if share < _COVERED]:
            message = f"The reference plan's D95% is short of the prescription in {', '.join(short)}."
            yield Notice(code="reference_undercovered", message=f"{message} Doses near it may be too low.")


def _shortfall(goal: PredictedGoal) -> float:
    """How far a goal's predicted value is past its limit, as a share of the limit. Negative if it is met."""
    assert goal.predicted and goal.limit is not None
    return (goal.predicted.value - goal.limit) * (1 if goal.sign in "≤<" else -1) / max(goal.limit, 1)
