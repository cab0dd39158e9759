"""The doses on a structure's surface, where its extremes usually lie and no sample does."""

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.outlines import Outlines
from app.dosimetry.geometry.structure import Structure

_MOST_VERTICES = 2_500
_LONG_EDGE_MM = 8.0  # Longer ones, and the leaps between rings, count as this.
_LEADS = 6  # of the hottest vertices, and of the coldest, that get a closer look
_FACES, _LEVELS = np.array([[0.0], [1.0]]), np.linspace(0, 1, 7)[:, None]


def surface_doses(
    structure: Structure, dose: DoseGrid, hot_box_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Doses on the slabs' upright edges, the extreme ones among them, and whether the grid covers each.

    Only vertices are used: the channel of a keyhole can run outside the structure.
    """
    count = len(structure.outlines.x_mm)
    stride = 1 + count // _MOST_VERTICES
    vertices = _evenly_apart(structure.outlines) if stride > 1 else np.arange(count)
    if stride > 4:
        near = _vertices_in(structure, hot_box_mm)
        vertices = np.concatenate([vertices, near[:: 1 + len(near) // _MOST_VERTICES]])
    dose_gy, covered = dose.nearest(_on_edges_mm(structure, vertices, _FACES))
    order = dose_gy.argsort()
    leads = vertices[np.concatenate([order[:_LEADS], order[-_LEADS:]]) % len(vertices)]
    around = (leads[:, None] + np.arange(-stride, stride + 1)).ravel() % count
    closer_gy, is_known = dose.nearest(_on_edges_mm(structure, around, _LEVELS))
    return np.concatenate([dose_gy, closer_gy]), np.concatenate([covered, is_known])


def _evenly_apart(outlines: Outlines) -> np.ndarray:
    """Vertices at even steps along the outlines, so that the tip of a spike is among them."""
    x_mm, y_mm = outlines.x_mm, outlines.y_mm
    edges_mm = np.abs(x_mm[1:] - x_mm[:-1]) + np.abs(y_mm[1:] - y_mm[:-1])
    along_mm = np.minimum(edges_mm, _LONG_EDGE_MM).cumsum()
    steps = (along_mm * (_MOST_VERTICES / along_mm[-1])).astype(np.int32)
    return (steps[1:] != steps[:-1]).nonzero()[0] + 2


def _vertices_in(structure: Structure, box_mm: np.ndarray) -> np.ndarray:
    x_mm, y_mm = structure.outlines.x_mm, structure.outlines.y_mm
    (left, front, bottom), (right, back, top) = box_mm
    is_level = ((structure.upper_mm >= bottom) & (structure.lower_mm <= top))[structure.outlines.vertex_plane]
    return (is_level & (x_mm >= left) & (x_mm <= right) & (y_mm >= front) & (y_mm <= back)).nonzero()[0]


def _on_edges_mm(structure: Structure, vertices: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each vertex at each share of its slab's thickness."""
    outlines = structure.outlines
    heights_mm = structure.lower_mm + levels * (structure.upper_mm - structure.lower_mm)
    points_mm = np.empty((3, len(levels), len(vertices)))
    points_mm[0], points_mm[1] = outlines.x_mm[vertices], outlines.y_mm[vertices]
    points_mm[2] = heights_mm.take(outlines.vertex_plane[vertices], axis=1)
    return points_mm.reshape(3, -1).T
