"""Simulated pelvises, whose rectum changes from day to day.

The rectum is a chain of spheres along a curve, with pockets of gas, dented by the prostate and contoured
slice by slice with an unsteady hand. None of that is linear or Gaussian in the shape model's points, so
the model is not tested on its own assumptions. The sizes are plausible, and are fitted to no patient.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from contourpy import contour_generator

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure

PRESCRIPTION_GY = 60.0
FRACTIONS = 20

# A row for each knot of the curve, as x, y, z and radius in mm from the prostate's centre: its mean, its SD
# between patients, and its SD from day to day. The ends lie beyond the contour.
_KNOTS_MM, _BETWEEN_MM, _DAILY_MM = np.array(
    [
        [(0, 16, -58, 8), (1, 4, 0, 1), (1, 1, 0, 0.6)],
        [(0, 22, -36, 10), (1, 3, 0, 1.3), (1, 1.5, 0, 1)],
        [(0, 30, -14, 13.5), (1.5, 2, 0, 1.8), (1.5, 2, 0, 1.5)],
        [(0, 35, 8, 15.5), (2.5, 3, 0, 2), (2, 2.5, 0, 1.8)],
        [(0, 43, 30, 17), (4, 6, 0, 2.2), (3, 3.5, 0, 2)],
        [(0, 42, 52, 15), (7, 9, 0, 2), (4, 5, 0, 2)],
        [(0, 30, 76, 13), (9, 11, 0, 2), (5, 6, 0, 2)],
    ]
).swapaxes(0, 1)
_HOOK_MM = np.array([(2, 28, 65, 13), (4, 8, 66, 12), (6, -4, 54, 11), (7, -6, 44, 10)])
_PIXEL_MM = 2.0
_SPHERES = 36


@dataclass(frozen=True)
class Anatomy:
    knots_mm: np.ndarray
    ends_mm: np.ndarray  # where the contour starts and stops
    widening: float  # of the cross-section from side to side
    restlessness: float
    prostate_mm: np.ndarray  # its half-axes

    @classmethod
    def draw(cls, random: np.random.Generator, hooked: bool = False) -> Self:
        knots = _KNOTS_MM + _BETWEEN_MM * random.standard_normal(_KNOTS_MM.shape)
        knots[:, 3] *= random.lognormal(0, 0.1)
        ends = np.array([-41, 55]) + [3, 6] * random.standard_normal(2).clip(-2, 2)
        if hooked:
            knots = np.vstack([knots[:-1], _HOOK_MM + (knots[-2] - _KNOTS_MM[-2]) * [1, 1, 0, 0]])
            ends[1] = 100
        prostate = np.array([22, 18, 20]) * random.lognormal(0, 0.1)
        return cls(knots, ends, random.lognormal(0.08, 0.1), random.lognormal(0, 0.2), prostate)

    def scan(
        self, random: np.random.Generator, slice_mm: float = 3.0, placement: np.ndarray | None = None
    ) -> tuple[Structure, Structure]:
        """One day's rectum and prostate. `placement` is a rigid 4 × 4 matrix into the scan's coordinates."""
        matrix = np.eye(4) if placement is None else placement
        spheres = self._spheres(random)
        spheres[:, :3] = spheres[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
        centre = matrix[:3, 3]
        low, high = self.ends_mm + centre[2] + [1.5, 3] * random.standard_normal(2).clip(-2, 2)
        reach = 1.3 * self.widening * spheres[:, 3:] + 4
        first, last = (spheres[:, :3] - reach).min(axis=0), (spheres[:, :3] + reach).max(axis=0)
        x, y = (np.arange(first[axis], last[axis], _PIXEL_MM, dtype=np.float32) for axis in (0, 1))
        slices = np.arange((centre[2] - 75) // slice_mm, (centre[2] + 105) // slice_mm) * slice_mm
        z = slices[(slices > low) & (slices < min(high, last[2]))]

        def squared(point: np.ndarray, axes: np.ndarray, planes: slice = slice(None)) -> np.ndarray:
            a, b, c = (
                ((v - p) / r).astype(np.float32) ** 2
                for v, p, r in zip((x, y, z[planes]), point, axes, strict=True)
            )
            return a + (b[:, None] + c[:, None, None])

        depth = np.full((len(z), len(y), len(x)), -9, np.float32)  # about the distance inside the wall, in mm
        for *point, radius in spheres:
            near = slice(*np.searchsorted(z, [point[2] - radius - 4, point[2] + radius + 4]))
            axes = radius * np.array([self.widening, 1 / self.widening, 1])
            depth[near] = np.maximum(depth[near], (1 - squared(np.array(point), axes, near)) * radius / 2)
        depth = np.minimum(depth, (np.sqrt(squared(centre, self.prostate_mm)) - 1.05) * self.prostate_mm[1])

        contours = [
            np.insert(np.asarray(line)[:-1] + random.normal(0, 0.3, 2), 2, z_mm, axis=1)
            for plane, z_mm in zip(depth, z, strict=True)
            for line in contour_generator(x, y, plane).lines(random.normal(0, 0.3))
            if len(line) > 8
        ]
        prostate = _ellipsoid("Prostate", centre, self.prostate_mm, slices)
        return Structure.from_contours("Rectum", contours, slices), prostate

    def _spheres(self, random: np.random.Generator) -> np.ndarray:
        count = len(self.knots_mm)
        noise = random.standard_normal((count, 4))
        noise[len(_DAILY_MM) - 1 :] = noise[len(_DAILY_MM) - 1]  # a hook moves as one
        daily_mm = _DAILY_MM[np.arange(count).clip(max=len(_DAILY_MM) - 1)]
        knots = self.knots_mm + self.restlessness * daily_mm * noise
        knots[:, :3] += random.normal(0, [0.8, 1.2, 1])
        knots[:, 3] = (knots[:, 3] * random.lognormal(0, 0.08 * self.restlessness)).clip(6, 28)
        while len(knots) < 4 * _SPHERES:  # Chaikin's corner cutting
            cuts = np.stack(
                [0.75 * knots[:-1] + 0.25 * knots[1:], 0.25 * knots[:-1] + 0.75 * knots[1:]], axis=1
            )
            knots = np.vstack([knots[:1], cuts.reshape(-1, 4), knots[-1:]])
        along = np.append(0, np.linalg.norm(np.diff(knots[:, :3], axis=0), axis=1).cumsum())
        spheres = np.column_stack([np.interp(np.linspace(0, along[-1], _SPHERES), along, v) for v in knots.T])
        lower = spheres[: np.argmax(spheres[:, 2] > 45)]
        gas = random.choice(lower[lower[:, 2] > -15], min(random.poisson(0.7), 3))
        gas[:, :2] += random.normal(0, 3, (len(gas), 2))
        gas[:, 3] += random.gamma(2, 1.5, len(gas))
        return np.vstack([spheres, gas])

    def dose(self, centre_mm: np.ndarray) -> DoseGrid:
        """A plan's dose: flat in the prostate plus its margin, then falling steeply to a low bath."""
        axes = [np.arange(low, high, 3.0) for low, high in ((-66, 67), (-60, 100), (-81, 112))]
        z, y, x = np.meshgrid(*axes[::-1], indexing="ij", sparse=True)
        a, b, c = self.prostate_mm + np.array([7, 6, 7])
        outside_mm = np.maximum(np.sqrt((x / a) ** 2 + ((y + 1) / b) ** 2 + (z / c) ** 2) - 1, 0) * b
        in_beams = 0.03 + 0.97 / (1 + np.exp((np.abs(z) - c - 6) / 3.5))
        share = 0.5 * np.exp(-((outside_mm / 9) ** 2)) + 0.52 * np.exp(-outside_mm / 45) * in_beams
        return DoseGrid.regular(PRESCRIPTION_GY * share, centre_mm + [each[0] for each in axes], 3.0)


def _ellipsoid(name: str, centre_mm: np.ndarray, axes_mm: np.ndarray, slices_mm: np.ndarray) -> Structure:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) * axes_mm[:2]
    sizes = 1 - ((slices_mm - centre_mm[2]) / axes_mm[2]) ** 2
    contours = [
        np.insert(centre_mm[:2] + np.sqrt(size) * circle, 2, z_mm, axis=1)
        for z_mm, size in zip(slices_mm, sizes, strict=True)
        if size > 0.02
    ]
    return Structure.from_contours(name, contours, slices_mm)
