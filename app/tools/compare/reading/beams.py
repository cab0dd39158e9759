"""Which beam of one plan is which beam of the other. Geometry decides, since numbers and order change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from app.formats.dicom.arcs import TurningBeam
from app.formats.dicom.plan import Beam

_SAME_DEG = 1.0
_SAME_MM = 5.0


@dataclass(frozen=True)
class BeamPair:
    """Corresponding beams, usually one on each side. Beams that nothing tells apart are added up."""

    a: tuple[TurningBeam, ...]
    b: tuple[TurningBeam, ...]

    @property
    def names(self) -> tuple[str, str]:
        a, b = (" + ".join(beam.name or f"Beam {beam.number}" for beam in side) for side in (self.a, self.b))
        return a, b

    @property
    def metersets(self) -> tuple[float, float]:
        return total_meterset(self.a), total_meterset(self.b)


def total_meterset(beams: Sequence[Beam]) -> float:
    return math.fsum(beam.meterset or 0 for beam in beams)


def pair_beams(a: Sequence[TurningBeam], b: Sequence[TurningBeam], same_scan: bool = True) -> list[BeamPair]:
    """Each beam with its counterpart; or none if any lacks one, as in a plan that was optimised again."""
    alike: list[tuple[TurningBeam, list[TurningBeam], list[TurningBeam]]] = []
    for is_b, beam in [*((False, beam) for beam in a), *((True, beam) for beam in b)]:
        home = next((each for each in alike if _same_geometry(each[0], beam, same_scan)), None)
        if home is None:
            alike.append(home := (beam, [], []))
        (home[2] if is_b else home[1]).append(beam)
    if any(len(ours) != len(theirs) for _, ours, theirs in alike):
        return []
    return [pair for _, ours, theirs in alike for pair in _by_name(ours, theirs)]


def _same_geometry(one: TurningBeam, other: TurningBeam, same_scan: bool) -> bool:
    for angle in "gantry_deg", "couch_deg", "collimator_deg":
        first, second = getattr(one, angle) or 0, getattr(other, angle) or 0
        if abs((first - second + 180) % 360 - 180) > _SAME_DEG:
            return False
    for turn in "clockwise_deg", "anticlockwise_deg":
        if abs(getattr(one, turn) - getattr(other, turn)) > 2 * _SAME_DEG:
            return False
    if same_scan and one.isocentre_mm and other.isocentre_mm:
        return math.dist(one.isocentre_mm, other.isocentre_mm) <= _SAME_MM
    return True


def _by_name(a: list[TurningBeam], b: list[TurningBeam]) -> list[BeamPair]:
    """Pair beams of one geometry, as in field-in-field, by their names; or else add them up."""
    names_a, names_b = ({beam.name.strip().casefold(): beam for beam in side} for side in (a, b))
    # A name that only repeats the number may have changed with it, but one such is known by elimination.
    renamable = min(sum(map(_is_named_by_number, side)) for side in (a, b))
    if names_a.keys() == names_b.keys() and len(names_a) == len(a) and renamable < 2:
        return [BeamPair((beam,), (names_b[name],)) for name, beam in names_a.items()]
    return [BeamPair(tuple(a), tuple(b))]


def _is_named_by_number(beam: Beam) -> bool:
    return beam.name.strip().casefold().removeprefix("beam").removeprefix("field").strip() == str(beam.number)
