"""Lyman-Kutcher-Burman parameters by maximum likelihood, with bootstrap intervals (the paper's Figure 7).

NTCP = Φ((gEUD − TD50) / (m · TD50)), with gEUD = (Σ vᵢ·Dᵢ^(1/n))^n. For one n that is a probit regression on
gEUD, with intercept −1/m and slope 1/(m · TD50), whose likelihood has a single peak. So n is searched on a
grid, and the regressions of all the resamples are solved together.

Tumour control has the same form, with TCD50 for TD50 and a negative n, so that cold spots decide the gEUD.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri

from app.tools.compare.paper import ALPHA, Values, draw, percentile_interval

N_GRID = np.geomspace(0.01, 1, 961)
_COARSE_STEP = 64
# A trace of ridge, on standardised gEUD, keeps the slope finite where a resample's outcomes separate.
_RIDGE = 1e-4
_CELLS_AT_ONCE = 100_000


def geud_table(histograms: Sequence[tuple[Values, Values]], ns: Values) -> Values:
    """gEUD as (n, patient), from each patient's doses and the fraction at each. `ns` have one sign."""
    columns = []
    for dose_gy, fraction in histograms:
        held_gy, shares = dose_gy[fraction > 0], fraction[fraction > 0] / fraction.sum()
        # Relative to the dose that weighs most, no power overflows.
        leading_gy = held_gy.max() if ns[0] > 0 else held_gy.min()
        relative = held_gy / leading_gy if leading_gy else np.ones_like(held_gy)
        columns.append(leading_gy * (relative ** (1 / ns[:, None]) @ shares) ** ns)
    return np.stack(columns, axis=1)


@dataclass(frozen=True)
class Fits:
    """Probit regressions on gEUD, one for each sample. `rung` is the index of its n in the table."""

    rung: NDArray[np.intp]
    intercept: Values
    slope_per_gy: Values
    log_likelihood: Values

    @property
    def rising(self) -> NDArray[np.bool_]:
        """Whether each fit is an LKB model: risk rises with dose, from below a half at no dose."""
        return (self.slope_per_gy > 0) & (self.intercept < 0)

    @property
    def m(self) -> Values:
        return -1 / self.intercept[self.rising]

    @property
    def td50_gy(self) -> Values:
        return -self.intercept[self.rising] / self.slope_per_gy[self.rising]

    def probability(self, geud_gy: Values) -> Values:
        """NTCP or TCP as (dose, sample)."""
        return ndtr(self.intercept + self.slope_per_gy * geud_gy[:, None])


def best_fit(geud_gy: Values, events: NDArray[np.bool_]) -> Fits:
    """The fit at the likeliest n of all those in the table."""
    rungs = np.arange(len(geud_gy))
    each = _solve(geud_gy, rungs, events, np.ones((len(rungs), len(events))))
    best = [int(each.log_likelihood.argmax())]
    return Fits(*(values[best] for values in vars(each).values()))


def bootstrap_fits(geud_gy: Values, events: NDArray[np.bool_], seed: int, hold: int | None = None) -> Fits:
    """The fits to 1,000 resamples of the patients. `hold` keeps n at that rung."""
    count = len(events)
    weights = np.stack([np.bincount(row, minlength=count) for row in draw(count, count, seed)]).astype(float)
    if hold is not None:
        return _solve(geud_gy, np.full(len(weights), hold), events, weights)
    coarse = np.arange(0, len(geud_gy), _COARSE_STEP)
    starts = _probit(_standardised(geud_gy[coarse])[0], events, np.ones((len(coarse), count)))[0]
    profile = np.stack(
        [
            _solve(geud_gy, np.full(len(weights), rung), events, weights, start).log_likelihood
            for rung, start in zip(coarse, starts, strict=True)
        ],
        axis=1,
    )
    # Between the coarse steps, the peak is that of the parabola through the best three.
    best = profile.argmax(axis=1)
    middle = np.clip(best, 1, len(coarse) - 2)
    left, centre, right = (profile[np.arange(len(weights)), middle + side] for side in (-1, 0, 1))
    bend = left - 2 * centre + right
    peak = np.where(bend < 0, middle + np.clip((left - right) / (2 * np.minimum(bend, -1e-12)), -1, 1), best)
    return _solve(
        geud_gy, np.round(peak * _COARSE_STEP).astype(np.intp), events, weights, starts.mean(axis=0)
    )


def cautious_interval(estimate: float, resampled: Values) -> tuple[float, float]:
    """The outer ends of the percentile and the bias-corrected intervals, as each alone is too narrow."""
    below = np.mean(resampled < estimate) + np.mean(resampled == estimate) / 2
    bias = ndtri(np.clip(below, ALPHA, 1 - ALPHA))
    corrected = np.quantile(resampled, ndtr(2 * bias + ndtri([ALPHA / 2, 1 - ALPHA / 2])))
    plain = percentile_interval(resampled)
    return float(min(plain[0], corrected[0])), float(max(plain[1], corrected[1]))


def _standardised(geud_gy: Values) -> tuple[Values, Values, Values]:
    mean, sd = geud_gy.mean(axis=1), np.maximum(geud_gy.std(axis=1), 1e-9)
    return (geud_gy - mean[:, None]) / sd[:, None], mean, sd


def _solve(
    geud_gy: Values,
    rungs: NDArray[np.intp],
    events: NDArray[np.bool_],
    weights: Values,
    start: Values | None = None,
) -> Fits:
    used, which = np.unique(rungs, return_inverse=True)
    x, mean, sd = _standardised(geud_gy[used])
    step = max(1, _CELLS_AT_ONCE // len(events))
    parts = [
        _probit(x[which[first : first + step]], events, weights[first : first + step], start)
        for first in range(0, len(rungs), step)
    ]
    beta, log_likelihood = (np.concatenate(each) for each in zip(*parts, strict=True))
    slope = beta[:, 1] / sd[which]
    return Fits(rungs, beta[:, 0] - slope * mean[which], slope, log_likelihood)


def _probit(
    x: Values, events: NDArray[np.bool_], weights: Values, start: Values | None = None
) -> tuple[Values, Values]:
    """Newton's method on each row: its intercept and slope, and its log-likelihood."""
    sign = np.where(events, 1.0, -1.0)
    beta = np.zeros((len(x), 2)) + (0 if start is None else start)
    log_likelihood = np.zeros(len(x))
    moving = np.arange(len(x))
    for _ in range(60):
        xs, ws, b = x[moving], weights[moving], beta[moving]
        z = sign * (b[:, :1] + b[:, 1:] * xs)
        log_p = log_ndtr(z)
        mills = np.exp(-z * z / 2 - log_p) / np.sqrt(2 * np.pi)
        score, curvature = ws * sign * mills, ws * mills * (mills + z)
        g0, g1 = score.sum(axis=1) - _RIDGE * b[:, 0], np.vecdot(score, xs) - _RIDGE * b[:, 1]
        h00, h01 = curvature.sum(axis=1) + _RIDGE, np.vecdot(curvature, xs)
        h11 = np.vecdot(curvature * xs, xs) + _RIDGE
        move = np.stack([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0], axis=1) / (h00 * h11 - h01 * h01)[:, None]
        gain = (move[:, 0] * g0 + move[:, 1] * g1) / 2
        log_likelihood[moving] = np.vecdot(ws, log_p) + gain
        beta[moving] += move / np.maximum(1, np.abs(move).max(axis=1) / 2)[:, None]
        moving = moving[gain > 1e-5]
        if not len(moving):
            break
    return beta, log_likelihood
