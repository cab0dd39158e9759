"""A diagram as data: flowcharts, nomograms and slice pictures. Units are pixels, with y downward."""

import math
from typing import Annotated, Literal

from pydantic import Field

from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.charts import Ink, Stroke

Point = tuple[float, float]


class Lines(Frozen):
    """Polylines. Closed ones are filled even-odd, at the opacity `fill`. A `label` puts them in the key."""

    shape: Literal["lines"] = "lines"
    paths: tuple[tuple[Point, ...], ...]
    closed: bool = False
    arrow: bool = False
    fill: float = 0
    ink: Ink = "black"
    stroke: Stroke = "solid"
    width: float = 1.5
    label: str = ""


class Box(Frozen):
    """A rounded box about (x, y), with centred lines of text. A lit one is filled and heavier."""

    shape: Literal["box"] = "box"
    x: float
    y: float
    width: float
    height: float
    text: tuple[str, ...]
    ink: Ink = "grey"
    lit: bool = False


class Label(Frozen):
    shape: Literal["label"] = "label"
    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "start"
    size: float = 13
    bold: bool = False
    ink: Ink = "black"


class Scale(Frozen):
    """A horizontal ruler. Each of `ticks` is (x, text); `minor_ticks` have no text."""

    shape: Literal["scale"] = "scale"
    y: float
    start: float
    end: float
    ticks: tuple[tuple[float, str], ...]
    minor_ticks: tuple[float, ...] = ()
    text_above: bool = False


class Dot(Frozen):
    shape: Literal["dot"] = "dot"
    x: float
    y: float
    radius: float = 5
    ink: Ink = "blue"


Shape = Annotated[Lines | Box | Label | Scale | Dot, Field(discriminator="shape")]


class Drawing(Frozen):
    type: Literal["drawing"] = "drawing"
    title: str
    description: str  # what it shows, for those who can't see it
    width: float  # about 720 for a full-width drawing, and 360 for half
    height: float
    shapes: tuple[Shape, ...]
    half_width: bool = False

    @property
    def key(self) -> list[Lines]:
        return [shape for shape in self.shapes if isinstance(shape, Lines) and shape.label and shape.paths]


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20… (or their tenths) that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
