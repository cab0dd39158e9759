"""The paper's first step, over rows: the percent difference, its shape, and how A and B go together.

Chaikh, Bresciani, Balosso. Int J Cancer Ther Oncol 2017;5(1):512. A figure that the data can't give is None.
Shapiro-Wilk is written out because importing scipy.stats takes longer than analysing a whole table.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

Values = NDArray[np.float64]

SHAPIRO_MOST = 5000  # the range of Royston's approximation


def has_percent(b: Values) -> NDArray[np.bool_]:
    """Anything smaller is zero but for rounding, and dividing by it would overflow."""
    return np.abs(b) > 1e-30


def percent_difference(a: Values, b: Values) -> Values:
    """Equation 1. B is the new method."""
    return 100 * (b - a) / b


def is_constant(values: Values) -> bool:
    """True also where only the rounding of floats tells the values apart."""
    low, high = float(values.min()), float(values.max())
    return high - low <= 1e-10 * max(abs(low), abs(high))


def mean_and_sd(values: Values) -> tuple[float, float]:
    """NumPy's own take ten times as long on a group's few values, and a table has hundreds of groups."""
    listed = values.tolist()
    mean = math.fsum(listed) / len(listed)
    return mean, math.dist(listed, [mean] * len(listed)) / math.sqrt(len(listed) - 1)


def limits_of_agreement(values: Values) -> tuple[float, float]:
    """Equation 2. It bounds single differences, not their mean."""
    mean, sd = mean_and_sd(values)
    return mean - 1.96 * sd, mean + 1.96 * sd


def skewness(values: Values) -> float | None:
    """Adjusted for sample size, as a spreadsheet's SKEW is."""
    n = len(values)
    if n < 3 or is_constant(values):
        return None
    mean, sd = mean_and_sd(values)
    return float(n / ((n - 1) * (n - 2)) * (((values - mean) / sd) ** 3).sum())


def normal_scores(count: int) -> Values:
    """Where a normal sample's ordered values are expected (Blom): the x of a Q-Q plot."""
    return ndtri((np.arange(1, count + 1) - 0.375) / (count + 0.25))


def shapiro_wilk(values: Values) -> tuple[float, float] | None:
    """W and its p-value, by Royston's approximation, which R's `shapiro.test` uses too."""
    n = len(values)
    if not 3 <= n <= SHAPIRO_MOST or is_constant(values):
        return None
    mean, sd = mean_and_sd(values)
    centred = (np.sort(values) - mean) / sd
    w = min(float((_shapiro_weights(n) @ centred) ** 2 / (centred @ centred)), 1 - 1e-16)
    if n == 3:
        return w, max(0.0, 6 / math.pi * (math.asin(math.sqrt(w)) - math.pi / 3))
    y = math.log1p(-w)
    if n <= 11:
        y = -math.log(-2.273 + 0.459 * n - y)
        mean = _polynomial(n, 0.544, -0.39978, 0.025054, -6.714e-4)
        log_sd = _polynomial(n, 1.3822, -0.77857, 0.062767, -0.0020322)
    else:
        mean = _polynomial(math.log(n), -1.5861, -0.31082, -0.083751, 0.0038915)
        log_sd = _polynomial(math.log(n), -0.4803, -0.082676, 0.0030302)
    return w, float(ndtr((mean - y) / math.exp(log_sd)))


@cache
def _shapiro_weights(n: int) -> Values:
    if n == 3:
        return np.array([-1, 0, 1]) / math.sqrt(2)
    scores = normal_scores(n)
    weights = scores / np.linalg.norm(scores)
    weights[-1] += _polynomial(n**-0.5, 0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056)
    weights[-2] += _polynomial(n**-0.5, 0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633)
    ends = 2 if n > 5 else 1
    outer, inner = weights[-ends:], scores[ends:-ends]
    inner = inner * math.sqrt((1 - 2 * outer @ outer) / (inner @ inner))
    return np.concatenate([-outer[::-1], inner, outer])


def _polynomial(x: float, *coefficients: float) -> float:
    return sum(coefficient * x**power for power, coefficient in enumerate(coefficients))


def spearman(a: Values, b: Values) -> float | None:
    if len(a) < 3:
        return None
    x, y = _centred_ranks(a), _centred_ranks(b)
    scale = math.sqrt((x @ x) * (y @ y))
    return float(x @ y) / scale if scale else None


def _centred_ranks(values: Values) -> Values:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - len(values)) / 2
