"""Models of the whole curve from one row of numbers a patient: ridge, Gaussian processes and the network."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from app.toolkit.commands.batch import core_count
from app.toolkit.contract.frozen import Frozen
from app.toolkit.dose_prediction.anatomy import POINT_VALUES, Geometry
from app.toolkit.dose_prediction.curves import METRIC_COLUMNS, OUTPUTS, from_metrics
from app.toolkit.dose_prediction.learning.examples import Examples, ReferenceDoses
from app.toolkit.dose_prediction.learning.kernels import (
    LEVEL_VARIANCE,
    Process,
    best_fit,
    require_scaling,
    require_shapes,
    standardiser,
)
from app.toolkit.dose_prediction.learning.voxels import percentiles
from app.toolkit.models.arrays import Array
from app.tools.liver import paper
from app.tools.liver.method.rings import ring_profile
from app.tools.liver.paper import METRICS, RING_COUNT, Floats

Features = Literal["rings", "geometry"]
_FEATURE_COUNTS = {"rings": 4 * RING_COUNT, "geometry": 3 + 3 * (POINT_VALUES - 3) + 4}


@dataclass(frozen=True)
class Patients(Examples):
    """Examples with their rings, which are all that is known of some."""

    rings: Floats

    @classmethod
    def of(
        cls,
        rings: list[tuple[float, ...]],
        geometries: list[Geometry | None],
        curves: Floats | None = None,
        point_doses: Floats | None = None,
        references: list[ReferenceDoses | None] | None = None,
    ) -> Self:
        examples = Examples.gather(geometries, references or [None] * len(rings), curves, point_doses)
        return cls(**vars(examples), rings=np.array(rings, dtype=float))


class Linear(Frozen):
    """Each output as a linear function of the ring fractions."""

    type: Literal["linear"] = "linear"
    coefficients: Array  # the intercept, then each ring fraction, by output

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_shapes(coefficients=(self.coefficients, (RING_COUNT + 1, len(OUTPUTS))))
        return self

    @classmethod
    def ridge(cls, patients: Patients) -> Self:
        """Ridge regression on the cumulative rings."""
        x, mean = np.cumsum(patients.rings, axis=1), patients.curves.mean(axis=0)
        centre = x.mean(axis=0)
        x = x - centre
        size = max(float((x**2).sum(axis=1).mean()), 1e-6)
        _, dual = best_fit(x @ x.T / size, patients.curves - mean)
        slopes = x.T @ dual / size
        intercept = mean - centre @ slopes + LEVEL_VARIANCE * dual.sum(axis=0)
        return cls(coefficients=Array.of([intercept, *np.cumsum(slopes[::-1], axis=0)[::-1]]))

    def predict(self, patients: Patients) -> Floats:
        coefficients = self.coefficients.values()
        return coefficients[0] + patients.rings @ coefficients[1:]


class _OnFeatures(Frozen):
    """The fields that come first in a model file, whose hash depends on their order."""

    type: str
    features: Features


class GaussianProcess(Process, _OnFeatures):
    """Gaussian-process regression of the DVH on the rings, or on the whole organ's geometry."""

    type: Literal["gaussian_process"] = "gaussian_process"

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        return self.with_features(_FEATURE_COUNTS[self.features])

    @classmethod
    def fit(cls, patients: Patients, features: Features, tick: Callable[[], None]) -> Self:
        x = _features(patients, features)
        scaling = standardiser(x)
        if features == "rings":
            scaling[1] = np.sqrt(np.mean(scaling[1] ** 2))  # They share a unit, so their sizes matter.
        return cls.fitted(x, scaling, patients.curves, tick, features=features)

    def predict(self, patients: Patients) -> Floats:
        return self.at(_features(patients, self.features))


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
        weights = []
        # NumPy's products and solvers release the interpreter, so threads use every core.
        pool = ThreadPoolExecutor(min(core_count(), 4))
        try:
            for each in paper.train(patients.rings, doses, split, random, starts, pool.map):
                weights.append(each)
                each_done()
        finally:
            pool.shutdown(cancel_futures=True)
        ring_range, dose_range = (Array.of(paper.unit_range(each)) for each in (patients.rings, doses))
        return cls(input_scaling=ring_range, output_scaling=dose_range, weights=Array.of(weights))

    def metrics(self, patients: Patients) -> Floats:
        """The twelve outputs as the networks give them, which need not fall with volume."""
        ranges = self.input_scaling.values(), self.output_scaling.values()
        return paper.predict(self.weights.values(), patients.rings, *ranges)

    def predict(self, patients: Patients) -> Floats:
        # A ring that was nearly constant in training can send a ReLU network to any dose at all.
        centre, half_range = self.output_scaling.values()
        return from_metrics(np.clip(self.metrics(patients), centre - half_range, centre + half_range))


def _features(patients: Patients, features: Features) -> Floats:
    profile = ring_profile(patients.rings)
    if features == "rings":
        return np.hstack([profile, np.sqrt(profile)])
    return np.hstack([patients.log_volumes, percentiles(patients), profile[:, [0, 1, 3, -1]]])
