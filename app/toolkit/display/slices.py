"""Outlines in patient millimetres, as a slice picture with orientation marks and a scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from app.toolkit.display.charts import Ink, Stroke
from app.toolkit.display.drawings import Drawing, Label, Lines, Shape

View = Literal["axial", "sagittal", "coronal"]
Points = NDArray[np.float64]

# The patient's side at the picture's left, right, top and bottom.
_SIDES = {"axial": "RLAP", "sagittal": "APSI", "coronal": "RLSI"}
_BORDER = 24
_SCALE_BARS_MM = (1, 2, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class Layer:
    """Outlines as `dosimetry.sections` gives them. One with a label is in the picture's key."""

    label: str
    outlines_mm: Sequence[Points]
    ink: Ink
    stroke: Stroke = "solid"
    fill: float = 0.12
    width: float = 1.8
    closed: bool = True


def slice_drawing(
    title: str,
    layers: Sequence[Layer],
    view: View = "axial",
    *,
    window_mm: Points | None = None,
    half_width: bool = False,
) -> Drawing:
    """The picture of one slice. `window_mm` is the lower and upper corner to show, by default all of it."""
    width, height = (360, 320) if half_width else (720, 440)
    if window_mm is None:
        drawn = [outline for layer in layers for outline in layer.outlines_mm if len(outline)]
        points = np.concatenate(drawn) if drawn else np.zeros((1, 2))
        window_mm = np.array([points.min(axis=0), points.max(axis=0)])
    span_mm = np.maximum(window_mm[1] - window_mm[0], 20)
    scale = float(np.min((np.array([width, height]) - 2.6 * _BORDER) / span_mm))
    # Posterior is down in an axial view, and superior is up in the others.
    factor = np.array([scale, scale if view == "axial" else -scale])
    offset = np.array([width, height]) / 2 - window_mm.mean(axis=0) * factor

    shapes: list[Shape] = [
        Lines(
            paths=tuple(_pixels(each * factor + offset) for each in layer.outlines_mm if len(each) > 1),
            closed=layer.closed,
            fill=layer.fill if layer.closed else 0,
            ink=layer.ink,
            stroke=layer.stroke,
            width=layer.width,
            label=layer.label,
        )
        for layer in layers
    ]
    places = ((11, height / 2), (width - 11, height / 2), (width / 2, 16), (width / 2, height - 7))
    for side, (x, y) in zip(_SIDES[view], places, strict=True):
        shapes.append(Label(x=x, y=y, text=side, anchor="middle", size=12, ink="grey"))
    bar_mm = max((mm for mm in _SCALE_BARS_MM if mm * scale <= width / 5), default=1)
    left, right, y = 12, round(12 + bar_mm * scale, 1), height - 9
    shapes.append(Lines(paths=(((left, y - 4), (left, y), (right, y), (right, y - 4)),), ink="grey", width=1))
    shapes.append(Label(x=right + 6, y=y + 1, text=f"{bar_mm} mm", size=11, ink="grey"))

    shown = ", ".join(layer.label for layer in layers if layer.label and layer.outlines_mm) or "no outlines"
    return Drawing(
        title=title,
        description=f"{view.capitalize()} view with {shown}.",
        width=width,
        height=height,
        shapes=tuple(shapes),
        half_width=half_width,
    )


def _pixels(points: Points) -> tuple[tuple[float, float], ...]:
    """An outline thinned to the points that the eye can tell apart, since a record keeps its pictures."""
    along = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()]) // 1.5
    keep = np.diff(along, prepend=-1) > 0
    keep[-1] = True
    return tuple(map(tuple, points[keep].round(1).tolist()))
