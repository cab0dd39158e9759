"""The sum of several plans' doses, as physical dose or converted plan by plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.radiobiology import Conversion


class Course(NamedTuple):
    """One plan's dose, and its fractions if the sum is converted."""

    dose: DoseGrid
    fractions: int | None


@dataclass(frozen=True, eq=False, repr=False)
class DoseSum(DoseGrid):
    """A sum that is known only where every plan's grid reaches. Its voxels are the first plan's, or NaN.

    Each point's dose is interpolated in the plans' own grids, so nothing is blurred by resampling.
    """

    courses: Sequence[Course] = ()
    conversion: Conversion | None = None

    @classmethod
    def of(cls, courses: Sequence[Course], conversion: Conversion | None = None) -> "DoseSum":
        first = courses[0].dose
        effective = conversion is not None or any(course.dose.effective for course in courses)
        total = cls(
            first.values_gy, first.origin_mm, first.axes, first.offsets_mm, effective, courses, conversion
        )
        return replace(total, values_gy=total._at_voxels_of(first))

    @cached_property
    def max_gy(self) -> float:
        return float(np.fmax.reduce(self.values_gy, axis=None, initial=0))

    def nearest(self, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total_gy, covered = np.zeros(len(points_mm), np.float32), np.ones(len(points_mm), bool)
        for dose, fractions in self.courses:
            dose_gy, is_known = dose.nearest(points_mm)
            total_gy += self.conversion.converted_gy(dose_gy, fractions or 0) if self.conversion else dose_gy
            covered &= is_known
        return total_gy, covered

    def voxels_above(self, dose_gy: float, box_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of every plan's grid, since a hot spot can peak at a voxel of any."""
        found = [grid.voxels_above(dose_gy, box_mm) for grid in self._on_each_grid]
        centres_mm, doses_gy = map(np.concatenate, zip(*found, strict=True))
        return centres_mm, doses_gy

    @cached_property
    def _on_each_grid(self) -> list[DoseGrid]:
        first, *others = (course.dose for course in self.courses)
        return [
            replace(first, values_gy=self.values_gy),
            *(
                replace(grid, values_gy=self._at_voxels_of(grid))
                for grid in others
                if not grid.same_grid(first)
            ),
        ]

    def _at_voxels_of(self, grid: DoseGrid) -> np.ndarray:
        values_gy = np.empty_like(grid.values_gy)
        first_mm = grid.centres_mm(np.arange(values_gy[0].size))
        for frame_gy, offset_mm in zip(values_gy, grid.offsets_mm[2], strict=True):
            frame_gy.flat = self.at(first_mm + offset_mm * grid.axes[2])
        return values_gy
