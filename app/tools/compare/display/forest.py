"""The forest plot: each group's percent difference, its interval and its verdict."""

import math
from collections.abc import Iterator, Sequence

from app.toolkit.contract.study import shortened
from app.toolkit.display.charts import Ink
from app.toolkit.display.drawings import Dot, Drawing, Label, Lines, Scale, Shape, round_step
from app.toolkit.display.numbers import formatted, p_value
from app.tools.compare.display.wording import VERDICTS
from app.tools.compare.method.patient_level import Verdict
from app.tools.compare.schemas import Comparison, GroupResult

ROWS = 36  # as many as fit a printed page
_WIDTH, _RIGHT, _TOP, _STEP = 720, 532, 30, 21
_LONGEST_LABEL, _LETTER = 38, 7
_INKS: dict[Verdict, Ink] = {
    "differs": "orange",
    "equivalent": "green",
    "identical": "green",
    "too_few": "grey",
}


def forest(title: str, groups: Sequence[GroupResult], study: Comparison) -> Drawing:
    ticks = _ticks(groups, study.margin_pct or 0)
    left = 30 + _LETTER * min(_LONGEST_LABEL, max(len(group.label) for group in groups))

    def x(percent: float) -> float:
        share = (percent - ticks[0]) / (ticks[-1] - ticks[0])
        return round(left + (_RIGHT - left) * min(max(share, 0), 1), 1)

    bottom = _TOP + _STEP * len(groups)
    shapes: list[Shape] = []
    if margin := study.margin_pct:
        corners = ((x(-margin), _TOP), (x(margin), _TOP), (x(margin), bottom), (x(-margin), bottom))
        label = f"Your margin, ±{margin:g}%"
        shapes.append(
            Lines(paths=(corners,), closed=True, fill=0.1, ink="green", stroke="dotted", width=1, label=label)
        )
    marks = tuple((x(tick), formatted(tick, "g")) for tick in ticks)
    axis = (
        f"{shortened(study.b_label, 24)} − {shortened(study.a_label, 24)} (% of "
        f"{shortened(study.b_label, 24)})"
    )
    shapes += [
        Lines(paths=(((x(0), _TOP), (x(0), bottom + 4)),), ink="grey", stroke="dashed", width=1),
        Scale(y=bottom + 4, start=left, end=_RIGHT, ticks=marks),
        Label(x=(left + _RIGHT) / 2, y=bottom + 46, text=axis, anchor="middle"),
        Label(x=_RIGHT + 76, y=18, text="Holm p", anchor="end", bold=True),
        Label(x=_RIGHT + 90, y=18, text="Verdict", bold=True),
    ]
    for row, group in enumerate(groups):
        y, ink = _TOP + _STEP * (row + 0.5), _INKS[group.verdict]
        shapes += [
            Label(x=left - 12, y=y + 4, text=shortened(group.label, _LONGEST_LABEL), anchor="end", size=12),
            Label(x=_RIGHT + 76, y=y + 4, text=p_value(group.holm_p), anchor="end", size=12),
            Label(x=_RIGHT + 90, y=y + 4, text=VERDICTS[group.verdict], size=12, ink=ink),
        ]
        estimate = group.difference_pct
        if group.basis == "unit" or estimate.value is None:
            shapes.append(Label(x=x(0) + 6, y=y + 4, text="no percentage", size=11, ink="grey"))
            continue
        if estimate.low is not None and estimate.high is not None:
            clipped = (estimate.low < ticks[0], estimate.high > ticks[-1])
            shapes.append(
                Lines(paths=tuple(_whisker(x(estimate.low), x(estimate.high), y, *clipped)), ink=ink)
            )
        if ticks[0] <= estimate.value <= ticks[-1]:
            shapes.append(Dot(x=x(estimate.value), y=y, radius=3.5, ink=ink))
    description = (
        "Each group's mean percent difference with its 95% interval, which is not widened for the number of "
        "groups. The p-value and the verdict do allow for it. An arrow leaves the scale."
    )
    return Drawing(
        title=title, description=description, width=_WIDTH, height=bottom + 58, shapes=tuple(shapes)
    )


def _whisker(
    left: float, right: float, y: float, *clipped: bool
) -> Iterator[tuple[tuple[float, float], ...]]:
    yield (left, y), (right, y)
    for end, inward, is_clipped in zip((left, right), (6, -6), clipped, strict=True):
        if is_clipped:
            yield (end + inward, y - 4), (end, y), (end + inward, y + 4)


def _ticks(groups: Sequence[GroupResult], margin_pct: float) -> list[float]:
    """Round values that span zero and the margin. A near-zero reference can't squash the other groups."""
    estimates = [group.difference_pct for group in groups if group.basis == "percent"]
    ends = [[v for v in (each.low, each.value, each.high) if v is not None] for each in estimates]
    reaches = sorted(reach for values in ends if (reach := max(map(abs, values), default=0)))
    most = 5 * reaches[len(reaches) * 2 // 3] if reaches else 0
    shown = [min(max(value, -most), most) for values in ends for value in values]
    low, high = min([-1.2 * margin_pct, *shown]), max([1.2 * margin_pct, *shown])
    if high - low < 1e-9:
        low, high = -1, 1
    step = round_step((high - low) / 6)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
