"""A plan held to goals: each one's value and status, and the verdict on them all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from app.dosimetry.dvh import Dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import Metric, MetricUnavailable, evaluate
from app.dosimetry.protocols.derived import PAIRS, joint_dvh
from app.dosimetry.protocols.goals import Goal, Status
from app.errors import InputError, LimitError
from app.formats.cases.plan_dvhs import PlanDvhs
from app.formats.names import standard_name
from app.notices import Notice
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.planned import PlannedDose
from app.toolkit.contract.regimen import Regimen
from app.toolkit.protocols.matching import Matcher, StructureAbsent, exact_name, is_class
from app.toolkit.protocols.prescriptions import is_target, named_dose_gy, own_prescriptions, parse_targets
from app.toolkit.protocols.protocol import Protocol

Verdict = Literal["goals_not_met", "incomplete", "variation", "goals_met"]
CHOICES = {"approved": "Approve the plan", "rejected": "Reject the plan"}
# A target's D95%, over its own prescription.
_UNDERDOSED, _OVERDOSED, _NO_PRESCRIPTION = 0.9, 1.15, 2


class GoalResult(Frozen):
    """One goal for one structure. A goal that can't be evaluated says why in `withheld`."""

    structure: str  # the plan's name for it, or the protocol's if it is derived or absent
    metric: str
    value: float | None = None
    status: Status = "not_evaluable"
    goal: str  # "D0.5cc[Gy] ≤ 30 / 32"
    sign: str
    limit: float | None = None  # None where a table of limits has none for this plan
    variation: float | None = None
    unit: str
    margin: float | None = None  # to the limit, in its unit; negative past it
    protocol_structure: str
    prescription_gy: float | None = None  # the one that a relative dose was taken of
    optional: bool = False
    absent: bool = False
    source: str = ""
    withheld: str = ""

    @property
    def label(self) -> str:
        return f"{self.structure} {self.goal}"

    @property
    def is_excused(self) -> bool:
        """Whether it is for an optional structure that the plan doesn't have."""
        return self.optional and self.absent


def unjudged(goal: Goal, structure: str) -> GoalResult:
    """A goal's line of a result, with no value yet."""
    return GoalResult(
        structure=structure,
        metric=str(goal.metric),
        goal=str(goal),
        sign=goal.sign,
        limit=None if goal.depends_on else goal.limit.value,
        variation=None if goal.depends_on else goal.limit.variation,
        unit=goal.metric.shown_unit,
        protocol_structure=goal.structure,
        optional=goal.optional,
        source=goal.source,
    )


def verdict_of(goals: Sequence[GoalResult]) -> Verdict:
    """The worst finding."""
    statuses = {goal.status for goal in goals if not goal.is_excused}
    if "not_met" in statuses:
        return "goals_not_met"
    if "not_evaluable" in statuses or not statuses:
        return "incomplete"
    return "variation" if "variation" in statuses else "goals_met"


def missed(goals: Iterable[GoalResult]) -> tuple[str, ...]:
    """The goals for which an approval needs a reason."""
    return tuple(dict.fromkeys(goal.label for goal in goals if goal.status == "not_met"))


def unconfirmed(protocol: Protocol | None) -> Iterator[Notice]:
    if protocol and not protocol.confirmed:
        message = (
            f"The protocol “{protocol.name}” is unconfirmed: no admin has checked it against its source."
        )
        yield Notice(code="protocol_unconfirmed", message=message)


def every_name(dvhs: PlanDvhs) -> list[str]:
    """The structures that can be named, empty and unexported ones too."""
    return list(dict.fromkeys([*dvhs.names, *(dvhs.structure_set.names if dvhs.structure_set else ())]))


@dataclass(frozen=True, eq=False)
class PlanUnderCheck:
    """One plan's dose, with all that its goals are judged by."""

    dose: PlannedDose
    matcher: Matcher
    regimen: Regimen
    targets_gy: Mapping[str, float] = field(default_factory=dict)  # those with their own prescription
    liver_function: str | None = None
    rbe_weighted: bool = False
    physical_limits: bool = False  # the goals are for one number of fractions
    # Curves that stand for a protocol's structure, such as the liver tool's own organ.
    curves: dict[str, Dvh] = field(default_factory=dict)

    def under(self, protocol: Protocol | None, targets: Sequence[str] = ()) -> Self:
        """The plan with each target's prescription: as in `targets`, by the protocol, or by its name."""
        stated = {
            name: gy
            for wanted, gy in parse_targets(protocol.targets if protocol else (), "protocol").items()
            for name in self.matcher.find(wanted)
        }
        for typed, gy in parse_targets(targets, "target").items():
            stated[exact_name(typed, every_name(self.dose.dvhs), "target")] = gy
        return replace(
            self,
            targets_gy=own_prescriptions(self.matcher.names, self.regimen.prescription_gy, stated),
            physical_limits=bool(protocol and protocol.fractions),
        )

    def judge(self, goals: Iterable[Goal], obstacle: str = "") -> list[GoalResult]:
        """A line for each goal that may cover the patient, and for each target that it is about.

        With an `obstacle`, the values are given and none is judged.
        """
        return [
            self.judge_one(goal, name, obstacle)
            for goal in goals
            if goal.may_cover(self.regimen.fractions, self.liver_function)
            for name in self.matcher.find(goal.structure) or [goal.structure]
        ]

    def judge_one(self, goal: Goal, name: str, obstacle: str = "") -> GoalResult:
        gy = self.prescription_gy(name)
        found: dict[str, object] = {"prescription_gy": gy if goal.metric.needs_prescription else None}
        try:
            found["value"] = value = float(f"{self.value(name, goal.metric, goal.structure):.7g}")
            goal = goal.at(gy, self._target_cc(name) if goal.depends_on == "cc" else None)
        except LimitError:
            raise
        except InputError as error:
            found |= {"withheld": error.cause, "absent": isinstance(error, StructureAbsent)}
        else:
            doubts = self._awaited(goal), self._other_scale(goal, name), self._misnamed(goal, name)
            if reason := obstacle or next(filter(None, doubts), ""):
                found["withheld"] = reason
            else:
                margin = (goal.limit.value - value) * (1 if goal.is_upper else -1)
                found |= {"status": goal.status(value), "margin": round(margin, 6)}
        if self._is_converted(goal, name) and goal.metric.is_dose:
            found["unit"] = f"{goal.metric.unit} EQD2"
        return unjudged(goal, name).model_copy(update=found)

    def _is_converted(self, goal: Goal, name: str) -> bool:
        """Whether a goal that states no α/β is read from a sum in EQD2."""
        return bool(self._dose_of(name, goal.structure).alpha_beta_gy and not goal.metric.conversion)

    def _other_scale(self, goal: Goal, name: str) -> str:
        if self._is_converted(goal, name) and (goal.fractions or self.physical_limits):
            return "Limits of physical dose in a set number of fractions don't hold for a sum in EQD2."
        return ""

    def _misnamed(self, goal: Goal, name: str) -> str:
        """A doubt where a target's name gives only a boost's dose, which any plan would cover."""
        gy = self.targets_gy.get(name)
        if not (gy and goal.metric.needs_prescription and gy == named_dose_gy(name)):
            return ""
        if self.dvh(name, goal.structure).dose_at(0.95) < _NO_PRESCRIPTION * gy:
            return ""
        return f"“{name}” receives far more than the {gy:g} Gy in its name. Give its prescription."

    def _awaited(self, goal: Goal) -> str:
        if goal.covers(self.regimen.fractions, self.liver_function):
            return ""
        by_count = goal.fractions and not self.regimen.fractions
        return f"It is for {goal.whom}. Give the {'number of fractions' if by_count else 'liver function'}."

    def prescription_gy(self, name: str) -> float | None:
        """A structure's prescription. One that is cut from a target has that target's."""
        if name not in self.targets_gy and self.matcher.is_derived(name):
            first = self.matcher.find(next(self.matcher.parts(name)))
            name = first[0] if len(first) == 1 else name
        return self.targets_gy.get(name, self.regimen.prescription_gy)

    def value(self, name: str, metric: Metric, written: str = "") -> float:
        """A metric of one structure. It raises InputError where that is not evaluable."""
        subject, dose = self._subject(name, written or name), self._dose_of(name, written)
        if (self.dose.alone.grid or self.dvh(name, written)).effective and not self.rbe_weighted:
            cause = "An effective dose is not judged against limits of physical dose."
            raise MetricUnavailable(cause, "Export the physical dose, or say that it is RBE-weighted only.")
        if isinstance(subject, Dvh):
            return evaluate(subject, metric, self.prescription_gy(name), dose.fractions)
        return dose.value(subject, metric, self.prescription_gy(name))

    def dvh(self, name: str, written: str = "") -> Dvh:
        subject = self._subject(name, written or name)
        return subject if isinstance(subject, Dvh) else self._dose_of(name, written).dvh(subject)

    def _dose_of(self, name: str, written: str) -> PlannedDose:
        """Earlier irradiation counts towards an organ's limits, and never towards a target's coverage."""
        first = next(self.matcher.parts(name))
        return (
            self.dose.alone if is_class(written) or name in self.targets_gy or is_target(first) else self.dose
        )

    def _subject(self, name: str, written: str) -> str | Structure | Dvh:
        if name in self.curves:
            return self.curves[name]
        has_grid = self.dose.dvhs.grid is not None
        if name in self.matcher.find(written):
            if name not in self.matcher.names:
                raise StructureAbsent(f"“{name}” is empty or not exported.", "Contour it, and export again.")
            if has_grid:
                self.matcher.drawn(name)
            return name if has_grid or self.dose.dvh(name).volume_cc else self._with_volume(name)
        if error := self.matcher.absence(written):
            raise error
        if has_grid:
            return self.matcher.contours(written)
        names = [each for part in self.matcher.parts(written) for each in self.matcher.find(part)]
        dvhs = [self._with_volume(each) for each in names if each in self.matcher.names]
        if written.casefold() in PAIRS and len(dvhs) == len(names) and all(dvh.volume_cc for dvh in dvhs):
            return self.curves.setdefault(name, joint_dvh(dvhs))
        raise MetricUnavailable(
            f"{written} has no exported DVH, and can't be derived without the dose grid.",
            "Create it in the planning system and export its DVH, or use the RTDOSE.",
        )

    def _with_volume(self, name: str) -> Dvh:
        """An exported DVH. Where the export states no volume, it takes the contour's."""
        dvh, drawn = self.dose.dvh(name), self.matcher.structure_set
        if dvh.volume_cc or drawn is None or name not in drawn.names:
            return dvh
        return replace(dvh, volume_cc=drawn.structure(name).volume_cc)

    def _target_cc(self, name: str) -> float | None:
        """The volume that a limit depends on: the goal's own target's, or else the only PTV's."""
        targets = [name] if is_target(name) or name in self.matcher.find("PTV") else self.matcher.find("PTV")
        return self.dvh(targets[0]).volume_cc if len(targets) == 1 else None

    def target_notices(self, names: Iterable[str]) -> Iterator[Notice]:
        """A caution for each of these PTVs whose D95% is far from a prescription of its own."""
        for name in names:
            gy = self.targets_gy.get(name)
            if not gy or standard_name(name) in ("GTV", "CTV", "ITV"):
                continue
            try:
                cover_gy = self.value(name, Metric("D", "Gy", 95, "%"))
            except InputError:
                continue
            if not _UNDERDOSED <= cover_gy / gy <= _OVERDOSED:
                code = "target_overdosed" if cover_gy > gy else "target_underdosed"
                message = f"“{name}” is meant to receive {gy:g} Gy, but its D95% is {cover_gy:.1f} Gy."
                yield Notice(code=code, message=message)
