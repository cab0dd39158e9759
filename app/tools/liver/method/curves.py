"""A DVH as the models see it: the dose at fixed shares of the organ's volume, and then the mean dose."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]

# The paper's deciles, with more levels where a DVH bends most, so that goals between deciles are read well.
LEVELS_PCT = (0, 1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 90, 95, 100)
DECILES_PCT = tuple(range(0, 101, 10))
MEAN = "Mean[Gy]"
OUTPUTS = (*(f"D{level}%[Gy]" for level in LEVELS_PCT), MEAN)
METRICS = (*(f"D{level}%[Gy]" for level in DECILES_PCT), MEAN)  # the paper's twelve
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
    """Possible DVHs: not negative, falling with volume, and with a mean between their ends.

    Sorting never takes an estimate further from a true curve that falls.
    """
    doses = -np.sort(-np.maximum(curves[..., :-1], 0), axis=-1)
    return np.concatenate([doses, np.clip(curves[..., -1:], doses[..., -1:], doses[..., :1])], axis=-1)


def scored_mse(predicted: Floats, achieved: Floats) -> float:
    return float(np.mean((predicted - achieved)[..., SCORED_COLUMNS] ** 2))
