"""A dose grid, and trilinear interpolation in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from app.errors import InputError

_ROUNDING_MM = 0.05  # A structure that ends with the grid is covered, however its positions were rounded.
_CHUNK = 12_000  # Points at a time, so that the temporaries stay in the processor's cache.


@dataclass(frozen=True, eq=False, repr=False)
class DoseGrid:
    """values_gy[k, j, i] is the dose at origin_mm + (u[i], v[j], w[k]) @ axes, where u, v, w = offsets_mm.

    Offsets ascend from zero. Each value is at its voxel's centre, and the grid covers its outer voxels whole.
    Build one with `regular` or `from_frames`. An `effective` dose is corrected for biological effect in a way
    that isn't known, so it can't be converted to EQD2.
    """

    values_gy: np.ndarray
    origin_mm: np.ndarray
    axes: np.ndarray
    offsets_mm: tuple[np.ndarray, ...]
    effective: bool = False

    @classmethod
    def regular(cls, values_gy: ArrayLike, origin_mm: ArrayLike, spacing_mm: ArrayLike) -> "DoseGrid":
        """values_gy[z, y, x] along the patient's axes; origin and spacing are (x, y, z)."""
        values = np.asarray(values_gy)
        x_mm, y_mm, z_mm = np.broadcast_to(np.asarray(spacing_mm, float), 3)
        return cls.from_frames(
            values, origin_mm, (1, 0, 0, 0, 1, 0), (y_mm, x_mm), np.arange(len(values)) * z_mm
        )

    @classmethod
    def from_frames(
        cls,
        values_gy: ArrayLike,
        origin_mm: ArrayLike,
        orientation: ArrayLike,
        pixel_spacing_mm: ArrayLike,
        frame_offsets_mm: ArrayLike,
    ) -> "DoseGrid":
        """As in an RTDOSE: values_gy[frame, row, column], ImagePositionPatient, ImageOrientationPatient,
        PixelSpacing (between rows first) and GridFrameOffsetVector (relative or absolute, in any order).
        """
        values = np.asarray(values_gy, np.float32)
        origin = np.asarray(origin_mm, float)
        along_row, along_column = np.asarray(orientation, float).reshape(2, 3)
        axes = np.array([along_row, along_column, np.cross(along_row, along_column)])
        row_mm, column_mm = np.asarray(pixel_spacing_mm, float)
        frames_mm = np.atleast_1d(np.asarray(frame_offsets_mm, float))
        _check(values.ndim == 3 and values.size > 0, "is not a volume")
        _check(len(frames_mm) == len(values), "has a different number of frames and of frame positions")
        _check(np.allclose(axes @ axes.T, np.eye(3), atol=1e-2), "has axes that are not at right angles")
        _check(
            np.isfinite([*origin, *frames_mm, row_mm, column_mm]).all(), "has a position that is not a number"
        )
        _check(min(row_mm, column_mm) > 0, "has a pixel spacing that is not positive")
        _check(np.isfinite([values.min(), values.max()]).all(), "holds a dose that is not a number")
        if frames_mm[0] != 0 and abs(frames_mm[0] - origin[2]) < 0.01:
            # Absolute offsets are z coordinates, whichever way the normal points.
            frames_mm = (frames_mm - frames_mm[0]) * (-1 if axes[2, 2] < 0 else 1)
        if (np.diff(frames_mm) <= 0).any():
            order = np.argsort(frames_mm)
            values, frames_mm = values[order], frames_mm[order]
        _check((np.diff(frames_mm) > 0).all(), "has two frames at one position")
        offsets = (
            np.arange(values.shape[2]) * column_mm,
            np.arange(values.shape[1]) * row_mm,
            frames_mm - frames_mm[0],
        )
        return cls(np.ascontiguousarray(values), origin + frames_mm[0] * axes[2], axes, offsets)

    def __repr__(self) -> str:
        return f"DoseGrid({self.values_gy.shape} voxels)"

    @cached_property
    def max_gy(self) -> float:
        return float(self.values_gy.max())

    @cached_property
    def _to_grid(self) -> np.ndarray:
        return np.linalg.inv(self.axes).T

    @cached_property
    def _reach_mm(self) -> np.ndarray:
        """The offsets of the grid's outer faces, (low, high) for each axis."""
        return np.array(
            [(-o[1] / 2, o[-1] + (o[-1] - o[-2]) / 2) if len(o) > 1 else (0.0, 0.0) for o in self.offsets_mm]
        ) + np.array([-_ROUNDING_MM, _ROUNDING_MM])

    @cached_property
    def spacing_mm(self) -> np.ndarray:
        """The mean step along each of the grid's axes."""
        return np.array([o[-1] / (len(o) - 1) if len(o) > 1 else 1.0 for o in self.offsets_mm])

    @cached_property
    def voxel_cc(self) -> float:
        return float(self.spacing_mm.prod()) / 1000

    @cached_property
    def _uneven_axes(self) -> list[int]:
        return [
            axis
            for axis, o in enumerate(self.offsets_mm)
            if np.abs(o - self.spacing_mm[axis] * np.arange(len(o))).max() > 1e-3
        ]

    @cached_property
    def _indexing(self) -> tuple[np.ndarray, ...]:
        """The matrix and shift from millimetres to voxel steps, the last voxel, and the grid's reach."""
        matrix = self._to_grid / self.spacing_mm[:, None]
        last = np.array(self.values_gy.shape[::-1], np.float32)[:, None] - 1
        reach = (self._reach_mm / self.spacing_mm[:, None]).astype(np.float32)
        return matrix, (matrix @ self.origin_mm)[:, None], last, reach

    @cached_property
    def bounds_mm(self) -> np.ndarray:
        """The least and the greatest (x, y, z) of the voxel centres."""
        corners = self.origin_mm + _lattice([o[[0, -1]] for o in self.offsets_mm]) @ self.axes
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def centres_mm(self, voxels: np.ndarray) -> np.ndarray:
        """The centres (n, 3) of voxels, given by their places in the flattened values."""
        indices = np.unravel_index(voxels, self.values_gy.shape)[::-1]
        offsets = [o[index] for o, index in zip(self.offsets_mm, indices, strict=True)]
        return self.origin_mm + np.array(offsets).T @ self.axes

    def voxels_above(self, dose_gy: float, box_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres and doses of the voxels that are hotter than a dose, in and round a (2, 3) box."""
        return self._voxels(np.greater, dose_gy, box_mm)

    def voxels_below(self, dose_gy: float, box_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._voxels(np.less, dose_gy, box_mm)

    def _voxels(self, compare: np.ufunc, dose_gy: float, box_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        middle = self._to_grid @ ((box_mm[0] + box_mm[1]) / 2 - self.origin_mm)
        half = np.abs(self._to_grid) @ ((box_mm[1] - box_mm[0]) / 2)
        ranges = [
            slice(*o.searchsorted(reach))
            for o, reach in zip(self.offsets_mm, np.array([middle - half, middle + half]).T, strict=True)
        ]
        values_gy = self.values_gy[ranges[2], ranges[1], ranges[0]]
        found = np.unravel_index(np.flatnonzero(compare(values_gy, dose_gy)), values_gy.shape)
        offsets = [o[part][at] for o, part, at in zip(self.offsets_mm, ranges, found[::-1], strict=True)]
        return self.origin_mm + np.array(offsets).T @ self.axes, values_gy[found]

    def at(self, points_mm: ArrayLike) -> np.ndarray:
        """The dose in Gy at points (..., 3), and NaN outside the grid."""
        points = np.asarray(points_mm, float)
        dose_gy, covered = self.nearest(points.reshape(-1, 3))
        return np.where(covered, dose_gy, np.nan).astype(float).reshape(points.shape[:-1])

    def nearest(self, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The dose at the grid's nearest place to each point (n, 3), and whether the grid covers it."""
        dose_gy = np.empty(len(points_mm), np.float32)
        covered = np.ones(len(points_mm), bool)
        for start in range(0, len(points_mm), _CHUNK):
            part = slice(start, start + _CHUNK)
            dose_gy[part] = self._interpolate(self._indices(points_mm[part], covered[part]))
        return dose_gy, covered

    def _indices(self, points_mm: np.ndarray, covered: np.ndarray) -> np.ndarray:
        """Fractional (column, row, frame) rows, held inside the grid. Clears `covered` where outside."""
        matrix, shift, last, reach = self._indexing
        index = matrix @ points_mm.T
        index -= shift
        index = index.astype(np.float32)
        is_inside = (index.min(axis=1) >= 0) & (index.max(axis=1) <= last[:, 0])
        for axis in (~is_inside).nonzero()[0].tolist():
            along = index[axis]
            covered &= (along >= reach[axis, 0]) & (along <= reach[axis, 1])
            np.fmin(np.fmax(along, 0, out=along), last[axis], out=along)
        for axis in self._uneven_axes:
            steps = self.offsets_mm[axis] / self.spacing_mm[axis]
            index[axis] = np.interp(index[axis], steps, np.arange(len(steps)))
        return index

    @cached_property
    def _corner_views(self) -> list[np.ndarray]:
        """The flat doses, shifted so that one index finds each of a cell's eight corners."""
        frames, rows, columns = self.values_gy.shape
        dx, dy, dz = int(columns > 1), columns * (rows > 1), columns * rows * (frames > 1)
        flat = self.values_gy.reshape(-1)
        return [flat[x + y + z :] for x in (0, dx) for y in (0, dy) for z in (0, dz)]

    def _interpolate(self, index: np.ndarray) -> np.ndarray:
        _, rows, columns = self.values_gy.shape
        cell = np.floor(index)
        index -= cell
        column, row, frame = cell.astype(np.int32)
        corner = ((frame * rows + row) * columns + column).astype(np.intp)
        values = np.empty((8, len(corner)), np.float32)
        # A neighbour past the last voxel has no weight, so whichever value stands in for it is harmless.
        for into, shifted in zip(values, self._corner_views, strict=True):
            shifted.take(corner, out=into, mode="clip")
        for fraction in index:
            values, far = values[: len(values) // 2], values[len(values) // 2 :]
            far -= values
            far *= fraction
            values += far
        return values[0]

    def scaled(self, factor: float) -> "DoseGrid":
        return replace(self, values_gy=self.values_gy * np.float32(factor))

    def moved(self, matrix: np.ndarray) -> "DoseGrid":
        """The same voxels in another frame of reference, into which a rigid matrix takes (x, y, z, 1)."""
        rotation, shift_mm = matrix[:3, :3], matrix[:3, 3]
        return replace(self, origin_mm=rotation @ self.origin_mm + shift_mm, axes=self.axes @ rotation.T)

    def __add__(self, other: "DoseGrid") -> "DoseGrid":
        """The sum where both are known: on their common grid, or else on the finer spacing of the two."""
        effective = self.effective or other.effective
        if self.same_grid(other):
            return replace(self, values_gy=self.values_gy + other.values_gy, effective=effective)
        fine, coarse = sorted([self, other], key=lambda grid: grid.voxel_cc)
        if not np.allclose(np.abs(fine.axes @ coarse.axes.T).max(axis=1), 1, atol=1e-6):
            raise InputError("The dose grids are tilted against each other.", "Export their sum as one dose.")
        corners = (
            fine._to_grid
            @ (coarse.origin_mm - fine.origin_mm + _lattice(list(coarse._reach_mm)) @ coarse.axes).T
        )
        kept = [
            o[(o >= reach.min()) & (o <= reach.max())]
            for o, reach in zip(fine.offsets_mm, corners, strict=True)
        ]
        if min(map(len, kept)) < 2:
            raise InputError(
                "The dose grids don't overlap.", "Export the doses on one grid, or export their sum."
            )
        values = np.empty([len(o) for o in kept[::-1]], np.float32)
        for frame in range(len(values)):
            points = fine.origin_mm + _lattice([kept[0], kept[1], kept[2][[frame]]]) @ fine.axes
            values[frame].flat = fine.nearest(points)[0] + coarse.nearest(points)[0]
        origin = fine.origin_mm + np.array([o[0] for o in kept]) @ fine.axes
        return DoseGrid(values, origin, fine.axes, tuple(o - o[0] for o in kept), effective)

    def same_grid(self, other: "DoseGrid") -> bool:
        mine, theirs = ((grid.origin_mm, grid.axes * 100, *grid.offsets_mm) for grid in (self, other))
        return self.values_gy.shape == other.values_gy.shape and all(
            np.abs(a - b).max() < 1e-3 for a, b in zip(mine, theirs, strict=True)
        )


def _lattice(offsets_mm: list[np.ndarray]) -> np.ndarray:
    """Every combination as (n, 3), with the first axis changing fastest."""
    return np.stack(np.meshgrid(*offsets_mm[::-1], indexing="ij")[::-1], axis=-1).reshape(-1, 3)


def _check(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise InputError(f"The dose grid {fault}.", "Export the dose again from the planning system.")
