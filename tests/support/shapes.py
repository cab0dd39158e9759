"""Prisms, whose slabs are exactly the solid, so that every expected value is plain arithmetic."""

from dataclasses import replace

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure


def ring(points, z_mm):
    return np.column_stack([np.array(points, float), np.full(len(points), float(z_mm))])


def square(half_mm, z_mm, x_mm=0, y_mm=0):
    return ring(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half_mm + (x_mm, y_mm), z_mm)


def prism(half_mm, planes_mm, x_mm=0, y_mm=0, slices_mm=None):
    return Structure.from_contours("Box", [square(half_mm, z, x_mm, y_mm) for z in planes_mm], slices_mm)


def dose_from(formula, half_mm=30, spacing_mm=2):
    """A cubic grid about the origin, of formula(x, y, z)."""
    along = np.arange(-half_mm, half_mm + spacing_mm / 2, spacing_mm)
    z, y, x = np.meshgrid(along, along, along, indexing="ij")
    return DoseGrid.regular(formula(x, y, z) + 0.0 * x, [-half_mm] * 3, spacing_mm)


def translated(structure, offset_mm):
    x, y, z = np.asarray(offset_mm, float)
    outlines = replace(structure.outlines, x_mm=structure.outlines.x_mm + x, y_mm=structure.outlines.y_mm + y)
    heights_mm = structure.z_mm, structure.lower_mm, structure.upper_mm, structure.slices_mm
    return Structure(structure.name, outlines, *(each + z for each in heights_mm))
