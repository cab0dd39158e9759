"""Weighted points that fill a structure evenly, the same ones every time.

Points lie on scanlines that end exactly at the outline. The lines of each slab, the points of each line and their
heights in the slab are staggered by irrational steps, so that no direction of dose gradient meets rows of points.
"""

from typing import NamedTuple

import numpy as np

from app.dosimetry.outlines import ranks
from app.dosimetry.structure import Structure

DEFAULT_COUNT = 30_000
_GOLDEN = (5**0.5 - 1) / 2
_SILVER = 2**0.5 - 1
# A line has one y but many x and z, so lines lie closer together than the points on them.
_POINT_TO_LINE_SPACING = 2.0


class Samples(NamedTuple):
    points_mm: np.ndarray
    weights_cc: np.ndarray


def sample(structure: Structure, count: int = DEFAULT_COUNT) -> Samples:
    """About `count` points, whose weights add up to the volume."""
    if structure.is_empty:
        return Samples(np.empty((0, 3)), np.empty(0))
    boxes_mm = structure.outlines.boxes_mm
    (points_mm, weights_cc), slab = sample_windows(structure, boxes_mm, structure.volume_cc / count, count)
    sampled_cc = np.bincount(slab, weights_cc, len(structure.z_mm))
    weights_cc *= (structure.slab_volumes_cc / np.maximum(sampled_cc, 1e-300))[slab]
    return Samples(points_mm, weights_cc * (structure.volume_cc / weights_cc.sum()))


def sample_windows(
    structure: Structure, windows_mm: np.ndarray, each_cc: float, most_lines: int
) -> tuple[Samples, np.ndarray]:
    """Points of about `each_cc` inside a rectangle of each slab, and the slab of each.

    `windows_mm` has the rows of `Outlines.boxes_mm`. A slab whose window has no height is left out.
    """
    left, front, right, back = windows_mm
    thickness_mm = structure.upper_mm - structure.lower_mm
    height_mm = np.maximum(back - front, 0)
    each_mm2 = each_cc * 1000 / thickness_mm
    lines = height_mm / np.sqrt(each_mm2 / _POINT_TO_LINE_SPACING)
    lines *= min(1, most_lines / max(lines.sum(), 1))
    line_counts = np.where(height_mm > 0, np.maximum(np.ceil(lines), 3), 0).astype(np.intp)
    line_mm = height_mm / np.maximum(line_counts, 1)

    line_slab = np.repeat(np.arange(len(line_counts)), line_counts)
    y_mm = (
        front[line_slab]
        + (ranks(line_counts) + _stagger(len(lines), _GOLDEN)[line_slab]) * line_mm[line_slab]
    )
    line, start_mm, stop_mm = structure.outlines.spans(line_slab, y_mm)
    slab = line_slab[line]
    start_mm = np.maximum(start_mm, left[slab])
    length_mm = np.maximum(np.minimum(stop_mm, right[slab]) - start_mm, 0)

    counts = np.ceil(length_mm * (line_mm / each_mm2)[slab]).astype(np.intp)
    step_mm = length_mm / np.maximum(counts, 1)
    first_mm = start_mm + (_stagger(len(counts), _SILVER) - (np.cumsum(counts) - counts)) * step_mm
    total = counts.sum()
    points_mm = np.empty((3, total))
    points_mm[0] = np.repeat(first_mm, counts) + np.arange(total) * np.repeat(step_mm, counts)
    points_mm[1] = np.repeat(y_mm[line], counts)
    point_slab = np.repeat(slab, counts)
    points_mm[2] = structure.lower_mm[point_slab] + _stagger(total, _GOLDEN) * thickness_mm[point_slab]
    weights_cc = np.repeat(step_mm * (line_mm * thickness_mm / 1000)[slab], counts)
    return Samples(points_mm.T, weights_cc), point_slab


def _stagger(count: int, step: float) -> np.ndarray:
    turns = np.arange(count, dtype=float) * step + 0.5
    return turns - np.floor(turns)
