"""The way through a rectum's contours from its anal end, which may turn back through slices it has passed."""

from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any

import numpy as np
import shapely

from app.dosimetry.geometry.structure import Structure
from app.errors import InputError, LimitError
from app.tools.rectum.paper import Floats

MIN_SLICES = 5
MIN_LENGTH_MM = 20
MAX_EXTENT_MM = 400
MAX_PIECES_A_SLICE = 12
_MAX_JUMP_MM = 15
_SPECK_MM2 = 10
_MIN_DESCENT_MM = 5


@dataclass(eq=False)
class Piece:
    """One connected part of one slice, with its holes filled."""

    level: int
    polygon: Any
    lower_mm: float
    z_mm: float
    upper_mm: float
    touching: list["Piece"] = field(default_factory=list, repr=False)

    @property
    def outline(self) -> Floats:
        return shapely.get_coordinates(self.polygon)[:-1]

    @property
    def centre_mm(self) -> Floats:
        return np.append(shapely.get_coordinates(self.polygon.centroid), self.z_mm)


def slices_of(rectum: Structure) -> list[list[Piece]]:
    """Each slice's pieces, the largest first, linked to those that they touch above and below."""
    _check_extent(rectum)
    slices = []
    for level, slab in enumerate(zip(rectum.lower_mm, rectum.z_mm, rectum.upper_mm, strict=True)):
        parts = sorted(_without_holes(rectum, level), key=lambda part: -part.area)
        parts = parts[:1] + [part for part in parts[1:] if part.area >= _SPECK_MM2]
        if not 0 < len(parts) <= MAX_PIECES_A_SLICE:
            cause = f"The rectum is in {len(parts)} pieces at z = {slab[1]:.1f} mm."
            raise InputError(cause, "Tidy the contour on that slice and export it again.")
        slices.append([Piece(level, part, *slab) for part in parts])
    for below, above in pairwise(slices):
        gaps = {(a, b): a.polygon.distance(b.polygon) for a, b in product(below, above)}
        if (least := min(gaps.values())) > _MAX_JUMP_MM:
            cause = f"The rectum jumps {least:.0f} mm sideways at z = {above[0].z_mm:.1f} mm."
            raise InputError(cause, "Remove any stray contour there and export it again.")
        for a, b in (pair for pair, gap in gaps.items() if gap == least):
            a.touching.append(b)
            b.touching.append(a)
    return slices


def filled(rectum: Structure) -> Structure:
    """The solid organ: the rectum with its holes filled."""
    if not shapely.get_num_interior_rings(shapely.get_parts(rectum.polygons)).any():
        return rectum
    solids = [shapely.union_all(_without_holes(rectum, level)) for level in range(len(rectum.z_mm))]
    return Structure.from_polygons(rectum.name, solids, rectum.lower_mm, rectum.upper_mm, rectum.slices_mm)


def _without_holes(rectum: Structure, level: int) -> Any:
    """A slice's polygons, filled. An island in a hole becomes part of what surrounds it."""
    parts = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(rectum.polygon(level))))
    return shapely.get_parts(shapely.union_all(parts)) if len(parts) > 1 else parts


def _check_extent(rectum: Structure) -> None:
    count = len(rectum.z_mm)
    length = float(rectum.upper_mm[-1] - rectum.lower_mm[0]) if count else 0
    if count < MIN_SLICES or length < MIN_LENGTH_MM:
        raise InputError(
            f"The rectum has too few slices to give its shape: {count}, over {length:.0f} mm.",
            f"Contour its whole length, on at least {MIN_SLICES} slices and {MIN_LENGTH_MM} mm.",
        )
    gaps = np.flatnonzero(rectum.lower_mm[1:] - rectum.upper_mm[:-1] > 0.1)
    if len(gaps):
        below, above = rectum.z_mm[gaps[0] : gaps[0] + 2]
        raise InputError(
            f"The rectum has a gap: there is no contour between z = {below:.1f} and {above:.1f} mm.",
            "Interpolate the missing slices in the planning system and export it again.",
        )
    if (extent := np.ptp(rectum.bounds_mm, axis=0).max()) > MAX_EXTENT_MM:
        cause = f"The structure spans {extent:.0f} mm, and a rectum can span at most {MAX_EXTENT_MM}."
        raise LimitError(cause, "Check that the structure is the rectum.")


def turning_route(slices: list[list[Piece]]) -> list[Piece] | None:
    """The shortest way from the anal end to the farthest piece, if that way comes back down anywhere."""
    if all(len(pieces) == 1 for pieces in slices):
        return None
    start = slices[0][0]
    centres = {piece: piece.centre_mm for pieces in slices for piece in pieces}
    distance, previous, waiting = {start: 0.0}, {}, [start]
    while waiting:
        piece = min(waiting, key=distance.__getitem__)
        waiting.remove(piece)
        for other in piece.touching:
            through = distance[piece] + float(np.linalg.norm(centres[other] - centres[piece]))
            if through < distance.get(other, np.inf):
                distance[other], previous[other] = through, piece
                waiting.append(other)
    route = [max(distance, key=distance.__getitem__)]
    while route[-1] is not start:
        route.append(previous[route[-1]])
    route.reverse()
    z_mm = np.array([piece.z_mm for piece in route])
    return route if (np.maximum.accumulate(z_mm) - z_mm).max() >= _MIN_DESCENT_MM else None


def bend_at(turn: Piece, heading: int, route: list[Piece]) -> list[Piece]:
    """The piece where the route turns, and all beyond it: the dome of an arch, or the bowl of a dip."""
    bend, taken = [turn], set(route)
    for piece in bend:
        for other in piece.touching:
            if other not in taken and (other.level - turn.level) * heading >= 0:
                taken.add(other)
                bend.append(other)
    return bend
