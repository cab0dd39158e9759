"""What voxel-wise regressions share: each point's features, their scaling, and the fitted form."""

from typing import Self

import numpy as np

from app.toolkit.contract.frozen import Frozen
from app.toolkit.dose_prediction.anatomy import POINT_COUNT, RELATIONS
from app.toolkit.dose_prediction.curves import Floats
from app.toolkit.dose_prediction.learning.examples import Examples
from app.toolkit.dose_prediction.learning.kernels import matern, require_scaling, require_shapes, standardiser
from app.toolkit.models.arrays import Array

LANDMARKS, LENGTH = 300, 1.4
_SCALING_POINTS = 10_000
_CONTEXT = [0, 2, len(RELATIONS), len(RELATIONS) + 2]  # the organ's average distance and crossfire
# Distances count most. A point's place in the organ, and what the whole patient shares, count least.
IMPORTANCE = np.array([2, 2, *[1] * (len(RELATIONS) - 2)] * 2 + [0.5] * 3 + [0.4] * (3 + len(_CONTEXT)))


class VoxelRegression(Frozen):
    """A fitted kernel ridge regression of the dose at a point, on landmark points (Nyström's method)."""

    type: str
    scaling: Array
    landmarks: Array
    weights: Array

    def at(self, features: Floats) -> Floats:
        """The value at each point of each patient."""
        centre, spread = self.scaling.values()
        landmarks, weights = self.landmarks.values(), self.weights.values()
        return np.array([matern(x, landmarks, LENGTH) @ weights for x in (features - centre) / spread])

    def with_features(self, columns: int) -> Self:
        """Itself, provided that its arrays fit each other and this number of features."""
        count = (*self.landmarks.shape, 0)[0]
        require_scaling(self.scaling, columns)
        require_shapes(landmarks=(self.landmarks, (count, columns)), weights=(self.weights, (count,)))
        return self


def point_features(examples: Examples) -> Floats:
    """Each point's features. They are in single precision, since a large cohort has a million points."""
    points = examples.points
    context = points[..., _CONTEXT].mean(axis=1, dtype=float)
    shared = np.hstack([examples.log_volumes, context]).astype(np.float32)
    return np.concatenate([points, np.repeat(shared[:, None], POINT_COUNT, axis=1)], axis=-1)


def scaling_and_landmarks(
    x: Floats, importance: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The features' centre and spread, which weighs them by importance, and scaled points drawn at random."""
    some = random.choice(x.reshape(-1, x.shape[-1]), _SCALING_POINTS).astype(float)
    centre, spread = standardiser(some)
    spread *= np.linalg.norm(importance) / importance
    return np.array([centre, spread]), (some[:LANDMARKS] - centre) / spread


def percentiles(examples: Examples) -> Floats:
    """For each patient, the 10th, 50th and 90th percentiles of how the points lie from the targets."""
    return np.array(
        [np.quantile(own[:, :-3].astype(float), [0.1, 0.5, 0.9], axis=0).ravel() for own in examples.points]
    )
