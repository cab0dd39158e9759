"""Models of the whole curve from one row of numbers a patient: ridge, Gaussian processes and the network."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from app.toolkit.commands.batch import core_count
from app.toolkit.contract.frozen import Frozen
from app.toolkit.models.arrays import Array
from app.tools.liver import paper
from app.tools.liver.method.curves import (
    METRIC_COLUMNS,
    METRICS,
    OUTPUTS,
    SCORED_COLUMNS,
    Floats,
    from_metrics,
)
from app.tools.liver.method.geometry import (
    POINT_VALUES,
    Patients,
    matern,
    require_scaling,
    require_shapes,
    standardiser,
)
from app.tools.liver.method.rings import RING_COUNT, cumulative, ring_profile

_NOISES = np.geomspace(1e-4, 30, 17)
_AMPLITUDES, _LENGTHS = (0.3, 3.0, 30.0), (1.5, 3.0, 6.0)
_MOST_TUNING_PATIENTS = 700  # trying a kernel costs the cube of their number
_LEVEL_VARIANCE = 10.0  # of the prior on the curve's overall level

Features = Literal["rings", "geometry"]
_FEATURE_COUNTS = {"rings": 4 * RING_COUNT, "geometry": 3 + 3 * (POINT_VALUES - 3) + 4}


class Linear(Frozen):
    type: Literal["linear"] = "linear"
    coefficients: Array  # the intercept, then each ring fraction, by output

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_shapes(coefficients=(self.coefficients, (RING_COUNT + 1, len(OUTPUTS))))
        return self

    @classmethod
    def ridge(cls, patients: Patients) -> Self:
        """Ridge regression on the cumulative rings."""
        x, mean = cumulative(patients.rings), patients.curves.mean(axis=0)
        centre = x.mean(axis=0)
        x = x - centre
        size = max(float((x**2).sum(axis=1).mean()), 1e-6)
        _, dual = _best_fit(x @ x.T / size, patients.curves - mean)
        slopes = x.T @ dual / size
        intercept = mean - centre @ slopes + _LEVEL_VARIANCE * dual.sum(axis=0)
        return cls(coefficients=Array.of([intercept, *np.cumsum(slopes[::-1], axis=0)[::-1]]))

    def predict(self, patients: Patients) -> Floats:
        coefficients = self.coefficients.values()
        return coefficients[0] + patients.rings @ coefficients[1:]


class GaussianProcess(Frozen):
    """Its kernel is linear plus Matérn 3/2, and all the outputs share it."""

    type: Literal["gaussian_process"] = "gaussian_process"
    features: Features
    scaling: Array
    cases: Array  # the training patients' scaled features
    amplitude: NonNegativeFloat
    length: PositiveFloat
    mean: Array
    dual: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count, columns = (*self.cases.shape, 0)[0], _FEATURE_COUNTS[self.features]
        require_scaling(self.scaling, columns)
        require_shapes(
            cases=(self.cases, (count, columns)),
            mean=(self.mean, (len(OUTPUTS),)),
            dual=(self.dual, (count, len(OUTPUTS))),
        )
        return self

    @classmethod
    def fit(cls, patients: Patients, features: Features, tick: Callable[[], None]) -> Self:
        x, mean = _features(patients, features), patients.curves.mean(axis=0)
        centre, spread = standardiser(x)
        if features == "rings":
            spread[:] = np.sqrt(np.mean(spread**2))  # They share a unit, so their sizes mean something.
        spread *= np.sqrt(len(spread))
        x = (x - centre) / spread
        y, errors = patients.curves - mean, {}
        some = slice(None, None, math.ceil(len(x) / _MOST_TUNING_PATIENTS))
        for shape in product(_AMPLITUDES, _LENGTHS):
            errors[shape], _ = _best_fit(_kernel(x[some], x[some], *shape), y[some])
            tick()
        amplitude, length = min(errors, key=lambda shape: errors[shape])
        _, dual = _best_fit(_kernel(x, x, amplitude, length), y)
        return cls(
            features=features,
            scaling=Array.of([centre, spread]),
            cases=Array.of(x),
            amplitude=amplitude,
            length=length,
            mean=Array.of(mean + _LEVEL_VARIANCE * dual.sum(axis=0)),
            dual=Array.of(dual),
        )

    def predict(self, patients: Patients) -> Floats:
        centre, spread = self.scaling.values()
        x = (_features(patients, self.features) - centre) / spread
        kernel = _kernel(x, self.cases.values(), self.amplitude, self.length)
        return self.mean.values() + kernel @ self.dual.values()


class Networks(Frozen):
    """The paper's model: one network for each of its twelve outputs."""

    type: Literal["networks"] = "networks"
    input_scaling: Array
    output_scaling: Array
    weights: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_scaling(self.input_scaling, RING_COUNT)
        require_scaling(self.output_scaling, len(METRICS))
        require_shapes(weights=(self.weights, (len(METRICS), paper.WEIGHT_COUNT)))
        return self

    @classmethod
    def fit(
        cls,
        patients: Patients,
        split: paper.Split,
        random: np.random.Generator,
        starts: int,
        each_done: Callable[[], None] = lambda: None,
    ) -> Self:
        doses = patients.curves[:, METRIC_COLUMNS]
        inputs, outputs = paper.unit_range(patients.rings), paper.unit_range(doses)
        x, y = (patients.rings - inputs[0]) / inputs[1], (doses - outputs[0]) / outputs[1]
        weights = []
        # NumPy's products and solvers release the interpreter, so threads use every core.
        pool = ThreadPoolExecutor(min(core_count(), 4))
        try:
            trained: Iterable[Floats] = pool.map(
                lambda dose, own: paper.best_start(x, dose, split, own, starts),
                y.T,
                random.spawn(len(METRICS)),
            )
            for each in trained:
                weights.append(each)
                each_done()
        finally:
            pool.shutdown(cancel_futures=True)
        return cls(
            input_scaling=Array.of(inputs), output_scaling=Array.of(outputs), weights=Array.of(weights)
        )

    def metrics(self, patients: Patients) -> Floats:
        """The twelve outputs as the networks give them, which need not fall with volume."""
        inputs, outputs = self.input_scaling.values(), self.output_scaling.values()
        x = (patients.rings - inputs[0]) / inputs[1]
        return paper.outputs(self.weights.values(), x).T * outputs[1] + outputs[0]

    def predict(self, patients: Patients) -> Floats:
        # A ring that was nearly constant in training can send a ReLU network to any dose at all.
        centre, half_range = self.output_scaling.values()
        return from_metrics(np.clip(self.metrics(patients), centre - half_range, centre + half_range))


def _features(patients: Patients, features: Features) -> Floats:
    profile = ring_profile(patients.rings)
    if features == "rings":
        return np.hstack([profile, np.sqrt(profile)])
    spread = [
        np.quantile(own[:, :-3].astype(float), [0.1, 0.5, 0.9], axis=0).ravel() for own in patients.points
    ]
    return np.hstack([patients.log_volumes, spread, profile[:, [0, 1, 3, -1]]])


def _kernel(a: Floats, b: Floats, amplitude: float, length: float) -> Floats:
    return a @ b.T + amplitude * matern(a, b, length)


def _best_fit(kernel: Floats, y: Floats) -> tuple[float, Floats]:
    """The least leave-one-patient-out error over the noise levels, in closed form, and its dual weights."""
    values, vectors = np.linalg.eigh(kernel + _LEVEL_VARIANCE)
    rotated, fits = vectors.T @ y, []
    for noise in _NOISES:
        inverse = 1 / (np.maximum(values, 0) + noise)
        dual = vectors @ (rotated * inverse[:, None])
        left_out = dual[:, SCORED_COLUMNS] / (vectors**2 @ inverse)[:, None]
        fits.append((float(np.mean(left_out**2)), dual))
    return min(fits, key=lambda fit: fit[0])
