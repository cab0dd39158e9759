"""The paper's structures and what it measures on them (its sections 2.B and 2.D)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.dosimetry.geometry.booleans import intersection
from app.dosimetry.geometry.margins import Margins, crop, expand, measure_margins, wall
from app.dosimetry.geometry.sections import section
from app.dosimetry.geometry.structure import Structure
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.slices import Layer, View, slice_drawing
from app.tools.spacer.method.applicability import SIDES, model_margins_mm
from app.tools.spacer.method.equations import Treatment

WALL_MM = 3.0
WALL_BEYOND_PTV_MM = 17.5
# Outlines that only touch leave slivers, which a planning system would report as no overlap.
LEAST_OVERLAP_CC = 0.001


def build_ptv(ctv: Structure, treatment: Treatment) -> Structure:
    return expand(ctv, Margins(**{f"{side}_mm": mm for side, mm in model_margins_mm(treatment).items()}))


@dataclass(frozen=True)
class Contours:
    rectum: Structure
    ctv: Structure
    ptv: Structure

    @cached_property
    def overlap(self) -> Structure:
        return intersection(self.rectum, self.ptv)

    @property
    def overlap_cc(self) -> float:
        volume_cc = min(self.overlap.volume_cc, self.rectum.volume_cc)
        return volume_cc if volume_cc >= LEAST_OVERLAP_CC else 0.0

    @cached_property
    def wall(self) -> Structure:
        return wall(self.rectum, WALL_MM)

    @cached_property
    def near_wall(self) -> Structure:
        """The paper's RW17.5."""
        lower_mm, upper_mm = self.ptv.bounds_mm[:, 2]
        return crop(self.wall, lower_mm - WALL_BEYOND_PTV_MM, upper_mm + WALL_BEYOND_PTV_MM)

    def distance_cm(self) -> float | None:
        """None if no part of the rectum is level with the PTV."""
        from app.dosimetry.geometry.distances import mean_vertex_distance_mm

        return mean_vertex_distance_mm(self.near_wall, self.ctv) / 10 if self.near_wall.contours() else None

    def margins_mm(self) -> dict[str, float]:
        margins = measure_margins(self.ctv, self.ptv)
        return {side: round(getattr(margins, f"{side}_mm"), 2) for side in SIDES}

    @property
    def slice_mm(self) -> float:
        return float(np.median(self.ptv.upper_mm - self.ptv.lower_mm))

    def pictures(self, ptv_label: str, with_wall: bool) -> tuple[Drawing, ...]:
        """Through the slice with the most overlap, or through the CTV's centre where there is none."""
        if self.overlap_cc:
            x_mm, z_mm = (
                self.overlap.centroid_mm[0],
                self.overlap.z_mm[self.overlap.outlines.areas_mm2.argmax()],
            )
        else:
            x_mm, _, z_mm = self.ctv.centroid_mm

        def picture(title: str, view: View, position_mm: float) -> Drawing:
            layers = [
                Layer("Rectum", section(self.rectum, view, position_mm), "brown"),
                Layer(ptv_label, section(self.ptv, view, position_mm), "blue", "dashed", fill=0.06),
                Layer("CTV", section(self.ctv, view, position_mm), "purple"),
                Layer("Overlap", section(self.overlap, view, position_mm), "red", fill=0.7, width=1),
            ]
            if with_wall:
                layers.insert(1, Layer("Wall", section(self.near_wall, view, position_mm), "green", "dotted"))
            return slice_drawing(title, layers, view, half_width=True)

        return (
            picture(f"Axial, z = {z_mm:z.1f} mm", "axial", z_mm),
            picture(f"Sagittal, x = {x_mm:z.1f} mm", "sagittal", x_mm),
        )
