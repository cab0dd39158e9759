"""The surface that slopes from each outline to the next, as sections at the slabs' middles and faces."""

import numpy as np
import shapely

from app.dosimetry.geometry.oblique import to_axial
from app.dosimetry.geometry.structure import TOUCHING_MM, Structure

_SIMPLIFY_MM, _SIMPLIFY_BUILT_MM = 0.005, 0.02
_LONGEST_EDGE_MM = 3.0  # of an outline whose vertices are moved
_LAYER_MM, _LONGEST_STAIR_MM = 1.0, 1.0  # of a recut oblique structure


def sections(slabs: Structure, shapes: np.ndarray, heights_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sections of the surface through one shape for each slab, and how far each height (row) is above them.

    The section at a slab's middle stands for any height in that slab.
    """
    middles, tops, bottoms = _middles_and_faces(slabs, shapes)
    middles_mm = (slabs.lower_mm + slabs.upper_mm) / 2
    rise_mm = heights_mm[:, None] - np.concatenate([middles_mm, slabs.upper_mm, slabs.lower_mm])
    rise_mm[slabs.slab_at(heights_mm)[:, None] == np.arange(rise_mm.shape[1])] = 0
    found = np.concatenate([middles, tops, bottoms])
    is_solid = shapely.area(found) > 0
    return found[is_solid], rise_mm[:, is_solid]


def without_oblique_steps(structure: Structure) -> Structure:
    """The structure or, if it is oblique, a copy without the corners of the slabs that it was drawn as."""
    if structure.oblique is None:
        return structure
    drawn, axes = structure.oblique
    recut = to_axial(_halved(_halved(drawn)), axes, structure.slices_mm, _LAYER_MM)
    shapes = _through_edge_middles(recut.polygons)
    return Structure.from_polygons(structure.name, shapes, recut.lower_mm, recut.upper_mm, recut.slices_mm)


def _through_edge_middles(shapes: np.ndarray) -> np.ndarray:
    """The shapes redrawn through the middles of their edges, which straightens a staircase."""
    shapes = shapely.segmentize(shapes, _LONGEST_STAIR_MM)
    rings = shapely.get_rings(shapely.get_parts(shapes))
    closed_mm = shapely.get_coordinates(rings)
    counts = shapely.get_num_coordinates(rings)
    middles_mm = (closed_mm + np.roll(closed_mm, -1, axis=0)) / 2
    middles_mm[counts.cumsum() - 1] = middles_mm[counts.cumsum() - counts]
    redrawn = shapely.set_coordinates(shapes, middles_mm)
    return shapely.buffer(shapely.simplify(redrawn, _SIMPLIFY_BUILT_MM), 0)


def _halved(structure: Structure) -> Structure:
    """The structure in slabs half as thick, one for each section."""
    middles, tops, bottoms = _middles_and_faces(structure, structure.polygons)
    quarter_mm = (structure.upper_mm - structure.lower_mm) / 4
    from_mm, to_mm = structure.lower_mm + quarter_mm, structure.upper_mm - quarter_mm
    top_mm, joined = structure.upper_mm.copy(), _joined(structure)
    top_mm[joined] = from_mm[joined + 1]
    return Structure.from_polygons(
        structure.name,
        np.column_stack([bottoms, middles, tops]).ravel(),
        np.column_stack([structure.lower_mm, from_mm, to_mm]).ravel(),
        np.column_stack([from_mm, to_mm, top_mm]).ravel(),
        structure.slices_mm,
    )


def _joined(slabs: Structure) -> np.ndarray:
    """The slabs that touch the next one."""
    return np.flatnonzero(slabs.lower_mm[1:] - slabs.upper_mm[:-1] <= TOUCHING_MM)


def _middles_and_faces(slabs: Structure, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each slab's section at its middle, its top and its bottom. A shared face counts as the lower's top."""
    middles, joined = shapely.simplify(shapes, _SIMPLIFY_MM), _joined(slabs)
    tops, bottoms = middles.copy(), middles.copy()
    below, above = middles[joined], middles[joined + 1]
    halfway = shapely.union(_moved_halfway(below, above), _moved_halfway(above, below))
    tops[joined], bottoms[joined + 1] = shapely.simplify(halfway, _SIMPLIFY_BUILT_MM), shapely.Polygon()
    return middles, tops, bottoms


def _moved_halfway(shapes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Each shape, with what overhangs its neighbour moved halfway to it. An island facing nothing stays."""
    islands, owner = shapely.get_parts(shapes, return_index=True)
    shapely.prepare(neighbours)
    (facing,) = shapely.intersects(neighbours[owner], islands).nonzero()
    moved = shapely.segmentize(islands[facing], _LONGEST_EDGE_MM)
    vertices_mm, island = shapely.get_coordinates(moved, return_index=True)
    towards = neighbours[owner[facing][island]]
    overhangs = ~shapely.intersects_xy(towards, vertices_mm)
    steps = shapely.shortest_line(towards[overhangs], shapely.points(vertices_mm[overhangs]))
    vertices_mm[overhangs] = shapely.get_coordinates(steps).reshape(-1, 2, 2).mean(axis=1)
    moved = shapely.make_valid(
        shapely.set_coordinates(moved, vertices_mm), method="structure", keep_collapsed=False
    )
    islands[facing] = shapely.intersection(islands[facing], moved)
    united = [shapely.union_all(islands[owner == each]) for each in range(len(shapes))]
    return shapely.buffer(np.array(united, object), 0)  # without the lines that an intersection can leave
