"""Kernel regression of curves, and the checks on a fitted model's arrays."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from app.toolkit.dose_prediction.curves import OUTPUTS, SCORED_COLUMNS, Floats
from app.toolkit.models.arrays import Array

_NOISES = np.geomspace(1e-4, 30, 17)
_AMPLITUDES, _LENGTHS = (0.3, 3.0, 30.0), (1.5, 3.0, 6.0)
_MOST_TUNING_PATIENTS = 700  # trying a kernel costs the cube of their number
LEVEL_VARIANCE = 10.0  # of the prior on the curve's overall level


def standardiser(values: Floats) -> Floats:
    """Each column's mean and spread. The floor is for a column that is constant only in training."""
    return np.array([values.mean(axis=0, dtype=float), np.maximum(values.std(axis=0, dtype=float), 0.02)])


def matern(a: Floats, b: Floats, length: float) -> Floats:
    """The Matérn 3/2 kernel between the rows of a and of b."""
    squared = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    scaled = np.sqrt(np.maximum(squared, 0) * (3 / length**2))
    return (1 + scaled) * np.exp(-scaled)


def require_shapes(**arrays: tuple[Array, tuple[int, ...]]) -> None:
    for name, (array, shape) in arrays.items():
        if array.shape != shape or 0 in shape:
            raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")


def require_scaling(scaling: Array, columns: int) -> None:
    require_shapes(scaling=(scaling, (2, columns)))
    if scaling.values()[1].min() <= 0:
        raise ValueError("the second row of scaling must be positive")


def process_kernel(a: Floats, b: Floats, amplitude: float, length: float) -> Floats:
    """A linear plus a Matérn 3/2 kernel."""
    return a @ b.T + amplitude * matern(a, b, length)


def best_fit(kernel: Floats, y: Floats) -> tuple[float, Floats]:
    """The least leave-one-patient-out error over the noise levels, in closed form, and its dual weights."""
    values, vectors = np.linalg.eigh(kernel + LEVEL_VARIANCE)
    rotated, fits = vectors.T @ y, []
    for noise in _NOISES:
        inverse = 1 / (np.maximum(values, 0) + noise)
        dual = vectors @ (rotated * inverse[:, None])
        left_out = dual[:, SCORED_COLUMNS] / (vectors**2 @ inverse)[:, None]
        fits.append((float(np.mean(left_out**2)), dual))
    return min(fits, key=lambda fit: fit[0])


def fit_process(
    features: Floats, scaling: Floats, y: Floats, tick: Callable[[], None] = lambda: None
) -> dict[str, Any]:
    """The stored fields of the Gaussian process that predicts left-out patients best.

    `scaling` has each feature's centre and spread, as from `standardiser`.
    """
    centre, spread = scaling[0], scaling[1] * np.sqrt(features.shape[1])
    x, mean = (features - centre) / spread, y.mean(axis=0)
    y = y - mean
    some, errors = slice(None, None, math.ceil(len(x) / _MOST_TUNING_PATIENTS)), {}
    for shape in product(_AMPLITUDES, _LENGTHS):
        errors[shape], _ = best_fit(process_kernel(x[some], x[some], *shape), y[some])
        tick()
    amplitude, length = min(errors, key=lambda shape: errors[shape])
    _, dual = best_fit(process_kernel(x, x, amplitude, length), y)
    return {
        "scaling": Array.of([centre, spread]),
        "cases": Array.of(x),
        "amplitude": amplitude,
        "length": length,
        "mean": Array.of(mean + LEVEL_VARIANCE * dual.sum(axis=0)),
        "dual": Array.of(dual),
    }


def require_process_shapes(scaling: Array, cases: Array, mean: Array, dual: Array, columns: int) -> None:
    """Check a stored Gaussian process's arrays against each other, and against its number of features."""
    count = (*cases.shape, 0)[0]
    require_scaling(scaling, columns)
    require_shapes(
        cases=(cases, (count, columns)), mean=(mean, (len(OUTPUTS),)), dual=(dual, (count, len(OUTPUTS)))
    )
