"""D2cm of RTOG 0813 and 0915: the highest dose at 2 cm or more from a target, in any direction."""

import numpy as np
import shapely

from app.dosimetry.dvh import MetricUnavailable
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.isodose import Surroundings

DISTANCE_MM = 20.0
# From 2 cm away, a surface's nearest point is at most 0.1 mm nearer than the nearest of points 3 mm apart.
_STEP_MM, _SLACK_MM = 3.0, 0.02
_GUIDES, _FOLLOWED, _PAIRS_AT_A_TIME = 48, 400, 250_000
_DIRECTIONS = np.random.default_rng(0).normal(size=(200, 3))
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)


def highest_beyond_gy(target: Structure, around: Surroundings) -> float:
    """The highest dose in the body at 2 cm or more from the target's surface."""
    dose, surface_mm = around.dose, _surface_mm(target)
    # The target's outermost point in any direction is also the nearest to the point 2 cm farther on.
    outermost_mm = surface_mm[(_DIRECTIONS @ surface_mm.T).argmax(axis=1)]
    least_gy = _highest_gy(outermost_mm + DISTANCE_MM * _DIRECTIONS, around)

    # Anything hotter lies in a cell with a hotter corner. Most of those are too near, as a few points show.
    points_mm = dose.centres_mm(np.flatnonzero(dose.values_gy > least_gy))
    for known_mm in (outermost_mm[:_GUIDES], surface_mm):
        away_mm, distance_mm = _from_nearest(points_mm, known_mm)
        kept = distance_mm > max(DISTANCE_MM - np.linalg.norm(dose.spacing_mm), 1)
        points_mm, away_mm, distance_mm = points_mm[kept], away_mm[kept], distance_mm[kept]
    kept = ~target.contains(points_mm)
    points_mm, away_mm, distance_mm = points_mm[kept], away_mm[kept], distance_mm[kept]

    # They move out to 2 cm. Between two lobes that brings them nearer the other, so it takes several moves.
    for _ in range(8):
        is_far = distance_mm > DISTANCE_MM - _SLACK_MM
        least_gy = max(least_gy, _highest_gy(points_mm[is_far], around))
        points_mm = (points_mm + away_mm * (DISTANCE_MM / distance_mm - 1)[:, None])[~is_far]
        dose_gy = np.where(around.in_body(points_mm), dose.at(points_mm), np.nan)
        hottest = np.argsort(-dose_gy)[:_FOLLOWED]
        points_mm = points_mm[hottest[dose_gy[hottest] > least_gy]]
        if not len(points_mm):
            break
        away_mm, distance_mm = _from_nearest(points_mm, surface_mm)
    if least_gy < 0:
        cause = "The dose grid holds no part of the body at 2 cm from the target."
        raise MetricUnavailable(cause, "Calculate on a larger grid.")
    if least_gy > 0:
        around.require_whole(least_gy)
    return least_gy


def _highest_gy(points_mm: np.ndarray, around: Surroundings) -> float:
    """The highest dose at those of the points that are in the body and the grid, or -1."""
    dose_gy, covered = around.dose.nearest(points_mm)
    return float(dose_gy[covered & around.in_body(points_mm)].max(initial=-1))


def _surface_mm(target: Structure) -> np.ndarray:
    """Points on the slabs' rims, and across the parts of their faces that no other slab covers."""
    rings = shapely.segmentize(shapely.boundary(shapely.simplify(target.polygons, 0.05)), _STEP_MM)
    rim_mm, rim_slab = shapely.get_coordinates(rings, return_index=True)
    x_mm, y_mm = (np.arange(low, high, _STEP_MM) for low, high in target.bounds_mm.T[:2])
    slab, y_mm, x_mm = (each.ravel() for each in np.meshgrid(range(len(rings)), y_mm, x_mm, indexing="ij"))
    inside = target.outlines.contains(slab, x_mm, y_mm)
    flat_mm = np.concatenate([rim_mm, np.column_stack([x_mm, y_mm])[inside]])
    slab = np.concatenate([rim_slab, slab[inside]])
    faces = []
    for face_mm, outwards in ((target.lower_mm, -1), (target.upper_mm, 1)):
        points_mm = np.column_stack([flat_mm, face_mm[slab]])
        is_bare = ~target.contains(points_mm + np.array([0, 0, 0.01 * outwards]))
        is_bare[: len(rim_mm)] |= outwards > 0  # A wall that goes straight on keeps one of its two rims.
        faces.append(points_mm[is_bare])
    return np.concatenate(faces)


def _from_nearest(points_mm: np.ndarray, surface_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step to each point from the nearest of the surface's, and its length.

    All pairs are compared: from outside a round surface, a k-d tree can rule out very few.
    """
    centre_mm = surface_mm.mean(axis=0)
    points, surface = ((each - centre_mm).astype(np.float32) for each in (points_mm, surface_mm))
    half_squares = (surface**2).sum(axis=1) / 2
    parts = np.array_split(points, 1 + len(points) * len(surface) // _PAIRS_AT_A_TIME)
    nearest = np.concatenate([(part @ surface.T - half_squares).argmax(axis=1) for part in parts])
    away_mm = points_mm - surface_mm[nearest]
    return away_mm, np.sqrt(np.einsum("ij,ij->i", away_mm, away_mm))
