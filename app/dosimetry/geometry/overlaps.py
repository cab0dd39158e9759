"""Outlines of one plane that partly overlap, which the even-odd rule would cancel against each other."""

import numpy as np
import shapely

from app.dosimetry.geometry.structure import Structure

_HOLE_OUTSIDE_SHARE = 0.1  # A hole may stick out of the outline round it by this share of its area.
_LEAST_OVERLAP_MM2 = 0.01


def with_overlaps_united(structure: Structure) -> tuple[Structure, int]:
    """The structure with overlapping outlines merged, and the number of planes on which that changed it."""
    outlines, united = structure.outlines, {}
    for plane in outlines.tangled_planes:
        rings = outlines.rings(plane)
        if len(rings) > 1:
            shape = _filled([shapely.make_valid(shapely.Polygon(ring)).buffer(0) for ring in rings])
            if shape.symmetric_difference(structure.polygon(plane)).area > _LEAST_OVERLAP_MM2:
                united[plane] = shape
    if not united:
        return structure, 0
    polygons = np.array([united.get(plane, shape) for plane, shape in enumerate(structure.polygons)], object)
    faces_mm = structure.lower_mm, structure.upper_mm
    return Structure.from_polygons(structure.name, polygons, *faces_mm, structure.slices_mm), len(united)


def _filled(shapes: list[shapely.Geometry]) -> shapely.Geometry:
    """The union of the outermost shapes, less that of the holes in them, plus the islands in those."""
    by_size = np.array(sorted(shapes, key=lambda shape: -shape.area), object)
    depths = np.zeros(len(by_size), int)
    for inner, outer in shapely.STRtree(by_size).query(by_size).T:  # in order of `inner`
        if outer < inner and _is_hole(by_size[inner], by_size[outer]):
            depths[inner] = max(depths[inner], depths[outer] + 1)
    filled = shapely.Polygon()
    for depth in range(depths.max() + 1):
        level = shapely.union_all(by_size[depths == depth])
        filled = filled.difference(level) if depth % 2 else filled.union(level)
    return filled


def _is_hole(inner: shapely.Geometry, outer: shapely.Geometry) -> bool:
    """Whether one shape lies almost wholly inside another, and isn't just a second attempt at it."""
    shared_mm2 = inner.intersection(outer).area
    outside_mm2, wall_mm2 = inner.area - shared_mm2, outer.area - shared_mm2
    return bool(outside_mm2 <= min(_HOLE_OUTSIDE_SHARE * inner.area, wall_mm2 / 4))
