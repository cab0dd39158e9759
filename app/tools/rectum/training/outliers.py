"""Patients whose shapes are so far from the rest of a cohort that they would spoil its model."""

from collections.abc import Sequence

import numpy as np

from app.tools.rectum.method.applicability import REFUSED_FROM_MM, REFUSED_VOLUME_FACTOR
from app.tools.rectum.method.prior import caudal_anchor
from app.tools.rectum.method.surface import as_shape, median_mm, volume_cc
from app.tools.rectum.schemas import ShapeRow
from app.tools.rectum.training.rows import vectors_of

_USUAL_DISTANCES = 4


def set_apart(rows: Sequence[ShapeRow]) -> tuple[list[ShapeRow], list[ShapeRow]]:
    """The usual patients, and those with any scan far from them. Medians judge, which outliers can't move."""
    typical = np.median([row.shapes.values()[0].ravel() for row in rows], axis=0)
    typical_cc = np.median([row.planning_cc for row in rows])
    distances_mm, factors = [], []
    for scans in map(vectors_of, rows):
        offsets = scans - typical
        distances_mm.append([median_mm(each) for each in offsets - caudal_anchor().of(offsets)])
        ratios = [volume_cc(as_shape(each)) / typical_cc for each in scans]
        factors.append(max(*ratios, 1 / min(ratios)))
    limit_mm = max(REFUSED_FROM_MM, _USUAL_DISTANCES * np.median(np.concatenate(distances_mm)))
    usual: list[ShapeRow] = []
    far: list[ShapeRow] = []
    for row, own_mm, factor in zip(rows, distances_mm, factors, strict=True):
        (far if max(own_mm) > limit_mm or factor > REFUSED_VOLUME_FACTOR else usual).append(row)
    return usual, far
