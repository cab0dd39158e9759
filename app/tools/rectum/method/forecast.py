"""Everything that is worked out for one patient, from which the result, the pictures and the export come."""

from dataclasses import dataclass

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.slices import extended
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError
from app.tools.rectum.method.coverage import Coverage, voxels_of
from app.tools.rectum.method.scans import Series
from app.tools.rectum.method.surface import Floats, Indices, Lattice, as_shape, bounds_mm, to_contours
from app.tools.rectum.paper import Estimate
from app.tools.rectum.schemas import MEAN_NAME

DAYS_SAMPLED = 300
COURSES_SAMPLED = 200


@dataclass(frozen=True)
class Treatment:
    dose: DoseGrid | None
    prescription_gy: float | None
    fractions: int | None


@dataclass(frozen=True)
class Forecast:
    """All in the planning scan's frame."""

    series: Series
    treatment: Treatment
    estimate: Estimate
    mean: Structure
    coverage: Coverage
    coverage_volume: Structure
    courses: Floats  # mean shapes that the course of treatment could have, one a row
    days: list[Indices]  # the voxels of shapes that one day could have


def forecast(series: Series, found: Estimate, treatment: Treatment, coverage_pct: int) -> Forecast:
    found = placed(found, series)
    days, courses = found.sample(DAYS_SAMPLED), found.sample(COURSES_SAMPLED, treatment.fractions or np.inf)
    lattice = Lattice.around(days.reshape(-1, 3), courses.reshape(-1, 3))
    voxels = voxels_of(lattice, days)
    coverage = Coverage.of(lattice, voxels)
    slices_mm = extended(series.planning.rectum.slices_mm, *lattice.z_mm[[0, -1]])
    likely = Structure.from_contours(
        f"zRectum_Cov{coverage_pct:02}", coverage.contours(slices_mm, coverage_pct / 100), slices_mm
    )
    mean = to_structure(MEAN_NAME, as_shape(found.mean), series)
    if mean.is_empty:
        cause = "The estimate has no volume, so this model doesn't describe this rectum."
        raise InputError(cause, "Check the structure and the model.")
    return Forecast(series, treatment, found, mean, coverage, likely, courses, voxels)


def placed(found: Estimate, series: Series) -> Estimate:
    """From the population's coordinates back to the patient's."""
    return Estimate((as_shape(found.mean) + series.anchor_mm).ravel(), found.daily, found.doubt)


def to_structure(name: str, shape: Floats, series: Series) -> Structure:
    """On the planning scan's slices."""
    slices_mm = extended(series.planning.rectum.slices_mm, *bounds_mm(shape)[:, 2])
    return Structure.from_contours(name, to_contours(shape, slices_mm), slices_mm)
