"""The curve that predictions work on: a DVH as the doses at fixed volumes, and then the mean."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.dosimetry.dvh import Dvh

Floats = NDArray[np.floating[Any]]

DECILES_PCT = tuple(range(0, 101, 10))
MEAN = "Mean[Gy]"
METRICS = (*(f"D{level}%[Gy]" for level in DECILES_PCT), MEAN)  # the keys of a result's `predicted`
# The deciles, with more levels where a DVH bends most, so that goals between deciles are read well.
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
    """Every output, from the twelve metrics, by straight lines between the deciles."""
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
    return float(np.mean((predicted - achieved)[..., SCORED_COLUMNS] ** 2))


def curve_of(dvh: Dvh) -> Floats:
    """A DVH's outputs, in Gy."""
    return np.append(dvh.dose_at(np.array(LEVELS_PCT) / 100), dvh.covered_mean_gy)


def curve_of_points(doses: Floats) -> Floats:
    """The outputs of each row of doses at points that stand for equal volumes."""
    doses = np.maximum(doses, 0)
    levels = np.quantile(doses, 1 - np.array(LEVELS_PCT) / 100, axis=-1)
    return np.concatenate([np.moveaxis(levels, 0, -1), doses.mean(axis=-1, keepdims=True)], axis=-1)


def as_dvh(curve: Floats, prescription_gy: float, organ_cc: float | None) -> Dvh:
    """A curve as a DVH. It keeps the predicted mean, which is better known than the area under it."""
    doses_gy = curve * prescription_gy
    dvh = Dvh.from_cumulative(doses_gy[:-1], np.array(LEVELS_PCT) / 100, organ_cc)
    return replace(dvh, covered_mean_gy=float(doses_gy[-1]))
