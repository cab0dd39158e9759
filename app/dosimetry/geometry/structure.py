"""A structure is a stack of slabs: each plane's outlines, filled even-odd, between the slab's two faces.

Positions are DICOM patient millimetres: x to the left, y to posterior, z to superior.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike

from app.dosimetry.geometry.outlines import FARTHEST_MM, Outlines
from app.dosimetry.geometry.slices import SAME_PLANE_MM, group_planes, nearest_slice, scan_slices, slab_edges
from app.errors import InputError

TOUCHING_MM = 1e-6
_NO_LENGTH_MM = 1e-12
_NO_AREA_MM2, _SAME_AREA_MM2 = 1e-8, 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """A named volume: the outlines, height and two faces of each axial slab, ascending."""

    name: str
    outlines: Outlines
    z_mm: np.ndarray
    lower_mm: np.ndarray
    upper_mm: np.ndarray
    slices_mm: np.ndarray  # of the scan, on which `contours` are drawn
    oblique: "tuple[Structure, np.ndarray] | None" = None  # as drawn on oblique planes, and their axes

    @classmethod
    def empty(cls, name: str) -> "Structure":
        nothing = Outlines(np.empty(0), np.empty(0), np.zeros(1, np.intp), np.empty(0, np.intp))
        return cls(name, nothing, np.empty(0), np.empty(0), np.empty(0), np.empty(0))

    @classmethod
    def from_contours(
        cls, name: str, contours: Sequence[np.ndarray], slices_mm: np.ndarray | None = None
    ) -> "Structure":
        """A structure from closed axial contours, each (n, 3). `slices_mm` are the scan's, if known."""
        contours = [contour for contour in contours if len(contour) >= 3]
        if not contours:
            return cls.empty(name)
        points_mm, counts = np.concatenate(contours, dtype=float), np.array([len(c) for c in contours])
        points_mm[np.abs(points_mm) < _NO_LENGTH_MM] = 0  # dividing by such a step would overflow
        first = counts.cumsum() - counts
        planes_mm, plane_of = group_planes(_heights_mm(name, points_mm, first))
        counts -= (points_mm[first, :2] == points_mm[first + counts - 1, :2]).all(axis=1)
        order = plane_of.argsort(kind="stable")
        outlines = _solid_and_distinct(
            Outlines.from_runs(points_mm, first[order], counts[order], plane_of[order])
        )
        if not len(outlines.ring_plane):
            return cls.empty(name)
        slices = scan_slices(name, planes_mm, slices_mm)
        drawn = outlines.ring_plane[outlines.plane_rings[:-1]]
        at = nearest_slice(slices, planes_mm[drawn])
        edges = slab_edges(slices)
        if len(drawn) < len(planes_mm):
            outlines = replace(outlines, ring_plane=drawn.searchsorted(outlines.ring_plane))
        return cls(name, outlines, slices[at], edges[at], edges[at + 1], slices)

    @classmethod
    def from_polygons(
        cls, name: str, polygons: ArrayLike, lower_mm: np.ndarray, upper_mm: np.ndarray, slices_mm: np.ndarray
    ) -> "Structure":
        """A structure from one valid shapely geometry for each slab, ascending, less lines and slivers."""
        parts, slab = shapely.get_parts(polygons, return_index=True)
        solid = (shapely.area(parts) > _NO_AREA_MM2) & ((upper_mm - lower_mm)[slab] > TOUCHING_MM)
        if not solid.any():
            return cls.empty(name)
        rings, part = shapely.get_rings(parts[solid], return_index=True)
        kept, ring_plane = np.unique(slab[solid][part], return_inverse=True)
        x_mm, y_mm = shapely.get_coordinates(rings).T.copy()
        starts = np.append(0, np.cumsum(shapely.get_num_coordinates(rings)))
        lower_mm, upper_mm = lower_mm[kept], upper_mm[kept]
        middle_mm = (lower_mm + upper_mm) / 2
        slice_mm = slices_mm[nearest_slice(slices_mm, middle_mm)]
        z_mm = np.where((lower_mm <= slice_mm) & (slice_mm < upper_mm), slice_mm, middle_mm)
        return cls(name, Outlines(x_mm, y_mm, starts, ring_plane), z_mm, lower_mm, upper_mm, slices_mm)

    def __repr__(self) -> str:
        return f"Structure({self.name!r}, {len(self.z_mm)} planes)"

    @property
    def is_empty(self) -> bool:
        return self.volume_cc == 0

    def require_volume(self) -> None:
        """Refuse an empty structure, by name."""
        if self.is_empty:
            raise InputError(
                f"{self.name} is empty: it has no contours that enclose a volume.",
                "Choose another structure, or contour it and export the structure set again.",
            )

    @cached_property
    def slab_volumes_cc(self) -> np.ndarray:
        return self.outlines.areas_mm2 * (self.upper_mm - self.lower_mm) / 1000

    @cached_property
    def volume_cc(self) -> float:
        return float(self.slab_volumes_cc.sum())

    @cached_property
    def centroid_mm(self) -> np.ndarray:
        self.require_volume()
        in_plane = self.outlines.moments_mm3 @ (self.upper_mm - self.lower_mm) / 1000
        return (
            np.append(in_plane, self.slab_volumes_cc @ (self.lower_mm + self.upper_mm) / 2) / self.volume_cc
        )

    @cached_property
    def bounds_mm(self) -> np.ndarray:
        """The least and the greatest (x, y, z), end caps included."""
        self.require_volume()
        boxes = self.outlines.boxes_mm
        return np.array(
            [[*boxes[:2].min(axis=1), self.lower_mm[0]], [*boxes[2:].max(axis=1), self.upper_mm[-1]]]
        )

    @cached_property
    def fingerprint(self) -> bytes:
        """A digest that structures of the same shape and place share."""
        arrays = (*astuple(self.outlines), self.lower_mm, self.upper_mm)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()

    @property
    def runs_mm(self) -> np.ndarray:
        """(lower, upper) of each unbroken run of slabs: more than one means that slices were skipped."""
        gap = np.flatnonzero(self.lower_mm[1:] - self.upper_mm[:-1] > TOUCHING_MM)
        return np.column_stack(
            [
                np.append(self.lower_mm[:1], self.lower_mm[gap + 1]),
                np.append(self.upper_mm[gap], self.upper_mm[-1:]),
            ]
        )

    @cached_property
    def polygons(self) -> np.ndarray:
        """The shapely geometry of every plane."""
        return np.array([self.outlines.polygon(plane) for plane in range(len(self.z_mm))], object)

    def polygon(self, plane: int) -> shapely.Geometry:
        return self.polygons[plane]

    def slab_at(self, z_mm: ArrayLike) -> np.ndarray:
        """The slab that holds each height, or -1."""
        z_mm = np.asarray(z_mm, float)
        slab = np.searchsorted(self.lower_mm, z_mm, side="right") - 1
        return np.where(z_mm < np.append(self.upper_mm, -np.inf)[slab], slab, -1)

    def contains(self, points_mm: np.ndarray) -> np.ndarray:
        x_mm, y_mm, z_mm = np.asarray(points_mm, float).reshape(-1, 3).T
        slab = self.slab_at(z_mm)
        inside = (slab >= 0) & (np.abs(y_mm) < FARTHEST_MM)
        inside[inside] = self.outlines.contains(slab[inside], x_mm[inside], y_mm[inside])
        return inside

    def outlines_at(self, z_mm: float) -> list[np.ndarray]:
        """The (x, y) rings of the slab at this height. A ring's first vertex is not repeated."""
        slab = int(self.slab_at(z_mm))
        return self.outlines.rings(slab) if slab >= 0 else []

    def contours(self) -> list[np.ndarray]:
        """The (x, y, z) rings on the slices of the scan, as a structure set holds them."""
        return [
            np.column_stack([ring, np.full(len(ring), z_mm)])
            for z_mm, slab in zip(self.slices_mm, self.slab_at(self.slices_mm), strict=True)
            if slab >= 0
            for ring in self.outlines.rings(slab)
        ]

    def renamed(self, name: str) -> "Structure":
        return replace(self, name=name)


def _heights_mm(name: str, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    if not -FARTHEST_MM < points.min() <= points.max() < FARTHEST_MM:
        raise InputError(
            f"{name} has a contour point that is not a number, or is over {FARTHEST_MM / 1000:g} m away.",
            "Export the structure set again.",
        )
    low, high = np.minimum.reduceat(points[:, 2], starts), np.maximum.reduceat(points[:, 2], starts)
    if (high - low).max() > 2 * SAME_PLANE_MM:
        raise InputError(
            f"The contours of {name} don't lie on parallel planes.",
            "Copy it to the planning scan in the planning system, and export that structure set.",
        )
    return (low + high) / 2


def _solid_and_distinct(outlines: Outlines) -> Outlines:
    """The outlines less repeated rings, and empty ones that would count towards bounds and extremes."""
    areas_mm2, plane = np.abs(outlines.ring_areas_mm2), outlines.ring_plane
    kept = np.ones(len(plane), bool)
    # The two lobes of a figure of eight can cancel, so a ring without signed area gets a closer look.
    for index in (areas_mm2 < _NO_AREA_MM2).nonzero()[0]:
        kept[index] = not _is_hollow(outlines.ring(index))
    order = np.lexsort([areas_mm2, plane])
    is_alike = (plane[1:] == plane[:-1]) & (areas_mm2[order[1:]] - areas_mm2[order[:-1]] < _SAME_AREA_MM2)
    seen = set()
    for index in sorted({*order[1:][is_alike], *order[:-1][is_alike]}):
        edges = plane[index], _edge_set(outlines.ring(index))
        kept[index] &= edges not in seen
        seen.add(edges)
    return outlines if kept.all() else outlines.only(kept)


def _is_hollow(ring: np.ndarray) -> bool:
    x, y = (ring - ring[0]).T
    if np.abs(x[:-1] * y[1:] - x[1:] * y[:-1]).sum() < _NO_AREA_MM2:
        return True
    zero = np.zeros(1, np.intp)
    return bool(Outlines.from_runs(ring, zero, zero + len(ring), zero).areas_mm2[0] < _NO_AREA_MM2)


def _edge_set(ring: np.ndarray) -> bytes:
    """A key for a ring that ignores its start, its direction and repeated vertices."""
    here = ring[:, 0] + 1j * ring[:, 1]
    following = np.concatenate([here[1:], here[:1]])
    return np.sort((here + following)[here != following]).tobytes()
