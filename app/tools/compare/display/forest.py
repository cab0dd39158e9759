"""The forest plot: each group's difference, its interval and its verdict."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from app.toolkit.contract.study import shortened
from app.toolkit.display.charts import Ink
from app.toolkit.display.drawings import Dot, Drawing, Label, Lines, Scale, Shape, round_step
from app.toolkit.display.numbers import formatted, p_value
from app.tools.compare.display.wording import Finding, finding, finding_label, hides_a_patient, judged_unit
from app.tools.compare.method.endpoints import Margin
from app.tools.compare.method.groups import Estimate
from app.tools.compare.schemas import Comparison, GroupResult

ROWS = 36  # as many as fit a printed page
_WIDTH, _RIGHT, _TOP, _STEP = 760, 532, 30, 21
_LONGEST_LABEL, _LETTER = 38, 7
_INKS: dict[Finding, Ink] = {
    "exceeds": "red",
    "differs": "orange",
    "equivalent": "green",
    "identical": "green",
    "too_few": "grey",
}
_NO_PERCENTAGE = {"zero_reference", "negative_reference"}


def forest(title: str, groups: Sequence[GroupResult], study: Comparison) -> Drawing:
    """A forest plot of some groups: in percent, unless every group is judged in the same unit."""
    units = {judged_unit(group) for group in groups}
    unit = units.pop() if len(units) == 1 and (units != {""} or len(groups) == 1) else "%"
    estimates = [_plotted(group, unit) for group in groups]
    margins = [group.margin.value if group.margin and group.margin.unit == unit else 0 for group in groups]
    ticks = _ticks([each for each in estimates if each.value is not None], max(margins))
    left = 30 + _LETTER * min(_LONGEST_LABEL, max(len(group.label) for group in groups))

    def x(value: float) -> float:
        share = (value - ticks[0]) / (ticks[-1] - ticks[0])
        return round(left + (_RIGHT - left) * min(max(share, 0), 1), 1)

    bottom = _TOP + _STEP * len(groups)
    shapes: list[Shape] = []
    if bands := tuple(
        ((x(-margin), top), (x(margin), top), (x(margin), end), (x(-margin), end))
        for margin, top, end in _runs(margins)
        if margin
    ):
        stated = set(margins) - {0}
        label = f"Your margin, {Margin(value=max(stated), unit=unit)}" if len(stated) == 1 else "Your margins"
        shapes.append(
            Lines(paths=bands, closed=True, fill=0.1, ink="green", stroke="dotted", width=1, label=label)
        )
    marks = tuple((x(tick), formatted(tick, "g")) for tick in ticks)
    a, b = shortened(study.a_label, 24), shortened(study.b_label, 24)
    axis = f"{b} − {a}" + (f" (% of {b})" if unit == "%" else f" ({unit})" if unit else "")
    shapes += [
        Lines(paths=(((x(0), _TOP), (x(0), bottom + 4)),), ink="grey", stroke="dashed", width=1),
        Scale(y=bottom + 4, start=left, end=_RIGHT, ticks=marks),
        Label(x=(left + _RIGHT) / 2, y=bottom + 46, text=axis, anchor="middle"),
        Label(x=_RIGHT + 76, y=18, text="Adjusted p", anchor="end", bold=True),
        Label(x=_RIGHT + 90, y=18, text="Verdict", bold=True),
    ]
    for row, (group, estimate) in enumerate(zip(groups, estimates, strict=True)):
        y, ink = _TOP + _STEP * (row + 0.5), "orange" if hides_a_patient(group) else _INKS[finding(group)]
        shapes += [
            Label(x=left - 12, y=y + 4, text=shortened(group.label, _LONGEST_LABEL), anchor="end", size=12),
            Label(x=_RIGHT + 76, y=y + 4, text=p_value(group.holm_p), anchor="end", size=12),
            Label(x=_RIGHT + 90, y=y + 4, text=finding_label(group), size=12, ink=ink),
        ]
        if estimate.value is None:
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
        "Each mean difference with its 95% CI, and its p-value after Holm's adjustment for multiple "
        "comparisons. An arrow marks an interval that runs off the scale."
    )
    return Drawing(
        title=title, description=description, width=_WIDTH, height=bottom + 58, shapes=tuple(shapes)
    )


def _plotted(group: GroupResult, unit: str) -> Estimate:
    if unit != "%":
        return group.difference
    is_meaningless = group.basis == "unit" and any(each.code in _NO_PERCENTAGE for each in group.warnings)
    return Estimate() if is_meaningless else group.difference_pct


def _runs(margins: Sequence[float]) -> Iterator[tuple[float, float, float]]:
    """Each run of rows that share a margin: the margin, and the run's top and bottom."""
    top = _TOP
    for margin, rows in groupby(margins):
        end = top + _STEP * len(list(rows))
        yield margin, top, end
        top = end


def _whisker(
    left: float, right: float, y: float, *clipped: bool
) -> Iterator[tuple[tuple[float, float], ...]]:
    yield (left, y), (right, y)
    for end, inward, is_clipped in zip((left, right), (6, -6), clipped, strict=True):
        if is_clipped:
            yield (end + inward, y - 4), (end, y), (end + inward, y + 4)


def _ticks(estimates: Sequence[Estimate], margin: float) -> list[float]:
    """Round values that span zero and the margin. A near-zero reference can't squash the other groups."""
    ends = [[v for v in (each.low, each.value, each.high) if v is not None] for each in estimates]
    reaches = sorted(reach for values in ends if (reach := max(map(abs, values), default=0)))
    most = 5 * reaches[len(reaches) * 2 // 3] if reaches else 0
    shown = [min(max(value, -most), most) for values in ends for value in values]
    low, high = min([-1.2 * margin, *shown]), max([1.2 * margin, *shown])
    if high - low < 1e-9:
        low, high = -1, 1
    step = round_step((high - low) / 6)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
