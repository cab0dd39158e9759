"""Distances in three dimensions."""

from typing import Any

import numpy as np
import shapely

from app.dosimetry.geometry.structure import Structure

# Walls are cut into short pieces, and the two at the nearest joint are measured exactly. Missing the
# nearest piece costs at most length² / (8 · distance), so distant points can use longer pieces, and fewer.
_FAR_PIECE_MM, _NEAR_PIECE_MM, _NEAR_MM = 3.0, 0.75, 8.0
_OTHER_SLAB_MM = 1e5


def mean_vertex_distance_mm(a: Structure, b: Structure) -> float:
    """The mean distance from each contour vertex to the other structure's nearest, over both pooled."""
    a.require_volume()
    b.require_volume()
    first, second = np.concatenate(a.contours()), np.concatenate(b.contours())
    return float(np.concatenate([_tree(second).query(first)[0], _tree(first).query(second)[0]]).mean())


def signed_distance_mm(points_mm: np.ndarray, structure: Structure) -> np.ndarray:
    """The distance from each point (n, 3) to the surface of the slabs; negative inside."""
    structure.require_volume()
    points_mm = np.asarray(points_mm, float).reshape(-1, 3)
    rings, slab = _rings(structure)
    distance_mm = _to_walls_mm(points_mm, structure, rings, slab, _FAR_PIECE_MM)
    near = distance_mm < _NEAR_MM
    distance_mm[near] = _to_walls_mm(points_mm[near], structure, rings, slab, _NEAR_PIECE_MM)
    inside = structure.contains(points_mm)
    _lower_to_faces(distance_mm, points_mm, inside, structure)
    return np.where(inside, -distance_mm, distance_mm)


def _tree(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # slow to load, and a typed command measures nothing

    return KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)


def _rings(structure: Structure) -> tuple[np.ndarray, np.ndarray]:
    """The true boundary, without the channels of keyholes, and the slab of each ring."""
    parts, slab = shapely.get_parts(structure.polygons, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    return rings, slab[part]


def _to_walls_mm(
    points_mm: np.ndarray, structure: Structure, rings: np.ndarray, ring_slab: np.ndarray, piece_mm: float
) -> np.ndarray:
    """The distance to the slabs' upright walls, which are nearest level with a point or along a rim."""
    vertices, ring = shapely.get_coordinates(shapely.segmentize(rings, piece_mm), return_index=True)
    piece = np.flatnonzero(ring[1:] == ring[:-1])
    start, along, slab = vertices[piece], vertices[piece + 1] - vertices[piece], ring_slab[ring[piece]]
    previous = np.arange(len(piece)) - 1
    first = np.flatnonzero(np.diff(ring[piece], prepend=-1))
    previous[first] = np.append(first[1:], len(piece)) - 1
    lower_mm, upper_mm = structure.lower_mm[slab], structure.upper_mm[slab]

    def measure(points: np.ndarray, joint: np.ndarray) -> np.ndarray:
        offset = points[:, :2] - start[joint]
        # How much nearer than the joint each of its two pieces comes, in squared distance.
        gains = []
        for edge in (along[joint], -along[previous[joint]]):
            length, towards = np.einsum("ij,ij->i", edge, edge), np.einsum("ij,ij->i", offset, edge)
            share = (towards / np.maximum(length, 1e-18)).clip(0, 1)
            gains.append(share * (2 * towards - share * length))
        level = (np.einsum("ij,ij->i", offset, offset) - np.maximum(*gains)).clip(min=0)
        rise = np.maximum(lower_mm[joint] - points[:, 2], points[:, 2] - upper_mm[joint]).clip(min=0)
        return np.sqrt(level + rise**2)

    rims = np.concatenate([np.column_stack([start, lower_mm]), np.column_stack([start, upper_mm])])
    distance_mm = measure(points_mm, _tree(rims).query(points_mm)[1] % len(piece))
    own_slab = structure.slab_at(points_mm[:, 2])
    level = np.flatnonzero(own_slab >= 0)
    walls = _tree(np.column_stack([start, slab * _OTHER_SLAB_MM]))
    found = walls.query(np.column_stack([points_mm[level, :2], own_slab[level] * _OTHER_SLAB_MM]))[1]
    distance_mm[level] = np.minimum(distance_mm[level], measure(points_mm[level], found))
    return distance_mm


def _lower_to_faces(
    distance_mm: np.ndarray, points_mm: np.ndarray, inside: np.ndarray, structure: Structure
) -> None:
    """Shorten the distances of points that are nearer to a flat face, straight above or below them."""
    z_mm = points_mm[:, 2]
    ends_mm = structure.runs_mm.ravel()
    above = np.searchsorted(ends_mm, z_mm[inside], side="right")
    to_end_mm = np.minimum(ends_mm[above] - z_mm[inside], z_mm[inside] - ends_mm[above - 1])
    distance_mm[inside] = np.minimum(distance_mm[inside], to_end_mm)

    low, high = structure.bounds_mm[:, :2]
    over = np.flatnonzero(((points_mm[:, :2] >= low) & (points_mm[:, :2] <= high)).all(axis=1))
    over = over[np.argsort(points_mm[over, 1])]
    (x_mm, y_mm, z_mm), best_mm, is_inside = points_mm[over].T.copy(), distance_mm[over], inside[over]
    # From both ends inwards, since the outer slabs settle most of the points beyond them.
    count = len(structure.z_mm)
    for slab in sorted(range(count), key=lambda index: min(index, count - 1 - index)):
        rise_mm = np.maximum(structure.lower_mm[slab] - z_mm, z_mm - structure.upper_mm[slab])
        near = np.flatnonzero((rise_mm >= 0) & (rise_mm < best_mm))
        differs = near[
            structure.outlines.contains(np.full(len(near), slab), x_mm[near], y_mm[near]) != is_inside[near]
        ]
        best_mm[differs] = rise_mm[differs]
    distance_mm[over] = best_mm
