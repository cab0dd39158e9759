"""Everything that is worked out for one patient, from which the result, the pictures and the export come."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from contourpy import contour_generator

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.slices import extended
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError
from app.tools.rectum.method.estimation import Estimate
from app.tools.rectum.method.scans import Series
from app.tools.rectum.method.surface import Indices, Lattice, as_shape, bounds_mm, spread_mm, to_contours
from app.tools.rectum.paper import Floats
from app.tools.rectum.schemas import MEAN_NAME

DAYS_SAMPLED = 300
COURSES_SAMPLED = 200
_SPECK_POINTS = 10


@dataclass(frozen=True)
class Coverage:
    """How often the rectum occupies each voxel."""

    lattice: Lattice
    hits: Floats  # [z, y, x]: how many of the shapes occupy it
    shapes: int

    @classmethod
    def of(cls, lattice: Lattice, voxels: list[Indices]) -> Self:
        """The coverage of some shapes, given as their voxels."""
        hits = np.zeros(lattice.size, np.int16)
        for each in voxels:
            hits[each] += 1
        return cls(lattice, hits.reshape(lattice.counts), len(voxels))

    @property
    def probability(self) -> Floats:
        return self.hits / self.shapes

    def outlines(self, view: str, position_mm: float, level: float) -> list[Floats]:
        """The closed outlines of the places with at least this probability: (x, y) if axial, else (y, z)."""
        x_mm, y_mm, z_mm = self.lattice.x_mm, self.lattice.y_mm, self.lattice.z_mm
        if view == "axial":
            axes_mm, hits = (x_mm, y_mm), _between(self.hits, z_mm, position_mm)
        else:
            axes_mm, hits = (y_mm, z_mm), _between(np.moveaxis(self.hits, 2, 0), x_mm, position_mm)
        plane = hits / self.shapes
        if plane.max() < level:
            return []
        # Probabilities are ratios of counts, and a level equal to one would run along its plateau.
        lines = contour_generator(*axes_mm, plane).lines(level - 1e-4)
        return [np.asarray(line)[:-1] for line in lines if len(line) > _SPECK_POINTS]


@dataclass(frozen=True)
class Treatment:
    dose: DoseGrid | None = None
    prescription_gy: float | None = None
    fractions: int | None = None


@dataclass(frozen=True)
class Samples:
    """Shapes drawn from an estimate. At about 30 MB, they are too large to keep with a case."""

    courses: Floats  # mean shapes that the course of treatment could have, one a row
    days: list[Indices]  # the voxels of shapes that one day could have
    stretch: float  # the estimate's


@dataclass(frozen=True)
class Forecast:
    """An estimate's mean shape and coverage, in the planning scan's frame."""

    series: Series
    treatment: Treatment
    mean: Structure
    coverage: Coverage
    doubt_mm: float  # the RMS uncertainty of the mean shape
    daily_mm: float  # the RMS motion from day to day

    def coverage_volume(self, coverage_pct: int) -> Structure:
        """Every point that the rectum occupies in at least this % of fractions."""
        slices_mm = extended(self.series.planning.rectum.slices_mm, *self.coverage.lattice.z_mm[[0, -1]])
        contours = [
            np.insert(outline, 2, z_mm, axis=1)
            for z_mm in slices_mm
            for outline in self.coverage.outlines("axial", z_mm, coverage_pct / 100)
        ]
        return Structure.from_contours(f"zRectum_Cov{coverage_pct:02}", contours, slices_mm)


def forecast(series: Series, found: Estimate, treatment: Treatment) -> tuple[Forecast, Samples]:
    """Sample shapes from an estimate, and draw its mean and its coverage on the planning scan."""
    days, courses = found.sample(DAYS_SAMPLED), found.sample(COURSES_SAMPLED, treatment.fractions or np.inf)
    lattice = Lattice.around(days.reshape(-1, 3), courses.reshape(-1, 3))
    voxels = lattice.voxels_of(days)
    mean = to_structure(MEAN_NAME, as_shape(found.mean), series)
    if mean.is_empty:
        cause = "The estimate has no volume, so this model doesn't describe this rectum."
        raise InputError(cause, "Check the structure and the model.")
    coverage = Coverage.of(lattice, voxels)
    worked = Forecast(series, treatment, mean, coverage, spread_mm(found.doubt), spread_mm(found.daily))
    return worked, Samples(courses, voxels, found.stretch)


def to_structure(name: str, shape: Floats, series: Series) -> Structure:
    """A shape as a structure on the planning scan's slices."""
    slices_mm = extended(series.planning.rectum.slices_mm, *bounds_mm(shape)[:, 2])
    return Structure.from_contours(name, to_contours(shape, slices_mm), slices_mm)


def _between(planes: Floats, positions_mm: Floats, position_mm: float) -> Floats:
    place = float(np.interp(position_mm, positions_mm, np.arange(len(positions_mm))))
    below = min(int(place), len(planes) - 2)
    return planes[below] + (place - below) * (planes[below + 1] - planes[below])
