"""Voxel-wise regression: learn the dose at a point from where it lies, then read the DVH off the points.

Every patient gives hundreds of points, so this learns the fall-off from far fewer patients than a model of
whole curves needs.
"""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from app.toolkit.dose_prediction.anatomy import POINT_COUNT
from app.toolkit.dose_prediction.curves import OUTPUTS, curve_of_points, scored_mse
from app.toolkit.dose_prediction.learning.kernels import matern, require_shapes
from app.toolkit.dose_prediction.learning.voxels import (
    IMPORTANCE,
    LANDMARKS,
    LENGTH,
    VoxelRegression,
    point_features,
    scaling_and_landmarks,
)
from app.toolkit.models.arrays import Array
from app.tools.liver.method.regressions import Patients
from app.tools.liver.paper import Floats

_PENALTIES = (1e-6, 1e-5, 5e-5, 2e-4, 1e-3)
_INNER_FOLDS = 5


class Pointwise(VoxelRegression):
    """The regression of the dose itself, on each point's geometry."""

    type: Literal["pointwise"] = "pointwise"
    # A line for each output. Predicted points vary less than real ones, so their DVH is too steep.
    correction: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_shapes(correction=(self.correction, (2, len(OUTPUTS))))
        return self.with_features(len(IMPORTANCE))

    @classmethod
    def fit(cls, patients: Patients, random: np.random.Generator) -> Self:
        """Fit it, with the penalty and the correction from an inner cross-validation by patient."""
        x = point_features(patients)
        (centre, spread), landmarks = scaling_and_landmarks(x, IMPORTANCE, random)
        x -= centre
        x /= spread
        smoothness = matern(landmarks, landmarks, LENGTH) + 1e-6 * np.eye(LANDMARKS)

        fold = np.arange(len(x)) % _INNER_FOLDS
        grams = np.zeros((_INNER_FOLDS, LANDMARKS, LANDMARKS))
        moments = np.zeros((_INNER_FOLDS, LANDMARKS))
        for own, points, doses in zip(fold, x, patients.point_doses, strict=True):
            basis = matern(points, landmarks, LENGTH)
            grams[own] += basis.T @ basis
            moments[own] += doses @ basis

        def solve(used: np.ndarray, penalty: float) -> Floats:
            weight = penalty * POINT_COUNT * used[fold].sum()
            return np.linalg.solve(grams[used].sum(axis=0) + weight * smoothness, moments[used].sum(axis=0))

        folds = np.arange(_INNER_FOLDS)
        without = [np.column_stack([solve(folds != out, penalty) for penalty in _PENALTIES]) for out in folds]
        held_out = np.stack(
            [
                curve_of_points((matern(points, landmarks, LENGTH) @ without[own]).T)
                for own, points in zip(fold, x, strict=True)
            ],
            axis=1,
        )
        lines = [_line(curves, patients.curves) for curves in held_out]
        errors = [
            scored_mse(a + b * curves, patients.curves)
            for (a, b), curves in zip(lines, held_out, strict=True)
        ]
        best = int(np.argmin(errors))
        return cls(
            scaling=Array.of([centre, spread]),
            landmarks=Array.of(landmarks),
            weights=Array.of(solve(folds >= 0, _PENALTIES[best])),
            correction=Array.of(lines[best]),
        )

    def predict(self, patients: Patients) -> Floats:
        offset, slope = self.correction.values()
        return offset + slope * curve_of_points(self.at(point_features(patients)))


def _line(predicted: Floats, achieved: Floats) -> Floats:
    """Each output's least-squares offset and slope, with the slope kept between 0 and 2."""
    x, y = predicted - predicted.mean(axis=0), achieved - achieved.mean(axis=0)
    slope = np.clip((x * y).sum(axis=0) / ((x**2).sum(axis=0) + 1e-12), 0, 2)
    return np.array([achieved.mean(axis=0) - slope * predicted.mean(axis=0), slope])
