"""What the dose predictions of every tool take and give."""

from typing import Any, Literal, Self

from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.results import Interval
from app.toolkit.protocols.judging import GoalResult

Basis = Literal["model", "reference_plan"]


class TechniqueChoice(Inputs):
    """How the reference plan is delivered. What is left open follows from the RTPLAN and the regimen."""

    beams: Literal["arc", "nine_fields"] | None = entry(
        "Beams",
        None,
        hint="By default the RTPLAN's. Without one, an arc if stereotactic, and otherwise nine fields.",
        labels={"arc": "A full arc", "nine_fields": "Nine equally spaced fields"},
    )
    target_dose: Literal["stereotactic", "homogeneous"] | None = entry(
        "Dose in the target",
        None,
        hint="The default follows from the dose per fraction and the target's size.",
        labels={"stereotactic": "Stereotactic", "homogeneous": "Homogeneous"},
    )


class PredictedGoal(GoalResult):
    """A goal with the prediction laid over it."""

    predicted: Interval | None = None
    chance: float | None = None
    planned: float | None = None  # the same as `value`
    met: bool | None = None  # False within the variation too; None where it is not evaluable

    @classmethod
    def of(cls, goal: GoalResult, **more: Any) -> Self:
        met = None if goal.status == "not_evaluable" else goal.status == "met"
        return cls(**dict(goal) | {"planned": goal.value, "met": met} | more)


class Objective(Frozen):
    """An upper objective for the optimiser."""

    structure: str = ""
    metric: str
    volume_pct: float | None = None  # None for the mean
    volume_cc: float | None
    dose_gy: float
    ambitious_gy: float  # the band's lower edge
    source: Basis | Literal["protocol"] = "model"


class Conflict(Frozen):
    """A goal that the reference plan misses, and the goals that it gives way to."""

    goal: str
    with_goals: tuple[str, ...]  # none where even sparing this organ alone misses it, given the coverage
    alone: float  # its value when no other organ is spared
    unit: str


class TradeOffStep(Frozen):
    """The reference plan when one organ has `weight` times its usual weight."""

    weight: float
    doses_gy: dict[str, float]  # each organ's mean, or its D2% if it is serial


class TradeOff(Frozen):
    organ: str
    metrics: dict[str, str]  # by organ: the metric in `doses_gy`
    steps: tuple[TradeOffStep, ...]


class ReferenceSummary(Frozen):
    """How the reference plan was set up, and what it shows beyond the DVHs."""

    technique: str
    gantry_deg: tuple[float, ...]
    stereotactic: bool
    body: str | None
    targets_gy: dict[str, float]
    spared: tuple[str, ...]
    conflicts: tuple[Conflict, ...] = ()
    trade_off: TradeOff | None = None
