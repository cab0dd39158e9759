"""A linear equation as a points-scale nomogram (the paper's Figures 3 and 4).

Each predictor earns points in proportion to its term, from none where the term is least. The predictor with
the widest effect spans 100 points, and the total maps back to the outcome.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from app.toolkit.display.drawings import round_step
from app.tools.spacer.method.equations import Equation, Range
from app.tools.spacer.method.predictors import PREDICTORS, PredictorName


@dataclass(frozen=True)
class Ruler:
    """`low` and `high` are its ends, in the unit that users read: cm for the inverse cube too."""

    predictor: PredictorName
    coefficient: float
    low: float
    high: float

    def term(self, reading: float) -> float:
        return self.coefficient * PREDICTORS[self.predictor].transform(reading)

    @cached_property
    def least_term(self) -> float:
        return min(self.term(self.low), self.term(self.high))

    @cached_property
    def effect(self) -> float:
        return abs(self.term(self.high) - self.term(self.low))


@dataclass(frozen=True)
class Nomogram:
    intercept: float
    rulers: tuple[Ruler, ...]

    @cached_property
    def pct_per_point(self) -> float:
        return max(ruler.effect for ruler in self.rulers) / 100

    @cached_property
    def most_points(self) -> float:
        return sum(ruler.effect for ruler in self.rulers) / self.pct_per_point

    @cached_property
    def pct_at_no_points(self) -> float:
        return self.intercept + sum(ruler.least_term for ruler in self.rulers)

    def points(self, ruler: Ruler, reading: float) -> float:
        return (ruler.term(reading) - ruler.least_term) / self.pct_per_point

    def outcome_pct(self, total_points: float) -> float:
        return self.pct_at_no_points + total_points * self.pct_per_point

    def total_points(self, outcome_pct: float) -> float:
        return (outcome_pct - self.pct_at_no_points) / self.pct_per_point


def nomogram_of(
    equation: Equation,
    fitted_ranges: Mapping[PredictorName, Range],
    values: Mapping[PredictorName, float] | None = None,
) -> Nomogram:
    """Its rulers cover the fitted ranges, and stretch to a patient who is outside them."""
    spans = []
    for name, beta in equation.terms:
        read_as = PREDICTORS[name].read_as
        ends = (*fitted_ranges[read_as], *([values[read_as]] if values else []))
        spans.append((name, beta, min(ends), max(ends)))
    return _nomogram(equation.intercept, tuple(spans))


@lru_cache(maxsize=32)
def _nomogram(intercept: float, spans: tuple[tuple[PredictorName, float, float, float], ...]) -> Nomogram:
    rulers = []
    for name, beta, low, high in spans:
        step = round_step((high - low) / 12)
        start = math.floor(low / step + 1e-9) * step
        if start == 0 and PREDICTORS[name].read_as != name:  # zero has no inverse
            start = low
        rulers.append(Ruler(name, beta, start, math.ceil(high / step - 1e-9) * step))
    return Nomogram(intercept, tuple(rulers))
