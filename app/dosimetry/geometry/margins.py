"""Margins in three dimensions, walls and crops.

A margin is measured from the surface that runs through the outlines, since the slabs' corners stand out of
that by up to half a slice. It is cut through the middle of each slab of the result, whose end slabs stop
where the margin does.
"""

from dataclasses import astuple, dataclass

import numpy as np
import shapely

from app.dosimetry.geometry.booleans import difference
from app.dosimetry.geometry.outlines import ranks
from app.dosimetry.geometry.slices import extended, slab_edges
from app.dosimetry.geometry.structure import TOUCHING_MM, Structure
from app.dosimetry.geometry.surface import sections, without_oblique_steps
from app.errors import InputError

WIDEST_MARGIN_MM = 200.0
_ARC_STEP = np.pi / 24


@dataclass(frozen=True)
class Margins:
    """A margin in each of the six patient directions."""

    left_mm: float
    right_mm: float
    anterior_mm: float
    posterior_mm: float
    superior_mm: float
    inferior_mm: float

    @classmethod
    def uniform(cls, mm: float) -> "Margins":
        return cls(mm, mm, mm, mm, mm, mm)


def measure_margins(inner: Structure, outer: Structure) -> Margins:
    """How much farther `outer` reaches in each direction. It gives back the margins of an expansion."""
    (right, anterior, inferior), (left, posterior, superior) = (outer.bounds_mm - inner.bounds_mm).tolist()
    return Margins(left, -right, -anterior, posterior, superior, -inferior)


def expand(structure: Structure, margins: Margins) -> Structure:
    """Grow by an ellipsoid whose semi-axes are, in each octant, the margins of its three directions."""
    _check_margins(*astuple(margins))
    structure = without_oblique_steps(structure)
    if structure.is_empty:
        return structure
    reach_mm = structure.runs_mm + np.array([-margins.inferior_mm, margins.superior_mm])
    slices_mm = extended(structure.slices_mm, reach_mm[0, 0], reach_mm[-1, 1])
    lower_mm, upper_mm = _layers(slices_mm, reach_mm)
    shapes, rise_mm = sections(structure, structure.polygons, (lower_mm + upper_mm) / 2)
    # The share of the margin in z that it takes to get from each section (column) to each layer (row).
    spent = np.maximum(
        rise_mm / max(margins.superior_mm, TOUCHING_MM), -rise_mm / max(margins.inferior_mm, TOUCHING_MM)
    )
    grown = np.full(spent.shape, None, object)
    for section, polygon in enumerate(shapes):
        layers = np.flatnonzero(spent[:, section] < 1)
        if len(layers):
            vertices, offsets = _offset_path(polygon, margins)
            scales = np.sqrt(1 - spent[layers, section] ** 2)
            # A buffer of zero keeps what a path winds round in its own direction, however often.
            grown[layers, section] = shapely.buffer(
                shapely.polygons(vertices + scales[:, None, None] * offsets), 0
            )
    return Structure.from_polygons(
        structure.name, shapely.union_all(grown, axis=1), lower_mm, upper_mm, slices_mm
    )


def shrink(structure: Structure, margin_mm: float) -> Structure:
    """The part of a structure that lies deeper than the margin in every direction."""
    _check_margins(margin_mm)
    if margin_mm == 0:
        return structure
    structure = without_oblique_steps(structure)
    if structure.is_empty:
        return structure
    lower_mm, upper_mm = _layers(structure.slices_mm, structure.runs_mm + np.array([margin_mm, -margin_mm]))
    # Shrinking expands the structure's surroundings, so an island still ends at its slab's face.
    frame = shapely.box(*structure.bounds_mm[0, :2] - 1, *structure.bounds_mm[1, :2] + 1)
    outside, rise_mm = sections(
        structure, shapely.difference(frame, structure.polygons), (lower_mm + upper_mm) / 2
    )
    shapes, cores = shapely.difference(frame, outside), []
    for away_mm in np.abs(rise_mm):
        near = away_mm < margin_mm
        inset = shapely.buffer(shapes[near], -np.sqrt(margin_mm**2 - away_mm[near] ** 2))
        cores.append(shapely.intersection_all(inset))
    return Structure.from_polygons(
        structure.name, np.array(cores, object), lower_mm, upper_mm, structure.slices_mm
    )


def wall(structure: Structure, thickness_mm: float) -> Structure:
    """The structure's outer layer, measured inwards in three dimensions, so its two ends are closed."""
    return difference(structure, shrink(structure, thickness_mm)).renamed(f"{structure.name} wall")


def crop(structure: Structure, lower_z_mm: float, upper_z_mm: float) -> Structure:
    """The part of a structure between two heights."""
    return Structure.from_polygons(
        structure.name,
        structure.polygons,
        np.maximum(structure.lower_mm, lower_z_mm),
        np.minimum(structure.upper_mm, upper_z_mm),
        structure.slices_mm,
    )


def _check_margins(*margins_mm: float) -> None:
    if not all(0 <= margin <= WIDEST_MARGIN_MM for margin in margins_mm):
        raise InputError(f"A margin must be from 0 to {WIDEST_MARGIN_MM:g} mm.", "Correct the margin.")


def _layers(slices_mm: np.ndarray, ranges_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper faces of the slices' slabs, cut to the (lower, upper) ranges."""
    faces_mm = np.sort(np.concatenate([slab_edges(slices_mm), ranges_mm.ravel()]))
    lower_mm, upper_mm = faces_mm[:-1], faces_mm[1:]
    middle_mm = (lower_mm + upper_mm)[:, None] / 2
    kept = ((middle_mm > ranges_mm[:, 0]) & (middle_mm < ranges_mm[:, 1])).any(axis=1)
    kept &= upper_mm - lower_mm > TOUCHING_MM
    return lower_mm[kept], upper_mm[kept]


def _offset_path(polygon: shapely.Geometry, margins: Margins) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and offsets, whose sum is one closed path round the polygon and all that its edges sweep.

    Each edge moves out to where the ellipse touches it. A convex corner gets an arc; at a concave one the
    path returns to the corner, so that nothing is wound backwards. Rings are joined by paths there and back.
    """
    paths: list[np.ndarray] = []
    for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(polygon))):
        closed = shapely.get_coordinates(ring)
        dx, dy = np.diff(closed, axis=0).T
        leaving = np.arctan2(-dx, dy)
        arriving = np.roll(leaving, 1)
        turn = (leaving - arriving + np.pi) % (2 * np.pi) - np.pi
        steps = np.where(turn < 0, 2, np.maximum(np.ceil(turn / _ARC_STEP), 1)).astype(np.intp)
        corner, step = np.repeat(np.arange(len(turn)), steps + 1), ranks(steps + 1)
        offsets = _touching_points(arriving[corner] + turn[corner] * step / steps[corner], margins)
        offsets[(turn[corner] < 0) & (step == 1)] = 0
        path = np.hstack([closed[corner], offsets])
        paths += [path, path[:1], paths[0][:1] if paths else path[:1]]
    joined = np.concatenate(paths)
    return joined[:, :2], joined[:, 2:]


def _touching_points(normal_angle: np.ndarray, margins: Margins) -> np.ndarray:
    """The points of the in-plane ellipse that have these outward normals."""
    cos, sin = np.cos(normal_angle), np.sin(normal_angle)
    a = np.where(cos > 0, margins.left_mm, margins.right_mm)
    b = np.where(sin > 0, margins.posterior_mm, margins.anterior_mm)
    return (
        np.column_stack([a * a * cos, b * b * sin]) / np.maximum(np.hypot(a * cos, b * sin), 1e-12)[:, None]
    )
