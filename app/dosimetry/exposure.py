"""The doses in a structure: an even sample, finer samples round its hottest part, and its two extremes."""

from typing import NamedTuple

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.extremes import surface_doses
from app.dosimetry.geometry.sampling import sample, sample_box
from app.dosimetry.geometry.structure import Structure

# One sample for each dose voxel, within these limits. Below a few cc, fewer are as close together.
FEWEST_SAMPLES, MOST_SAMPLES = 6_000, 40_000
_SMALL_CC, _FEWEST_IF_SMALL = 3.0, 2_000
# Sampling gets finer until the doses that rank round D0.03cc agree to this share, or it rests on 100 samples.
_HOT_SPOT_CC, _AGREEMENT, _FINEST_CC = 0.03, 0.01, 0.0003
_MOST_PASSES = 4
_HOTTEST = 32
_MOST_BOXES = 12


class Exposure(NamedTuple):
    """Weighted dose samples that fill a structure."""

    dose_gy: np.ndarray  # outside the grid, that of the nearest place inside it
    covered: np.ndarray
    weights_cc: np.ndarray
    extremes_gy: np.ndarray  # doses that occur in the structure, and may lie beyond those of the samples


def expose(structure: Structure, dose: DoseGrid) -> Exposure:
    """Sample the dose in a structure, refining round its hot spots until D0.03cc is steady."""
    fewest = max(FEWEST_SAMPLES * min(structure.volume_cc / _SMALL_CC, 1) ** 0.5, _FEWEST_IF_SMALL)
    count = int(min(max(structure.volume_cc / dose.voxel_cc, fewest), MOST_SAMPLES))
    each_cc = structure.volume_cc / count
    points_mm, weights_cc = sample(structure, count)
    dose_gy, covered = dose.nearest(points_mm)
    hottest = _hottest(dose_gy, each_cc)

    box_mm = _box_round(points_mm[hottest], each_cc)
    surface_gy, is_known = surface_doses(structure, dose, box_mm)
    extremes_gy = surface_gy[is_known]
    coldest = dose_gy.argmin()
    if dose_gy[coldest] < extremes_gy.min(initial=np.inf):
        cold_mm, cold_gy = dose.voxels_below(
            dose_gy[coldest], _box_round(points_mm[[coldest]], 8 * max(each_cc, dose.voxel_cc))
        )
        extremes_gy = np.concatenate([extremes_gy, cold_gy[structure.contains(cold_mm)]])
    if each_cc > dose.voxel_cc / 4:
        # A hot spot can hide between samples this large, but not between the voxels.
        voxels_mm, voxels_gy = dose.voxels_above(dose_gy[hottest[-1]], structure.bounds_mm)
    else:
        voxels_mm, voxels_gy = dose.voxels_above(extremes_gy.max(initial=dose_gy[hottest[0]]), box_mm)
    if len(voxels_gy):
        inside = structure.contains(voxels_mm)
        voxels_mm, voxels_gy = voxels_mm[inside], voxels_gy[inside]
        extremes_gy = np.concatenate([extremes_gy, voxels_gy])

    settled: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    boxes_mm = [np.array([[-np.inf] * 3, [np.inf] * 3])]
    while len(settled) < _MOST_PASSES and _is_uncertain(dose_gy[hottest], extremes_gy, each_cc):
        least_gy = dose_gy[hottest[-1]]
        hot_mm = np.concatenate([points_mm[dose_gy > least_gy], voxels_mm[voxels_gy > least_gy]])
        most = max(_MOST_BOXES // len(boxes_mm), 1)
        boxes_mm = [
            box_mm.clip(*outer_mm)
            for outer_mm in boxes_mm
            for box_mm in _boxes_round(hot_mm[_within(hot_mm, outer_mm)], each_cc, most)
        ]
        if not boxes_mm:
            break
        within = np.array([_within(points_mm, box_mm) for box_mm in boxes_mm])
        boxes_cc = np.maximum(within @ weights_cc, each_cc)
        each_cc = min(max(boxes_cc.sum() / FEWEST_SAMPLES, each_cc / 30), each_cc / 4)
        if boxes_cc.sum() / each_cc > 4 * MOST_SAMPLES:
            break
        finer = [
            sample_box(structure, box_mm, box_cc, int(box_cc / each_cc))
            for box_mm, box_cc in zip(boxes_mm, boxes_cc, strict=True)
        ]
        finer_mm, finer_cc = map(np.concatenate, zip(*finer, strict=True))
        if not len(finer_cc):
            break
        # The finer samples know the boxes' volume better, so the others make up the difference.
        rest = ~within.any(axis=0)
        rest_cc = weights_cc[rest]
        rest_cc *= max(weights_cc.sum() - finer_cc.sum(), 0) / (rest_cc.sum() or 1)
        settled.append((dose_gy[rest], covered[rest], rest_cc))
        points_mm, weights_cc = finer_mm, finer_cc
        dose_gy, covered = dose.nearest(points_mm)
        hottest = _hottest(dose_gy, each_cc)

    if not is_known.all():
        # A tip that leaves the grid between the samples has next to no volume, but its dose is still unknown.
        settled.append(
            (surface_gy[~is_known].max(keepdims=True), np.zeros(1, bool), np.full(1, each_cc / 100))
        )
    parts = zip(*settled, (dose_gy, covered, weights_cc), strict=True)
    dose_gy, covered, weights_cc = map(np.concatenate, parts)
    return Exposure(dose_gy, covered, weights_cc, extremes_gy)


def _hottest(dose_gy: np.ndarray, each_cc: float) -> np.ndarray:
    """The hottest samples, hottest first: enough to hold the hot spot twice over, where that is in doubt."""
    count = min(max(_HOTTEST, int(2 * _HOT_SPOT_CC / max(each_cc, _FINEST_CC))), len(dose_gy))
    found = dose_gy.argpartition(-count)[-count:]
    return found[dose_gy[found].argsort()[::-1]]


def _is_uncertain(hottest_gy: np.ndarray, extremes_gy: np.ndarray, each_cc: float) -> bool:
    if each_cc <= _FINEST_CC:
        return False
    rank = _HOT_SPOT_CC / each_cc
    # Even samples count a volume better than random ones, whose count would vary by its square root.
    first, last = int(rank - rank**0.5), max(int(rank + rank**0.5), 6)
    high_gy = (
        hottest_gy[min(first, len(hottest_gy) - 1)] if first > 0 else extremes_gy.max(initial=hottest_gy[0])
    )
    return bool(high_gy - hottest_gy[min(last, len(hottest_gy) - 1)] > _AGREEMENT * high_gy)


def _box_round(points_mm: np.ndarray, each_cc: float) -> np.ndarray:
    spacing_mm = 10 * each_cc ** (1 / 3)
    return np.array([points_mm.min(axis=0) - spacing_mm, points_mm.max(axis=0) + spacing_mm])


def _boxes_round(points_mm: np.ndarray, each_cc: float, most: int) -> list[np.ndarray]:
    """Disjoint boxes round the points. Distant spots get one each, as one for all is too big to refine."""
    groups = [points_mm] if len(points_mm) else []
    boxes_mm: list[np.ndarray] = []
    while groups:
        group = groups.pop(0)
        box_mm = _box_round(group, each_cc)
        is_big = (box_mm[1] - box_mm[0]).prod() / 1000 > each_cc * FEWEST_SAMPLES / 8
        if is_big and len(boxes_mm) + len(groups) + 2 <= most:
            ascending = np.sort(group, axis=0)
            gaps_mm = np.diff(ascending, axis=0)
            at, axis = np.unravel_index(gaps_mm.argmax(), gaps_mm.shape)
            if gaps_mm[at, axis] > 2 * (ascending[0, axis] - box_mm[0, axis]):
                is_first = group[:, axis] <= ascending[at, axis]
                groups += [group[is_first], group[~is_first]]
                continue
        boxes_mm.append(box_mm)
    return boxes_mm


def _within(points_mm: np.ndarray, box_mm: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce((box_mm[0, :, None] <= points_mm.T) & (box_mm[1, :, None] > points_mm.T))
