"""One organ's predicted DVH with its band, and what it says of a goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.dosimetry.protocols.goals import Goal
from app.dosimetry.reference_plan.band import BandedDvh
from app.toolkit.contract.analysis import Observation
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.dose_prediction.band import LEVEL, Band
from app.toolkit.dose_prediction.curves import (
    METRIC_COLUMNS,
    METRICS,
    Floats,
    as_dvh,
    curve_of,
)
from app.toolkit.dose_prediction.schemas import Basis, PredictedGoal
from app.toolkit.protocols.judging import unjudged

REFERENCE_PLAN = "Reference plan"
_MOST_CURVES = 200


@dataclass(frozen=True)
class Forecast:
    """An organ's curve and the edges of its band, over the top prescription."""

    method: str
    expected: Floats
    low: Floats
    high: Floats
    band: Band | None = None  # a model's, which its own plans calibrated
    reference: BandedDvh | None = None  # the reference plan's whole DVHs, in Gy
    ceiling: float = math.inf

    @classmethod
    def of_reference(cls, dvhs: BandedDvh, top_gy: float) -> Self:
        expected, low, high = (curve_of(each) / top_gy for each in (dvhs.expected, dvhs.low, dvhs.high))
        return cls(REFERENCE_PLAN, expected, low, high, reference=dvhs)

    @property
    def basis(self) -> Basis:
        return "model" if self.band else "reference_plan"

    def capped(self, ceiling: float) -> Self:
        """The forecast with no dose above the most that an acceptable plan gives."""
        expected, low, high = np.minimum([self.expected, self.low, self.high], ceiling)
        return replace(self, expected=expected, low=low, high=high, ceiling=ceiling)

    def doses_gy(self, top_gy: float) -> dict[str, Interval]:
        """A result's `predicted`."""
        return {
            metric: Interval(
                value=top_gy * self.expected[i], low=top_gy * self.low[i], high=top_gy * self.high[i]
            )
            for metric, i in zip(METRICS, METRIC_COLUMNS, strict=True)
        }

    def check_outputs(self, top_gy: float) -> dict[str, float]:
        """The doses and the band's edges, as a model file's check case holds them."""
        return {
            f"{metric}{edge}": gy
            for metric, dose in self.doses_gy(top_gy).items()
            for edge, gy in (("", dose.value), (" low", dose.low), (" high", dose.high))
        }

    def dvhs(self, top_gy: float, organ_cc: float | None) -> BandedDvh:
        curves = self.expected, self.low, self.high
        return self.reference or BandedDvh(*(as_dvh(curve, top_gy, organ_cc) for curve in curves))


def observation(quantity: str, band: Interval, gy: float) -> Observation:
    """A predicted dose beside the planned one, for monitoring."""
    value, low, high = band.value, band.low, band.high
    return Observation(
        quantity=quantity, unit="Gy", predicted=value, observed=gy, low=low, high=high, level=LEVEL
    )


def possible_dvhs(forecast: Forecast, prescription_gy: float, organ_cc: float | None) -> list[Dvh]:
    """Equally likely outcomes of planning this patient. The uncalibrated reference plan has none."""
    if forecast.band is None:
        return []
    curves = np.minimum(forecast.band.possible_curves(forecast.expected), forecast.ceiling)
    thinned = curves[np.argsort(curves[:, -1])][:: math.ceil(len(curves) / _MOST_CURVES)]
    return [as_dvh(curve, prescription_gy, organ_cc) for curve in thinned]


def chance(
    goal: Goal, possible: Sequence[Dvh], prescription_gy: float, fractions: int | None = None
) -> float:
    """The probability of meeting a goal: the share of the possible DVHs that do, but never 0 or 1."""
    met = sum(goal.is_met_by(evaluate(dvh, goal.metric, prescription_gy, fractions)) for dvh in possible)
    return (met + 0.5) / (len(possible) + 1)


def predicted_goals(
    goals: Sequence[Goal],
    organ: str,
    forecast: Forecast,
    regimen: Regimen,
    organ_cc: float | None,
    target_cc: float | None,
) -> list[PredictedGoal]:
    """An organ's goals, each with its achievable value and, from a model, the probability of meeting it."""
    gy, fractions = regimen.prescription_gy, regimen.fractions
    assert gy
    dvhs = forecast.dvhs(gy, organ_cc)
    possible = possible_dvhs(forecast, gy, organ_cc) if goals else []
    lines = []
    for goal in goals:
        found: dict[str, Any] = {"prescription_gy": gy if goal.metric.needs_prescription else None}
        try:
            goal = goal.at(gy, target_cc)
            value, low, high = dvhs.metric(goal.metric, gy, fractions)
            found["predicted"] = Interval(value=value, low=low, high=high)
            found["chance"] = chance(goal, possible, gy, fractions) if possible else None
        except MetricUnavailable as error:
            lacks_volume = not organ_cc and "cc" in (goal.metric.unit, goal.metric.amount_unit)
            found["withheld"] = f"{goal.metric} needs the organ's volume." if lacks_volume else error.cause
        lines.append(PredictedGoal.of(unjudged(goal, organ), **found))
    return lines
