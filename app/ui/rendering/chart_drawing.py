"""A chart as SVG, for the page and the PDF alike."""

import io
import threading
from functools import lru_cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from app.bundled import FONTS
from app.toolkit.display.charts import INKS, Axis, Chart, Guide, Mark, Series
from app.ui.rendering.chart_cache import size_px
from app.ui.rendering.drawing_svg import printable

_DRAWING = threading.Lock()  # matplotlib's fonts and settings are shared between threads
_POINTS_PER_INCH = 72  # so that one of matplotlib's points is one pixel of the page
_MARKERS = "os^Dv<>ph*"
_TEXT, _RULE = INKS["black"], "#c5ccd4"
_STYLE: dict[Any, Any] = {
    "font.family": ["Inter", "DejaVu Sans"],
    "font.size": 12,
    "text.color": _TEXT,
    "text.parse_math": False,  # a structure's name may hold dollar signs
    "axes.labelcolor": _TEXT,
    "axes.edgecolor": _RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ecf0",
    "xtick.color": _RULE,
    "ytick.color": _RULE,
    "xtick.labelcolor": INKS["grey"],
    "ytick.labelcolor": INKS["grey"],
    "legend.frameon": False,
    "legend.fontsize": 11.5,
    "lines.linewidth": 2,
    "svg.hashsalt": "foredose",  # the same chart gives the same bytes
}
fontManager.addfont(FONTS / "Inter-Regular.otf")


@lru_cache(maxsize=64)
def chart_svg(chart: Chart) -> bytes:
    width, height = size_px(chart)
    with _DRAWING, matplotlib.rc_context(_STYLE):
        figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH), layout="constrained")
        axes = figure.add_subplot()
        key: list[tuple[Any, str]] = []
        scattered = 0
        for series in chart.series:
            key += _draw(axes, series, _MARKERS[scattered % len(_MARKERS)])
            scattered += "points" in series.mark
        for mark in chart.marks:
            _draw_mark(axes, mark)
        _set_axis(axes, "x", chart.x)
        _set_axis(axes, "y", chart.y)
        for guide in chart.guides:
            _draw_guide(axes, guide)
        _draw_key(figure, [(mark, label) for mark, label in key if label], width)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None}, transparent=True)
    return svg.getvalue()


def _draw(axes: Axes, series: Series, marker: str) -> list[tuple[Any, str]]:
    x, y = np.array(series.x, dtype=float), np.array(series.y, dtype=float)
    ink, along_x = INKS[series.ink], series.spread == "x"
    is_line = series.mark in ("line", "step", "line+points")
    mark: Any
    if series.mark == "bars":
        gaps = np.diff(np.unique(x))
        mark = axes.bar(x, y, 0.9 * (gaps.min() if gaps.size else 1), color=ink, alpha=0.6, linewidth=0)
    else:
        look: dict[str, Any] = {"color": ink, "linestyle": series.stroke if is_line else "none"}
        if series.mark == "step":
            look["drawstyle"] = "steps-post"
        elif series.mark == "highlight":
            look |= {
                "marker": "D",
                "markersize": 11,
                "markeredgecolor": "white",
                "zorder": 5,
                "clip_on": False,
            }
        elif series.mark != "line":
            look |= {"marker": marker, "markersize": 6 if len(x) < 80 else 4, "markeredgewidth": 0}
            look["alpha"] = 1 if is_line or len(x) < 30 else 0.65
        (mark,) = axes.plot(x, y, **look)
    key = [(mark, series.label)]
    if series.low:
        across = y if along_x else x
        if is_line:
            fill: Any = axes.fill_betweenx if along_x else axes.fill_between
            step = "post" if series.mark == "step" else None
            spread = fill(across, series.low, series.high, color=ink, alpha=0.16, linewidth=0, step=step)
        else:
            whiskers: Any = axes.hlines if along_x else axes.vlines
            spread = whiskers(across, series.low, series.high, color=ink, linewidth=1.5)
        key.append((spread, series.spread_label))
    return key


def _set_axis(axes: Axes, name: str, axis: Axis) -> None:
    ruler = axes.xaxis if name == "x" else axes.yaxis
    low, high = axis.low, axis.high
    if axis.log:
        axes.set(**{f"{name}scale": "log"})
        ruler.set_major_formatter("{x:g}")
        ruler.set_minor_formatter("")
    if axis.categories:
        ruler.set_ticks(range(len(axis.categories)), [_shorten(each, 44) for each in axis.categories])
        ruler.set_tick_params(labelcolor=_TEXT, labelrotation=40 * (name == "x" and len(axis.categories) > 8))
        ends = (-0.6, len(axis.categories) - 0.4)
        low, high = ends if name == "x" else ends[::-1]  # a list reads from the top
    axes.set(**{f"{name}label": _shorten(axis.label, 100), f"{name}lim": (low, high)})


def _draw_mark(axes: Axes, mark: Mark) -> None:
    ink, shape = INKS[mark.ink], "v" if mark.shape == "down" else "^"
    fill = ink if mark.filled else "white"
    axes.plot(mark.x, mark.y, marker=shape, ms=9, mec=ink, mew=1.6, mfc=fill, zorder=4, clip_on=False)


def _draw_guide(axes: Axes, guide: Guide) -> None:
    ink = INKS[guide.ink]
    (axes.axvline if guide.axis == "x" else axes.axhline)(guide.value, color=ink, ls=guide.stroke, lw=1.2)
    if guide.label:
        vertical = guide.axis == "x"
        axes.annotate(
            _shorten(guide.label, 60),
            (guide.value, 1) if vertical else (1, guide.value),
            (4, -2) if vertical else (-2, 3),
            xycoords=("data", "axes fraction") if vertical else ("axes fraction", "data"),
            textcoords="offset points",
            ha="left" if vertical else "right",
            va="top" if vertical else "bottom",
            color=ink,
            fontsize=11,
            in_layout=False,
        )


def _draw_key(figure: Figure, key: list[tuple[Any, str]], width_px: int) -> None:
    if len(key) < 2:
        return
    labels = [_shorten(label, 44) for _, label in key]
    columns = min(len(key), max(1, int(width_px / (6.3 * max(map(len, labels)) + 48))))
    figure.legend(
        [mark for mark, _ in key], labels, loc="outside lower center", ncols=columns, columnspacing=1.4
    )


def _shorten(text: str, width: int) -> str:
    return printable(text if len(text) <= width else text[: width - 1].rstrip() + "…")
