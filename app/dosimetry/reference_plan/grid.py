"""The grid of a reference plan: fine through the targets, and coarser with distance from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads each subpackage on first use, and a protocol check uses none

from app.dosimetry.dose import DoseGrid

_GROWTH = 0.1  # of the step, in mm for each mm from the nearest target
_COARSEST_MM = (7.0, 7.0, 15.0)


@dataclass(frozen=True, eq=False)
class Grid:
    """Values on it are [plane, pixel], with x changing fastest among the pixels."""

    x_mm: np.ndarray
    y_mm: np.ndarray
    z_mm: np.ndarray

    @classmethod
    def around(cls, target_mm: np.ndarray, bounds_mm: Sequence[np.ndarray], step_mm: float) -> "Grid":
        """A grid that covers every (2, 3) box, with this step at the points (n, 3) of the targets."""
        low, high = np.min(bounds_mm, axis=(0, 1)), np.max(bounds_mm, axis=(0, 1))
        return cls(
            *(
                _axis(target_mm[:, a], low[a], high[a], step_mm, max(_COARSEST_MM[a], step_mm))
                for a in range(3)
            )
        )

    @property
    def pixels_mm(self) -> np.ndarray:
        return np.stack(np.meshgrid(self.x_mm, self.y_mm), axis=-1).reshape(-1, 2)

    @property
    def areas_mm2(self) -> np.ndarray:
        return np.outer(np.gradient(self.y_mm), np.gradient(self.x_mm)).ravel()

    def interpolation(self, points_mm: np.ndarray) -> tuple[np.ndarray, "scipy.sparse.csr_array"]:
        """The pixels that points touch, and the trilinear matrix from [plane, those pixels] to points."""
        (i, wx), (j, wy), (k, wz) = map(_neighbours, (self.x_mm, self.y_mm, self.z_mm), points_mm.T)
        pixel = (j[:, :, None] * len(self.x_mm) + i[:, None, :]).reshape(-1, 1, 4)
        is_used = np.bincount(pixel.ravel()) > 0
        pixels = np.flatnonzero(is_used)
        columns = k[:, :, None] * len(pixels) + (is_used.cumsum() - 1)[pixel]
        shares = np.einsum("nk,nj,ni->nkji", wz, wy, wx).astype(np.float32)
        starts = 8 * np.arange(len(points_mm) + 1)
        shape = len(points_mm), len(self.z_mm) * len(pixels)
        return pixels, scipy.sparse.csr_array((shares.ravel(), columns.ravel(), starts), shape)

    def dose(self, values_gy: np.ndarray) -> DoseGrid:
        axes_mm = self.x_mm, self.y_mm, self.z_mm
        return DoseGrid(
            values_gy.reshape(len(self.z_mm), len(self.y_mm), len(self.x_mm)),
            np.array([axis[0] for axis in axes_mm]),
            np.eye(3),
            tuple(axis - axis[0] for axis in axes_mm),
        )


def _axis(
    target_mm: np.ndarray, low_mm: float, high_mm: float, fine_mm: float, coarse_mm: float
) -> np.ndarray:
    """Positions from `low_mm` to `high_mm`, laid out from the targets so that the bounds move none."""
    target_mm = np.sort(target_mm)

    def walk(direction: int, end_mm: float) -> list[float]:
        positions = [float(target_mm[0] + target_mm[-1]) / 2]
        while direction * (end_mm - positions[-1]) > 0:
            after = target_mm.searchsorted(positions[-1])
            distance_mm = np.abs(target_mm[max(after - 1, 0) : after + 1] - positions[-1]).min()
            step_mm = np.clip(fine_mm + _GROWTH * (distance_mm - 2 * fine_mm), fine_mm, coarse_mm)
            positions.append(positions[-1] + direction * step_mm)
        return positions

    return np.array(walk(-1, low_mm - fine_mm)[:0:-1] + walk(1, high_mm + fine_mm))


def _neighbours(axis_mm: np.ndarray, positions_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two indices on either side of each position, and their shares."""
    before = np.clip(axis_mm.searchsorted(positions_mm) - 1, 0, len(axis_mm) - 2)
    share = (positions_mm - axis_mm[before]) / np.diff(axis_mm)[before]
    return np.column_stack([before, before + 1]), np.column_stack([1 - share, share])
