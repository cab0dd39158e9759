"""The population model as it is stored, and its check cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from app.toolkit.models.arrays import Array
from app.toolkit.models.model_file import ModelKind
from app.tools.rectum.display.card import describe
from app.tools.rectum.method.estimation import estimate, population_of
from app.tools.rectum.method.surface import as_shape, spread_mm, volume_cc
from app.tools.rectum.paper import Population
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


def predict(parameters: ShapeParameters, inputs: Mapping[str, Any]) -> dict[str, float]:
    """A check case's outputs."""
    population = population_of(parameters)
    method, weights = inputs["method"], np.array(inputs["scans"], float)
    if method not in METHOD_NAMES or weights.ndim != 2 or max(weights.shape) > 10:
        raise ValueError("it needs a method, and up to ten scans of up to ten weights each")
    modes = np.concatenate([population.between[:1], population.within])[: weights.shape[1]]
    scans = population.mean + weights[:, : len(modes)] @ modes
    found = estimate(method, scans, population, parameters.settings)
    return {
        "volume_cc": volume_cc(as_shape(found.mean)),
        "offset_mm": spread_mm(found.mean - population.mean),
        "daily_mm": spread_mm(found.daily),
        "doubt_mm": spread_mm(found.doubt),
    }


_PURPOSE = {"Organ": "The rectum, as its cohort contoured it", "Regimen": "Any: it models shape, not dose"}
KIND = ModelKind(
    "rectum", ShapeParameters, predict, describe, purpose=lambda model: _PURPOSE | model.conditions
)
