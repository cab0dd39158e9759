"""A trained model's parameters, the DVH that they forecast, and the chance that it meets a goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.dosimetry.protocols.goals import Goal
from app.toolkit.contract.frozen import Frozen
from app.toolkit.models.arrays import Array
from app.tools.liver.method.anatomy import Geometry
from app.tools.liver.method.band import Band
from app.tools.liver.method.curves import LEVELS_PCT, never_rising
from app.tools.liver.method.pointwise import Pointwise
from app.tools.liver.method.regressions import GaussianProcess, Linear, Networks, Patients, require_shapes
from app.tools.liver.method.structures import Definition, Name
from app.tools.liver.paper import METRICS, RING_COUNT, Floats

PRESCRIPTION_STEP_GY = 0.5
_MOST_CURVES = 200

Part = Annotated[Linear | GaussianProcess | Networks | Pointwise, Field(discriminator="type")]


class Predictor(Frozen):
    """One of the candidate methods, which averages its parts, with its 90% band."""

    method: Name
    parts: tuple[Part, ...] = Field(min_length=1, max_length=8)
    band: Band

    @property
    def needs_contours(self) -> bool:
        return any(isinstance(p, Pointwise) or getattr(p, "features", "") == "geometry" for p in self.parts)

    def predict(self, patients: Patients) -> Floats:
        return np.mean([never_rising(part.predict(patients)) for part in self.parts], axis=0)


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
    prescription_range_gy: tuple[PositiveFloat, PositiveFloat]
    from_rings: Predictor
    from_contours: Predictor | None = None  # where contours predicted better than rings alone
    cases: Cases | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.from_rings.needs_contours:
            raise ValueError("from_rings has a part that needs contours")
        if self.prescription_range_gy[0] > self.prescription_range_gy[1]:
            raise ValueError("prescription_range_gy must be the lowest and then the highest")
        return self


@dataclass(frozen=True)
class Forecast:
    """One patient's curve and its band, over the prescription."""

    predictor: Predictor
    expected: Floats
    low: Floats
    high: Floats


def forecast(parameters: Parameters, rings: tuple[float, ...], geometry: Geometry | None) -> Forecast:
    predictor = (parameters.from_contours if geometry else None) or parameters.from_rings
    expected = predictor.predict(Patients.of([rings], [geometry]))[0]
    return Forecast(predictor, expected, *predictor.band.edges(expected))


def as_dvh(curve: Floats, prescription_gy: float, organ_cc: float | None) -> Dvh:
    """A curve as a DVH. It keeps the predicted mean, which is better known than the area under it."""
    doses_gy = curve * prescription_gy
    dvh = Dvh.from_cumulative(doses_gy[:-1], np.array(LEVELS_PCT) / 100, organ_cc)
    return replace(dvh, covered_mean_gy=float(doses_gy[-1]))


def possible_dvhs(forecast: Forecast, prescription_gy: float, organ_cc: float | None) -> list[Dvh]:
    """Equally likely outcomes of planning this patient."""
    curves = forecast.predictor.band.possible_curves(forecast.expected)
    thinned = curves[np.argsort(curves[:, -1])][:: math.ceil(len(curves) / _MOST_CURVES)]
    return [as_dvh(curve, prescription_gy, organ_cc) for curve in thinned]


def chance(
    goal: Goal, possible: Sequence[Dvh], prescription_gy: float, fractions: int | None = None
) -> float:
    """The probability of meeting a goal: the share of the possible DVHs that do, but never 0 or 1."""
    met = sum(goal.is_met_by(evaluate(dvh, goal.metric, prescription_gy, fractions)) for dvh in possible)
    return (met + 0.5) / (len(possible) + 1)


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
