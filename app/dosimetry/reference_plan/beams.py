"""The dose of coplanar 6 MV beamlets in water.

The patient is taken to have one cross-section, that at the targets. A beamlet's dose is then a profile
along z times a pattern in the slice, and the dose of a whole plan is two matrix products.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads each subpackage on first use, and a protocol check uses none

from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.grid import Grid

SOURCE_AXIS_MM = 1000.0
ATTENUATION_PER_MM = 0.0030  # with the inverse-square law, 66% of the maximum at 10 cm
PENUMBRA_MM = 4.0  # Gaussian; 6.7 mm from 80% to 20%, as at depth behind moving leaves
TAIL_MM, TAIL_SHARE = 35.0, 0.11  # of the exponential tail of scatter
ASSUMED_DEPTH_MM = 70.0  # of tissue round the targets, where there is no body outline
_FIELD_MARGIN_MM = 4.0
_RAY_STEP_MM = 6.0
_SECTIONS = 5
_NEGLIGIBLE = 1e-7  # Smaller values would bring subnormal numbers, which slow every product.


@dataclass(frozen=True, eq=False)
class Beamlets:
    """A fluence is [row, column], the columns of all beams side by side. Its dose is [plane, pixel]."""

    along_z: np.ndarray  # [plane, row]
    in_slice: np.ndarray  # [column, pixel]
    can_open: np.ndarray  # [row, column]: whether the beamlet points at a target

    @classmethod
    def aimed_at(
        cls,
        target_mm: np.ndarray,
        gantry_deg: Sequence[float],
        width_mm: float,
        grid: Grid,
        tissue: np.ndarray,
    ) -> "Beamlets":
        """Beamlets that cover the targets' points (n, 3). `tissue` is the density of each pixel."""
        isocentre_mm = (target_mm.min(axis=0) + target_mm.max(axis=0)) / 2
        target_mm, pixels_mm = target_mm - isocentre_mm, grid.pixels_mm - isocentre_mm[:2]
        rows_mm, rows = _openings(target_mm[:, 2], width_mm)
        in_slice, can_open = [], []
        for angle in np.radians(gantry_deg):
            # IEC 61217, head first and supine: at 0 degrees the beam runs from anterior to posterior.
            frame = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            columns_mm, columns = _openings(_beams_eye_view(target_mm[:, :2], frame)[0], width_mm)
            across_mm, magnification = _beams_eye_view(pixels_mm, frame)
            depth_mm = _depths_mm(grid, tissue, frame)
            open_field = np.exp(-ATTENUATION_PER_MM * depth_mm) * magnification**2
            in_slice.append(_profile(across_mm - columns_mm[:, None], width_mm, open_field))
            sees = np.zeros((len(rows_mm), len(columns_mm)), bool)
            sees[rows[:, None], columns] = True
            can_open.append(sees)
        along_z = _profile(grid.z_mm[:, None] - isocentre_mm[2] - rows_mm, width_mm)
        return cls(along_z, np.concatenate(in_slice), np.concatenate(can_open, axis=1))

    def dose(self, fluence: np.ndarray) -> np.ndarray:
        return self.along_z @ (fluence @ self.in_slice)


def cross_section(grid: Grid, target_mm: np.ndarray, body: Structure | None) -> np.ndarray:
    """The share of the targets' slices in which each pixel is tissue: an ellipse, if there is no body."""
    pixels_mm = grid.pixels_mm
    if body is None:
        low, high = assumed_bounds_mm(target_mm)[:, :2]
        return (np.hypot(*((2 * pixels_mm - low - high) / (high - low)).T) <= 1).astype(float)
    heights_mm = target_mm[body.slab_at(target_mm[:, 2]) >= 0, 2]
    heights_mm = np.quantile(heights_mm, (np.arange(_SECTIONS) + 0.5) / _SECTIONS, method="nearest")
    return np.mean([body.contains(np.insert(pixels_mm, 2, z_mm, axis=1)) for z_mm in heights_mm], axis=0)


def assumed_bounds_mm(target_mm: np.ndarray) -> np.ndarray:
    """The box of the tissue that is assumed round the targets' points."""
    return np.array([target_mm.min(axis=0) - ASSUMED_DEPTH_MM, target_mm.max(axis=0) + ASSUMED_DEPTH_MM])


def _beams_eye_view(points_mm: np.ndarray, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's position across the beam, projected to the isocentre, and that projection's scale."""
    across_mm, along_mm = frame @ points_mm.T
    magnification = SOURCE_AXIS_MM / np.maximum(SOURCE_AXIS_MM + along_mm, SOURCE_AXIS_MM / 2)
    return across_mm * magnification, magnification


def _openings(positions_mm: np.ndarray, width_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The centres of beamlets that span some points, and the indices [3, point] of those at or near each."""
    reach_mm = np.array([[-_FIELD_MARGIN_MM], [0], [_FIELD_MARGIN_MM]])
    steps = np.rint((positions_mm + reach_mm) / width_mm).astype(np.intp)
    return np.arange(steps.min(), steps.max() + 1) * width_mm, steps - steps.min()


def _depths_mm(grid: Grid, tissue: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The tissue upstream of each pixel, along parallel rays."""
    in_beam_mm = grid.pixels_mm @ frame.T
    low, high = in_beam_mm[tissue > 0].min(axis=0), in_beam_mm[tissue > 0].max(axis=0)
    low, high = low - 2 * _RAY_STEP_MM, high + 2 * _RAY_STEP_MM
    rays_mm = np.moveaxis(np.mgrid[low[0] : high[0] : _RAY_STEP_MM, low[1] : high[1] : _RAY_STEP_MM], 0, -1)
    x_mm, y_mm = np.moveaxis(rays_mm @ frame, -1, 0)
    indices = [
        np.interp(along_mm, axis_mm, np.arange(len(axis_mm)), left=-1, right=-1)
        for along_mm, axis_mm in ((y_mm, grid.y_mm), (x_mm, grid.x_mm))
    ]
    density = scipy.ndimage.map_coordinates(tissue.reshape(len(grid.y_mm), -1), indices, order=1)
    depths_mm = (density.cumsum(axis=1) - density / 2) * _RAY_STEP_MM
    return scipy.ndimage.map_coordinates(
        depths_mm, (in_beam_mm - low).T / _RAY_STEP_MM, order=1, mode="nearest"
    )


def _profile(offset_mm: np.ndarray, width_mm: float, scale: np.ndarray | float = 1) -> np.ndarray:
    """The dose across one beamlet. Those of a wide field add up to `scale`."""

    def edge(inside_mm: np.ndarray) -> np.ndarray:
        scattered = 0.5 - 0.5 * np.sign(inside_mm) * np.expm1(-np.abs(inside_mm) / TAIL_MM)
        return (1 - TAIL_SHARE) * scipy.special.ndtr(inside_mm / PENUMBRA_MM) + TAIL_SHARE * scattered

    table_mm = np.arange(0, 15 * TAIL_MM, 0.1)
    table = edge(width_mm / 2 - table_mm) - edge(-width_mm / 2 - table_mm)
    values = scale * table.take((np.abs(offset_mm) * 10 + 0.5).astype(np.intp), mode="clip")
    return np.where(values > _NEGLIGIBLE, values, 0).astype(np.float32)
