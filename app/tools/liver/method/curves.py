"""The curves that the models work on: a DVH as doses at fixed volumes and a mean, and cumulative rings."""

import numpy as np
from numpy.typing import ArrayLike

from app.tools.liver.paper import DECILES_PCT, MEAN, METRICS, Floats, mse

# The paper's deciles, with more levels where a DVH bends most, so that goals between deciles are read well.
LEVELS_PCT = (0, 1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 90, 95, 100)
OUTPUTS = (*(f"D{level}%[Gy]" for level in LEVELS_PCT), MEAN)
METRIC_COLUMNS = [OUTPUTS.index(metric) for metric in METRICS]
# D0 and D100 are single points of the organ, so they neither choose a model nor condemn a plan.
SCORED = (*METRICS[1:10], MEAN)
SCORED_COLUMNS = [OUTPUTS.index(metric) for metric in SCORED]

_FROM_DECILES = np.array([np.interp(LEVELS_PCT, DECILES_PCT, unit) for unit in np.eye(len(DECILES_PCT))])


def short_name(metric: str) -> str:
    return metric.removesuffix("[Gy]")


def from_metrics(doses: ArrayLike) -> Floats:
    """Every output, from the paper's twelve, by straight lines between the deciles."""
    twelve = np.asarray(doses, dtype=float)
    return np.concatenate([twelve[..., :-1] @ _FROM_DECILES, twelve[..., -1:]], axis=-1)


def never_rising(curves: Floats) -> Floats:
    """The nearest possible DVHs: not negative, falling with volume, and with a mean between their ends.

    Sorting never takes an estimate further from a true curve that falls.
    """
    doses = -np.sort(-np.maximum(curves[..., :-1], 0), axis=-1)
    return np.concatenate([doses, np.clip(curves[..., -1:], doses[..., -1:], doses[..., :1])], axis=-1)


def scored_mse(predicted: Floats, achieved: Floats) -> float:
    """The mean square error over D10% to D90% and the mean."""
    return mse(predicted[..., SCORED_COLUMNS], achieved[..., SCORED_COLUMNS])


def ring_profile(fractions: Floats) -> Floats:
    """The rings added up from each end, which tells an organ inside the target from one far away."""
    inward = np.clip(1 - np.cumsum(fractions[..., ::-1], axis=-1), 0, 1)
    return np.concatenate([np.cumsum(fractions, axis=-1), inward], axis=-1)


def ring_distances(rings: Floats, others: Floats) -> Floats:
    """The root-mean-square difference of the cumulative rings, as a share of the organ."""
    return np.sqrt(np.mean((ring_profile(others) - ring_profile(rings)) ** 2, axis=-1))
