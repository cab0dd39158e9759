"""Whether the slices that a structure skips are undrawn, or lie between separate pieces of it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely

from app.dosimetry.geometry.interpolation import Pair, centred, facing_pairs, filled
from app.dosimetry.geometry.outlines import Outlines
from app.dosimetry.geometry.slices import SAME_PLANE_MM
from app.dosimetry.geometry.structure import TOUCHING_MM, Structure

# What a structure's name says of it. An "organ" is one piece, a "CTV" usually is, "lesions" often not.
Kind = Literal["organ", "CTV", "lesions", "unknown"]
Verdict = Literal["undrawn", "doubtful", "separate"]

WIDEST_STEP_MM = 10.1  # between two outlines that are interpolated
_SPECK_SHARE = 0.02  # of the volume
_TAPERED_SHARE = 0.85  # of the largest outline on the same side of the gap
_ROUNDED_SHARE = 0.6  # of the outline at the gap
_ALIKE_SHARE = 0.75  # of the smaller of two outlines, that lies in the other
_MOST_WIDTHS_APART = 3.0  # Outlines farther apart for their size are seeds or markers in a row.
_TUBE_WIDTHS = 2.5  # A structure this many times as long as it is wide is a tube.


@dataclass(frozen=True)
class Gap:
    """A run of skipped slices between two slabs of a structure."""

    slab: int  # the one below it
    below_mm: float  # the height of that slab's outline
    above_mm: float
    pairs: list[Pair]  # the islands that face each other across it
    verdict: Verdict
    is_at_speck: bool  # next to nothing of the structure lies on one side of it

    @property
    def is_filled(self) -> bool:
        """Whether it is interpolated."""
        return self.verdict == "undrawn" and self.above_mm - self.below_mm <= WIDEST_STEP_MM


def find_gaps(structure: Structure, kind: Kind) -> list[Gap]:
    """Each run of skipped slices, judged by the structure's kind and the outlines on either side."""
    gaps = []
    for slab in np.flatnonzero(structure.lower_mm[1:] - structure.upper_mm[:-1] > TOUCHING_MM).tolist():
        below_mm, above_mm = structure.z_mm[slab : slab + 2].tolist()
        pairs = _pairs_across(structure.outlines, slab, WIDEST_STEP_MM if kind == "organ" else 0)
        verdict = (
            _in_organ(structure, slab, pairs) if kind == "organ" else _by_shape(structure, slab, pairs, kind)
        )
        gaps.append(Gap(slab, below_mm, above_mm, pairs, verdict, _is_at_speck(structure, slab)))
    return gaps


def is_continuous(shapes: np.ndarray) -> bool:
    """Whether most of these successive outlines resemble the next one, in place or once both are centred."""
    solids = np.array([filled(shape) for shape in shapes if shape.area])
    moved = np.array([centred(solid) for solid in solids])
    shared_mm2 = [shapely.area(shapely.intersection(each[1:], each[:-1])) for each in (solids, moved)]
    smaller_mm2 = np.minimum(shapely.area(solids[1:]), shapely.area(solids[:-1]))
    return bool(2 * (np.maximum(*shared_mm2) >= _ALIKE_SHARE * smaller_mm2).sum() > len(smaller_mm2))


def _pairs_across(outlines: Outlines, slab: int, reach_mm: float) -> list[Pair]:
    """The islands of a slab and of the next that face each other."""
    lows_mm, highs_mm = outlines.boxes_mm[:, slab : slab + 2].reshape(2, 2, 2)
    if (lows_mm.max(axis=1) - highs_mm.min(axis=1) > reach_mm).any():
        return []
    facing = facing_pairs(outlines.polygon(slab), outlines.polygon(slab + 1), reach_mm)
    return [(below, above) for below, above in facing if below.area and above.area]


def _in_organ(structure: Structure, slab: int, pairs: list[Pair]) -> Verdict:
    """The verdict on a gap in an organ, which is one piece but for a stray speck well away from the rest."""
    is_narrow = structure.z_mm[slab + 1] - structure.z_mm[slab] <= WIDEST_STEP_MM
    if not _is_at_speck(structure, slab):
        return "doubtful" if is_narrow and not pairs else "undrawn"
    areas_mm2 = structure.outlines.areas_mm2
    # An organ that had already tapered off is complete. One that ends bluntly is missing its tip.
    is_complete = areas_mm2[slab : slab + 2].max() < areas_mm2.max() / 4
    return "doubtful" if not pairs or (is_complete and not is_narrow) else "undrawn"


def _by_shape(structure: Structure, slab: int, pairs: list[Pair], kind: Kind) -> Verdict:
    """The verdict on a gap where the name doesn't settle it.

    Lesions taper towards the gap between them, and seldom face each other squarely or at regular steps.
    """
    areas_mm2, steps_mm = structure.outlines.areas_mm2, np.diff(structure.z_mm)
    facing_mm2 = areas_mm2[slab : slab + 2]
    width_mm, is_narrow = np.sqrt(facing_mm2.max()), steps_mm[slab] <= WIDEST_STEP_MM
    if not pairs or steps_mm[slab] > _MOST_WIDTHS_APART * width_mm:
        return "separate"
    is_regular = _is_regular(steps_mm, slab) and (is_narrow or len(steps_mm) > 2)
    if is_regular and is_continuous(structure.polygons[max(slab - 1, 0) : slab + 3]):
        return "undrawn"
    shared_mm2 = sum(filled(below).intersection(filled(above)).area for below, above in pairs)
    if shared_mm2 < max(facing_mm2.min() / 2, facing_mm2.max() / 8):
        return "separate"
    # Each side's areas, from the gap outwards to the end of the structure or to a step too wide to fill.
    (breaks,) = (steps_mm > WIDEST_STEP_MM).nonzero()
    first, last = breaks[breaks < slab].max(initial=-1) + 1, breaks[breaks > slab].min(initial=len(steps_mm))
    sides = [
        side for side in (areas_mm2[first : slab + 1][::-1], areas_mm2[slab + 1 : last + 1]) if len(side) > 1
    ]
    blunt = [side for side in sides if side[0] >= _TAPERED_SHARE * side.max()]
    if sides and not blunt:
        # One smaller outline that carries on the taper is the structure's tip.
        is_tip = is_narrow and len(sides) == 1 and sides[0][0] == facing_mm2.max()
        return "undrawn" if is_tip and kind != "lesions" else "separate"
    # A blunt side shows a cut only if its far end is rounded: a prism is blunt at both.
    cuts = sum(side[-1] < _ROUNDED_SHARE * side[0] for side in blunt)
    if cuts >= (2 if kind == "lesions" or not is_narrow else 1):
        return "undrawn"
    if not is_narrow:
        return "doubtful" if cuts or steps_mm[slab] < width_mm else "separate"
    is_tube = (structure.upper_mm - structure.lower_mm)[first : last + 1].sum() >= _TUBE_WIDTHS * width_mm
    return "undrawn" if kind == "CTV" or (kind == "unknown" and is_tube) else "doubtful"


def _is_at_speck(structure: Structure, slab: int) -> bool:
    share_below = structure.slab_volumes_cc[: slab + 1].sum() / structure.volume_cc
    return bool(min(share_below, 1 - share_below) < _SPECK_SHARE)


def _is_regular(steps_mm: np.ndarray, step: int) -> bool:
    """Whether the step before or after is as long, as where every second or third slice is drawn."""
    around_mm = steps_mm[max(step - 1, 0) : step + 2]
    return bool((np.abs(around_mm - steps_mm[step]) <= 2 * SAME_PLANE_MM).sum() > 1)
