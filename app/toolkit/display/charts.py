"""A chart as data, so that one description gives the picture on the page, in the PDF, and its CSV."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from app.toolkit.contract.frozen import Frozen

CurveInk = Literal["blue", "orange", "green", "purple", "red", "teal", "brown", "pink", "grey", "black"]
Ink = Literal[CurveInk, "magenta", "gold", "lime", "sky", "navy"]
Stroke = Literal["solid", "dashed", "dotted", "dashdot"]
Pixels = Annotated[int, Field(ge=200, le=2000)]

INKS: dict[Ink, str] = {
    "blue": "#1d5fa8",
    "orange": "#b85400",
    "green": "#1e7a46",
    "purple": "#7145a8",
    "red": "#b3261e",
    "teal": "#0b7480",
    "brown": "#7a5c2e",
    "pink": "#b03580",
    "grey": "#626d7a",
    "black": "#17212b",
    "magenta": "#e619e6",
    "gold": "#b08900",
    "lime": "#55a300",
    "sky": "#009bdb",
    "navy": "#12126e",
}
STROKES: tuple[Stroke, ...] = ("solid", "dashed", "dashdot", "dotted")


def nth_look(index: int) -> tuple[Ink, Stroke]:
    """A look for each of many curves, in which neighbours differ by more than colour."""
    inks = get_args(CurveInk)
    return inks[index % len(inks)], STROKES[(index + index // 20) % len(STROKES)]


class Axis(Frozen):
    label: str  # with its unit: "Dose (Gy)"
    low: float | None = None
    high: float | None = None
    log: bool = False
    categories: tuple[str, ...] = ()  # names of the positions 0, 1, 2…


class Series(Frozen):
    """A chart's line, points or bars. A line breaks where y is None; a "highlight" is a large marker.

    `low` and `high` give a band around a line, or a whisker on each point, along the axis `spread`.
    """

    label: str
    x: tuple[float, ...]
    y: tuple[float | None, ...]
    mark: Literal["line", "step", "points", "line+points", "bars", "highlight"] = "line"
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    spread: Literal["x", "y"] = "y"
    spread_label: str = ""  # "90% band"
    ink: Ink = "blue"
    stroke: Stroke = "solid"

    @model_validator(mode="after")
    def _same_length(self) -> Self:
        if len(self.y) != len(self.x) or not len(self.low) == len(self.high) in (0, len(self.x)):
            raise ValueError("A series needs as many y, low and high values as x values.")
        return self


class Guide(Frozen):
    """A reference line at one value of an axis, such as a limit."""

    axis: Literal["x", "y"]
    value: float
    label: str = ""
    ink: Ink = "grey"
    stroke: Stroke = "dashed"


class Mark(Frozen):
    """A triangle at one point, such as a goal's limit. It has no entry in the legend."""

    x: float
    y: float
    shape: Literal["down", "up"]
    ink: Ink
    filled: bool = True


class Chart(Frozen):
    type: Literal["chart"] = "chart"
    title: str
    description: str  # what it shows, for those who can't see it
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    guides: tuple[Guide, ...] = ()
    marks: tuple[Mark, ...] = ()
    half_width: bool = False  # two such blocks stand side by side
    size_px: tuple[Pixels, Pixels] | None = None  # where the usual width and height don't suit
