"""What the liver tool takes and gives."""

from typing import Any, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

from app.errors import InputError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.results import Interval, Result
from app.toolkit.dose_prediction.schemas import (
    Basis,
    Objective,
    PredictedGoal,
    ReferenceSummary,
    TechniqueChoice,
)
from app.toolkit.protocols.goal_text import parse_goals
from app.toolkit.protocols.matching import StructureChoices
from app.toolkit.protocols.protocol import ProtocolChoice, ProtocolStamp
from app.tools.liver.method.structures import Definition, Structures
from app.tools.liver.paper import RING_COUNT, Rings

LEAST_PRESCRIPTION_GY, MOST_PRESCRIPTION_GY = 5, 150
_ROUNDING = 0.02  # by which typed rings may add up to more than the organ

MetricVerdict = Literal["as_expected", "improvable", "better", "withheld"]
Verdict = Literal[
    "goals_not_met",
    "target_undercovered",
    "improvable",
    "incomplete",
    "variation",
    "as_expected",
    "goals_met",
    "not_judged",
]


class Policy(Inputs):
    goals: str = entry(
        "Goals that override the protocols",
        "",
        hint="Normally empty. For the liver tool only, one per line, like “Liver, 5 fractions: Mean <= 13”.",
        lines=2,
        max_length=20_000,
    )
    threshold_gy: float = entry(
        "Plan-check threshold",
        1.0,
        unit="Gy",
        hint="A metric is flagged when it is above the 90% interval and more than this above the prediction.",
        ge=0,
        le=20,
    )

    @field_validator("goals")
    @classmethod
    def _readable(cls, text: str) -> str:
        parse_goals([text])
        return text


def is_plausible(prescription_gy: float) -> bool:
    return LEAST_PRESCRIPTION_GY <= prescription_gy <= MOST_PRESCRIPTION_GY


def plausible_prescription(gy: float | None) -> float | None:
    if gy is not None and not is_plausible(gy):
        whole = f"Enter the whole course's dose, from {LEAST_PRESCRIPTION_GY} to {MOST_PRESCRIPTION_GY} Gy."
        remedy = f"If it is in cGy, enter {gy / 100:g}." if is_plausible(gy / 100) else whole
        raise InputError(f"A prescription of {gy:g} Gy is not plausible.", remedy, field="prescription_gy")
    return gy


def required_prescription(gy: float | None) -> float:
    if gy is None:
        cause = "The prescription is missing, and no RTPLAN states a single one."
        raise InputError(cause, "Enter the dose of the whole course, in Gy.", field="prescription_gy")
    plausible_prescription(gy)
    return gy


def require_within_organ(share: float, field: str) -> None:
    if share > 1 + _ROUNDING:
        raise InputError(
            f"The rings add up to {share:.0%} of the organ.",
            "Give each ring's own overlap with the organ, not a running total, and check the unit.",
            field=field,
        )


class PlanInputs(Structures):
    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="The whole course. Leave it empty to use the RTPLAN's."
    )
    fractions: int | None = entry("Fractions", None, ge=1, le=100)

    _plausible = field_validator("prescription_gy")(plausible_prescription)


class PatientInputs(TechniqueChoice, StructureChoices, ProtocolChoice, PlanInputs):
    """The structures, the regimen, what chooses the goals, and the reference plan's technique."""


class PredictionInputs(PatientInputs):
    organ_cc: float | None = entry("Organ volume", None, unit="cc", hint="Without the GTVs.", gt=0, le=20_000)
    ring_volumes_cc: tuple[float, ...] | None = entry(
        "Ring volumes",
        None,
        unit="cc",
        hint="The organ's overlap with each 5 mm ring, from the PTV outwards. Type or paste all twenty.",
        lines=5,
    )
    inside_target_cc: float | None = entry("Organ inside the PTV", None, unit="cc", ge=0, le=20_000)
    ring_fractions: tuple[float, ...] | None = entry(
        "Ring fractions", None, hint="In place of the volumes: each over the organ's volume.", lines=5
    )
    inside_target_fraction: float | None = entry("Fraction inside the PTV", None, ge=0, le=1)

    @field_validator("ring_volumes_cc", "ring_fractions", mode="before")
    @classmethod
    def _numbers(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and any(isinstance(each, bool) for each in value):
            raise ValueError("it can't hold true or false")
        return value

    @field_validator("ring_volumes_cc", "ring_fractions")
    @classmethod
    def _twenty(cls, values: tuple[float, ...] | None, info: ValidationInfo) -> tuple[float, ...] | None:
        if values is not None and len(values) != RING_COUNT:
            remedy = "Give one for each ring, with 0 for a ring that misses the organ."
            cause = f"There are {len(values)} ring values, not {RING_COUNT}."
            raise InputError(cause, remedy, field=info.field_name)
        if values and min(values) < 0:
            raise InputError("A ring's volume is negative.", "Check the values.", field=info.field_name)
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.typed_rings()
        return self

    def typed_rings(self) -> Rings | None:
        """The rings that were typed, as volumes or as fractions. It raises where they are inconsistent."""
        fractions, inside, organ_cc = self.ring_fractions, self.inside_target_fraction, self.organ_cc
        field = "ring_fractions" if fractions else "ring_volumes_cc"
        if (fractions and self.ring_volumes_cc) or None not in (inside, self.inside_target_cc):
            raise InputError("Both volumes and fractions were given.", "Give one or the other.", field=field)
        if self.ring_volumes_cc or self.inside_target_cc is not None:
            if organ_cc is None:
                raise InputError("Organ volume is missing.", "Enter it with the rings.", field="organ_cc")
            if self.ring_volumes_cc:
                if 0 < sum(self.ring_volumes_cc) <= 1 + _ROUNDING and organ_cc > 100:
                    cause = "The ring volumes add up to 1 cc at most, so they look like fractions."
                    raise InputError(cause, "Multiply them by the organ's volume.", field=field)
                fractions = tuple(cc / organ_cc for cc in self.ring_volumes_cc)
            if self.inside_target_cc is not None:
                inside = self.inside_target_cc / organ_cc
        if fractions is None:
            return None
        require_within_organ(sum(fractions) + (inside or 0), field)
        return Rings(fractions, organ_cc, inside)


TYPED_RING_FIELDS = sorted(PredictionInputs.model_fields.keys() - PatientInputs.model_fields.keys())


class CheckInputs(PatientInputs):
    dvh_structure: str | None = entry(
        "Curve in the DVH export", None, hint="Its name, if it isn't found by itself.", max_length=200
    )
    dvh_plan: str | None = entry("Plan in the DVH export", None, max_length=400)
    rbe_weighted: bool = entry("An effective dose is RBE-weighted only, not EQD2 or BED", False)
    threshold_gy: float | None = entry(
        "Threshold", None, unit="Gy", hint="Leave it empty to use the clinic's.", ge=0, le=20
    )


class RingsResult(Result):
    organ: str
    definition: Definition  # the structures that were used
    organ_cc: float | None
    inside_target_fraction: float | None
    ring_fractions: tuple[float, ...]
    beyond_rings_fraction: float | None
    target_cc: float | None = None
    high_target_cc: float | None = None


class SimilarCase(Frozen):
    number: int  # its place in the training cohort
    ring_difference: float
    organ_cc: float | None
    prescription_gy: float
    scaled_mean_gy: float  # at this patient's prescription


class MeanAtPrescription(Frozen):
    prescription_gy: float
    mean_gy: Interval
    limit_gy: float | None  # the protocol's, at that prescription


class Prediction(RingsResult):
    """An achievable DVH. `predicted` is None where a given model doesn't apply, and for rings without one."""

    prescription_gy: float | None = None
    fractions: int | None = None
    child_pugh: str | None = None
    applicable: bool = False
    extrapolation: bool = False
    unusual_anatomy: bool = False
    basis: Basis | None = None
    method: str | None = None
    predicted: dict[str, Interval] | None = None
    protocol: ProtocolStamp | None = None
    goals: tuple[PredictedGoal, ...] = ()
    other_goals: tuple[PredictedGoal, ...] = ()  # for other organs, from the reference plan
    reference_plan: ReferenceSummary | None = None
    mean_by_prescription: tuple[MeanAtPrescription, ...] = ()
    highest_prescription_gy: float | None = None
    objectives: tuple[Objective, ...] = ()
    similar_cases: tuple[SimilarCase, ...] = ()


class PlanCheck(Prediction):
    planned: dict[str, float | None]
    plan: str = ""  # its name
    planned_from: str
    target_d95_pct: float | None = None  # of the prescription, in the worst-covered target
    above_reference_plan: tuple[str, ...] = ()  # metrics: a prompt to look again, and no verdict
    not_judged: tuple[str, ...] = ()  # what the verdict doesn't speak for, in words
    threshold_gy: float
    verdict: Verdict
    metric_verdicts: dict[str, MetricVerdict] = {}
    savings_gy: dict[str, Interval] = {}  # for each metric that is flagged
