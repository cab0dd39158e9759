"""What the plan check and the prediction take and give."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator

from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import CaseInputs
from app.toolkit.contract.planned import AddedPlan, SumInputs
from app.toolkit.contract.results import Interval, Result
from app.toolkit.dose_prediction.schemas import (
    Basis,
    Objective,
    PredictedGoal,
    ReferenceSummary,
    TechniqueChoice,
)
from app.toolkit.models.model_file import ModelFile
from app.toolkit.protocols.goal_text import MOST_GOALS, parse_goals
from app.toolkit.protocols.judging import GoalResult, Verdict
from app.toolkit.protocols.matching import StructureChoices
from app.toolkit.protocols.prescriptions import parse_targets
from app.toolkit.protocols.protocol import ProtocolChoice, ProtocolStamp

Line = Annotated[str, Field(max_length=450)]


class TypedGoals(Inputs):
    goal: tuple[str, ...] = entry(
        "Goals",
        (),
        hint="Each like “Duodenum: D0.5cc[Gy] <= 30 / 32”, where 32 is the acceptable variation.",
        lines=3,
        max_length=MOST_GOALS,
    )

    @field_validator("goal")
    @classmethod
    def _readable_goals(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        parse_goals(lines, "goal")
        return lines


class Course(Inputs):
    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="The top dose level. By default the plan's.", gt=0, le=300
    )
    fractions: int | None = entry("Fractions", None, ge=1, le=100)


class CheckInputs(Course, TypedGoals, SumInputs, CaseInputs, StructureChoices, ProtocolChoice):
    target: tuple[Line, ...] = entry(
        "Targets with their own prescription",
        (),
        hint="Each like PTV_Low=56, in Gy. A dose in a target's name, as in PTV_5600, needs none.",
        lines=2,
        max_length=50,
    )
    achievable: bool = entry("Show the achievable value beside each organ's goal", False)
    compare_plan: str | None = entry("Plan to compare with", None, hint="Its label or UID.", max_length=200)

    @field_validator("target")
    @classmethod
    def _readable_targets(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        parse_targets(lines, "target")
        return lines


class PlanResult(Frozen):
    """One plan's goals, in the protocol's order and then in the order typed."""

    plan: str
    verdict: Verdict
    goals: tuple[GoalResult, ...]
    planned_from: str
    prescription_gy: float | None
    fractions: int | None
    targets_gy: dict[str, float]  # the targets that have their own prescription


class PlanCheck(Result, PlanResult):
    protocol: ProtocolStamp | None
    child_pugh: str | None
    structures: dict[str, str]  # by the protocol's name: what it was taken to be
    added: tuple[AddedPlan, ...] = ()
    compared: PlanResult | None = None
    achievable: tuple[PredictedGoal, ...] = ()  # on request


class PlanningInputs(Course, CaseInputs, StructureChoices):
    """The targets with their doses, and the regimen."""

    target: tuple[Line, ...] = entry(
        "Targets",
        (),
        hint="Each like PTV_Low=56, in Gy. The default is the PTVs, where their doses are known.",
        lines=3,
        max_length=50,
    )
    organ: tuple[Line, ...] = entry(
        "Organs", (), hint="The default is every organ at risk that is recognised.", max_length=100
    )

    @field_validator("target")
    @classmethod
    def _readable_targets(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        parse_targets([line for line in lines if "=" in line], "target")
        return lines


class PredictionInputs(TechniqueChoice, TypedGoals, ProtocolChoice, PlanningInputs):
    spare: str | None = entry(
        "Organ for the trade-off",
        None,
        hint="The default is the one furthest from its goals.",
        max_length=450,
    )


class ModelUsed(Frozen):
    name: str
    origin: str
    sha256: str
    method: str

    @classmethod
    def of(cls, file: ModelFile[Any], method: str) -> Self:
        return cls(name=file.name, origin=file.origin, sha256=file.sha256(), method=method)


class PlanPrediction(Result):
    """Every organ's achievable DVH. The dictionaries are by the organ's name."""

    organs: dict[str, dict[str, Interval]]
    basis: dict[str, Basis]
    models: dict[str, ModelUsed]
    volumes_cc: dict[str, float]
    prescription_gy: float
    fractions: int | None
    child_pugh: str | None
    protocol: ProtocolStamp | None
    goals: tuple[PredictedGoal, ...]
    reference_plan: ReferenceSummary
    objectives: tuple[Objective, ...]
