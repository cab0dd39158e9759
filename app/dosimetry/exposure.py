"""The doses in a structure: an even sample, finer samples round its hottest part, and its two extremes."""

from typing import NamedTuple

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.sampling import corners_mm, sample, sample_box
from app.dosimetry.structure import Structure

# One sample for each dose voxel, within these limits.
FEWEST_SAMPLES, MOST_SAMPLES = 6_000, 40_000
# D0.03cc rests on 30 samples of this size.
_FINE_ENOUGH_CC = 0.001
_HOTTEST = 32
_MOST_PASSES = 3
_MOST_CORNERS = 1_500


class Exposure(NamedTuple):
    dose_gy: np.ndarray  # outside the grid, that of the nearest place inside it
    covered: np.ndarray
    weights_cc: np.ndarray
    extremes_gy: np.ndarray  # doses that occur in the structure, and may lie beyond those of the samples


def expose(structure: Structure, dose: DoseGrid) -> Exposure:
    count = int(min(max(structure.volume_cc / dose.voxel_cc, FEWEST_SAMPLES), MOST_SAMPLES))
    points_mm, weights_cc = sample(structure, count)
    dose_gy, covered = dose.nearest(points_mm)
    each_cc = structure.volume_cc / count
    settled: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    hottest = _hottest(dose_gy)
    box_mm = _box_round(points_mm[hottest], each_cc)
    # A hot spot can hide between samples that are larger than the voxels, but not between the voxels.
    search_mm = structure.bounds_mm if each_cc > dose.voxel_cc / 4 else box_mm
    voxels_mm, voxels_gy = _voxels_inside(structure, dose, search_mm, dose_gy[hottest].min())
    peaks_mm = voxels_mm[_hottest(voxels_gy)]

    for _ in range(_MOST_PASSES):
        if each_cc <= 1.5 * _FINE_ENOUGH_CC:
            break
        box_mm = _box_round(
            np.concatenate([points_mm[hottest], peaks_mm]), each_cc, box_mm if settled else None
        )
        in_box = ((box_mm[0, :, None] <= points_mm.T) & (box_mm[1, :, None] > points_mm.T)).all(axis=0)
        box_cc = weights_cc[in_box].sum()
        finer_cc = max(box_cc / count, min(_FINE_ENOUGH_CC, each_cc / 4))
        if finer_cc > each_cc / 2:
            break
        finer = sample_box(structure, box_mm, box_cc, int(box_cc / finer_cc) + 1)
        if not len(finer.weights_cc):
            break
        # The finer samples know the box's volume better, so the others make up the difference.
        rest = ~in_box
        rest_cc = weights_cc[rest]
        rest_cc *= max(1 + (box_cc - finer.weights_cc.sum()) / rest_cc.sum(), 0)
        settled.append((dose_gy[rest], covered[rest], rest_cc))
        (points_mm, weights_cc), each_cc = finer, finer_cc
        dose_gy, covered = dose.nearest(points_mm)
        hottest = _hottest(dose_gy)

    corner_gy, is_known = dose.nearest(corners_mm(structure, _MOST_CORNERS, box_mm))
    dose_gy, covered, weights_cc = map(
        np.concatenate, zip(*settled, (dose_gy, covered, weights_cc), strict=True)
    )
    return Exposure(dose_gy, covered, weights_cc, np.concatenate([corner_gy[is_known], voxels_gy]))


def _hottest(dose_gy: np.ndarray, count: int = _HOTTEST) -> np.ndarray:
    return np.argpartition(dose_gy, -count)[-count:] if len(dose_gy) > count else np.arange(len(dose_gy))


def _box_round(points_mm: np.ndarray, each_cc: float, within_mm: np.ndarray | None = None) -> np.ndarray:
    spacing_mm = 10 * each_cc ** (1 / 3)
    box_mm = np.array([points_mm.min(axis=0) - spacing_mm, points_mm.max(axis=0) + spacing_mm])
    return box_mm if within_mm is None else box_mm.clip(*within_mm)


def _voxels_inside(
    structure: Structure, dose: DoseGrid, box_mm: np.ndarray, above_gy: float
) -> tuple[np.ndarray, np.ndarray]:
    """The centres and doses of the structure's hot voxels in a box."""
    centres_mm, dose_gy = dose.voxels_above(above_gy, box_mm)
    inside = structure.contains(centres_mm)
    return centres_mm[inside], dose_gy[inside]
