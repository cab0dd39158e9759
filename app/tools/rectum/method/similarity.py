"""The paper's three measures of how alike two shapes are."""

from dataclasses import dataclass

import numpy as np

from app.tools.rectum.method.surface import Floats, Indices, Lattice


def dice(voxels: Indices, others: Indices) -> float:
    shared = np.isin(voxels, others, kind="table").sum()
    return float(2 * shared / max(len(voxels) + len(others), 1))


def shape_dice(shape: Floats, other: Floats) -> float:
    lattice = Lattice.around(shape, other)
    return dice(lattice.inside(shape), lattice.inside(other))


@dataclass(frozen=True)
class Similarity:
    dice: float
    hausdorff_mm: float
    local_distance_mm: float


class Reference:
    """A shape that others are measured against. Distances are between surfaces, not corresponding points."""

    def __init__(self, shape: Floats) -> None:
        from scipy.spatial import KDTree

        self._shape = shape
        self._tree = KDTree(_surface_points(shape), balanced_tree=False)

    def compare(self, shape: Floats) -> Similarity:
        from scipy.spatial import KDTree

        points = _surface_points(shape)
        local, _ = KDTree(points, balanced_tree=False).query(self._tree.data)
        backward, nearest = self._tree.query(points)
        # The bidirectional local distance at a reference point: the distance to the other surface, or from
        # the farthest point of the other surface to which it is the nearest, whichever is greater.
        np.maximum.at(local, nearest, backward)
        return Similarity(shape_dice(shape, self._shape), float(local.max()), float(local.mean()))


def _surface_points(shape: Floats) -> Floats:
    """The rings, the middle of each facet between them, and the end caps: about 2 mm apart."""
    between = (shape[1:] + shape[:-1]) / 2
    ends = shape[[0, -1]]
    centres = ends.mean(axis=1, keepdims=True)
    caps = [centres + share * (ends - centres) for share in np.arange(1, 12, 2) / 12]
    return np.concatenate([shape, (between + np.roll(between, 1, axis=1)) / 2, *caps]).reshape(-1, 3)
