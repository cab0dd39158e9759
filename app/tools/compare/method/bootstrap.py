"""The paper's bootstrap (its Figures 2 and 4 to 6), which draws rows as if they were independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from app.tools.compare.method.distribution import Values
from app.tools.compare.method.patient_level import ALPHA
from app.tools.compare.method.signed_rank import encode, signed_rank_p

RESAMPLES = 1000
SMALLEST = 5
EVERY_SIZE_TO = 60
LARGEST = 1000


def sample_sizes(rows: int) -> list[int]:
    """Every size from 5 to all rows. Past 60 they go in steps of about a tenth, and they stop at 1,000."""
    sizes = list(range(SMALLEST, min(rows, EVERY_SIZE_TO) + 1))
    while sizes and sizes[-1] < min(rows, LARGEST):
        sizes.append(min(round(sizes[-1] * 1.1), rows, LARGEST))
    return sizes


def draw(rows: int, size: int, seed: int) -> NDArray[np.int32]:
    """Row numbers, (resample, draw). Size m takes the first m draws, so curves over m are smooth."""
    return np.random.default_rng(seed).integers(rows, size=(size, RESAMPLES), dtype=np.int32).T


def resampled_means(values: Values, sizes: Sequence[int], seed: int) -> Values:
    """(size, resample)."""
    totals = values[draw(len(values), max(sizes), seed).T].cumsum(axis=0)
    return totals[np.array(sizes) - 1] / np.array(sizes)[:, None]


def percentile_interval(estimates: Values) -> Values:
    """The low and the high end, over the last axis."""
    return np.quantile(estimates, [ALPHA / 2, 1 - ALPHA / 2], axis=-1)


def cautious_interval(estimate: float, resampled: Values) -> tuple[float, float]:
    """The outer ends of the percentile and the bias-corrected intervals, as each alone is too narrow."""
    below = np.mean(resampled < estimate) + np.mean(resampled == estimate) / 2
    bias = ndtri(np.clip(below, ALPHA, 1 - ALPHA))
    corrected = np.quantile(resampled, ndtr(2 * bias + ndtri([ALPHA / 2, 1 - ALPHA / 2])))
    plain = percentile_interval(resampled)
    return float(min(plain[0], corrected[0])), float(max(plain[1], corrected[1]))


def interval_of_mean(values: Values, seed: int) -> tuple[float, float]:
    """At the size of the whole sample, which a group past 1,000 rows reaches by the square-root law."""
    size = min(len(values), LARGEST)
    ends = percentile_interval(resampled_means(values, [size], seed)[0])
    low, high = values.mean() + (ends - values.mean()) * np.sqrt(size / len(values))
    return float(low), float(high)


@dataclass(frozen=True)
class PValueCurve:
    sizes: list[int]
    mean_p: list[float]
    power: list[float]  # the share of resamples with p below 0.05

    @property
    def sufficient_size(self) -> int | None:
        """The smallest size from which the mean p-value stays below 0.05."""
        failing = [index for index, p in enumerate(self.mean_p) if p >= ALPHA]
        start = failing[-1] + 1 if failing else 0
        return self.sizes[start] if start < len(self.sizes) else None


def p_value_curve(differences: Values, seed: int) -> PValueCurve:
    sizes = sample_sizes(len(differences))
    codes = np.ascontiguousarray(encode(differences)[draw(len(differences), max(sizes, default=0), seed)])
    p = [signed_rank_p(codes[:, :size]) for size in sizes]
    return PValueCurve(
        sizes, [float(each.mean()) for each in p], [float((each < ALPHA).mean()) for each in p]
    )
