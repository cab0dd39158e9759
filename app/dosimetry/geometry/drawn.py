"""From contours as people draw them to the structure that they mean, and what had to be assumed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from app.dosimetry.geometry.gaps import WIDEST_STEP_MM, Gap, Kind, find_gaps, is_continuous
from app.dosimetry.geometry.interpolation import facing_pairs, interpolated
from app.dosimetry.geometry.oblique import in_axes, plane_axes, to_axial
from app.dosimetry.geometry.overlaps import with_overlaps_united
from app.dosimetry.geometry.slices import (
    SAME_PLANE_MM,
    THICKEST_USUAL_SLICE_MM,
    Stack,
    largest_first,
    nearest_slice,
    scan_of,
)
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError
from app.notices import Notice

_MOST_GAPS_LISTED = 3


@dataclass
class Reading:
    """A structure, with what was noticed in its contours."""

    structure: Structure
    notices: list[Notice] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)  # those that are left open
    is_axial: bool = True

    def require_one_piece(self) -> None:
        """Refuse a structure that is used as an organ, and has gaps that its name and shape left open."""
        if gaps := [gap for gap in self.gaps if not gap.is_at_speck]:
            raise InputError(
                f"“{self.structure.name}” has no contour {self.where(gaps)}, but the organ is one piece.",
                "Contour or interpolate those slices and export again, or name another structure.",
            )

    def where(self, gaps: Sequence[Gap]) -> str:
        """The place of some gaps, in words."""
        if len(gaps) > _MOST_GAPS_LISTED or not self.is_axial:
            widest_mm = max(gap.above_mm - gap.below_mm for gap in gaps)
            return f"in {_count(len(gaps), 'gap')} of up to {widest_mm:.1f} mm between outlines"
        return "between " + " and between ".join(
            f"z = {g.below_mm:.1f} and {g.above_mm:.1f} mm" for g in gaps
        )


def read_contours(
    name: str,
    contours: Sequence[np.ndarray],
    others: Callable[[np.ndarray | None], Sequence[Stack]],
    kind_of: Callable[[str], Kind],
    is_xor: bool,
) -> Reading:
    """The structure that closed contours, each (n, 3) and on any parallel planes, stand for.

    `others` gives the planes of the other structures that are level in some axes, or axial for None.
    `kind_of` says what a name means, and is asked only if slices are skipped.
    """
    if not contours:
        return Reading(Structure.empty(name))
    axes = plane_axes(contours)
    if axes is None:
        return _read_level(name, contours, others(None), kind_of, is_xor, is_axial=True)
    reading = _read_level(name, in_axes(contours, axes), others(axes), kind_of, is_xor, is_axial=False)
    scan_mm = next((stack.slices_mm for stack in largest_first(others(None))), None)
    reading.structure = to_axial(reading.structure, axes, scan_mm)
    tilt = np.degrees(np.arccos(axes[2, 2]))
    message = f"“{name}” is contoured on planes at {tilt:.1f}° to the axial ones, and was measured in those."
    reading.notices.insert(0, Notice(code="oblique_contours", message=message, severity="note"))
    return reading


def stack_of(contours: Sequence[np.ndarray]) -> Stack:
    """The planes and the size of level contours."""
    usual = max(contours, key=len), contours[len(contours) // 2]
    section_mm2 = max(np.ptp(contour[:, 0]) * np.ptp(contour[:, 1]) for contour in usual)
    return Stack(np.array([contour[0, 2] for contour in contours]), section_mm2)


def _read_level(
    name: str,
    contours: Sequence[np.ndarray],
    others: Sequence[Stack],
    kind_of: Callable[[str], Kind],
    is_xor: bool,
    is_axial: bool,
) -> Reading:
    own = stack_of(contours)
    scan_mm = scan_of(own, others)
    structure, finer_scan_mm = Structure.from_contours(name, contours, scan_mm), None
    if structure.is_empty:
        return Reading(structure)
    is_sparse = (np.diff(structure.z_mm) > WIDEST_STEP_MM).any() or len(structure.runs_mm) > 1
    kind = kind_of(name) if is_sparse else "unknown"
    has_own_slices = scan_mm is not None and _is_drawn_evenly_on_fewer(own, scan_mm)
    if has_own_slices and (kind == "organ" or is_continuous(structure.polygons)):
        structure, finer_scan_mm = Structure.from_contours(name, contours), scan_mm
    reading = Reading(structure, is_axial=is_axial)
    if not is_xor:
        reading.structure, planes = with_overlaps_united(structure)
        if planes:
            message = (
                f"Outlines of “{name}” overlap on {_count(planes, 'slice')}. Their union is used, "
                "and one that lies almost wholly inside another is a hole."
            )
            reading.notices.append(Notice(code="overlapping_outlines", message=message, severity="note"))
    _fill_gaps(reading, kind, finer_scan_mm)
    return reading


def _is_drawn_evenly_on_fewer(own: Stack, scan_mm: np.ndarray) -> bool:
    """Whether a structure keeps a usual slice spacing of its own, on a scan whose slices are closer."""
    steps = np.diff(nearest_slice(scan_mm, own.planes_mm))
    if len(steps) < 2 or steps.min() == 1 or own.least_step_mm > THICKEST_USUAL_SLICE_MM:
        return False
    return bool((np.diff(own.planes_mm) < own.least_step_mm + SAME_PLANE_MM).sum() > 1)


def _fill_gaps(reading: Reading, kind: Kind, finer_scan_mm: np.ndarray | None) -> None:
    """Interpolate the undrawn slices, and those of a finer scan between the structure's own."""
    drawn = reading.structure
    gaps = find_gaps(drawn, kind)
    reading.gaps = [gap for gap in gaps if not gap.is_filled]
    steps = {gap.slab: gap.pairs for gap in gaps if gap.is_filled}
    if finer_scan_mm is not None:
        for slab in set(range(len(drawn.z_mm) - 1)) - {gap.slab for gap in gaps}:
            reach_mm = drawn.z_mm[slab + 1] - drawn.z_mm[slab]
            steps[slab] = facing_pairs(drawn.polygon(slab), drawn.polygon(slab + 1), reach_mm)
    if undrawn := [gap for gap in reading.gaps if gap.verdict == "undrawn"]:
        raise InputError(
            f"“{drawn.name}” has no contour {reading.where(undrawn)}, so its volume is unknown.",
            f"Contour or interpolate those slices and export again. Outlines over {WIDEST_STEP_MM:.0f} mm "
            "apart are not interpolated.",
        )
    if steps:
        slices_mm = drawn.slices_mm if finer_scan_mm is None else finer_scan_mm
        reading.structure = interpolated(drawn, steps, slices_mm)
    if kind == "organ":
        _require_close_outlines(drawn)
    reading.notices += _slice_notices(reading, len(reading.structure.z_mm) - len(drawn.z_mm))


def _require_close_outlines(organ: Structure) -> None:
    spacing_mm = (organ.upper_mm - organ.lower_mm).min()
    if spacing_mm > WIDEST_STEP_MM:
        raise InputError(
            f"The outlines of “{organ.name}” are {spacing_mm:.0f} mm apart, so its volume is unknown.",
            f"Contour or interpolate it at least every {WIDEST_STEP_MM:.0f} mm, and export again.",
        )


def _slice_notices(reading: Reading, added_slices: int) -> Iterator[Notice]:
    structure = reading.structure
    if added_slices > 0:
        message = (
            f"“{structure.name}” is not drawn on {added_slices} of its {len(structure.z_mm)} slices. "
            f"Those were interpolated from the outlines on either side, giving {structure.volume_cc:.1f} cc. "
            "Check that against the planning system."
        )
        yield Notice(code="interpolated_slices", message=message)
    if len(structure.z_mm) == 1:
        thickness_mm = structure.upper_mm[0] - structure.lower_mm[0]
        message = f"“{structure.name}” is drawn on one slice, which is taken as {thickness_mm:.3g} mm thick."
        yield Notice(code="single_slice", message=message, severity="note")
    if doubtful := [gap for gap in reading.gaps if gap.verdict != "separate"]:
        message = (
            f"“{structure.name}” has no contour {reading.where(doubtful)}, and is treated as separate "
            "pieces. If it is one piece, its volume is too small: interpolate it and export again."
        )
        yield Notice(code="skipped_slices", message=message)
    elif reading.gaps:
        message = (
            f"“{structure.name}” is in {len(reading.gaps) + 1} separate pieces, "
            "and the slices between them are not counted as volume."
        )
        yield Notice(code="separate_pieces", message=message, severity="note")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
