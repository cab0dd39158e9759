"""From contours to what the models take: where each part of an organ lies from the targets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy  # it loads each subpackage on first use, and a protocol check uses none
from pydantic import PositiveFloat, model_validator

from app.dosimetry.geometry.distances import signed_distance_mm
from app.dosimetry.geometry.sampling import Samples, sample
from app.dosimetry.geometry.structure import Structure
from app.toolkit.contract.frozen import Frozen
from app.toolkit.dose_prediction.curves import Floats
from app.toolkit.models.arrays import Array

POINT_COUNT = 512
RELATIONS = (
    "signed distance",
    "distance past the target's slices",
    "crossfire within 4 mm of the slice",
    "crossfire within 12 mm of the slice",
    "target within 10 mm",
    "target within 25 mm",
    "direction: sideways",
    "direction: posterior",
    "direction: superior",
)
# A point's relations to the target, its relations to the high-dose target, and its place in the organ.
POINT_VALUES = 2 * len(RELATIONS) + 3

# Counting noise in a ring stays near 0.0005 with this many samples.
_ORGAN_POINTS = 120_000
_ORGAN_CELLS, _MOST_GRID_CELLS = 11_000, 1_000_000
_CELL_SHAPE = np.array([1.2, 1.2, 1 / 1.2**2])  # thinner in z, where a target steps from slice to slice
_TARGET_POINTS = 1200
_STRATA = (32, 128, POINT_COUNT)
_GOLDEN = (5**0.5 - 1) / 2


class Geometry(Frozen):
    """How each of 512 points of the organ lies from the targets."""

    points: Array
    volumes_cc: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # target, high-dose target, organ

    @model_validator(mode="after")
    def _shape(self) -> Self:
        if self.points.shape != (POINT_COUNT, POINT_VALUES):
            raise ValueError(f"points must be {POINT_COUNT} × {POINT_VALUES} values")
        return self


@dataclass(frozen=True, eq=False)
class OrganAnatomy:
    """An organ and its targets, with their geometry measured on demand."""

    organ: Structure  # with the GTVs already taken away
    target: Structure
    high_target: Structure | None = None

    @cached_property
    def _samples(self) -> Samples:
        return sample(self.organ, _ORGAN_POINTS)

    @cached_property
    def _distance_mm(self) -> Floats:
        return _interpolated_distance_mm(self._samples.points_mm, self.organ.volume_cc, self.target)

    @cached_property
    def points_mm(self) -> Floats:
        """Points that stand for equal volumes, nearest first.

        They are spread evenly over what decides the dose: the distance, then how far past the target's
        slices, then the direction. That halves the noise in a DVH that is read off so few points.
        """
        points_mm, weights_cc, distance_mm = (each[::5] for each in (*self._samples, self._distance_mm))
        x_mm, y_mm, _ = (points_mm - self.target.centroid_mm).T
        keys = distance_mm, _past_slices_mm(points_mm, self.target), np.arctan2(y_mm, x_mm)
        stratum = np.zeros(len(points_mm), dtype=int)
        for key, strata in zip(keys, _STRATA, strict=True):
            order = np.lexsort([key, stratum])
            so_far = np.cumsum(weights_cc[order]) / weights_cc.sum()
            stratum[order] = np.minimum(so_far * strata, strata - 1)
        places = (np.arange(POINT_COUNT) + np.arange(1, POINT_COUNT + 1) * _GOLDEN % 1) / POINT_COUNT
        return points_mm[order[np.searchsorted(so_far, places)]]

    @cached_property
    def geometry(self) -> Geometry:
        points_mm, high = self.points_mm, self.high_target
        to_target = _relation(points_mm, self.target)
        to_high = _relation(points_mm, high) if high else to_target
        points = np.hstack([to_target, to_high, (points_mm - self.organ.centroid_mm) / 20])
        return Geometry(
            points=Array.of(points, "<f4"),
            volumes_cc=(self.target.volume_cc, (high or self.target).volume_cc, self.organ.volume_cc),
        )


def _interpolated_distance_mm(points_mm: Floats, volume_cc: float, target: Structure) -> Floats:
    """Each point's signed distance to the target, interpolated from a grid, since exact ones are slow."""
    low_mm, span_mm = points_mm.min(axis=0), np.ptp(points_mm, axis=0)
    step_mm = _CELL_SHAPE * np.cbrt(
        max(1000 * volume_cc / _ORGAN_CELLS, (span_mm + 10).prod() / _MOST_GRID_CELLS)
    )
    place = ((points_mm - low_mm) / step_mm).T + 1
    needed = np.zeros((span_mm / step_mm).astype(int) + 4, dtype=bool)
    needed[tuple(place.astype(np.intp))] = True
    for axis in range(3):
        needed |= np.roll(needed, 1, axis)
    needed = scipy.ndimage.binary_dilation(needed)
    grid_mm = np.zeros(needed.shape)
    grid_mm[needed] = signed_distance_mm(low_mm + (np.argwhere(needed) - 1) * step_mm, target)
    # Straight lines between nodes overstate a curved field by a twelfth of its second differences.
    return scipy.ndimage.map_coordinates(grid_mm - scipy.ndimage.laplace(grid_mm) / 12, place, order=1)


def _past_slices_mm(points_mm: Floats, target: Structure) -> Floats:
    """Each point's distance along z from the target's slices, negative within them."""
    lower_mm, upper_mm = target.runs_mm.T
    return np.maximum(lower_mm - points_mm[:, 2:], points_mm[:, 2:] - upper_mm).min(axis=1)


def _relation(points_mm: Floats, target: Structure) -> Floats:
    """Nine numbers for each point, in the order of RELATIONS."""
    target_mm, weights_cc = (part.astype(np.float32) for part in sample(target, _TARGET_POINTS))
    x, y, z = points_mm.T.astype(np.float32)[:, :, None] - target_mm.T[:, None, :]
    in_plane, along = x**2 + y**2, z**2
    squared = in_plane + along

    def gaussian(squared_mm: Floats, width_mm: float) -> Floats:
        return np.exp(np.maximum(squared_mm / (-2 * width_mm**2), -40))

    # Coplanar beams that cross a piece of the target thin out as 1/r within its slice.
    fan = 1 / np.sqrt(in_plane + 100)
    crossfire = [np.sqrt((gaussian(along, mm) * fan) @ weights_cc / mm) for mm in (4, 12)]
    around = [
        np.sqrt(gaussian(squared, mm) @ weights_cc * 1000 / (2 * np.pi * mm**2) ** 1.5) for mm in (10, 25)
    ]
    pull = weights_cc / (squared + 25) ** 2
    pull /= pull.sum(axis=1, keepdims=True) * np.sqrt(squared + 1)
    sideways, backward, upward = ((pull * axis).sum(axis=1) for axis in (x, y, z))
    # Dose changes fastest at the target's edge, so distances are stretched there.
    distances = np.arcsinh(
        np.array([signed_distance_mm(points_mm, target), _past_slices_mm(points_mm, target)]) / 4
    )
    return np.column_stack([*distances, *crossfire, *around, np.abs(sideways), backward, upward])
