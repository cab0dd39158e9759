"""Where the population meets the geometry of a tube: the anchor, and rectums that turn back."""

from dataclasses import replace
from functools import cache

import numpy as np

from app.tools.rectum.method.population import Anchor, Population
from app.tools.rectum.method.surface import Floats, as_shape
from app.tools.rectum.schemas import POINTS, RINGS, UPRIGHT_RINGS

_BLEND_RINGS = 6
_UPRIGHT_COSINE = 0.8


@cache
def caudal_anchor() -> Anchor:
    """The caudal half's centroid, to first order: the mean of the lower half's points."""
    weights = np.repeat(np.arange(RINGS) < RINGS // 2, POINTS)
    return Anchor(np.kron(weights / weights.sum(), np.eye(3)), np.tile(np.eye(3), RINGS * POINTS))


def prior_for(planning: Floats, population: Population) -> Population:
    """The population as it bears on this planning shape."""
    return replace(population, mean=comparable_mean(planning, population.mean))


def comparable_mean(planning: Floats, mean: Floats) -> Floats:
    """μ0, unless one of the two shapes turns back and the other doesn't.

    Then their upper parts are different stretches of bowel, and a blend of them is worse than either. So
    from the turn on, the patient's own shape stands in for μ0, moved to join it.
    """
    own, common = as_shape(planning), as_shape(mean)
    facings = _facing(own), _facing(common)
    if (facings[0].min() < 0) == (facings[1].min() < 0):
        return mean
    turn = min(int(np.argmax(np.minimum(*facings) < _UPRIGHT_COSINE)), UPRIGHT_RINGS)
    joined = own + (common - own)[max(turn - _BLEND_RINGS, 0)].mean(axis=0)
    share = np.clip((np.arange(RINGS) - turn) / _BLEND_RINGS + 1, 0, 1)[:, None, None]
    return ((1 - share) * common + share * joined).ravel()


def _facing(shape: Floats) -> Floats:
    """The z of each ring's unit normal: 1 where the rectum runs up, and −1 where it runs back down."""
    normals = np.cross(shape, np.roll(shape, -1, axis=1)).sum(axis=1)
    return normals[:, 2] / np.maximum(np.linalg.norm(normals, axis=1), 1e-9)
