"""Closed outlines on many planes, held as flat arrays and filled by the even-odd rule along scanlines.

A scanline runs in x, at one y of one plane. All the lines of all planes are cut in one pass.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from app.errors import LimitError

# A position is within ±FARTHEST_MM, so that (plane, y) and (line, x) each sort as one number.
FARTHEST_MM = 8000.0
_STRIDE_MM = 16384.0
MOST_CROSSINGS = 6_000_000
# Shares of a ring's height at which to look for crossed outlines. Rings overlap first at their very ends.
_PROBES = np.linspace(0.0071, 0.9913, 14)


def ranks(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... count - 1 for each of the counts in turn."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _count_below(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    if len(values) <= 2 * len(ascending):
        return ascending.searchsorted(values)
    # The same, as a staircase. Interpolation searches from its last answer, and a ring moves in small steps.
    stairs = np.arange(1, 2 * len(ascending) + 1) // 2
    return np.interp(values, np.nextafter(ascending, np.inf).repeat(2), stairs).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Outlines:
    """Closed rings in order of plane. Each ends with its first vertex again, and every plane has a ring."""

    x_mm: np.ndarray
    y_mm: np.ndarray
    ring_starts: np.ndarray  # one more than there are rings
    ring_plane: np.ndarray

    @classmethod
    def from_runs(
        cls, points_mm: np.ndarray, first: np.ndarray, counts: np.ndarray, planes: np.ndarray
    ) -> "Outlines":
        """Outlines whose ring i is the counts[i] rows of `points_mm` from first[i], not yet closed."""
        starts = np.concatenate([[0], (counts + 1).cumsum()])
        rows = np.arange(starts[-1]) + (first - starts[:-1]).repeat(counts + 1)
        rows[starts[1:] - 1] = first
        return cls(points_mm[:, 0][rows], points_mm[:, 1][rows], starts, planes)

    @cached_property
    def plane_rings(self) -> np.ndarray:
        """Each plane's first ring, and then the number of rings."""
        bounded = np.concatenate([[-1], self.ring_plane, [-2]])
        return (bounded[1:] != bounded[:-1]).nonzero()[0]

    @cached_property
    def vertex_plane(self) -> np.ndarray:
        return self.ring_plane.repeat(self.ring_starts[1:] - self.ring_starts[:-1])

    @cached_property
    def _is_edge(self) -> np.ndarray:
        """Whether each vertex is joined to the next one."""
        is_edge = np.ones(len(self.x_mm), bool)
        is_edge[self.ring_starts[1:] - 1] = False
        return is_edge

    @cached_property
    def _vertex_keys(self) -> np.ndarray:
        return self.vertex_plane * _STRIDE_MM + self.y_mm

    @cached_property
    def boxes_mm(self) -> np.ndarray:
        """The least x and y and the greatest x and y of each plane, as four rows."""
        first = self.ring_starts[self.plane_rings[:-1]]
        return np.array(
            [end.reduceat(axis, first) for end in (np.minimum, np.maximum) for axis in (self.x_mm, self.y_mm)]
        )

    def rings(self, plane: int) -> list[np.ndarray]:
        return [self.ring(index) for index in range(self.plane_rings[plane], self.plane_rings[plane + 1])]

    def ring(self, index: int) -> np.ndarray:
        part = slice(self.ring_starts[index], self.ring_starts[index + 1] - 1)
        return np.array([self.x_mm[part], self.y_mm[part]]).T.copy()

    def only(self, kept: np.ndarray) -> "Outlines":
        """The rings that a mask keeps."""
        counts = np.diff(self.ring_starts)
        vertices = kept.repeat(counts)
        starts = np.concatenate([[0], counts[kept].cumsum()])
        return Outlines(self.x_mm[vertices], self.y_mm[vertices], starts, self.ring_plane[kept])

    def transposed(self) -> "Outlines":
        """The outlines with x and y exchanged, for scanlines that run in y."""
        return Outlines(self.y_mm, self.x_mm, self.ring_starts, self.ring_plane)

    def _crossings(self, plane: np.ndarray, y_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(line, x, edge) wherever an edge crosses a line. The lines come sorted by plane, then y."""
        starts, rings = self.ring_starts, self.plane_rings
        first, last = (starts[rings[plane[0]]], starts[rings[plane[-1] + 1]]) if len(plane) else (0, 0)
        keys = plane * _STRIDE_MM + y_mm
        lines_below = _count_below(keys, self._vertex_keys[first:last])
        is_crossed = lines_below[1:] != lines_below[:-1]
        is_crossed &= self._is_edge[first : first + len(is_crossed)]
        edge = is_crossed.nonzero()[0]
        at_start, at_end = lines_below[edge], lines_below[edge + 1]
        counts = np.abs(at_end - at_start)
        if (total := counts.sum()) > MOST_CROSSINGS:
            raise LimitError(
                f"A structure is too intricate to measure: it has over {MOST_CROSSINGS:,} edge crossings.",
                "Smooth the structure in the planning system and export it again.",
            )
        line = (np.maximum(at_start, at_end) - counts.cumsum()).repeat(counts) + np.arange(total)
        edge = (edge + first).repeat(counts)
        start_key, start_x = self._vertex_keys[edge], self.x_mm[edge]
        along = (keys[line] - start_key) / (self._vertex_keys[1:][edge] - start_key)
        return line, start_x + along * (self.x_mm[1:][edge] - start_x), edge

    def spans(self, plane: np.ndarray, y_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(line, from x, to x) of the stretches that are inside. The lines come sorted by plane, then y."""
        line, x_mm, _ = self._crossings(plane, y_mm)
        keys = line * _STRIDE_MM + x_mm
        keys.sort()
        whole = np.rint(keys[::2] / _STRIDE_MM)
        return whole.astype(np.intp), keys[::2] - whole * _STRIDE_MM, keys[1::2] - whole * _STRIDE_MM

    def contains(self, plane: np.ndarray, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
        inside = np.zeros(len(plane), bool)
        order = np.argsort(plane * _STRIDE_MM + y_mm)
        for start in range(0, len(order), 50_000):
            part = order[start : start + 50_000]
            line, crossing_mm, _ = self._crossings(plane[part], y_mm[part])
            inside[part] = np.bincount(line[crossing_mm <= x_mm[part][line]], minlength=len(part)) & 1
        return inside

    def mask(self, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
        """Whether each point of a lattice with ascending x and y is inside, as [plane, y, x]."""
        planes = len(self.plane_rings) - 1
        line, start_mm, stop_mm = self.spans(np.arange(planes).repeat(len(y_mm)), np.tile(y_mm, planes))
        first = x_mm.searchsorted(start_mm)
        counts = x_mm.searchsorted(stop_mm) - first
        inside = np.zeros((planes, len(y_mm), len(x_mm)), bool)
        inside.reshape(-1)[(line * len(x_mm) + first).repeat(counts) + ranks(counts)] = True
        return inside

    def ring_sums(self, per_edge: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_edge * self._is_edge[:-1], self.ring_starts[:-1])

    def _edge_areas_mm2(self) -> np.ndarray:
        return (self.x_mm[:-1] * self.y_mm[1:] - self.x_mm[1:] * self.y_mm[:-1]) / 2

    @cached_property
    def ring_areas_mm2(self) -> np.ndarray:
        """Each ring's signed area by the shoelace formula: positive if it runs anticlockwise."""
        return self.ring_sums(self._edge_areas_mm2())

    @cached_property
    def _ring_signs(self) -> tuple[np.ndarray, np.ndarray]:
        """+1 for a ring with the inside on its left, else -1; and the planes where one has it on both.

        That happens only where outlines cross, and then the shoelace formula doesn't give the even-odd area.
        """
        first = self.ring_starts[:-1]
        low, high = np.minimum.reduceat(self.y_mm, first), np.maximum.reduceat(self.y_mm, first)
        plane = self.ring_plane.repeat(len(_PROBES))
        y_mm = (low[:, None] + (high - low)[:, None] * _PROBES).ravel()
        order = (plane * _STRIDE_MM + y_mm).argsort()
        line, x_mm, edge = self._crossings(plane[order], y_mm[order])
        keys = line * _STRIDE_MM + x_mm
        order = keys.argsort()
        edge = edge[order]
        inside_on_left = (self.y_mm[edge + 1] > self.y_mm[edge]) == (np.arange(len(edge)) & 1)
        # The two sides of a keyhole's channel coincide, so their order says nothing.
        bounded = np.concatenate([[-np.inf], keys[order], [np.inf]])
        apart = bounded[1:] - bounded[:-1] > 1e-5
        clear = apart[1:] & apart[:-1]
        ring = self.ring_starts.searchsorted(edge, side="right") - 1
        left = np.bincount(ring[clear & inside_on_left], minlength=len(first)) > 0
        right = np.bincount(ring[clear & ~inside_on_left], minlength=len(first)) > 0
        return np.where(left, 1.0, -1.0), np.bincount(self.ring_plane[left == right]).nonzero()[0]

    @property
    def tangled_planes(self) -> np.ndarray:
        """The planes on which an outline crosses itself or another."""
        return self._ring_signs[1]

    @cached_property
    def areas_mm2(self) -> np.ndarray:
        if not len(self.ring_plane):
            return np.empty(0)
        signs, tangled = self._ring_signs
        areas = np.bincount(self.ring_plane, signs * self.ring_areas_mm2)
        for plane in tangled:
            areas[plane] = self.polygon(plane).area
        return np.maximum(areas, 0)

    @cached_property
    def moments_mm3(self) -> np.ndarray:
        """Each plane's area times its centroid, as rows for x and y."""
        signs, tangled = self._ring_signs
        thirds = self._edge_areas_mm2() / 3
        moments = np.array(
            [
                np.bincount(self.ring_plane, signs * self.ring_sums(thirds * (axis[:-1] + axis[1:])))
                for axis in (self.x_mm, self.y_mm)
            ]
        )
        for plane in tangled:
            shape = self.polygon(plane)
            moments[:, plane] = shape.area * np.array(shape.centroid.coords[0]) if shape.area else 0
        return moments

    def polygon(self, plane: int) -> shapely.Geometry:
        """The plane's inside as a valid shapely geometry."""
        rings = [shapely.linearrings(ring) for ring in self.rings(plane)]
        if len(rings) == 1 and (simple := shapely.polygons(rings[0])).is_valid:
            return simple
        faces = shapely.get_parts(shapely.polygonize([shapely.node(shapely.multilinestrings(rings))]))
        x_mm, y_mm = shapely.get_coordinates(shapely.point_on_surface(faces)).T
        inside = faces[self.contains(np.full(len(faces), plane), x_mm, y_mm)]
        return shapely.union_all(inside) if len(inside) else shapely.Polygon()
