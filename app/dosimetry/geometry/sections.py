"""Outlines and isodose lines on an axial, sagittal or coronal plane."""

import contourpy
import numpy as np
import shapely

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError

# The patient axes that run across, up and through each view.
VIEW_AXES = {"axial": (0, 1, 2), "sagittal": (1, 2, 0), "coronal": (0, 2, 1)}
_MOST_PIXELS_ACROSS = 400


def view_axes(view: str) -> tuple[int, int, int]:
    if view not in VIEW_AXES:
        raise InputError("There is no such view.", "Choose axial, sagittal or coronal.", field="view")
    return VIEW_AXES[view]


def section(structure: Structure, view: str, position_mm: float) -> list[np.ndarray]:
    """A structure's outlines on a plane, as rings (n, 2) to fill even-odd. No vertex is repeated."""
    if view_axes(view)[2] == 2:
        return structure.outlines_at(position_mm)
    outlines = structure.outlines if view == "coronal" else structure.outlines.transposed()
    slabs = np.arange(len(structure.z_mm))
    slab, start_mm, stop_mm = outlines.spans(
        slabs, np.full(len(slabs), float(np.clip(position_mm, -8000, 8000)))
    )
    boxes = shapely.box(start_mm, structure.lower_mm[slab], stop_mm, structure.upper_mm[slab])
    merged = shapely.union_all(boxes[stop_mm > start_mm])
    return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(merged))]


def dose_plane(dose: DoseGrid, view: str, position_mm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions across and up the view, and the dose in Gy as [up, across], with NaN outside the grid."""
    across, up, through = view_axes(view)
    step_mm = (
        min((np.diff(offsets).min() for offsets in dose.offsets_mm if len(offsets) > 1), default=1.0) / 2
    )
    across_mm, up_mm = (
        np.linspace(low, high, int(np.clip(round((high - low) / step_mm) + 1, 2, _MOST_PIXELS_ACROSS)))
        for low, high in dose.bounds_mm.T[[across, up]]
    )
    points_mm = np.empty((len(up_mm), len(across_mm), 3))
    points_mm[..., across], points_mm[..., up], points_mm[..., through] = (
        across_mm,
        up_mm[:, None],
        position_mm,
    )
    return across_mm, up_mm, dose.at(points_mm)


def isodose_levels(
    dose: DoseGrid, view: str, position_mm: float, levels_gy: list[float]
) -> list[list[np.ndarray]]:
    """Each level's lines (n, 2). A closed one ends on its first vertex; one leaving the grid stays open."""
    across_mm, up_mm, dose_gy = dose_plane(dose, view, position_mm)
    tracer = contourpy.contour_generator(
        across_mm, up_mm, np.ma.masked_invalid(dose_gy), line_type="Separate"
    )
    return [[np.asarray(line) for line in tracer.lines(level_gy)] for level_gy in levels_gy]
