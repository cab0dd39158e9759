"""Solids and dose gradients whose volumes and DVHs are known in closed form, for checking the dosimetry."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure

Vector = tuple[float, float, float]
ORIGIN: Vector = (0.0, 0.0, 0.0)


class Solid(ABC):
    """A solid whose axial sections are ellipses about one vertical axis. `centre_mm` is its box's."""

    centre_mm: Vector

    @property
    @abstractmethod
    def half_size_mm(self) -> Vector: ...

    @property
    @abstractmethod
    def volume_cc(self) -> float: ...

    @abstractmethod
    def section_scale(self, height: float) -> float:
        """The size of the section, over that of the widest, at a height from -1 to 1."""

    @abstractmethod
    def fraction_beyond(self, axis: int, position: float) -> float:
        """The share of the volume past a position, from -1 to 1, along x, y or z."""

    @property
    def centroid_mm(self) -> np.ndarray:
        return np.array(self.centre_mm)

    def contours(self, slices_mm: np.ndarray, vertices: int = 120) -> list[np.ndarray]:
        """Its outline on each slice that cuts it. Each polygon has the area of its ellipse."""
        angle = np.arange(vertices) * math.tau / vertices
        equal_area = math.sqrt(math.tau / vertices / math.sin(math.tau / vertices))
        widest_mm = equal_area * np.column_stack([np.cos(angle), np.sin(angle)]) * self.half_size_mm[:2]
        heights = (np.asarray(slices_mm) - self.centre_mm[2]) / self.half_size_mm[2]
        return [
            np.column_stack(
                [self.centre_mm[:2] + self.section_scale(height) * widest_mm, np.full(vertices, z_mm)]
            )
            for z_mm, height in zip(slices_mm, heights, strict=True)
            if abs(height) < 1
        ]

    def slices_mm(self, slice_mm: float) -> np.ndarray:
        """Slices whose slabs start at its base, with one to spare at each end."""
        half_mm = self.half_size_mm[2]
        count = math.ceil(2 * half_mm / slice_mm)
        return self.centre_mm[2] - half_mm + slice_mm * (np.arange(-1, count + 1) + 0.5)

    def structure(self, slice_mm: float = 1.0, name: str = "", vertices: int = 120) -> Structure:
        slices_mm = self.slices_mm(slice_mm)
        return Structure.from_contours(
            name or type(self).__name__, self.contours(slices_mm, vertices), slices_mm
        )


@dataclass(frozen=True)
class Ellipsoid(Solid):
    semi_axes_mm: Vector
    centre_mm: Vector = ORIGIN

    @property
    def half_size_mm(self) -> Vector:
        return self.semi_axes_mm

    @property
    def volume_cc(self) -> float:
        return 4 / 3 * math.pi * math.prod(self.semi_axes_mm) / 1000

    def section_scale(self, height: float) -> float:
        return math.sqrt(1 - height**2)

    def fraction_beyond(self, axis: int, position: float) -> float:
        return (1 - position) ** 2 * (2 + position) / 4


class Sphere(Ellipsoid):
    def __init__(self, radius_mm: float, centre_mm: Vector = ORIGIN) -> None:
        super().__init__((radius_mm, radius_mm, radius_mm), centre_mm)


@dataclass(frozen=True)
class _Upright(Solid):
    radius_mm: float
    height_mm: float
    centre_mm: Vector = ORIGIN

    @property
    def half_size_mm(self) -> Vector:
        return self.radius_mm, self.radius_mm, self.height_mm / 2


class Cylinder(_Upright):
    @property
    def volume_cc(self) -> float:
        return math.pi * self.radius_mm**2 * self.height_mm / 1000

    def section_scale(self, height: float) -> float:
        return 1.0

    def fraction_beyond(self, axis: int, position: float) -> float:
        if axis == 2:
            return (1 - position) / 2
        return (math.acos(position) - position * math.sqrt(1 - position**2)) / math.pi


class Cone(_Upright):
    """An upright cone, with its apex superior."""

    @property
    def volume_cc(self) -> float:
        return math.pi * self.radius_mm**2 * self.height_mm / 3000

    @property
    def centroid_mm(self) -> np.ndarray:
        return np.array(self.centre_mm) - (0, 0, self.height_mm / 4)

    def section_scale(self, height: float) -> float:
        return (1 - height) / 2

    def fraction_beyond(self, axis: int, position: float) -> float:
        if axis == 2:
            return ((1 - position) / 2) ** 3
        tip = position**3 * math.acosh(1 / abs(position)) if abs(position) > 1e-9 else 0
        return (math.acos(position) - 2 * position * math.sqrt(1 - position**2) + tip) / math.pi


@dataclass(frozen=True)
class RadialDose:
    """A dose of `peak_gy` at a centre, that falls as 1 − (r / `reach_mm`)² to nothing."""

    peak_gy: float
    reach_mm: float
    centre_mm: Vector = ORIGIN

    def gy_at(self, radius_mm: float) -> float:
        return self.peak_gy * (1 - (radius_mm / self.reach_mm) ** 2)

    def radius_mm(self, dose_gy: float) -> float:
        return self.reach_mm * math.sqrt(1 - dose_gy / self.peak_gy)

    def grid(self, half_size_mm: float, spacing_mm: float = 2.0) -> DoseGrid:
        """A cubic grid about the origin."""
        along_mm = np.arange(-half_size_mm, half_size_mm + spacing_mm / 2, spacing_mm)
        x, y, z = (((along_mm - centre) / self.reach_mm) ** 2 for centre in self.centre_mm)
        values_gy = self.peak_gy * (1 - x - y[:, None] - z[:, None, None]).clip(min=0)
        return DoseGrid.regular(values_gy, (along_mm[0],) * 3, spacing_mm)


@dataclass(frozen=True)
class LinearDose:
    """A dose of `origin_gy` at the origin, rising by `gy_per_mm` along x, y or z (`axis` 0, 1 or 2)."""

    origin_gy: float
    gy_per_mm: float
    axis: int

    def at(self, points_mm: np.ndarray) -> np.ndarray:
        return self.origin_gy + self.gy_per_mm * np.asarray(points_mm)[..., self.axis]

    def grid(self, solid: Solid, spacing_mm: float = 2.0, margin_mm: float = 6.0) -> DoseGrid:
        """A grid that reaches at least the margin beyond the solid."""
        steps = np.ceil((np.array(solid.half_size_mm) + margin_mm) / spacing_mm).astype(int)
        x, y, z = (c + spacing_mm * np.arange(-n, n + 1) for c, n in zip(solid.centre_mm, steps, strict=True))
        along_mm = (x[None, None, :], y[None, :, None], z[:, None, None])[self.axis]
        values_gy = np.broadcast_to(self.origin_gy + self.gy_per_mm * along_mm, (len(z), len(y), len(x)))
        return DoseGrid.regular(values_gy, (x[0], y[0], z[0]), spacing_mm)

    def mean_gy(self, solid: Solid) -> float:
        return float(self.at(solid.centroid_mm))

    def fraction_receiving(self, solid: Solid, dose_gy: float) -> float:
        """The share of the solid that receives at least this dose."""
        centre_gy, rise_gy = self._span_gy(solid)
        beyond = solid.fraction_beyond(self.axis, min(max((dose_gy - centre_gy) / rise_gy, -1), 1))
        return beyond if rise_gy > 0 else 1 - beyond

    def dose_covering(self, solid: Solid, fraction: float) -> float:
        """The dose in Gy that this share of the solid receives at least."""
        centre_gy, rise_gy = self._span_gy(solid)
        low_gy, high_gy = centre_gy - abs(rise_gy), centre_gy + abs(rise_gy)
        for _ in range(50):
            middle_gy = (low_gy + high_gy) / 2
            if self.fraction_receiving(solid, middle_gy) > fraction:
                low_gy = middle_gy
            else:
                high_gy = middle_gy
        return low_gy

    def _span_gy(self, solid: Solid) -> tuple[float, float]:
        return float(self.at(np.array(solid.centre_mm))), self.gy_per_mm * solid.half_size_mm[self.axis]
