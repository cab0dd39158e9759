"""A rising curve through a cohort, and the spread about it."""

from dataclasses import dataclass

import numpy as np

from app.tools.seeds.paper import Floats

KNOT_SPACING_CC = 5
OUTLIER_SDS = 5  # a count further out is likely mistyped, and shapes neither the curve nor the SD
_LEAST_SD_SEEDS = 0.3  # what rounding to whole seeds alone gives
# With fewer implants, a bend in the curve or a trend in the spread is more often noise than not.
_FEWEST_FOR_A_TREND = 30
# On the change of slope at each knot, for each patient. The last leaves a straight line.
_PENALTIES = (*np.logspace(-3, 1, 9), 1e5)


@dataclass(frozen=True)
class Curve:
    """Total strength and the SD of the count, each linear between the knots."""

    knots_cc: Floats
    totals: Floats  # seeds × strength
    sds_seeds: Floats
    degrees_of_freedom: float

    def total(self, volumes_cc: Floats) -> Floats:
        return np.interp(volumes_cc, self.knots_cc, self.totals)

    def sd_seeds(self, volumes_cc: Floats) -> Floats:
        return np.interp(volumes_cc, self.knots_cc, self.sds_seeds)

    def scores(self, volumes_cc: Floats, totals: Floats, strengths: Floats) -> Floats:
        return (totals - self.total(volumes_cc)) / strengths / self.sd_seeds(volumes_cc)


def fit_curve(knots_cc: Floats, volumes_cc: Floats, totals: Floats, strengths: Floats) -> Curve:
    """Fit total strength to volume. `strengths`, as they would be ordered, turn its errors into seeds."""
    design = _ramps(knots_cc, volumes_cc)
    slope, intercept = np.polyfit(volumes_cc, totals, 1) if np.ptp(volumes_cc) else (0, totals.mean())
    fitted = intercept + slope * volumes_cc
    # The median sets the first scale, since the mean would take in the very errors to be set aside.
    sds = np.full(len(knots_cc), max(1.4826 * float(np.median(np.abs(totals - fitted) / strengths)), 1))
    for _ in range(3):
        scale = strengths * np.interp(volumes_cc, knots_cc, sds)
        near = np.abs(totals - fitted) <= OUTLIER_SDS * scale
        rises, freedom = _smooth_rises(design[near], totals[near], scale[near])
        fitted = design @ rises
        errors_seeds = np.abs(totals - fitted) / strengths
        sds = _spread(knots_cc, volumes_cc[near], errors_seeds[near], (scale / strengths)[near])
    return Curve(knots_cc, np.cumsum(rises), sds, freedom)


def _ramps(knots_cc: Floats, volumes_cc: Floats) -> Floats:
    """The design matrix, in which the curve is its first value plus a share of each interval's rise."""
    shares = np.clip((volumes_cc[:, None] - knots_cc[:-1]) / np.diff(knots_cc), 0, 1)
    return np.column_stack([np.ones(len(volumes_cc)), shares])


def _smooth_rises(design: Floats, totals: Floats, scale: Floats) -> tuple[Floats, float]:
    """Weighted least squares, as smooth as generalised cross-validation asks, with no negative rise."""
    weights = scale.mean() / scale
    weighted, target, count = design * weights[:, None], totals * weights, len(totals)
    gram, moment = weighted.T @ weighted, weighted.T @ target
    bends = np.diff(np.eye(design.shape[1])[1:], axis=0)
    candidates = []
    for penalty in _PENALTIES if count >= _FEWEST_FOR_A_TREND else _PENALTIES[-1:]:
        system = gram + penalty * count * bends.T @ bends + 1e-9 * np.eye(len(gram))
        solved = np.linalg.solve(system, np.column_stack([moment, gram]))
        freedom = float(np.trace(solved[:, 1:]))
        # Plain cross-validation follows noise now and then; the usual remedy charges 1.4 a degree.
        loss = np.sum((target - weighted @ solved[:, 0]) ** 2) / max(count - 1.4 * freedom, 1e-3) ** 2
        candidates.append((loss, freedom, system))
    _, freedom, system = min(candidates, key=lambda candidate: candidate[0])
    from scipy.optimize import nnls  # slow to load, and a typed order fits nothing

    root = np.linalg.cholesky(system)
    return nnls(root.T, np.linalg.solve(root, moment))[0], freedom


def _spread(knots_cc: Floats, volumes_cc: Floats, errors_seeds: Floats, previous_seeds: Floats) -> Floats:
    """The SD at each knot: a line through the absolute errors, flattened as far as its slope is in doubt."""
    weights, count = previous_seeds**-2 / np.sum(previous_seeds**-2), len(volumes_cc)
    offsets_cc, level = volumes_cc - weights @ volumes_cc, float(weights @ errors_seeds)
    moment = max(float(weights @ offsets_cc**2), 1e-9)
    slope = float(weights @ (offsets_cc * errors_seeds)) / moment if count >= _FEWEST_FOR_A_TREND else 0
    if slope:
        variance = float(weights @ (errors_seeds - level - slope * offsets_cc) ** 2) / moment / (count - 2)
        slope *= max(1 - 2 * variance / slope**2, 0)
    mean_errors = np.maximum(level + slope * (knots_cc - weights @ volumes_cc), level / 3)
    return np.maximum(np.sqrt(np.pi / 2) * mean_errors, _LEAST_SD_SEEDS)
