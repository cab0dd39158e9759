"""Union, intersection and difference. They are exact, since slabs are split at both structures' faces."""

from collections.abc import Callable, Sequence

import numpy as np
import shapely

from app.dosimetry.geometry.slices import SAME_PLANE_MM, extended
from app.dosimetry.geometry.structure import Structure

_SAME_FACE_MM = SAME_PLANE_MM / 10


def union(*structures: Structure) -> Structure:
    name = " + ".join(structure.name for structure in structures)
    solid = [structure for structure in structures if not structure.is_empty]
    if len(solid) == 1:
        return solid[0].renamed(name)
    return _combine(name, structures, lambda layers: shapely.union_all(layers, axis=0))


def intersection(a: Structure, b: Structure) -> Structure:
    return _combine(f"{a.name} ∩ {b.name}", [a, b], lambda layers: shapely.intersection(*layers))


def difference(a: Structure, b: Structure) -> Structure:
    return _combine(f"{a.name} − {b.name}", [a, b], lambda layers: shapely.difference(*layers))


def _combine(
    name: str, structures: Sequence[Structure], operate: Callable[[np.ndarray], np.ndarray]
) -> Structure:
    solid = [structure for structure in structures if not structure.is_empty]
    if not solid:
        return Structure.empty(name)
    faces_mm = np.sort(np.concatenate([faces for s in solid for faces in (s.lower_mm, s.upper_mm)]))
    faces_mm = faces_mm[np.diff(faces_mm, prepend=-np.inf) > _SAME_FACE_MM]
    middles_mm = (faces_mm[1:] + faces_mm[:-1]) / 2
    layers = np.array([np.append(s.polygons, shapely.Polygon())[s.slab_at(middles_mm)] for s in structures])
    slices_mm = extended(solid[0].slices_mm, faces_mm[0], faces_mm[-1])
    return Structure.from_polygons(name, operate(layers), faces_mm[:-1], faces_mm[1:], slices_mm)
