"""From the heights of contours to the slices of the scan, and the slab that each slice stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from app.errors import InputError

# Exports round and jitter z by up to 0.01 mm; the finest real slices are 0.1 mm apart.
SAME_PLANE_MM = 0.05
THICKEST_USUAL_SLICE_MM = 5.1
THICKEST_SLICE_MM = 10.1


def group_planes(z_mm: np.ndarray, within_mm: float = SAME_PLANE_MM) -> tuple[np.ndarray, np.ndarray]:
    """The distinct planes, ascending, and the plane that each height belongs to."""
    order = z_mm.argsort(kind="stable")
    ascending = z_mm[order]
    is_boundary = np.ones(len(z_mm) + 1, bool)
    is_boundary[1:-1] = ascending[1:] - ascending[:-1] > within_mm
    first = is_boundary.nonzero()[0]
    plane = np.empty(len(z_mm), np.intp)
    plane[order] = is_boundary[:-1].cumsum() - 1
    return ascending[(first[:-1] + first[1:]) // 2], plane


def slab_edges(slices_mm: np.ndarray) -> np.ndarray:
    """The faces of the slices' slabs, which meet halfway. The outer two reach half a slice."""
    middles = (slices_mm[1:] + slices_mm[:-1]) / 2
    return np.concatenate([[2 * slices_mm[0] - middles[0]], middles, [2 * slices_mm[-1] - middles[-1]]])


def nearest_slice(slices_mm: np.ndarray, z_mm: np.ndarray) -> np.ndarray:
    return np.searchsorted((slices_mm[1:] + slices_mm[:-1]) / 2, z_mm)


def extended(slices_mm: np.ndarray, lowest_mm: float, highest_mm: float) -> np.ndarray:
    """The slices, continued at the spacing of each end until they pass both heights."""
    below, above = slices_mm[1] - slices_mm[0], slices_mm[-1] - slices_mm[-2]
    return np.concatenate(
        [
            slices_mm[0] - below * np.arange(np.ceil((slices_mm[0] - lowest_mm) / below), 0, -1),
            slices_mm,
            slices_mm[-1] + above * np.arange(1, np.ceil((highest_mm - slices_mm[-1]) / above) + 1),
        ]
    )


def scan_slices(name: str, planes_mm: np.ndarray, known_slices_mm: np.ndarray | None) -> np.ndarray:
    """The slices that a structure with these planes was drawn on, those without any contour included."""
    slices = planes_mm
    if known_slices_mm is not None:
        slices, _ = group_planes(np.concatenate([known_slices_mm, planes_mm]))
    if not _gives_thickness(slices):
        raise InputError(
            f"The thickness of {name} is unknown: nothing is contoured on two neighbouring slices.",
            "Export the structure set with the body outline, or with another structure of several slices.",
        )
    return _with_undrawn_slices(slices.tobytes())


def _gives_thickness(planes_mm: np.ndarray) -> bool:
    return len(planes_mm) > 2 or (len(planes_mm) == 2 and planes_mm[1] - planes_mm[0] <= THICKEST_SLICE_MM)


@dataclass(frozen=True, eq=False)
class Stack:
    """The planes of one structure, and a rough measure of its size."""

    heights_mm: np.ndarray  # of its contours, in any order
    section_mm2: float  # of the box round one of its larger contours

    @cached_property
    def planes_mm(self) -> np.ndarray:
        return group_planes(self.heights_mm)[0]

    @cached_property
    def extent_mm(self) -> tuple[float, float]:
        return float(self.heights_mm.min()), float(self.heights_mm.max())

    @cached_property
    def size_mm3(self) -> float:
        return self.section_mm2 * (self.extent_mm[1] - self.extent_mm[0])

    @cached_property
    def least_step_mm(self) -> float:
        return float(np.diff(self.planes_mm).min(initial=np.inf))

    def surrounds(self, other: "Stack") -> bool:
        """Whether it is the larger, and is drawn over the other's whole height."""
        below_mm, above_mm = self.extent_mm[0] - other.extent_mm[0], other.extent_mm[1] - self.extent_mm[1]
        return self.size_mm3 > other.size_mm3 and max(below_mm, above_mm) <= SAME_PLANE_MM

    @cached_property
    def slices_mm(self) -> np.ndarray:
        """Its planes and the slices that it evidently skips; empty if it has too few planes to tell."""
        if not _gives_thickness(self.planes_mm):
            return np.empty(0)
        return _with_undrawn_slices(self.planes_mm.tobytes())


def scan_of(own: Stack, others: Sequence[Stack]) -> np.ndarray | None:
    """The slices of the scan that a structure was drawn on, or None if only its own planes show them.

    They are those of the largest other structure whose slices include its planes: usually the body. Pooling
    every structure's planes would let one that is drawn on finer or offset planes thin all the others.
    """
    planes_mm = own.planes_mm
    if own.least_step_mm <= THICKEST_USUAL_SLICE_MM:
        others = [other for other in others if other.surrounds(own)]
    for other in largest_first(others):
        slices_mm = extended(other.slices_mm, planes_mm[0] - SAME_PLANE_MM, planes_mm[-1] + SAME_PLANE_MM)
        if np.abs(slices_mm[nearest_slice(slices_mm, planes_mm)] - planes_mm).max() <= SAME_PLANE_MM:
            return slices_mm
    if len(own.slices_mm) or not others:
        return None
    for other in largest_first(others):
        spacing_mm = np.median(np.diff(other.slices_mm))
        return (planes_mm[:, None] + spacing_mm * np.arange(-1, 2)).ravel()
    return np.concatenate([other.planes_mm for other in others])


def largest_first(stacks: Sequence[Stack]) -> Iterator[Stack]:
    """Those that show a slice spacing, by size. One that is sparser than any scan comes last."""
    by_size = sorted(stacks, key=lambda stack: -stack.size_mm3)
    yield from (each for each in by_size if each.least_step_mm <= THICKEST_SLICE_MM)
    yield from (each for each in by_size if each.least_step_mm > THICKEST_SLICE_MM and len(each.slices_mm))


@lru_cache(maxsize=8)  # Every structure of a set asks the same question.
def _with_undrawn_slices(packed_slices: bytes) -> np.ndarray:
    """The slices, with those added that a gap skips. A change of slice spacing is no gap."""
    slices = np.frombuffer(packed_slices)
    steps = np.diff(slices)
    below, above = _spacing_around(steps)
    spacing = np.maximum(below, above)
    multiple = steps / spacing
    skips_whole_slices = np.abs(multiple - np.round(multiple)) < 0.05
    is_gap = (multiple > 1.75) & (skips_whole_slices | (steps > THICKEST_USUAL_SLICE_MM))
    parts = [slices]
    for gap in np.flatnonzero(is_gap):
        first, last = slices[gap] + below[gap], slices[gap + 1] - above[gap]
        count = round((last - first) / spacing[gap]) + 1
        parts.append(np.linspace(first, last, count) if count > 1 else np.array([(first + last) / 2]))
    return np.sort(np.concatenate(parts))


def _spacing_around(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest slice spacing below and above each step. A spacing is a step that repeats."""
    run = np.cumsum(np.abs(np.diff(steps, prepend=steps[0])) > SAME_PLANE_MM)
    repeats = np.bincount(run)[run]
    is_spacing = ((repeats >= 2) & (steps <= THICKEST_USUAL_SLICE_MM)) | (
        (repeats >= 3) & (steps <= THICKEST_SLICE_MM)
    )
    if not is_spacing.any():
        is_spacing, is_usual = steps <= 1.75 * steps.min(), steps <= THICKEST_USUAL_SLICE_MM
        # Where the least step is the exception, the slices are uneven.
        if 2 * is_spacing.sum() < is_usual.sum():
            is_spacing = is_usual
    known = np.flatnonzero(is_spacing)
    every = np.arange(len(steps))
    before = np.maximum(np.searchsorted(known, every, side="right") - 1, 0)
    after = np.minimum(np.searchsorted(known, every), len(known) - 1)
    return steps[known[before]], steps[known[after]]
