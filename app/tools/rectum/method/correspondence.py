"""From a rectum's contours to points that correspond within and between patients.

Rings are spread evenly along the rectum, and points evenly around each ring. The rings are axial, as the
contours were drawn, except where the rectum turns back through the same slices: there they fan out about
the inside of the bend. No two rings cross, and the ends stay flat.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from contourpy import contour_generator
from numpy.typing import NDArray

from app.dosimetry.geometry.structure import Structure
from app.errors import InputError
from app.tools.rectum.method.route import Piece, bend_at, slices_of, turning_route
from app.tools.rectum.method.surface import Lattice
from app.tools.rectum.paper import Floats, dice
from app.tools.rectum.schemas import POINTS, RINGS, UPRIGHT_RINGS

Loop = NDArray[np.complex128]  # x + iy, anticlockwise, without a repeated last point

GOOD_DICE = 0.95
MIN_DICE = 0.85
_FAN_PLANES = 20
_FAN_PIXEL_MM = 1.0
_DENSE = 128
_CIRCLE = np.exp(2j * np.pi * np.arange(_DENSE) / _DENSE)


@dataclass(frozen=True)
class Tube:
    shape: Floats
    dice: float  # of the points against the contours that they came from
    turns: bool  # it comes back through slices that it has passed
    branches: bool  # some ring goes around several contours
    anchor_mm: Floats  # the centroid of its caudal half


@dataclass(frozen=True)
class _Section:
    ring: Floats
    normal: Floats
    parts: int


def to_tube(rectum: Structure) -> Tube:
    """A rectum's contours as corresponding points."""
    slices = slices_of(rectum)
    pieces = [piece for each in slices for piece in each]
    route = turning_route(slices)
    candidates = []
    for turns in (True, False) if route else (False,):
        sections = _follow(route, slices) if route and turns else _stack(slices)
        shape = _spread(sections, pieces[-1].upper_mm - pieces[0].lower_mm)
        candidates.append((_fidelity(shape, slices), turns, any(each.parts > 1 for each in sections), shape))
        if candidates[-1][0] >= GOOD_DICE:
            break
    fidelity, turns, branches, shape = max(candidates, key=lambda candidate: candidate[0])
    if fidelity < MIN_DICE:
        cause = f"The contour can't be modelled as one tube (the best fit has a Dice of {fidelity:.2f})."
        raise InputError(cause, "Check that it is the rectum alone, without loops of bowel or stray pieces.")
    return Tube(shape, fidelity, turns, branches, _caudal_centroid_mm(pieces))


def _caudal_centroid_mm(pieces: list[Piece]) -> Floats:
    lower, upper = np.array([(piece.lower_mm, piece.upper_mm) for piece in pieces]).T
    upper = np.clip((lower[0] + upper[-1]) / 2, lower, upper)
    polygons = [piece.polygon for piece in pieces]
    centres = np.column_stack([shapely.get_coordinates(shapely.centroid(polygons)), (lower + upper) / 2])
    return np.average(centres, axis=0, weights=shapely.area(polygons) * (upper - lower))


def _section(outlines: list[Floats], origin: Floats, frame: Floats) -> _Section:
    """The section of outlines in the plane of the frame's first two rows. Its third runs along the rectum."""
    return _Section(origin + _ring(outlines) @ frame[:2], frame[2], len(outlines))


def _axial(pieces: list[Piece], z_mm: float, frame: Floats) -> _Section:
    return _section([piece.outline @ frame[:2, :2].T for piece in pieces], np.array([0, 0, z_mm]), frame)


def _stack(slices: list[list[Piece]]) -> list[_Section]:
    first, last = slices[0], slices[-1]
    planes = [
        (first, first[0].lower_mm),
        *((each, each[0].z_mm) for each in slices),
        (last, last[0].upper_mm),
    ]
    return [_axial(pieces, z_mm, np.eye(3)) for pieces, z_mm in planes]


def _follow(route: list[Piece], slices: list[list[Piece]]) -> list[_Section]:
    bends = {
        piece: bend_at(piece, piece.level - before.level, route)
        for before, piece, after in zip(route, route[1:], route[2:], strict=False)
        if before.level == after.level
    }
    # A pouch or a stray piece joins the nearest piece of the route on its slice.
    groups = {piece: [piece] for piece in route if piece not in bends}
    in_bends = {piece for bend in bends.values() for piece in bend}
    for pieces in slices:
        hosts = [piece for piece in pieces if piece in groups]
        for piece in pieces:
            if hosts and piece not in groups and piece not in in_bends:
                groups[min(hosts, key=lambda host: host.polygon.distance(piece.polygon))].append(piece)

    frame: Floats = np.eye(3)
    sections = [_axial(groups[route[0]], route[0].lower_mm, frame)]
    for index, piece in enumerate(route):
        if piece in bends:
            fan, frame = _fan(bends[piece], route[index - 1], route[index + 1], frame)
            sections += fan
        else:
            sections.append(_axial(groups[piece], piece.z_mm, frame))
    end = route[-1]
    return [*sections, _axial(groups[end], end.upper_mm if frame[2, 2] > 0 else end.lower_mm, frame)]


def _fan(bend: list[Piece], before: Piece, after: Piece, frame: Floats) -> tuple[list[_Section], Floats]:
    """Sections on half-planes that swing from one limb over to the other, and the frame after the swing."""
    onward = np.array([0, 0, np.sign(frame[2, 2])])
    back = before.centre_mm - after.centre_mm
    back /= np.linalg.norm(back)
    hinge = np.cross(back, onward)
    between = ((before.outline @ back[:2]).min() + (after.outline @ back[:2]).max()) / 2
    pivot = between * back + [0, 0, bend[0].lower_mm if onward[2] > 0 else bend[0].upper_mm]

    corners = np.concatenate([np.insert(piece.outline, 2, piece.z_mm, axis=1) for piece in bend]) - pivot
    margin = bend[0].upper_mm - bend[0].lower_mm + 2 * _FAN_PIXEL_MM
    reach = np.hypot(corners @ back, corners @ onward).max() + margin
    radii = np.arange(-_FAN_PIXEL_MM / 2, reach, _FAN_PIXEL_MM)
    across = np.arange((corners @ hinge).min() - margin, (corners @ hinge).max() + margin, _FAN_PIXEL_MM)

    def swung(angle: float) -> Floats:
        """The rotation about the hinge, for row vectors."""
        cos, sin = np.cos(angle), np.sin(angle)
        return np.array([back, onward, hinge]).T @ [
            cos * back + sin * onward,
            cos * onward - sin * back,
            hinge,
        ]

    sections = []
    for angle in (np.arange(_FAN_PLANES) + 0.5) * np.pi / _FAN_PLANES:
        plane, turned = np.array([hinge, back @ swung(angle)]), frame @ swung(angle)
        points = pivot + radii[:, None, None] * plane[1] + across[:, None] * plane[0]
        solid = np.zeros(points.shape[:2], bool)
        for piece in bend:
            rows = (radii > 0) & (points[:, 0, 2] >= piece.lower_mm) & (points[:, 0, 2] < piece.upper_mm)
            solid[rows] |= shapely.contains_xy(piece.polygon, points[rows, :, 0], points[rows, :, 1])
        lines = contour_generator(across, radii, solid).lines(0.5)
        # Slabs cut at a slant leave crumbs beside the section.
        if lines:
            outline = max((np.asarray(line) for line in lines), key=len)[:-1]
            sections.append(_section([outline @ plane @ turned[:2].T], pivot, turned))
    return sections, frame @ swung(np.pi)


def _spread(sections: list[_Section], height_mm: float) -> Floats:
    """RINGS rings from the sections.

    The lower two thirds stand at the same fractions of the height whether or not the rectum turns above
    them, so that a hook at the top doesn't shift the part beside the prostate.
    """
    rings = np.array([section.ring for section in sections])
    normals = np.array([section.normal for section in sections])
    parts = np.array([section.parts for section in sections])
    advance = np.sum(np.diff(rings.mean(axis=1), axis=0) * (normals[1:] + normals[:-1]) / 2, axis=1)
    along = np.concatenate([[0], np.maximum(advance, 1e-6).cumsum()])
    upright_mm = along[np.cumprod(normals[:, 2] > 1 - 1e-9).sum() - 1]

    wanted = np.linspace(0, height_mm, RINGS)
    kept = min(int(np.searchsorted(wanted, upright_mm, side="right")) - 1, UPRIGHT_RINGS)
    wanted[kept:] = np.linspace(wanted[kept], along[-1], RINGS - kept)
    place = np.interp(wanted, along, np.arange(len(along)))
    below = np.minimum(place.astype(int), len(along) - 2)
    share = (place - below)[:, None, None]
    shape = (1 - share) * rings[below] + share * rings[below + 1]
    # Halfway between one contour and two is neither, so there the nearer section stands for both.
    for index in np.flatnonzero(parts[below] != parts[below + 1]):
        nearer = round(place[index])
        offset = (shape[index] - rings[nearer]).mean(axis=0) @ normals[nearer]
        shape[index] = rings[nearer] + offset * normals[nearer]
    return shape


def _fidelity(shape: Floats, slices: list[list[Piece]]) -> float:
    pieces = [piece for each in slices for piece in each]
    boxes = shapely.bounds([piece.polygon for piece in pieces])
    around = Lattice.around(shape, np.insert(boxes.reshape(-1, 2), 2, pieces[0].z_mm, axis=1))
    lattice = Lattice(around.x_mm, around.y_mm, np.array([each[0].z_mm for each in slices]))
    drawn = np.zeros(lattice.counts, bool)
    for piece, box in zip(pieces, boxes, strict=True):
        columns, rows = (
            slice(*lattice.x_mm.searchsorted(box[::2])),
            slice(*lattice.y_mm.searchsorted(box[1::2])),
        )
        within = shapely.contains_xy(piece.polygon, lattice.x_mm[columns], lattice.y_mm[rows, None])
        drawn[piece.level, rows, columns] |= within
    return dice(lattice.inside(shape), np.flatnonzero(drawn))


def _ring(outlines: list[Floats]) -> Floats:
    """POINTS points (x, y), evenly spaced around the section, starting at its front (towards −y).

    The start is where the ring best matches a circle that starts at its front. That depends on the whole
    outline, so it doesn't jump with one bump, as the most anterior point would.
    """
    loops = sorted((_anticlockwise(outline @ [1, 1j]) for outline in outlines), key=_area, reverse=True)
    loop = loops[0]
    for other in loops[1:]:
        loop = _joined(loop, other)
    phase = np.angle(np.vdot(_CIRCLE, _along(loop, np.arange(_DENSE) / _DENSE)))
    ring = _along(loop, np.arange(POINTS) / POINTS - 0.25 - phase / (2 * np.pi))
    # Chords cut corners. Moving each point outward gives the section its area back.
    outward = -0.5j * (np.roll(ring, -1) - np.roll(ring, 1))
    ring = ring + outward * (sum(map(_area, loops)) - _area(ring)) / np.vdot(outward, outward).real
    return np.column_stack([ring.real, ring.imag])


def _area(loop: Loop) -> float:
    return float(np.vdot(loop, np.roll(loop, -1)).imag) / 2


def _anticlockwise(loop: Loop) -> Loop:
    return loop if _area(loop) > 0 else loop[::-1]


def _along(loop: Loop, fractions: Floats) -> Loop:
    closed = np.concatenate([loop, loop[:1]])
    distance = np.concatenate([[0], np.abs(closed[1:] - loop).cumsum()])
    return np.interp(fractions % 1 * distance[-1], distance, closed)


def _joined(loop: Loop, other: Loop) -> Loop:
    """One loop around both, there and back along a thread at their narrowest gap."""
    loop, other = (_along(each, np.arange(2 * _DENSE) / (2 * _DENSE)) for each in (loop, other))
    i, j = divmod(int(np.abs(loop[:, None] - other).argmin()), len(other))
    return np.concatenate([loop[: i + 1], other[j:], other[: j + 1], loop[i:]])
