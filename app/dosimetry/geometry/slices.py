"""From the heights of contours to the slices of the scan, and the slab that each slice stands for."""

from functools import lru_cache

import numpy as np

from app.errors import InputError

# Exports round and jitter z by up to 0.01 mm; the finest real slices are 0.1 mm apart.
SAME_PLANE_MM = 0.05
THICKEST_USUAL_SLICE_MM = 5.1
THICKEST_SLICE_MM = 10.1


def group_planes(z_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct planes, ascending, and the plane that each height belongs to."""
    order = z_mm.argsort(kind="stable")
    ascending = z_mm[order]
    is_boundary = np.ones(len(z_mm) + 1, bool)
    is_boundary[1:-1] = ascending[1:] - ascending[:-1] > SAME_PLANE_MM
    first = is_boundary.nonzero()[0]
    plane = np.empty(len(z_mm), np.intp)
    plane[order] = is_boundary[:-1].cumsum() - 1
    return ascending[(first[:-1] + first[1:]) // 2], plane


def slab_edges(slices_mm: np.ndarray) -> np.ndarray:
    """Slabs meet halfway between slices, and the outer two reach half a slice."""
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


def scan_slices(name: str, planes_mm: np.ndarray, set_slices_mm: np.ndarray | None) -> np.ndarray:
    """The slices that a structure with these planes was drawn on, those without any contour included."""
    slices = planes_mm
    if set_slices_mm is not None and len(set_slices_mm):
        shared, _ = group_planes(np.concatenate([np.asarray(set_slices_mm, float), planes_mm]))
        if not _has_slices_of_its_own(planes_mm, shared):
            slices = shared
    if len(slices) < 2 or (len(slices) == 2 and slices[1] - slices[0] > THICKEST_SLICE_MM):
        raise InputError(
            f"The thickness of {name} is unknown: nothing is contoured on two neighbouring slices.",
            "Export the structure set with the body outline, or with another structure of several slices.",
        )
    return _with_undrawn_slices(slices.tobytes())


def _has_slices_of_its_own(planes_mm: np.ndarray, shared_mm: np.ndarray) -> bool:
    """Whether other structures' planes fall irregularly between this one's, as those of another scan do."""
    if len(planes_mm) < 3:
        return False
    at = nearest_slice(shared_mm, planes_mm)
    if at[-1] - at[0] < len(at):
        return False
    steps = np.diff(planes_mm)
    spacing = steps.min()
    is_single_step = steps < spacing + SAME_PLANE_MM
    if spacing > THICKEST_USUAL_SLICE_MM or is_single_step.mean() <= 0.5:
        return False
    if (np.diff(at)[is_single_step] == 1).all():
        return False
    return bool(np.ptp(np.diff(shared_mm[at[0] : at[-1] + 1])) > SAME_PLANE_MM)


@lru_cache(maxsize=8)  # Every structure of a set asks the same question.
def _with_undrawn_slices(packed_slices: bytes) -> np.ndarray:
    """Tell gaps from changes of slice spacing, and put slices into the gaps so that no slab bridges one."""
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
        if (
            2 * is_spacing.sum() < is_usual.sum()
        ):  # The least step is the exception, so the slices are uneven.
            is_spacing = is_usual
    known = np.flatnonzero(is_spacing)
    every = np.arange(len(steps))
    before = np.maximum(np.searchsorted(known, every, side="right") - 1, 0)
    after = np.minimum(np.searchsorted(known, every), len(known) - 1)
    return steps[known[before]], steps[known[after]]
