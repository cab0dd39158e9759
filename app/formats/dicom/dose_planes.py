"""A dose that is stored as one plane a file, as older planning systems export it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.formats import limits
from app.formats.dicom.dose import DoseFile

# Fewer planes, or planes further apart, are single planes exported for measurement.
_FEWEST_PLANES = 3
_WIDEST_STEP_MM = 10.0
_EVEN = 1.5  # The widest step over the narrowest, past which a plane is taken to be missing.


class DosePlanes(DoseFile):
    """Single planes that make one volume. It has the name and the references of the lowest."""

    def __init__(self, planes: Sequence[DoseFile]) -> None:
        self.planes = sorted(planes, key=lambda plane: plane.placing.height_mm)
        vars(self).update(vars(self.planes[0]))
        self.is_plane = False
        self.shape = (len(planes), *self.shape[1:])
        limits.GRID_VOXELS.check(math.prod(self.shape), self.source.name)

    @property
    def parts(self) -> list[DoseFile]:
        return self.planes

    def check(self) -> None:
        for plane in self.planes:
            plane.check()

    def grid(self, times: float = 1.0) -> DoseGrid | None:
        heights_mm = np.array([plane.placing.height_mm for plane in self.planes])
        steps_mm = np.diff(heights_mm)
        if steps_mm.min() < 0.01:
            raise self.refusal("The dose is stored as one plane a file, and two planes are at one position.")
        if steps_mm.max() > min(_EVEN * steps_mm.min(), _WIDEST_STEP_MM):
            raise self.refusal(
                f"The dose is stored as one plane a file, and a gap of {steps_mm.max():.3g} mm between two "
                "planes shows that some are missing."
            )
        values_gy = np.concatenate([plane.values_gy(times) for plane in self.planes])
        return self.placed(values_gy, heights_mm - heights_mm[0])


def with_planes_joined(files: Iterable[DoseFile]) -> list[DoseFile]:
    """The doses, with each stack of single planes as one."""
    doses, stacks = [], defaultdict(list)
    for file in files:
        if file.is_plane:
            whose = file.plan_uids, file.fraction_group, file.beam_numbers, file.application_setups
            what = file.frame_of_reference, file.summation, file.dose_type, file.shape
            stacks[whose, what, file.placing.footprint].append(file)
        else:
            doses.append(file)
    for stack in stacks.values():
        for planes in _calculations(stack):
            doses += [DosePlanes(planes)] if len(planes) >= _FEWEST_PLANES else planes
    return doses


def _calculations(planes: list[DoseFile]) -> list[list[DoseFile]]:
    """The planes by series if positions repeat, since those are two calculations of one dose."""
    if len({round(plane.placing.height_mm, 2) for plane in planes}) == len(planes):
        return [planes]
    by_series = defaultdict(list)
    for plane in planes:
        by_series[plane.series_uid].append(plane)
    return list(by_series.values())
