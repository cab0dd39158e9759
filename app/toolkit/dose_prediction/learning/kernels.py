"""Kernel regression of curves, and the checks on a fitted model's arrays."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from app.toolkit.contract.frozen import Frozen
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


def _process_kernel(a: Floats, b: Floats, amplitude: float, length: float) -> Floats:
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


class Process(Frozen):
    """A fitted Gaussian process, with one linear plus Matérn 3/2 kernel for all the outputs."""

    type: str
    scaling: Array
    cases: Array  # the training patients' scaled features
    amplitude: NonNegativeFloat
    length: PositiveFloat
    mean: Array
    dual: Array

    @classmethod
    def fitted(
        cls, raw: Floats, scaling: Floats, y: Floats, tick: Callable[[], None] = lambda: None, **more: Any
    ) -> Self:
        """The process that predicts left-out patients best. `scaling` is `standardiser`'s, of `raw`."""
        centre, spread = scaling[0], scaling[1] * np.sqrt(raw.shape[1])
        x, mean = (raw - centre) / spread, y.mean(axis=0)
        y = y - mean
        some, errors = slice(None, None, math.ceil(len(x) / _MOST_TUNING_PATIENTS)), {}
        for shape in product(_AMPLITUDES, _LENGTHS):
            errors[shape], _ = best_fit(_process_kernel(x[some], x[some], *shape), y[some])
            tick()
        amplitude, length = min(errors, key=lambda shape: errors[shape])
        _, dual = best_fit(_process_kernel(x, x, amplitude, length), y)
        return cls(
            scaling=Array.of([centre, spread]),
            cases=Array.of(x),
            amplitude=amplitude,
            length=length,
            mean=Array.of(mean + LEVEL_VARIANCE * dual.sum(axis=0)),
            dual=Array.of(dual),
            **more,
        )

    def at(self, features: Floats) -> Floats:
        """The outputs for each row of features."""
        centre, spread = self.scaling.values()
        x = (features - centre) / spread
        kernel = _process_kernel(x, self.cases.values(), self.amplitude, self.length)
        return self.mean.values() + kernel @ self.dual.values()

    def with_features(self, columns: int) -> Self:
        """Itself, provided that its arrays fit each other and this number of features."""
        count, outputs = (*self.cases.shape, 0)[0], len(OUTPUTS)
        require_scaling(self.scaling, columns)
        require_shapes(cases=(self.cases, (count, columns)))
        require_shapes(mean=(self.mean, (outputs,)), dual=(self.dual, (count, outputs)))
        return self
