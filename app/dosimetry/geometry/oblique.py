"""Structures drawn on oblique, sagittal or coronal planes.

Such a structure is built in axes of its own, where its planes are level. Its slabs are then cut into thin
axial ones of the same total volume, which every other operation can use.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
import shapely.affinity

from app.dosimetry.geometry.slices import SAME_PLANE_MM, extended, group_planes, slab_edges
from app.dosimetry.geometry.structure import Structure

_JITTER_MM = 0.011
_FLAT_MM = 0.3  # How far rounding can spread a contour's points across its plane.
# Axial layers turn a leaning wall into stairs, whose corners widen a margin. So a steeper tilt gets more.
_STAIR_MM, _THINNEST_MM, _THICKEST_MM = 0.08, 0.3, 1.25
_FEWEST_LAYERS, _MOST_LAYERS = 40, 250
# Upright planes lean by this much, so that one formula cuts them all.
_LEAST_COSINE = 1e-6


def plane_axes(contours: Sequence[np.ndarray]) -> np.ndarray | None:
    """Unit rows for the level direction in the contours' planes, the one up them, and their normal.

    None if the contours are axial, or lie on no parallel planes at all.
    """
    points_mm, counts = np.concatenate(contours), np.array([len(contour) for contour in contours])
    first = counts.cumsum() - counts
    rise_mm = (
        np.maximum.reduceat(points_mm[:, 2], first) - np.minimum.reduceat(points_mm[:, 2], first)
    ).max()
    if not rise_mm > _JITTER_MM:
        return None
    normal, spread_mm = _fitted_normal(points_mm, np.arange(len(counts)).repeat(counts))
    if spread_mm > min(_FLAT_MM, rise_mm / 2):
        return None
    # Small contours fix the normal too loosely to put distant islands on one plane. Whole planes do.
    heights_mm = np.add.reduceat(points_mm @ normal, first) / counts
    _, plane = group_planes(heights_mm, _FLAT_MM)
    refitted, planes_spread_mm = _fitted_normal(points_mm, plane.repeat(counts))
    if planes_spread_mm <= spread_mm + SAME_PLANE_MM:
        normal = refitted
    normal *= np.copysign(1, normal[2])
    normal[2] = max(normal[2], _LEAST_COSINE)
    if not normal[:2].any():
        return None
    level = np.array([-normal[1], normal[0], 0]) / np.hypot(*normal[:2])
    return np.array([level, np.cross(normal, level), normal])


def _fitted_normal(points_mm: np.ndarray, plane: np.ndarray) -> tuple[np.ndarray, float]:
    """The normal of the parallel planes that best fit these groups of points, and their spread along it."""
    centres_mm = np.array([np.bincount(plane, axis) for axis in points_mm.T]) / np.bincount(plane)
    centred_mm = points_mm - centres_mm.T[plane]
    normal = np.linalg.eigh(centred_mm.T @ centred_mm)[1][:, 0]
    return normal, float(np.ptp(centred_mm @ normal))


def in_axes(contours: Sequence[np.ndarray], axes: np.ndarray) -> list[np.ndarray]:
    """Those of the contours that are level in these axes, in their coordinates."""
    turned = [contour @ axes.T for contour in contours]
    level = [contour for contour in turned if np.ptp(contour[:, 2]) <= _FLAT_MM + 2 * SAME_PLANE_MM]
    for contour in level:
        contour[:, 2] = contour[:, 2].mean()
    return level


def to_axial(
    structure: Structure, axes: np.ndarray, scan_mm: np.ndarray | None, thinnest_mm: float = _THINNEST_MM
) -> Structure:
    """A structure that was built in `axes`, in patient coordinates. `scan_mm` are axial slices, if known."""
    if structure.is_empty:
        return structure
    sine, cosine = axes[1:, 2]
    front_mm, back_mm = structure.outlines.boxes_mm[1::2]
    bottom_mm = sine * front_mm + cosine * structure.lower_mm
    top_mm = sine * back_mm + cosine * structure.upper_mm
    ends_mm = bottom_mm.min(), top_mm.max()
    middles_mm = _even_slices(*ends_mm, np.clip(_STAIR_MM / sine, thinnest_mm, _THICKEST_MM))
    faces_mm = slab_edges(middles_mm)
    cuts = [_cut(structure, (bottom_mm < z_mm) & (z_mm < top_mm), axes, z_mm) for z_mm in middles_mm]
    cut_cc = shapely.area(cuts) @ np.diff(faces_mm) / 1000
    scale = np.sqrt(structure.volume_cc / cut_cc) if cut_cc else 1.0
    layers = np.array([_scaled_parts(cut, scale) for cut in cuts], object)
    slices_mm = _even_slices(*ends_mm, _THICKEST_MM) if scan_mm is None else extended(scan_mm, *ends_mm)
    axial = Structure.from_polygons(structure.name, layers, faces_mm[:-1], faces_mm[1:], slices_mm)
    return replace(axial, oblique=(structure, axes))


def _even_slices(bottom_mm: float, top_mm: float, about_mm: float) -> np.ndarray:
    """The middles of equal layers that fill a range of heights."""
    count = np.clip(round((top_mm - bottom_mm) / about_mm), _FEWEST_LAYERS, _MOST_LAYERS)
    return bottom_mm + (top_mm - bottom_mm) * (np.arange(count) + 0.5) / count


def _cut(structure: Structure, is_crossed: np.ndarray, axes: np.ndarray, z_mm: float) -> shapely.Geometry:
    """The axial section at a height. Each slab gives a strip of its outline, stretched by the tilt."""
    sine, cosine = axes[1:, 2]
    left_mm, right_mm = structure.bounds_mm[:, 0] + (-1, 1)
    stretched = shapely.transform(
        structure.polygons[is_crossed], lambda xy: (xy - (0, z_mm * sine)) / (1, -cosine)
    )
    from_mm, to_mm = (
        (faces_mm[is_crossed] - z_mm * cosine) / sine for faces_mm in (structure.lower_mm, structure.upper_mm)
    )
    strips = shapely.get_parts(
        shapely.intersection(stretched, shapely.box(left_mm, from_mm, right_mm, to_mm))
    )
    section = shapely.simplify(shapely.union_all(strips[shapely.area(strips) > 0]), 1e-3)
    to_patient = np.array([axes[0, :2], axes[2, :2] / sine])
    return shapely.transform(section, lambda xy: xy @ to_patient)


def _scaled_parts(section: shapely.Geometry, scale: float) -> shapely.Geometry:
    """The section with each part scaled about its centroid, to undo the small error of cutting."""
    parts = shapely.get_parts(section)
    scaled = [shapely.affinity.scale(part, scale, scale, origin="centroid") for part in parts]
    # Rounding can make a sliver cross itself, and a union needs valid parts.
    return shapely.union_all(shapely.make_valid(scaled, method="structure", keep_collapsed=False))
