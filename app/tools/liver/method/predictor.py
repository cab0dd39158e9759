"""A trained model's parameters, the DVH that they forecast, and the highest prescription that it allows."""

import math
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.dosimetry.protocols.goals import Goal
from app.errors import InputError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.anatomy import Geometry
from app.toolkit.dose_prediction.curves import as_dvh
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.learning.calibration import Calibration
from app.toolkit.dose_prediction.learning.corrections import Correction
from app.toolkit.dose_prediction.learning.examples import ReferenceDoses
from app.toolkit.dose_prediction.learning.kernels import require_shapes
from app.toolkit.dose_prediction.organ_model import dose_ceiling
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.dose_prediction.technique import is_stereotactic
from app.toolkit.models.arrays import Array
from app.tools.liver.method.pointwise import Pointwise
from app.tools.liver.method.regressions import GaussianProcess, Linear, Networks, Patients
from app.tools.liver.method.rings import Anatomy
from app.tools.liver.method.structures import Definition, organ_of
from app.tools.liver.paper import METRICS, RING_COUNT, Rings

PRESCRIPTION_STEP_GY = 0.5

Part = Annotated[Linear | GaussianProcess | Networks | Pointwise | Correction, Field(discriminator="type")]


class Predictor(Calibration):
    """One of the candidate methods, whose parts may be regressions on rings or geometry too."""

    parts: tuple[Part, ...] = Field(min_length=1, max_length=8)  # type: ignore[assignment]

    @property
    def needs_contours(self) -> bool:
        return self.needs_reference or any(
            isinstance(p, Pointwise) or getattr(p, "features", "") == "geometry" for p in self.parts
        )

    @property
    def needs_reference(self) -> bool:
        return any(isinstance(part, Correction) for part in self.parts)


class Cases(Frozen):
    """The training plans, known only by their place in the cohort."""

    numbers: tuple[PositiveInt, ...]
    rings: Array
    doses: Array  # the twelve metrics, over the prescription
    prescriptions_gy: tuple[PositiveFloat, ...]
    organs_cc: tuple[PositiveFloat | None, ...]
    farthest_neighbour: NonNegativeFloat  # a patient with no case this near is unlike the cohort

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count = len(self.numbers)
        require_shapes(rings=(self.rings, (count, RING_COUNT)), doses=(self.doses, (count, len(METRICS))))
        if not len(self.prescriptions_gy) == len(self.organs_cc) == count:
            raise ValueError("each case needs one prescription and one organ volume")
        return self


class Parameters(Frozen):
    definition: Definition
    protocol: str = Field("", max_length=80)
    fractions: int | None = Field(None, ge=1, le=100)
    # Further numbers of fractions, whose plans were pooled with those of the commonest.
    other_fractions: tuple[Annotated[int, Field(ge=1, le=100)], ...] = Field(
        (), max_length=10, exclude_if=lambda counts: not counts
    )
    prescription_range_gy: tuple[PositiveFloat, PositiveFloat]
    from_rings: Predictor | None  # None where the plans were too few
    from_contours: Predictor | None = None  # where contours predicted better than rings alone
    cases: Cases | None = None

    @property
    def fraction_counts(self) -> tuple[int, ...]:
        return (self.fractions, *self.other_fractions) if self.fractions else ()

    @property
    def needs_reference(self) -> bool:
        return bool(self.from_contours and self.from_contours.needs_reference)

    def predictor(self, has_contours: bool) -> Predictor:
        chosen = (self.from_contours if has_contours else None) or self.from_rings
        if chosen is None:
            raise InputError("This model can't predict from rings alone.", "Give the patient's contours.")
        return chosen

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.from_rings or self.from_contours):
            raise ValueError("it needs from_rings or from_contours")
        if self.from_rings and self.from_rings.needs_contours:
            raise ValueError("from_rings has a part that needs contours")
        if self.prescription_range_gy[0] > self.prescription_range_gy[1]:
            raise ValueError("prescription_range_gy must be the lowest and then the highest")
        return self


def forecast(
    parameters: Parameters,
    rings: tuple[float, ...],
    geometry: Geometry | None,
    reference: ReferenceDoses | None = None,
) -> Forecast:
    """The model's own curve and band, as its check cases hold them."""
    lacks_reference = parameters.needs_reference and not reference
    predictor = parameters.predictor(has_contours=geometry is not None and not lacks_reference)
    return predictor.forecast(Patients.of([rings], [geometry], references=[reference]))


def forecast_patient(
    parameters: Parameters, rings: Rings, regimen: Regimen, anatomy: Anatomy | None, case: PlanningCase | None
) -> Forecast:
    """A patient's curve and band, held below the highest possible dose."""
    reference = ReferenceDoses.of(case, anatomy) if case and anatomy and parameters.needs_reference else None
    found = forecast(parameters, rings.fractions, anatomy.geometry if anatomy else None, reference)
    in_liver = organ_of(parameters.definition.organ) == "Liver"
    stereotactic = case.stereotactic if case else is_stereotactic(regimen, math.inf, in_liver)
    maxima = parameters.cases.doses.values()[:, 0] if parameters.cases else None
    return found.capped(dose_ceiling(stereotactic, maxima))


def highest_prescription_gy(
    goals: Sequence[Goal],
    forecast: Forecast,
    organ_cc: float | None,
    range_gy: tuple[float, float],
    fractions: int | None = None,
    target_cc: float | None = None,
) -> float | None:
    """The highest prescription in the range at which both edges of the band meet every goal."""
    lowest, highest = range_gy
    steps = range(
        math.floor(highest / PRESCRIPTION_STEP_GY), math.ceil(lowest / PRESCRIPTION_STEP_GY) - 1, -1
    )
    for gy in (highest, *(step * PRESCRIPTION_STEP_GY for step in steps), lowest):
        edges = (as_dvh(edge, gy, organ_cc) for edge in (forecast.high, forecast.low))
        try:
            limits = [goal.at(gy, target_cc) for goal in goals]
        except MetricUnavailable:
            continue  # the protocol has no limit for this prescription
        if all(g.is_met_by(evaluate(dvh, g.metric, gy, fractions)) for dvh in edges for g in limits):
            return gy
    return None
