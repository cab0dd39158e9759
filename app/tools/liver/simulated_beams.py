"""A small planning system: coplanar 6 MV beams of 5 mm beamlets, whose intensities are optimised.

A beamlet's dose has build-up, attenuation, the inverse-square law, divergence in the beam's plane, a penumbra
and a wide halo of scatter. The patient is a water cylinder of elliptical section, so the dose factors into a
part along z and a part within the slice. It is good enough to give DVHs of the right shape, and no more.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from app.tools.liver.paper import Floats, Mask

SOURCE_AXIS_MM = 1000.0
BEAMLET_MM = 5.0
ATTENUATION_PER_MM = 0.0036  # with the inverse-square law, about 63% at 10 cm
BUILD_UP_PER_MM = 0.25
PENUMBRA_MM, SCATTER_MM, SCATTER_SHARE = 3.0, 22.0, 0.09  # Gaussian widths
LEAKAGE = 0.003
COVERED_SHARE = 0.95  # of the PTV gets the prescription
_ITERATIONS = 25


@dataclass(frozen=True)
class Phantom:
    """Masks are [z, y, x]."""

    x_mm: Floats
    y_mm: Floats
    z_mm: Floats
    body_radii_mm: tuple[float, float]
    ptv: Mask
    liver: Mask


@dataclass(frozen=True)
class Technique:
    gantry_deg: tuple[float, ...]
    liver_weight: float  # how hard the optimiser spares the liver
    field_margin_mm: float  # beamlets this far past the PTV can open
    optimised: bool = True  # otherwise the fields are open and even


def beam_geometry(
    points_mm: Floats, isocentre_mm: Floats, gantry_deg: float, body_radii_mm: tuple[float, float]
) -> tuple[Floats, Floats]:
    """For points (x, y): their position across the beam at the isocentre, and an open beam's dose there."""
    angle = np.radians(gantry_deg)
    along, across = np.array([-np.sin(angle), np.cos(angle)]), np.array([np.cos(angle), np.sin(angle)])
    source = isocentre_mm - SOURCE_AXIS_MM * along
    rays = points_mm - source
    length = np.hypot(*rays.T)
    # Where each ray enters the ellipse, as a share of its length.
    start, step = source / body_radii_mm, rays / body_radii_mm
    a, b, c = (step**2).sum(axis=1), step @ start, start @ start - 1
    entry = (-b - np.sqrt(np.maximum(b**2 - a * c, 0))) / a
    depth_mm = np.maximum(1 - entry, 0) * length
    primary = np.exp(-ATTENUATION_PER_MM * depth_mm) * (1 - np.exp(-BUILD_UP_PER_MM * (depth_mm + 1)))
    in_body = ((points_mm / body_radii_mm) ** 2).sum(axis=1) <= 1
    return SOURCE_AXIS_MM * (rays @ across) / (rays @ along), primary * (
        SOURCE_AXIS_MM / length
    ) ** 2 * in_body


def profile(offset_mm: Floats, width_mm: float, blur_mm: float) -> Floats:
    """An opening of this width, blurred."""
    return ndtr((offset_mm + width_mm / 2) / blur_mm) - ndtr((offset_mm - width_mm / 2) / blur_mm)


def plan_dose(phantom: Phantom, technique: Technique) -> Floats:
    """The dose [z, y, x] over the prescription."""
    points = np.stack(np.meshgrid(phantom.x_mm, phantom.y_mm), axis=-1).reshape(-1, 2)
    ptv, liver = (mask.reshape(len(phantom.z_mm), -1) for mask in (phantom.ptv, phantom.liver))
    slices, pixels = np.nonzero(ptv)
    isocentre = points[pixels].mean(axis=0)
    reach = technique.field_margin_mm + BEAMLET_MM / 2
    rows_mm = np.arange(
        phantom.z_mm[slices].min() - reach, phantom.z_mm[slices].max() + reach + 1, BEAMLET_MM
    )
    row_sees = np.abs(rows_mm[:, None] - phantom.z_mm) <= reach

    sharp, wide, can_open, open_dose = [], [], [], np.zeros(len(points))
    for gantry_deg in technique.gantry_deg:
        across, primary = beam_geometry(points, isocentre, gantry_deg, phantom.body_radii_mm)
        columns_mm = np.arange(across[pixels].min() - reach, across[pixels].max() + reach + 1, BEAMLET_MM)
        offset = (across - columns_mm[:, None]).astype(np.float32)
        sharp.append(profile(offset, BEAMLET_MM, PENUMBRA_MM) * primary)
        wide.append(profile(offset, BEAMLET_MM, SCATTER_MM) * primary)
        can_open.append(row_sees @ (ptv.astype(np.float32) @ (np.abs(offset) <= reach).T > 0))
        open_dose += primary
    along_z = phantom.z_mm[:, None] - rows_mm
    kernels = [
        (_single(share * profile(along_z, BEAMLET_MM, blur_mm)), _single(np.concatenate(in_slice)))
        for share, blur_mm, in_slice in (
            (1 - SCATTER_SHARE, PENUMBRA_MM, sharp),
            (SCATTER_SHARE, SCATTER_MM, wide),
        )
    ]
    fluence = np.concatenate(can_open, axis=1).astype(np.float32)
    if technique.optimised:
        fluence = _optimise(fluence, kernels[0], ptv, liver, technique.liver_weight)
    dose = sum(z_part @ fluence @ slice_part for z_part, slice_part in kernels)
    dose = dose + LEAKAGE * np.median(fluence[fluence > 0]) * open_dose
    return (dose / np.quantile(dose[ptv], 1 - COVERED_SHARE)).reshape(phantom.ptv.shape)


def _single(values: Floats) -> Floats:
    # Subnormal numbers in the tails would slow every product.
    return np.where(values > 1e-7, values, 0).astype(np.float32)


def _optimise(fluence: Floats, kernel: tuple[Floats, Floats], ptv: Mask, liver: Mask, spare: float) -> Floats:
    """Weighted least squares toward 1 in the PTV and 0 elsewhere, by steps that keep intensities positive."""
    z_part, slice_part = kernel
    lit = z_part.any(axis=1)
    z_part, ptv, liver = z_part[lit], ptv[lit], liver[lit]
    weight = np.where(ptv, 1, np.where(liver, spare, 0.002)).astype(np.float32)
    wanted = z_part.T @ ptv.astype(np.float32) @ slice_part.T
    for _ in range(_ITERATIONS):
        given = z_part.T @ (weight * (z_part @ fluence @ slice_part)) @ slice_part.T
        fluence = np.where(fluence > 1e-6, fluence * wanted / (given + 1e-9), 0)
    return fluence
