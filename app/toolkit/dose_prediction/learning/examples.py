"""What a correction learns from: an organ's geometry, its doses in the reference plan, and its real doses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from app.toolkit.contract.frozen import Frozen
from app.toolkit.dose_prediction.anatomy import POINT_COUNT, POINT_VALUES, Geometry, OrganAnatomy
from app.toolkit.dose_prediction.curves import OUTPUTS, Floats, curve_of
from app.toolkit.dose_prediction.learning.kernels import require_shapes
from app.toolkit.dose_prediction.planning import SPARINGS, PlanningCase
from app.toolkit.models.arrays import Array

USUAL = SPARINGS.index(1)
PLACE_VALUES = 4
_PLACE_MM = 50


class ReferenceDoses(Frozen):
    """An organ's doses in the case's `usual_plans`, over the top prescription."""

    curve: Array
    points: Array  # at the geometry's points: the dose at each of SPARINGS, then the place beside the targets

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_shapes(
            curve=(self.curve, (len(OUTPUTS),)),
            points=(self.points, (POINT_COUNT, len(SPARINGS) + PLACE_VALUES)),
        )
        return self

    @classmethod
    def of(cls, case: PlanningCase, anatomy: OrganAnatomy) -> Self:
        plans, points_mm = case.usual_plans, anatomy.points_mm
        doses = [plan.optimum.dose.nearest(points_mm)[0] for plan in plans]
        x_mm, y_mm, z_mm = (points_mm - case.target.centroid_mm).T
        above_mm = points_mm[:, 2] - case.target.bounds_mm[1, 2]
        place = np.array([np.abs(x_mm), y_mm, z_mm, above_mm]) / _PLACE_MM
        curve = curve_of(plans[USUAL].dvh(anatomy.organ)) / case.top_gy
        return cls(curve=Array.of(curve, "<f4"), points=Array.of(np.column_stack([*doses, *place]), "<f4"))


@dataclass(frozen=True)
class Examples:
    """One organ of some patients, who are the first axis. What a patient lacks is zeros."""

    points: Floats
    log_volumes: Floats
    reference: Floats
    reference_points: Floats
    curves: Floats  # the real doses over the prescription; empty for a patient who is to be predicted
    point_doses: Floats

    @staticmethod
    def gather(
        geometries: Sequence[Geometry | None],
        references: Sequence[ReferenceDoses | None],
        curves: Floats | None = None,
        point_doses: Floats | None = None,
    ) -> "Examples":
        def zeros(*shape: int) -> Floats:
            return np.zeros(shape, np.float32)

        no_points = zeros(POINT_COUNT, POINT_VALUES)
        no_doses = zeros(POINT_COUNT, len(SPARINGS) + PLACE_VALUES)
        return Examples(
            np.array([each.points.values() if each else no_points for each in geometries]),
            np.log([each.volumes_cc if each else (1, 1, 1) for each in geometries]),
            np.array([each.curve.values() if each else zeros(len(OUTPUTS)) for each in references], float),
            np.array([each.points.values() if each else no_doses for each in references]),
            zeros(len(geometries), 0) if curves is None else curves,
            zeros(len(geometries), 0) if point_doses is None else point_doses,
        )

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(**{name: values[which] for name, values in vars(self).items()})
