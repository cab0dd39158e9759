"""D2cm of RTOG 0813 and 0915: the highest dose at 2 cm or more from a target, in any direction."""

from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from app.dosimetry.dvh import MATERIAL_GY, MetricUnavailable
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.isodose import Surroundings

DISTANCE_MM = 20.0
# From 2 cm away, a surface's nearest point is at most 0.1 mm nearer than the nearest of points 3 mm apart.
_STEP_MM, _SLACK_MM = 3.0, 0.02
_GUIDES, _FOLLOWED, _MOVES, _PAIRS_AT_A_TIME = 48, 400, 8, 500_000
_NEARBY = np.array(list(product(np.linspace(-1, 1, 7), repeat=3)))
# 200 directions that cover the sphere evenly, as any first few of them do.
_HEIGHTS, _ANGLES = (
    2 * ((np.arange(200) * 0.7548776662 + 0.5) % 1) - 1,
    np.arange(200) * 2 * np.pi * 0.569840291,
)
_DIRECTIONS = np.column_stack([*(np.sqrt(1 - _HEIGHTS**2) * [np.cos(_ANGLES), np.sin(_ANGLES)]), _HEIGHTS])


class _Spot(NamedTuple):
    dose_gy: float
    point_mm: np.ndarray


def highest_beyond_gy(target: Structure, around: Surroundings) -> float:
    """The highest dose in the body at 2 cm or more from the target's surface."""
    dose, surface_mm = around.dose, _surface_mm(target)
    # The target's outermost point in any direction is also the nearest to the point 2 cm farther on.
    outermost_mm = surface_mm[np.matmul(_DIRECTIONS, surface_mm.T, dtype=np.float32).argmax(axis=1)]
    best = _hottest(outermost_mm + DISTANCE_MM * _DIRECTIONS, around, _Spot(-1, np.zeros(3)))

    # Anything hotter lies in a cell with a hotter corner. Most of those are too near, as a few points show.
    points_mm = dose.centres_mm(np.flatnonzero(dose.values_gy > best.dose_gy))
    nearest_mm = max(DISTANCE_MM - float(np.linalg.norm(dose.spacing_mm)), 1)
    for known_mm in (outermost_mm[:_GUIDES], surface_mm[:: 1 + len(surface_mm) // (6 * _GUIDES)]):
        points_mm = points_mm[_from_nearest(points_mm, known_mm)[1] > nearest_mm]
    best = _hottest_moved_out(points_mm, target, surface_mm, around, best)
    if best.dose_gy < 0:
        cause = "The dose grid holds no part of the body at 2 cm from the target."
        raise MetricUnavailable(cause, "Calculate on a larger grid.")
    for reach_mm in dose.spacing_mm.max() * np.array([1, 1 / 3]):
        best = _hottest_moved_out(best.point_mm + _NEARBY * reach_mm, target, surface_mm, around, best)
    around.require_whole(max(best.dose_gy, MATERIAL_GY))
    return best.dose_gy


def _hottest_moved_out(
    points_mm: np.ndarray, target: Structure, surface_mm: np.ndarray, around: Surroundings, best: _Spot
) -> _Spot:
    """The hottest spot so far, once points nearer than 2 cm have been moved out to that distance.

    Between two lobes a move brings a point nearer to the other, so it takes several. It can also land in
    the other, whose core may be 2 cm from the surface as well.
    """
    for _ in range(_MOVES):
        points_mm = points_mm[~target.contains(points_mm)]
        away_mm, distance_mm = _from_nearest(points_mm, surface_mm)
        is_far = distance_mm > DISTANCE_MM - _SLACK_MM
        best = _hottest(points_mm[is_far], around, best)
        points_mm = (points_mm + away_mm * (DISTANCE_MM / distance_mm.clip(min=0.1) - 1)[:, None])[~is_far]
        points_mm = _hotter(points_mm, around, best)[0][:_FOLLOWED]
        if not len(points_mm):
            break
    return best


def _hottest(points_mm: np.ndarray, around: Surroundings, best: _Spot) -> _Spot:
    points_mm, dose_gy = _hotter(points_mm, around, best)
    return _Spot(float(dose_gy[0]), points_mm[0]) if len(dose_gy) else best


def _hotter(points_mm: np.ndarray, around: Surroundings, best: _Spot) -> tuple[np.ndarray, np.ndarray]:
    """The points in the body and the grid that are hotter than a spot, with their doses, hottest first."""
    dose_gy = around.dose.at(points_mm)
    kept = np.flatnonzero(dose_gy > best.dose_gy)
    kept = kept[around.in_body(points_mm[kept])]
    kept = kept[np.argsort(-dose_gy[kept])]
    return points_mm[kept], dose_gy[kept]


def _surface_mm(target: Structure) -> np.ndarray:
    """Points on the slabs' rims, and across the parts of their faces that no other slab covers."""
    rings = shapely.segmentize(shapely.boundary(shapely.simplify(target.polygons, 0.05)), _STEP_MM)
    rim_mm, rim_slab = shapely.get_coordinates(rings, return_index=True)
    x_mm, y_mm = (np.arange(low, high, _STEP_MM) for low, high in target.bounds_mm.T[:2])
    inside = target.outlines.mask(x_mm, y_mm)
    or_nothing = np.concatenate([inside, np.zeros_like(inside[:1])])
    slab_below, slab_above = target.slab_at(target.lower_mm - 0.01), target.slab_at(target.upper_mm + 0.01)
    parts = []
    for face_mm, beyond in ((target.lower_mm, slab_below), (target.upper_mm, slab_above)):
        slab, row, column = (inside & ~or_nothing[beyond]).nonzero()
        parts.append(np.column_stack([x_mm[column], y_mm[row], face_mm[slab]]))
    lower_mm, upper_mm = (np.column_stack([rim_mm, z[rim_slab]]) for z in (target.lower_mm, target.upper_mm))
    # A wall that goes straight on keeps one of its two rims.
    return np.concatenate([*parts, upper_mm, lower_mm[~target.contains(lower_mm - [0, 0, 0.01])]])


def _from_nearest(points_mm: np.ndarray, surface_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step to each point from the nearest of the surface's, and its length. Past 2 cm, it may be longer.

    Each run of points is compared with all of the surface round it: a k-d tree can rule out little more.
    """
    origin_mm = surface_mm[0, :, None]
    points, surface = (each.T.astype(np.float32, order="C") for each in (points_mm, surface_mm))
    points -= origin_mm
    surface -= origin_mm
    half_squares = (surface**2).sum(axis=0) / 2
    nearest = np.zeros(len(points_mm), np.intp)
    count = 1 + _PAIRS_AT_A_TIME // len(surface_mm)
    for start in range(0, len(points_mm), count):
        run = points[:, start : start + count]
        low, high = run.min(axis=1, keepdims=True) - DISTANCE_MM, run.max(axis=1, keepdims=True) + DISTANCE_MM
        if len(near := np.flatnonzero(((surface >= low) & (surface <= high)).all(axis=0))):
            closeness = run.T @ surface.take(near, axis=1)
            closeness -= half_squares[near]
            nearest[start : start + count] = near[closeness.argmax(axis=1)]
    away_mm = points_mm - surface_mm[nearest]
    return away_mm, np.sqrt(np.einsum("ij,ij->i", away_mm, away_mm))
