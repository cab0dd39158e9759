"""Which beam of one plan is which beam of the other. Geometry decides, since numbers and order change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from app.formats.dicom.plan import Beam

_SAME_DEG = 1.0
_SAME_MM = 5.0


@dataclass(frozen=True)
class BeamPair:
    """Usually one beam on each side. Beams that nothing tells apart are added up."""

    a: tuple[Beam, ...]
    b: tuple[Beam, ...]

    @property
    def names(self) -> tuple[str, str]:
        a, b = (" + ".join(beam.name or f"Beam {beam.number}" for beam in side) for side in (self.a, self.b))
        return a, b

    @property
    def metersets(self) -> tuple[float, float]:
        return total_meterset(self.a), total_meterset(self.b)


def total_meterset(beams: Sequence[Beam]) -> float:
    return math.fsum(beam.meterset or 0 for beam in beams)


def pair_beams(a: Sequence[Beam], b: Sequence[Beam], same_scan: bool = True) -> list[BeamPair]:
    """Empty unless every beam has its counterpart: some beams of a reoptimised plan mean nothing alone."""
    alike: list[tuple[Beam, list[Beam], list[Beam]]] = []
    for is_b, beam in [*((False, beam) for beam in a), *((True, beam) for beam in b)]:
        home = next((each for each in alike if _same_geometry(each[0], beam, same_scan)), None)
        if home is None:
            alike.append(home := (beam, [], []))
        (home[2] if is_b else home[1]).append(beam)
    if any(len(ours) != len(theirs) for _, ours, theirs in alike):
        return []
    return [pair for _, ours, theirs in alike for pair in _by_name(ours, theirs)]


def _same_geometry(one: Beam, other: Beam, same_scan: bool) -> bool:
    for angle in "gantry_deg", "couch_deg", "collimator_deg":
        first, second = getattr(one, angle) or 0, getattr(other, angle) or 0
        if abs((first - second + 180) % 360 - 180) > _SAME_DEG:
            return False
    if same_scan and one.isocentre_mm and other.isocentre_mm:
        return math.dist(one.isocentre_mm, other.isocentre_mm) <= _SAME_MM
    return True


def _by_name(a: list[Beam], b: list[Beam]) -> list[BeamPair]:
    """Among beams of one geometry, as with field-in-field."""
    names_a, names_b = ({_own_name(beam): beam for beam in side} for side in (a, b))
    if names_a.keys() == names_b.keys() and len(names_a) == len(a) and "" not in names_a:
        return [BeamPair((beam,), (names_b[name],)) for name, beam in names_a.items()]
    return [BeamPair(tuple(a), tuple(b))]


def _own_name(beam: Beam) -> str:
    # A name that only repeats the number changes with it.
    name = beam.name.strip().casefold()
    return "" if name.removeprefix("beam").removeprefix("field").strip() == str(beam.number) else name
