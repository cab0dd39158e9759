"""Whether a model's errors have moved: an EWMA control chart, and a test of its intervals' coverage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import scipy

from app.toolkit.contract.analysis import Observation

WEIGHT = 0.2  # of the newest error in the average
LIMIT_SD = 3
LEAST_OUTCOMES = 10  # with fewer, the errors' spread is too uncertain to judge by
RECENT_OUTCOMES = 50
COVERAGE_ALPHA = 0.005

_RANGE_TO_SD = math.sqrt(math.pi) / 2


@dataclass(frozen=True)
class ControlChart:
    errors: list[float]  # observed less predicted, oldest first
    averages: list[float]
    limits: list[float]  # either side of zero; none with too few outcomes


def control_chart(observations: Sequence[Observation]) -> ControlChart:
    errors = [each.observed - each.predicted for each in observations]
    averages, average = [], 0.0
    for error in errors:
        average += WEIGHT * (error - average)
        averages.append(average)
    if len(errors) < LEAST_OUTCOMES:
        return ControlChart(errors, averages, [])
    # From successive differences, since a shift would inflate the plain SD and so hide itself.
    sd = _RANGE_TO_SD * fmean(abs(later - earlier) for earlier, later in pairwise(errors))
    settled = LIMIT_SD * sd * math.sqrt(WEIGHT / (2 - WEIGHT))
    limits = [settled * math.sqrt(1 - (1 - WEIGHT) ** (2 * n)) for n in range(1, len(errors) + 1)]
    return ControlChart(errors, averages, limits)


def covered(each: Observation) -> bool:
    return (each.low is None or each.low <= each.observed) and (
        each.high is None or each.observed <= each.high
    )


def with_intervals(observations: Sequence[Observation]) -> list[Observation]:
    return [each for each in observations if each.level and (each.low is not None or each.high is not None)]


def chance_of_misses(misses: int, count: int, level: float) -> float:
    """The probability of at least so many misses, if the intervals cover what they claim."""
    return float(scipy.special.bdtrc(misses - 1, count, 1 - level))


def drift(observations: Sequence[Observation]) -> list[str]:
    """Each sign of drift in one quantity, as a sentence."""
    chart = control_chart(observations)
    if not chart.limits:
        return []
    signs = []
    quantity, unit, average = observations[-1].quantity, observations[-1].unit, chart.averages[-1]
    if abs(average) > max(chart.limits[-1], 1e-9):
        amount = f"{abs(average):.3g} {'percentage points' if unit == '%' else unit}".strip()
        signs.append(
            f"{quantity} has lately been {amount} {'above' if average > 0 else 'below'} its prediction."
        )
    if recent := with_intervals(observations)[-RECENT_OUTCOMES:]:
        misses, level = sum(not covered(each) for each in recent), fmean(each.level or 0 for each in recent)
        if chance_of_misses(misses, len(recent), level) < COVERAGE_ALPHA:
            signs.append(
                f"{quantity} fell outside its {level:.0%} interval {misses} times in the last {len(recent)}."
            )
    return signs
