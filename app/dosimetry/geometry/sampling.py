"""Weighted points that fill a structure evenly, the same ones every time.

Points lie on scanlines that end exactly at the outline. The lines of each slab, the points of each line and
their heights in the slab are staggered by irrational steps, so that no dose gradient meets rows of points.
"""

from typing import NamedTuple

import numpy as np

from app.dosimetry.geometry.outlines import ranks
from app.dosimetry.geometry.structure import Structure

DEFAULT_COUNT = 50_000
_GOLDEN = (5**0.5 - 1) / 2
# One over the plastic number, and its square, fill a square as evenly as the golden ratio fills a line.
_PLASTIC = 0.7548776662466927


class Samples(NamedTuple):
    points_mm: np.ndarray
    weights_cc: np.ndarray


def sample(structure: Structure, count: int = DEFAULT_COUNT) -> Samples:
    """About `count` points. The weights in each slab add up to its volume."""
    if structure.is_empty:
        return Samples(np.empty((0, 3)), np.empty(0))
    return sample_box(structure, None, structure.volume_cc, count)


def sample_box(structure: Structure, box_mm: np.ndarray | None, about_cc: float, count: int) -> Samples:
    """About `count` points in the part of a structure inside a (2, 3) box, which holds roughly `about_cc`."""
    front_mm, back_mm = structure.outlines.boxes_mm[1::2]
    lower_mm, upper_mm = structure.lower_mm, structure.upper_mm
    if box_mm is not None:
        front_mm, back_mm = np.maximum(front_mm, box_mm[0, 1]), np.minimum(back_mm, box_mm[1, 1])
        lower_mm, upper_mm = np.maximum(lower_mm, box_mm[0, 2]), np.minimum(upper_mm, box_mm[1, 2])
    thickness_mm = np.maximum(upper_mm - lower_mm, 0)
    line_slab, line_rank, y_mm, spacing_mm = _lines(
        front_mm, np.maximum(back_mm - front_mm, 0), thickness_mm, count
    )

    line, start_mm, stop_mm = structure.outlines.spans(line_slab, y_mm)
    if box_mm is not None:
        start_mm, stop_mm = np.maximum(start_mm, box_mm[0, 0]), np.minimum(stop_mm, box_mm[1, 0])
    kept = (stop_mm > start_mm).nonzero()[0]
    line, start_mm, length_mm = line[kept], start_mm[kept], (stop_mm - start_mm)[kept]
    slab, row = line_slab[line], line_rank[line].astype(float)
    span_cc = length_mm * (spacing_mm * thickness_mm / 1000)[slab]
    if box_mm is None:
        if not len(line):  # Specks, too far apart for a line to meet any.
            return _vertices(structure)
        span_cc *= structure.slab_volumes_cc[slab] / np.bincount(slab, span_cc)[slab]
        span_cc *= structure.volume_cc / span_cc.sum()

    per_cc = count / about_cc * _extra_for_small(np.bincount(slab, span_cc))
    counts = np.maximum(span_cc * per_cc[slab] + 0.5, 1).astype(np.intp)
    step_mm = length_mm / counts
    span = np.arange(len(counts)).repeat(counts)
    rank = np.arange(len(span), dtype=float) - (counts.cumsum() - counts).astype(float)[span]
    first_mm = start_mm + _fraction(row * _PLASTIC + slab * 2**0.5 + 0.5) * step_mm
    points_mm = np.empty((3, len(span)))
    np.add(first_mm[span], rank * step_mm[span], out=points_mm[0])
    points_mm[1] = y_mm[line][span]
    height = _fraction((row * _PLASTIC**2 + slab * 3**0.5 + 0.5)[span] + rank * _GOLDEN)
    height *= thickness_mm[slab][span]
    np.add(lower_mm[slab][span], height, out=points_mm[2])
    return Samples(points_mm.T, (span_cc / counts)[span])


def _lines(
    front_mm: np.ndarray, depth_mm: np.ndarray, thickness_mm: np.ndarray, points: int
) -> tuple[np.ndarray, ...]:
    """The slab of each line, its rank there and its y, and the spacing of each slab's lines."""
    # A line has many x and z but only one y, so even a few points need many lines.
    wanted = max(min(points / 2.5, 2500), points / 12)
    side_mm2 = depth_mm * thickness_mm
    side_mm2 *= _extra_for_small(side_mm2)
    counts = np.where(side_mm2 > 0, np.maximum(side_mm2 * (wanted / (side_mm2.sum() or 1)), 3), 0).astype(
        np.intp
    )
    spacing_mm = depth_mm / np.maximum(counts, 1)
    first_mm = front_mm + _fraction(np.arange(len(counts)) * _GOLDEN + 0.5) * spacing_mm
    slab = np.arange(len(counts)).repeat(counts)
    rank = ranks(counts)
    return slab, rank, first_mm[slab] + rank * spacing_mm[slab], spacing_mm


def _extra_for_small(sizes: np.ndarray) -> np.ndarray:
    """How much more densely to sample each slab. Small ones are the tips, where the dose is extreme."""
    usual = sizes.sum() / max(np.count_nonzero(sizes), 1)
    return np.maximum(0.7 * usual / np.maximum(sizes, 0.7 * usual / 8 or 1), 1)


def _vertices(structure: Structure) -> Samples:
    outlines = structure.outlines
    slab = outlines.vertex_plane
    weights_cc = (structure.slab_volumes_cc / np.bincount(slab))[slab]
    return Samples(np.column_stack([outlines.x_mm, outlines.y_mm, structure.z_mm[slab]]), weights_cc)


def _fraction(turns: np.ndarray) -> np.ndarray:
    return turns - np.floor(turns)
