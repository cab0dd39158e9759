"""How often the rectum occupies each place, from sampled shapes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray

from app.tools.rectum.method.surface import Floats, Indices, Lattice, as_shape

_SPECK_POINTS = 10


@dataclass(frozen=True)
class Coverage:
    lattice: Lattice
    probability: Floats  # [z, y, x]

    @classmethod
    def of(cls, lattice: Lattice, voxels: list[Indices]) -> Self:
        """From the voxels of each sampled shape."""
        hits = np.zeros(lattice.size, np.int16)
        for each in voxels:
            hits[each] += 1
        return cls(lattice, (hits / len(voxels)).reshape(lattice.counts))

    def axial(self, z_mm: float, level: float) -> list[Floats]:
        """The closed outlines (x, y) of the places with at least this probability."""
        plane = _between(self.probability, self.lattice.z_mm, z_mm)
        return _outlines(self.lattice.x_mm, self.lattice.y_mm, plane, level)

    def sagittal(self, x_mm: float, level: float) -> list[Floats]:
        plane = _between(np.moveaxis(self.probability, 2, 0), self.lattice.x_mm, x_mm)
        return _outlines(self.lattice.y_mm, self.lattice.z_mm, plane, level)

    def contours(self, slices_mm: Floats, level: float) -> list[Floats]:
        return [np.insert(each, 2, z_mm, axis=1) for z_mm in slices_mm for each in self.axial(z_mm, level)]


def voxels_of(lattice: Lattice, vectors: Floats) -> list[Indices]:
    """A sampled shape that has collapsed keeps one voxel, so that it still has a dose."""
    found: list[NDArray[Any]] = []
    for shape in map(as_shape, vectors):
        voxels = lattice.inside(shape)
        found.append((voxels if len(voxels) else lattice.nearest(shape.mean(axis=(0, 1)))).astype(np.int32))
    return found


def _between(planes: Floats, positions_mm: Floats, position_mm: float) -> Floats:
    place = float(np.interp(position_mm, positions_mm, np.arange(len(positions_mm))))
    below = min(int(place), len(planes) - 2)
    return planes[below] + (place - below) * (planes[below + 1] - planes[below])


def _outlines(across_mm: Floats, up_mm: Floats, plane: Floats, level: float) -> list[Floats]:
    if plane.max() < level:
        return []
    # Probabilities are ratios of counts, and a level equal to one would run along its plateau.
    lines = contour_generator(across_mm, up_mm, plane).lines(level - 1e-4)
    return [np.asarray(line)[:-1] for line in lines if len(line) > _SPECK_POINTS]
