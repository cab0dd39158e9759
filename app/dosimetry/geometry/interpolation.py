"""Shape-based interpolation of outlines onto the slices between them.

Facing islands are moved onto one centroid, and their signed distance maps are blended. The area changes
linearly from one outline to the next, so the volume doesn't depend on how many slices lie between.
"""

import contourpy
import numpy as np
import shapely
import shapely.affinity

from app.dosimetry.geometry.slices import SAME_PLANE_MM, slab_edges
from app.dosimetry.geometry.structure import Structure

Pair = tuple[shapely.Geometry, shapely.Geometry]
_FEWEST_PIXELS, _MOST_PIXELS = 64, 200


def facing_pairs(below: shapely.Geometry, above: shapely.Geometry, reach_mm: float = 0.0) -> list[Pair]:
    """The islands of two planes, grouped by which continue which. One without a partner faces nothing.

    Islands continue each other if they overlap or, where neither overlaps any, if they are within reach.
    """
    lower, upper = _islands(below), _islands(above)
    linked = shapely.intersects(_without_holes(lower)[:, None], _without_holes(upper))
    if reach_mm:
        is_alone = ~linked.any(axis=1)[:, None] & ~linked.any(axis=0)
        linked |= is_alone & shapely.dwithin(lower[:, None], upper, reach_mm)
    group = np.arange(len(lower) + len(upper))
    for first, second in np.argwhere(linked):
        group[group == group[len(lower) + second]] = group[first]
    return [
        (
            shapely.union_all(lower[group[: len(lower)] == each]),
            shapely.union_all(upper[group[len(lower) :] == each]),
        )
        for each in np.unique(group)
    ]


def interpolated(structure: Structure, steps: dict[int, list[Pair]], slices_mm: np.ndarray) -> Structure:
    """The structure with outlines added between each slab in `steps` and the next, from their pairs."""
    edges_mm = slab_edges(slices_mm)
    polygons, lower_mm, upper_mm = (
        list(structure.polygons),
        list(structure.lower_mm),
        list(structure.upper_mm),
    )
    for slab, pairs in steps.items():
        below_mm, above_mm = structure.z_mm[slab : slab + 2]
        (at,) = ((slices_mm > below_mm + SAME_PLANE_MM) & (slices_mm < above_mm - SAME_PLANE_MM)).nonzero()
        if len(at):
            shares = (slices_mm[at] - below_mm) / (above_mm - below_mm)
            polygons += list(shapely.union_all([_between(*pair, shares) for pair in pairs], axis=0))
            lower_mm += list(edges_mm[at])
            upper_mm += list(edges_mm[at + 1])
            upper_mm[slab], lower_mm[slab + 1] = edges_mm[at[0]], edges_mm[at[-1] + 1]
    order = np.argsort(lower_mm)
    slabs = np.array(polygons, object)[order], np.array(lower_mm)[order], np.array(upper_mm)[order]
    return Structure.from_polygons(structure.name, *slabs, slices_mm)


def filled(shape: shapely.Geometry) -> shapely.Geometry:
    """The shape with its holes filled in."""
    return shapely.union_all(_without_holes(_islands(shape)))


def centred(shape: shapely.Geometry) -> shapely.Geometry:
    """The shape with its centroid at the origin."""
    return shapely.transform(shape, lambda xy: xy - shapely.get_coordinates(shape.centroid))


def _islands(shape: shapely.Geometry) -> np.ndarray:
    parts = shapely.get_parts(shape)
    return parts[shapely.area(parts) > 0]


def _without_holes(islands: np.ndarray) -> np.ndarray:
    return shapely.polygons(shapely.get_exterior_ring(islands))


def _between(below: shapely.Geometry, above: shapely.Geometry, shares: np.ndarray) -> np.ndarray:
    """The shapes at these shares of the way up. Holes are interpolated apart, to keep a thin wall."""
    if below.is_empty or above.is_empty:
        shape, left = (above, shares) if below.is_empty else (below, 1 - shares)
        return np.array([_with_area(shape, share * shape.area) for share in left], object)
    solid_below, solid_above = filled(below), filled(above)
    shapes = _blended(solid_below, solid_above, shares)
    for pair in facing_pairs(solid_below.difference(below), solid_above.difference(above)):
        shapes = shapely.difference(shapes, _between(*pair, shares))
    return shapes


def _blended(below: shapely.Geometry, above: shapely.Geometry, shares: np.ndarray) -> np.ndarray:
    centres_mm = shapely.get_coordinates(shapely.centroid([below, above]))
    moved = [centred(below), centred(above)]
    low_mm, high_mm = shapely.total_bounds(moved).reshape(2, 2)
    size_mm = (high_mm - low_mm).max()
    half_width_mm = (below.area + above.area) / (below.length + above.length)
    pixel_mm = np.clip(half_width_mm / 2, size_mm / _MOST_PIXELS, size_mm / _FEWEST_PIXELS)
    x_mm, y_mm = (
        np.arange(low - 3.3 * pixel_mm, high + 4 * pixel_mm, pixel_mm)
        for low, high in zip(low_mm, high_mm, strict=True)
    )
    depths_mm = [_depth_map_mm(shape, x_mm, y_mm) for shape in moved]
    shapes = []
    for share in shares:
        area_mm2 = (1 - share) * below.area + share * above.area
        depth_mm = (1 - share) * depths_mm[0] + share * depths_mm[1]
        level_mm = np.quantile(depth_mm, 1 - area_mm2 / pixel_mm**2 / depth_mm.size)
        tracer = contourpy.contour_generator(x_mm, y_mm, depth_mm, fill_type="OuterOffset")
        islands = [
            shapely.Polygon(points[: starts[1]], np.split(points, starts[1:-1])[1:]).buffer(0)
            for points, starts in zip(*tracer.filled(level_mm, np.inf), strict=True)
        ]
        shape = _with_area(shapely.union_all(islands), area_mm2)
        shapes.append(shapely.affinity.translate(shape, *(1 - share, share) @ centres_mm))
    return np.array(shapes, object)


def _depth_map_mm(shape: shapely.Geometry, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """The distance to the outline as [y, x], positive inside."""
    pixel_mm = x_mm[1] - x_mm[0]
    outline_mm = shapely.get_coordinates(shape.simplify(pixel_mm / 50).segmentize(pixel_mm / 2))
    across_mm2 = (x_mm[:, None] - outline_mm[:, 0]) ** 2
    distance_mm = np.sqrt([(across_mm2 + (y - outline_mm[:, 1]) ** 2).min(axis=1) for y in y_mm])
    shapely.prepare(shape)
    return np.where(shapely.contains_xy(shape, x_mm, y_mm[:, None]), distance_mm, -distance_mm)


def _with_area(shape: shapely.Geometry, area_mm2: float) -> shapely.Geometry:
    if shape.is_empty:
        return shape
    scale = np.sqrt(area_mm2 / shape.area)
    return shapely.affinity.scale(shape, scale, scale, origin="centroid").buffer(0)
