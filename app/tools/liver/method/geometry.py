"""What contours tell beyond the rings, as it is kept for each patient of a cohort."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from app.toolkit.contract.frozen import Frozen
from app.toolkit.models.arrays import Array
from app.tools.liver.method.curves import Floats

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


class Geometry(Frozen):
    points: Array
    volumes_cc: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # target, high-dose target, organ

    @classmethod
    def of(cls, points: Floats, volumes_cc: tuple[float, float, float]) -> Self:
        return cls(points=Array.of(points, "<f4"), volumes_cc=volumes_cc)

    @model_validator(mode="after")
    def _shape(self) -> Self:
        if self.points.shape != (POINT_COUNT, POINT_VALUES):
            raise ValueError(f"points must be {POINT_COUNT} × {POINT_VALUES} values")
        return self


@dataclass(frozen=True)
class Patients:
    """What the candidates see of some patients, who are the first axis. Doses are over the prescription."""

    rings: Floats
    points: Floats  # zeros for a patient known only by the rings
    log_volumes: Floats
    curves: Floats
    point_doses: Floats

    @classmethod
    def of(
        cls,
        rings: list[tuple[float, ...]],
        geometries: list[Geometry | None],
        curves: Floats | None = None,
        point_doses: Floats | None = None,
    ) -> "Patients":
        absent, unknown = np.zeros((POINT_COUNT, POINT_VALUES), np.float32), np.zeros((len(rings), 0))
        return cls(
            np.array(rings, dtype=float),
            np.array([each.points.values() if each else absent for each in geometries]),
            np.log([each.volumes_cc if each else (1, 1, 1) for each in geometries]),
            unknown if curves is None else curves,
            unknown if point_doses is None else point_doses,
        )

    def __len__(self) -> int:
        return len(self.rings)

    def __getitem__(self, which: np.ndarray) -> "Patients":
        return Patients(*(values[which] for values in vars(self).values()))


def standardiser(values: Floats) -> Floats:
    """Each column's mean and spread. The floor is for a column that is constant only in training."""
    return np.array([values.mean(axis=0, dtype=float), np.maximum(values.std(axis=0, dtype=float), 0.02)])


def matern(a: Floats, b: Floats, length: float) -> Floats:
    """The Matérn 3/2 kernel between the rows of a and of b."""
    squared = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    scaled = np.sqrt(np.maximum(squared, 0) * (3 / length**2))
    return (1 + scaled) * np.exp(-scaled)


def require_shapes(**arrays: tuple[Array, tuple[int, ...]]) -> None:
    for name, (array, shape) in arrays.items():
        if array.shape != shape or 0 in shape:
            raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")


def require_scaling(scaling: Array, columns: int) -> None:
    require_shapes(scaling=(scaling, (2, columns)))
    if scaling.values()[1].min() <= 0:
        raise ValueError("the second row of scaling must be positive")
