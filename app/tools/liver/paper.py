"""The network of Zhang et al. (2024): twenty ring fractions in, one normalised dose out.

Two hidden layers of ten ReLU units, trained by Levenberg-Marquardt on 70% of the plans and stopped early on
15%, with the best of 100 starts kept. What the paper leaves unsaid follows MATLAB's `fitnet`, which it used.
The paper names cross-entropy as its loss, which fits neither regression nor Levenberg-Marquardt, so the loss
is the squared error. The starts are trained side by side, as the first axis of every array.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.tools.liver.method.curves import Floats

LAYER_SIZES = (20, 10, 10, 1)
STARTS, _FEWEST_STARTS, _MOST_PATIENTS_FOR_ALL_STARTS = 100, 5, 200
HELD_OUT_SHARE = 0.15  # for validation, and as much again for the test
MU_START, MU_FACTOR, MU_LEAST, MU_MOST = 1e-3, 10.0, 1e-9, 1e10
MOST_VALIDATION_FAILURES = 6
MOST_EPOCHS = 1000

_SHAPES = [(inputs + 1, units) for inputs, units in pairwise(LAYER_SIZES)]  # the last row is the bias
_ENDS = np.cumsum([0] + [rows * columns for rows, columns in _SHAPES])
WEIGHT_COUNT = int(_ENDS[-1])
_BATCH_VALUES = 2_000_000  # of the Jacobians of the starts that are trained together

Indices = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Split:
    training: Indices
    validation: Indices
    test: Indices


def stratified_split(mean_dose: Floats, random: np.random.Generator) -> Split:
    """70/15/15, with each part drawn from the whole range of mean doses."""
    strata = np.array_split(np.argsort(mean_dose), max(1, round(HELD_OUT_SHARE * len(mean_dose))))
    drawn = [random.permutation(stratum) for stratum in strata]
    return Split(
        training=np.concatenate([each[2:] for each in drawn]),
        validation=np.array([each[0] for each in drawn]),
        test=np.array([each[1] for each in drawn]),
    )


def usual_starts(patients: int) -> int:
    """The paper's 100, and fewer for a large cohort, where the cost of each grows with its square."""
    share = min(1, _MOST_PATIENTS_FOR_ALL_STARTS / patients) ** 2
    return max(round(STARTS * share), _FEWEST_STARTS)


def unit_range(values: Floats) -> Floats:
    """The centre and half-range that map each column onto -1 to 1, like `mapminmax`."""
    low, high = values.min(axis=0), values.max(axis=0)
    return np.array([(low + high) / 2, np.where(high - low > 1e-9, (high - low) / 2, 1.0)])


def outputs(weights: Floats, x: Floats) -> Floats:
    """Each network's output for each case: (networks, weights) and (cases, 20) give (networks, cases)."""
    return _forward(weights, x)[1]


def best_start(x: Floats, y: Floats, split: Split, random: np.random.Generator, starts: int) -> Floats:
    """The weights with the least validation error. The test cases play no part."""
    # Glorot's uniform draw.
    spans = np.concatenate([np.full(rows * units, np.sqrt(6 / (rows + units))) for rows, units in _SHAPES])
    initial = random.uniform(-1, 1, (starts, WEIGHT_COUNT)) * spans
    together = max(1, _BATCH_VALUES // (len(split.training) * WEIGHT_COUNT))
    trained = [_train(initial[first : first + together], x, y, split) for first in range(0, starts, together)]
    weights, errors = (np.concatenate(part) for part in zip(*trained, strict=True))
    return weights[np.argmin(errors)]


def _train(weights: Floats, x: Floats, y: Floats, split: Split) -> tuple[Floats, Floats]:
    """Each start's weights at its least validation error, and that error."""
    held_x, held_y = x[split.validation], y[split.validation]
    x, y = x[split.training], y[split.training]
    weights, best = weights.copy(), weights.copy()
    least = _mse(weights, held_x, held_y)
    mu, failures = np.full(len(weights), MU_START), np.zeros(len(weights), dtype=int)
    running = np.arange(len(weights))
    for _ in range(MOST_EPOCHS):
        weights[running], mu[running] = _epoch(weights[running], mu[running], x, y)
        error = _mse(weights[running], held_x, held_y)
        better = error < least[running]
        best[running[better]], least[running[better]] = weights[running[better]], error[better]
        failures[running] = np.where(better, 0, failures[running] + 1)
        running = running[(failures[running] < MOST_VALIDATION_FAILURES) & (mu[running] <= MU_MOST)]
        if not len(running):
            break
    return best, least


def _epoch(weights: Floats, mu: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """One step for each network: μ rises tenfold until the step lowers the error, and then falls tenfold."""
    local = Linearisation(weights, x, y)
    error = np.mean(local.residuals**2, axis=1)
    waiting = np.arange(len(weights))
    while len(waiting):
        tried = weights[waiting] + local.step(waiting, mu[waiting])
        lower = _mse(tried, x, y) < error[waiting]
        weights[waiting[lower]] = tried[lower]
        mu[waiting] = np.where(lower, np.maximum(mu[waiting] / MU_FACTOR, MU_LEAST), mu[waiting] * MU_FACTOR)
        waiting = waiting[~lower & (mu[waiting] <= MU_MOST)]
    return weights, mu


class Linearisation:
    """The networks' Jacobians J and residuals e, for the step (JᵀJ + μI)⁻¹ Jᵀe.

    With fewer cases than weights the same step is Jᵀ(JJᵀ + μI)⁻¹e, which is only cases × cases. A layer's
    part of J is the outer product of its inputs and its sensitivities, so JJᵀ is had without forming J.
    """

    def __init__(self, weights: Floats, x: Floats, y: Floats) -> None:
        inputs, output = _forward(weights, x)
        self.residuals = y - output
        sensitivities = [np.ones((*output.shape, 1))]
        for layer, given in zip(_layers(weights)[:0:-1], inputs[:0:-1], strict=True):
            sensitivities.insert(0, (sensitivities[0] @ layer[:, :-1].mT) * (given > 0))
        with_bias = [np.concatenate([each, np.ones((*each.shape[:-1], 1))], axis=-1) for each in inputs]
        self.factors = list(zip(with_bias, sensitivities, strict=True))
        self.by_case = len(y) < WEIGHT_COUNT
        if self.by_case:
            # A contiguous transpose takes BLAS's general product, which is the faster at this size.
            self.gram: Any = sum((a @ a.mT.copy()) * (s @ s.mT.copy()) for a, s in self.factors)
        else:
            parts = [(a[..., None] * s[..., None, :]).reshape(*output.shape, -1) for a, s in self.factors]
            jacobian = np.concatenate(parts, axis=-1)
            self.gram = jacobian.mT @ jacobian

    def step(self, which: Indices, mu: Floats) -> Floats:
        damped = self.gram[which]
        np.einsum("nii->ni", damped)[...] += mu[:, None]
        residuals = self.residuals[which, :, None]
        if self.by_case:
            return self._transposed_times(which, np.linalg.solve(damped, residuals))
        return np.linalg.solve(damped, self._transposed_times(which, residuals)[..., None])[..., 0]

    def _transposed_times(self, which: Indices, by_case: Floats) -> Floats:
        parts = [(a if a.ndim == 2 else a[which]).mT @ (s[which] * by_case) for a, s in self.factors]
        return np.concatenate([part.reshape(len(which), -1) for part in parts], axis=1)


def _layers(weights: Floats) -> list[Floats]:
    return [
        weights[:, first:last].reshape(-1, *shape)
        for (first, last), shape in zip(pairwise(_ENDS), _SHAPES, strict=True)
    ]


def _forward(weights: Floats, x: Floats) -> tuple[list[Floats], Floats]:
    """What goes into each layer, and what comes out of the last."""
    *hidden, last = _layers(weights)
    inputs = [x]
    for layer in hidden:
        inputs.append(np.maximum(inputs[-1] @ layer[:, :-1] + layer[:, -1:], 0))
    return inputs, (inputs[-1] @ last[:, :-1] + last[:, -1:])[..., 0]


def _mse(weights: Floats, x: Floats, y: Floats) -> Floats:
    return np.mean((outputs(weights, x) - y) ** 2, axis=1)
