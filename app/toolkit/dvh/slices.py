"""A slice through a case's structures and dose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.sections import isodose_levels, section, view_axes
from app.dosimetry.geometry.structure import Structure
from app.formats.names import standard_name
from app.toolkit.display.charts import Ink, Stroke
from app.toolkit.display.drawings import Drawing, Label, Lines
from app.toolkit.display.looks import FIRST_TARGETS, isodose_look, role_of
from app.toolkit.display.slices import Layer, slice_drawing
from app.toolkit.dvh.display import chart_limit_gy
from app.toolkit.dvh.schemas import View
from app.toolkit.dvh.summary import CaseDvhs, Curve

_ISODOSE_SHARES = (0.95, 0.8, 0.5, 0.3)
_FIRST_STRUCTURES = 7


def by_interest(found: CaseDvhs) -> tuple[list[int], int]:
    """The curves that have something to show, and how many of the first to show by default."""
    usable = [index for index, curve in enumerate(found.curves) if curve.dvh or curve.volume_cc]
    roles = {index: role_of(found.curves[index].name, found.structure_set) for index in usable}
    targets, organs, others = (
        [i for i in usable if roles[i] == role] for role in ("target", "organ", "other")
    )
    # PTVs and well-known organs come before the others. Then the hotter targets do, and the larger organs.
    known = {index: standard_name(found.curves[index].name) for index in usable}
    size_cc = {index: found.curves[index].volume_cc or 0 for index in usable}
    targets.sort(key=lambda i: (known[i] != "PTV", -_median_gy(found.curves[i]), -size_cc[i]))
    organs.sort(key=lambda i: (not known[i], -size_cc[i]))
    first = targets[:FIRST_TARGETS] + organs + targets[FIRST_TARGETS:]
    return first + others, min(len(first or others), _FIRST_STRUCTURES)


def _median_gy(curve: Curve) -> float:
    return float(curve.dvh.dose_at(0.5)) if curve.dvh else 0


def usual_isodoses_gy(found: CaseDvhs, prescription_gy: float | None) -> list[float]:
    """Shares of the prescription or, without one, of what the hottest structure receives."""
    if prescription_gy:
        return [round(share * prescription_gy, 2) for share in _ISODOSE_SHARES]
    reference_gy = max([chart_limit_gy(found.curves) / 4, *map(_median_gy, found.curves)])
    return [float(f"{share * reference_gy:.2g}") for share in _ISODOSE_SHARES]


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
        """The slice nearest to the structure's middle that cuts it: it may be several lesions."""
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
    isodoses = [
        Layer(f"{level_gy:g} Gy", outlines, *isodose_look(rank), fill=0, width=1.2, closed=False)
        for rank, (level_gy, outlines) in enumerate(zip(levels_gy, lines, strict=False))
    ]
    # Small structures are drawn last, so that large ones don't hide them.
    contours = [
        Layer(structure.name, section(structure, view, position_mm), ink, stroke, fill=0.1, width=2.6)
        for structure, ink, stroke in sorted(structures, key=lambda look: -look[0].volume_cc)
    ]
    corners_mm = np.concatenate([structure.bounds_mm for structure in frame])[:, view_axes(view)[:2]]
    window_mm = np.array([corners_mm.min(axis=0) - 5, corners_mm.max(axis=0) + 5])
    layers = [layer for layer in contours + isodoses if layer.outlines_mm]
    return _with_isodose_labels(slice_drawing(stack.title(index), layers, view, window_mm=window_mm))


def _with_isodose_labels(drawing: Drawing) -> Drawing:
    """Each level is also written on its line, at a bearing of its own so that close lines stay readable."""
    size, labels = np.array([drawing.width, drawing.height]), list[Label]()
    for lines in drawing.shapes:
        if isinstance(lines, Lines) and lines.label and lines.paths and not lines.closed:
            points = np.concatenate(lines.paths)
            points = points[((points > 40) & (points < size - 40)).all(axis=1)]
            if len(points):
                bearing = 1.3 * len(labels) - 0.6
                x, y = points[np.argmax(points @ (np.cos(bearing), np.sin(bearing)))].tolist()
                x, y = x + round(15 * np.cos(bearing)), y + 5 + round(9 * np.sin(bearing))
                text = lines.label.removesuffix(" Gy")
                labels.append(Label(x=x, y=y, text=text, anchor="middle", size=14, bold=True, ink=lines.ink))
    return drawing.model_copy(update={"shapes": (*drawing.shapes, *labels)})
