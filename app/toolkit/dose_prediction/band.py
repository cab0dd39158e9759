"""The 90% band: conformal, from the errors that the model made on patients it had not seen.

Errors are small where the dose is near zero or near the prescription, and large between, so each is divided
by the error that is usual at its predicted dose. The band's edges are order statistics of those scores. Each
side has its own, since plans fall further above a prediction than below it. With too few patients for that,
the band starts from the reference plan's public one.
"""

import math
from typing import Self

import numpy as np
import scipy  # it loads each subpackage on first use, and a protocol check uses none
from pydantic import model_validator

from app.dosimetry.reference_plan.band import DOSE_EDGES, KNOTS, MEAN_EDGES
from app.toolkit.contract.frozen import Frozen
from app.toolkit.dose_prediction.curves import OUTPUTS, SCORED_COLUMNS, Floats, never_rising
from app.toolkit.models.arrays import Array

LEVEL = 0.90
FEWEST_PATIENTS = 19  # a new patient is past the most extreme of n with a chance of 1 / (n + 1)

_KNOTS = np.linspace(0, 1.2, 13)  # square roots of the predicted dose over the prescription
_SMOOTHING, _TREND_FLOOR = 0.12, 0.03
_OWN_LEVEL_PATIENTS = 10
_PUBLIC_PLANS = 5  # the public band counts for as many of the clinic's plans
_QUANTILES = 199


class Band(Frozen):
    usual_error: Array  # (outputs, knots)
    scores: Array  # (patients, outputs): achieved minus predicted, over the usual error

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        if self.usual_error.shape != (len(OUTPUTS), len(_KNOTS)) or self.usual_error.values().min() <= 0:
            raise ValueError(f"usual_error must be {len(OUTPUTS)} × {len(_KNOTS)} positive values")
        if self.scores.shape[1:] != (len(OUTPUTS),) or self.scores.shape[0] < FEWEST_PATIENTS:
            raise ValueError(f"scores must be {len(OUTPUTS)} values for {FEWEST_PATIENTS} patients or more")
        return self

    @classmethod
    def calibrate(cls, predicted: Floats, achieved: Floats) -> Self:
        """The band of these errors. `predicted` must come from models that did not see the patients."""
        if len(predicted) < FEWEST_PATIENTS:
            return cls._from_few(predicted, achieved)
        usual = _usual_error(predicted, achieved)
        return cls(
            usual_error=Array.of(usual), scores=Array.of((achieved - predicted) / _at(usual, predicted))
        )

    @classmethod
    def _from_few(cls, predicted: Floats, achieved: Floats) -> Self:
        """The reference plan's public band, rescaled toward held-out errors that are too few to rank."""
        half_widths = [
            np.interp(_KNOTS**2, KNOTS, np.ptp(each, axis=0) / 2) for each in (DOSE_EDGES, MEAN_EDGES)
        ]
        usual = np.repeat(half_widths, [len(OUTPUTS) - 1, 1], axis=0) / scipy.special.ndtri((1 + LEVEL) / 2)
        squares = (((achieved - predicted) / _at(usual, predicted))[:, SCORED_COLUMNS] ** 2).mean(axis=1)
        plans = _PUBLIC_PLANS + len(squares)
        scale = math.sqrt((_PUBLIC_PLANS + squares.sum()) / plans)
        scores = scale * t_scores(plans)
        return cls(
            usual_error=Array.of(usual), scores=Array.of(np.outer(scores, np.ones(len(OUTPUTS))), "<f4")
        )

    @classmethod
    def constant(cls, error: Floats, scores: Floats) -> Self:
        """A band of constant width, for a model that states one error for each output."""
        return cls(
            usual_error=Array.of(np.outer(error, np.ones(len(_KNOTS)))),
            scores=Array.of(np.outer(scores, np.ones(len(OUTPUTS)))),
        )

    def edges(self, predicted: Floats) -> tuple[Floats, Floats]:
        return _edges(predicted, self.usual_error.values(), self.scores.values())

    def possible_curves(self, predicted: Floats) -> Floats:
        """One prediction with each past patient's error added: equally likely outcomes of planning."""
        return never_rising(predicted + _at(self.usual_error.values(), predicted) * self.scores.values())


def t_scores(degrees_of_freedom: int) -> Floats:
    """Evenly spaced quantiles of Student's t, which stand for the scores of patients."""
    return scipy.special.stdtrit(degrees_of_freedom, np.arange(1, _QUANTILES + 1) / (_QUANTILES + 1))


def held_out_coverage(predicted: Floats, achieved: Floats) -> Floats:
    """For each output, the share of patients inside a band that was calibrated without them."""
    inside = np.zeros(predicted.shape, dtype=bool)
    for out in np.array_split(np.arange(len(predicted)), min(len(predicted), 40)):
        others, theirs = np.delete(predicted, out, axis=0), np.delete(achieved, out, axis=0)
        low, high = _held_out_edges(predicted[out], others, theirs)
        inside[out] = (low <= achieved[out]) & (achieved[out] <= high)
    return inside.mean(axis=0)


def _held_out_edges(new: Floats, predicted: Floats, achieved: Floats) -> tuple[Floats, Floats]:
    if len(predicted) + len(new) < FEWEST_PATIENTS:
        return Band.calibrate(predicted, achieved).edges(new)
    usual = _usual_error(predicted, achieved)
    return _edges(new, usual, (achieved - predicted) / _at(usual, predicted))


def _edges(predicted: Floats, usual: Floats, scores: Floats) -> tuple[Floats, Floats]:
    ordered = np.sort(scores, axis=0)
    rank = max(1, math.floor((len(scores) + 1) * (1 - LEVEL) / 2 + 1e-9))
    error = _at(usual, predicted)
    low = np.maximum(predicted + error * np.minimum(ordered[rank - 1], 0), 0)
    high = predicted + error * np.maximum(ordered[-rank], 0)
    # Sorting keeps each edge on its own side of the prediction, which is sorted too.
    for edge in low, high:
        edge[..., :-1] = -np.sort(-edge[..., :-1], axis=-1)
    return low, high


def _usual_error(predicted: Floats, achieved: Floats) -> Floats:
    """The mean absolute error near each knot: each output's own, steadied by that of all the outputs."""
    # Smoothing works on what is left after this trend, so that it doesn't flatten the fall toward zero dose.
    error = np.abs(achieved - predicted) / (np.sqrt(predicted) + _TREND_FLOOR)
    near = np.exp(-0.5 * ((np.sqrt(predicted)[..., None] - _KNOTS) / _SMOOTHING) ** 2)
    total, weight = np.einsum("po,pok->ok", error, near), near.sum(axis=0)
    shared = (total.sum(axis=0) + error.mean()) / (weight.sum(axis=0) + 1)
    size = (error.sum(axis=0) + 1e-9) / (_at(np.tile(shared, (len(total), 1)), predicted).sum(axis=0) + 1e-9)
    usual = (total + _OWN_LEVEL_PATIENTS * size[:, None] * shared) / (weight + _OWN_LEVEL_PATIENTS)
    return np.maximum(usual * (_KNOTS + _TREND_FLOOR), 1e-4)


def _at(usual: Floats, predicted: Floats) -> Floats:
    root = np.sqrt(predicted)
    return np.stack([np.interp(root[..., i], _KNOTS, row) for i, row in enumerate(usual)], axis=-1)
