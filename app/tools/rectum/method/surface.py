"""A rectum as a closed tube through corresponding points, and the ways from it to voxels and contours.

A shape is an array (RINGS, POINTS, 3) in patient millimetres. Rings run from the anal end, and each goes
anticlockwise about the direction of travel. A place is inside where the surface winds around it, so a
sampled shape that folds through itself still has a sound interior.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from app.errors import LimitError
from app.tools.rectum.paper import Floats, dice, surface_distances_mm
from app.tools.rectum.schemas import POINTS, RINGS

Indices = NDArray[np.intp]

_VOXEL_MM = (1.5, 1.5, 2.0)
_MOST_VOXELS = 50_000_000
_SLIVER_MM = 0.3


def as_shape(vector: Floats) -> Floats:
    return vector.reshape(RINGS, POINTS, 3)


@cache
def _triangles() -> Indices:
    """The surface's outward-facing triangles. The last two vertices are the end caps' centres."""
    here = np.arange(RINGS * POINTS).reshape(RINGS, POINTS)
    beside = np.roll(here, -1, axis=1)
    first, last = np.full(POINTS, here.size), np.full(POINTS, here.size + 1)
    corners = [
        (here[:-1], beside[:-1], beside[1:]),
        (here[:-1], beside[1:], here[1:]),
        (first, beside[0], here[0]),
        (last, here[-1], beside[-1]),
    ]
    return np.concatenate([np.stack(each, axis=-1).reshape(-1, 3) for each in corners])


def _vertices(shape: Floats) -> Floats:
    return np.concatenate([shape.reshape(-1, 3), shape[[0, -1]].mean(axis=1)])


def volume_cc(shape: Floats) -> float:
    a, b, c = _vertices(shape - shape[0, 0])[_triangles().T]
    return float(np.sum(a * np.cross(b, c))) / 6000


def length_mm(shape: Floats) -> float:
    """The shape's height, from its lowest point to its highest."""
    return float(np.ptp(shape[..., 2]))


def _ranges(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Every whole number in each range, after the index of the range that it is in."""
    counts = stops - starts
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (stops - counts.cumsum())[owner]


def _cut(shape: Floats, z_mm: Floats) -> tuple[Indices, Floats, Floats]:
    """Where axial planes cut the surface: each segment's plane, and its start and end as (2, n)."""
    vertices = _vertices(shape).T.copy()
    planes_below = np.searchsorted(z_mm, vertices[2])
    a, b, c = planes_below[_triangles().T]
    triangle, plane = _ranges(np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c))
    above_a, above_b, above_c = a[triangle] > plane, b[triangle] > plane, c[triangle] > plane
    corners = _triangles().ravel()

    def on_edge(low: Indices, high: Indices) -> Floats:
        # Always from the lower corner, so that two triangles agree exactly on the edge that they share.
        start, end = (vertices.take(corners[3 * triangle + each % 3], axis=1) for each in (low, high))
        return start[:2] + (z_mm[plane] - start[2]) / (end[2] - start[2]) * (end[:2] - start[:2])

    falling = (above_b & ~above_c) + 2 * (above_c & ~above_a)
    rising = (~above_b & above_c) + 2 * (~above_c & above_a)
    return plane, on_edge(falling + 1, falling), on_edge(rising, rising + 1)


@dataclass(frozen=True)
class Lattice:
    """Voxel centres, numbered in the order z, y, x. They are evenly spaced in x and y."""

    x_mm: Floats
    y_mm: Floats
    z_mm: Floats

    @classmethod
    def around(cls, *shapes: Floats) -> Self:
        """The lattice that holds these shapes, or stacks of shapes."""
        low, high = bounds_mm(*shapes)
        if np.prod((high - low) / _VOXEL_MM) > _MOST_VOXELS:
            cause = f"The shapes are spread over {np.max(high - low):.0f} mm, which is more than a pelvis."
            raise LimitError(cause, "Check the contours, and the model's card.")
        # The odd offset keeps the planes off the flat ends, which lie at round numbers.
        axes = zip(low, high, _VOXEL_MM, strict=True)
        return cls(*(np.arange(a - 1.47 * step, b + 2 * step, step) for a, b, step in axes))

    @property
    def counts(self) -> tuple[int, int, int]:
        return len(self.z_mm), len(self.y_mm), len(self.x_mm)

    @property
    def size(self) -> int:
        return len(self.z_mm) * len(self.y_mm) * len(self.x_mm)

    @property
    def voxel_mm(self) -> Floats:
        return np.array([axis[1] - axis[0] for axis in (self.x_mm, self.y_mm, self.z_mm)])

    def points_mm(self, voxels: Indices) -> Floats:
        z, y, x = np.unravel_index(voxels, self.counts)
        return np.column_stack([self.x_mm[x], self.y_mm[y], self.z_mm[z]])

    def _nearest(self, point_mm: Floats) -> Indices:
        axes = zip((self.z_mm, self.y_mm, self.x_mm), point_mm[::-1], strict=True)
        return np.ravel_multi_index([[np.abs(axis - at).argmin()] for axis, at in axes], self.counts)

    def voxels_of(self, vectors: Floats) -> list[Indices]:
        """Each shape's voxels. A sampled shape that has collapsed keeps one, so that it still has a dose."""
        found: list[Floats] = []
        for shape in map(as_shape, vectors):
            voxels = self.inside(shape)
            found.append((voxels if len(voxels) else self._nearest(shape.mean(axis=(0, 1)))).astype(np.int32))
        return found

    def inside(self, shape: Floats) -> Indices:
        """The voxels in the shape, ascending. The lattice must reach around it in x and y."""
        plane, start, end = _cut(shape, self.z_mm)
        step_x, step_y, _ = self.voxel_mm
        from_row, to_row = (
            np.ceil((each[1] - self.y_mm[0]) / step_y).astype(np.intp) for each in (start, end)
        )
        segment, row = _ranges(np.minimum(from_row, to_row), np.maximum(from_row, to_row))
        (x0, y0), (x1, y1) = start.take(segment, axis=1), end.take(segment, axis=1)
        x_mm = x0 + (self.y_mm[row] - y0) / (y1 - y0) * (x1 - x0)
        column = np.ceil((x_mm - self.x_mm[0]) / step_x).astype(np.intp)
        crossing = (plane[segment] * len(self.y_mm) + row) * len(self.x_mm) + column
        order = np.argsort(crossing)
        crossing = crossing[order]
        within = np.flatnonzero(np.where(y1 < y0, 1, -1)[order].cumsum()[:-1] > 0)
        return _ranges(crossing[within], crossing[within + 1])[1]


def bounds_mm(*shapes: Floats) -> Floats:
    each = [[(s[..., axis].min(), s[..., axis].max()) for axis in range(3)] for s in shapes]
    return np.array([np.min(each, axis=0)[:, 0], np.max(each, axis=0)[:, 1]])


def to_contours(shape: Floats, z_mm: Floats) -> list[Floats]:
    """The shape's closed outlines on ascending axial planes, each (n, 3)."""
    plane, starts, ends = _cut(shape, z_mm)
    contours = []
    for index in np.unique(plane):
        start, end = starts[:, plane == index], ends[:, plane == index]
        edges = shapely.node(shapely.multilinestrings(np.stack([start.T, end.T], axis=1)))
        faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(edges)))
        probes = shapely.get_coordinates(shapely.point_on_surface(faces)) @ [1, 1j]
        turns = np.angle(([1, 1j] @ end - probes[:, None]) * np.conj([1, 1j] @ start - probes[:, None]))
        region = shapely.union_all(faces[turns.sum(axis=1) > np.pi])
        # This removes the threads that join a slice's separate contours into one ring.
        region = region.buffer(-_SLIVER_MM, join_style="mitre").buffer(_SLIVER_MM, join_style="mitre")
        for part in shapely.get_parts(region.simplify(0.02)):
            if part.area >= 1:
                outline = shapely.get_coordinates(part.exterior)[:-1]
                contours.append(np.column_stack([outline, np.full(len(outline), z_mm[index])]))
    return contours


def median_mm(offsets: Floats) -> float:
    """The median distance that corresponding points are apart, which ignores a change at one end."""
    return float(np.median(np.linalg.norm(offsets.reshape(-1, 3), axis=1)))


def rms_mm(offsets: Floats) -> float:
    """The root of the mean squared distance that corresponding points are apart."""
    return float(np.sqrt(3 * np.mean(np.square(offsets))))


def spread_mm(factor: Floats) -> float:
    """The RMS distance that a point moves under a covariance."""
    return float(np.sqrt(np.vdot(factor, factor) / (RINGS * POINTS)))


def shape_dice(shape: Floats, other: Floats) -> float:
    lattice = Lattice.around(shape, other)
    return dice(lattice.inside(shape), lattice.inside(other))


def similarity(shape: Floats, reference: Floats) -> dict[str, float]:
    """The paper's three measures of how alike two shapes are."""
    hausdorff_mm, local_mm = surface_distances_mm(_surface_points(shape), _surface_points(reference))
    return {"dice": shape_dice(shape, reference), "hausdorff_mm": hausdorff_mm, "local_distance_mm": local_mm}


def _surface_points(shape: Floats) -> Floats:
    """The rings, the middle of each facet between them, and the end caps: about 2 mm apart."""
    between = (shape[1:] + shape[:-1]) / 2
    ends = shape[[0, -1]]
    centres = ends.mean(axis=1, keepdims=True)
    caps = [centres + share * (ends - centres) for share in np.arange(1, 12, 2) / 12]
    return np.concatenate([shape, (between + np.roll(between, 1, axis=1)) / 2, *caps]).reshape(-1, 3)
