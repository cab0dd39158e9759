"""The population model as it is stored, and its check cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from app.toolkit.models.arrays import Array
from app.tools.rectum.method.population import Population, total_variance
from app.tools.rectum.method.prior import caudal_anchor
from app.tools.rectum.method.surface import Floats, as_shape, volume_cc
from app.tools.rectum.paper import estimate
from app.tools.rectum.schemas import METHOD_NAMES, POINTS, RINGS, Distances, Settings, ShapeParameters

# Each check scan is the mean plus these multiples of the leading modes, so none is a patient's.
CHECK_INPUTS = [{"method": method, "scans": [[1.0, -0.5, 0.5], [-0.5, 1.0, 1.5]]} for method in METHOD_NAMES]


def parameters_of(population: Population, settings: Settings, usual: Distances) -> ShapeParameters:
    return ShapeParameters(
        mean_mm=Array.of(as_shape(population.mean), "<f4"),
        within_mm=Array.of(population.within.reshape(-1, RINGS, POINTS, 3), "<f4"),
        between_mm=Array.of(population.between.reshape(-1, RINGS, POINTS, 3), "<f4"),
        settings=settings,
        usual_distance=usual,
    )


def population_of(parameters: ShapeParameters) -> Population:
    arrays = parameters.mean_mm, parameters.within_mm, parameters.between_mm
    mean, within, between = (each.values().reshape(-1, RINGS * POINTS * 3).astype(float) for each in arrays)
    return Population(mean[0], within, between, caudal_anchor())


def spread_mm(factor: Floats) -> float:
    """How far a point moves under this covariance, as an RMS."""
    return float(np.sqrt(total_variance(factor) / (RINGS * POINTS)))


def predict(parameters: ShapeParameters, inputs: Mapping[str, Any]) -> dict[str, float]:
    population, method, weights = (
        population_of(parameters),
        inputs["method"],
        np.array(inputs["scans"], float),
    )
    if method not in METHOD_NAMES or weights.ndim != 2 or max(weights.shape) > 10:
        raise ValueError("it needs a method, and up to ten scans of up to ten weights each")
    modes = np.concatenate([population.between[:1], population.within])[: weights.shape[1]]
    found = estimate(
        method, population.mean + weights[:, : len(modes)] @ modes, population, parameters.settings
    )
    return {
        "volume_cc": volume_cc(as_shape(found.mean)),
        "offset_mm": spread_mm(found.mean - population.mean),
        "daily_mm": spread_mm(found.daily),
        "doubt_mm": spread_mm(found.doubt),
    }
