"""A slice through a case's structures and dose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.sections import isodose_levels, section, view_axes
from app.dosimetry.structure import Structure
from app.toolkit.charts import Ink, Stroke
from app.toolkit.drawings import Drawing
from app.toolkit.dvh_display import chart_limit_gy
from app.toolkit.dvh_schemas import View
from app.toolkit.dvh_summary import CaseDvhs
from app.toolkit.slices import Layer, slice_drawing

_ISODOSE_SHARES = (0.95, 0.8, 0.5, 0.3)
_ISODOSE_INKS: tuple[Ink, ...] = ("red", "orange", "green", "teal", "blue", "purple")
_TARGET = re.compile(r"(?<![a-z])[gcip]tv|^target", re.IGNORECASE)
_SURROUNDINGS = re.compile(r"^(body|ext|skin|patient|outer)|couch|table|shell", re.IGNORECASE)
_FIRST_TARGETS, _FIRST_STRUCTURES = 3, 7


def by_interest(found: CaseDvhs) -> tuple[list[int], int]:
    """The curves that have something to show, and how many of the first to show before the user has chosen."""
    usable = [index for index, curve in enumerate(found.curves) if curve.dvh or curve.volume_cc]
    targets, organs, others = [], [], []
    for index in usable:
        name = found.curves[index].name
        kind = found.structure_set.roi_type(name) if found.structure_set else ""
        if kind in ("EXTERNAL", "SUPPORT") or _SURROUNDINGS.search(name):
            others.append(index)
        elif kind in ("PTV", "CTV", "GTV") or _TARGET.search(name):
            targets.append(index)
        else:
            organs.append(index)
    first = targets[:_FIRST_TARGETS] + organs + targets[_FIRST_TARGETS:]
    return first + others, min(len(first or others), _FIRST_STRUCTURES)


def usual_isodoses_gy(found: CaseDvhs, prescription_gy: float | None) -> list[float]:
    """Shares of the prescription or, without one, of the highest dose."""
    if prescription_gy:
        return [round(share * prescription_gy, 2) for share in _ISODOSE_SHARES]
    highest_gy = chart_limit_gy(found.curves) or (found.dose.max_gy if found.dose else 0)
    return [float(f"{share * highest_gy:.2g}") for share in _ISODOSE_SHARES]


@dataclass(frozen=True)
class Stack:
    """The slices of one view: the scan's own for axial, and every millimetre for the others."""

    view: View
    positions_mm: np.ndarray

    @classmethod
    def through(cls, structures: Sequence[Structure], view: View) -> "Stack":
        axis = view_axes(view)[2]
        if view == "axial":
            return cls(view, np.unique(np.concatenate([s.z_mm for s in structures]).round(2)))
        reach_mm = np.array([structure.bounds_mm[:, axis] for structure in structures])
        return cls(view, np.arange(np.floor(reach_mm.min()), np.ceil(reach_mm.max()) + 1))

    def index_through(self, structure: Structure) -> int:
        """The slice nearest to the structure's middle that cuts it, which for several lesions needs a search."""
        nearest = np.abs(self.positions_mm - structure.centroid_mm[view_axes(self.view)[2]]).argsort()
        return int(
            next((i for i in nearest if section(structure, self.view, self.positions_mm[i])), nearest[0])
        )

    def title(self, index: int) -> str:
        position = f"{round(float(self.positions_mm[index]), 2) + 0:g}".replace("-", "−")
        return f"{self.view.capitalize()} slice at {'xyz'[view_axes(self.view)[2]]} = {position} mm"


def slice_picture(
    stack: Stack,
    index: int,
    structures: Sequence[tuple[Structure, Ink, Stroke]],
    frame: Sequence[Structure],
    dose: DoseGrid | None,
    levels_gy: Sequence[float],
) -> Drawing:
    """The picture is framed round the whole of `frame`, so it holds still from slice to slice."""
    view, position_mm = stack.view, float(stack.positions_mm[index])
    levels_gy = sorted(set(levels_gy), reverse=True)
    lines = isodose_levels(dose, view, position_mm, levels_gy) if dose else []
    layers = [
        Layer(
            f"{level_gy:g} Gy",
            outlines,
            _ISODOSE_INKS[rank % len(_ISODOSE_INKS)],
            "dotted",
            0,
            1.3,
            closed=False,
        )
        for rank, (level_gy, outlines) in enumerate(zip(levels_gy, lines, strict=False))
    ]
    # Small structures are drawn last, so that large ones don't hide them.
    largest_first = sorted(structures, key=lambda look: -look[0].volume_cc)
    layers[:0] = [
        Layer(structure.name, section(structure, view, position_mm), ink, stroke, width=2.2)
        for structure, ink, stroke in largest_first
    ]
    corners_mm = np.concatenate([structure.bounds_mm for structure in frame])[:, view_axes(view)[:2]]
    window_mm = np.array([corners_mm.min(axis=0) - 5, corners_mm.max(axis=0) + 5])
    return slice_drawing(
        stack.title(index), [each for each in layers if each.outlines_mm], view, window_mm=window_mm
    )
