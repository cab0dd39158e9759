"""Monitoring's tables and pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from app.clinic.models import drift
from app.clinic.models.monitoring import Figures, Track, Year
from app.toolkit.display.charts import Axis, Chart, Guide, Series
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Section, Table
from app.web.models.display import figure

_MOST_OPEN = 2
_FARTHEST_SHOWN = 5


@dataclass(frozen=True)
class Point:
    """One patient on a quantity's charts, as a table shows them. `number` is the control chart's x."""

    number: int
    record_id: str
    at: datetime
    predicted: str
    observed: str
    error: str
    is_outside: bool


def points(track: Track) -> list[Point]:
    rows = zip(track.record_ids, track.times, track.observations, strict=True)
    return [
        Point(
            number,
            record_id,
            at,
            figure(seen.predicted),
            figure(seen.observed),
            figure(seen.observed - seen.predicted),
            not drift.covered(seen),
        )
        for number, (record_id, at, seen) in enumerate(rows, 1)
    ]


def farthest(track: Track) -> list[Point]:
    """The points with the largest errors, which are the first whose records to check."""
    errors = [abs(seen.observed - seen.predicted) for seen in track.observations]
    return sorted(points(track), key=lambda point: -errors[point.number - 1])[:_FARTHEST_SHOWN]


def _summary_row(found: Figures) -> tuple[str, ...]:
    interval = f" ({figure(found.bias_low)} to {figure(found.bias_high)})" if found.outcomes > 4 else ""
    steady = "Too few cases" if found.outcomes < drift.LEAST_OUTCOMES else "No drift"
    return (
        _with_unit(found.quantity, found.unit),
        f"{found.outcomes:,}",
        figure(found.bias) + interval,
        figure(found.mean_absolute_error),
        "–" if found.coverage is None else f"{found.coverage:.0%} (expected {found.claimed_coverage:.0%})",
        "Drift" if found.drift else steady,
    )


def summary_table(found: Sequence[Figures]) -> Table:
    rows = tuple(map(_summary_row, found))
    columns = (
        "Quantity",
        "Outcomes",
        "Bias (95% CI)",
        "Mean absolute error",
        "Within prediction interval",
        "Trend",
    )
    return Table(title="", columns=columns, rows=rows, note="Bias is observed minus predicted.")


def years_table(years: Sequence[Year]) -> Table:
    names = list(dict.fromkeys(name for year in years for name in year.means))
    rows = tuple(
        (str(y.year), f"{y.outcomes:,}", *(figure(y.means.get(name)) for name in names)) for y in years
    )
    note = "Means over the records of each year, under every version."
    return Table(title="", columns=("Year", "Outcomes", *names), rows=rows, note=note)


def sections(tracks: Sequence[Track], found: Sequence[Figures]) -> list[Section]:
    return [
        Section(
            title=each.quantity,
            blocks=(_against(track, each), _control(track, each)),
            folded=place >= _MOST_OPEN and not each.drift,
        )
        for place, (track, each) in enumerate(zip(tracks, found, strict=True))
    ]


def _with_unit(text: str, unit: str) -> str:
    return f"{text} ({unit})" if unit else text


def _against(track: Track, found: Figures) -> Chart:
    values = [value for each in track.observations for value in (each.predicted, each.observed)]
    ends = (min(values), max(values))
    series = [Series(label="Line of identity", x=ends, y=ends, ink="grey", stroke="dashed")]
    for label, ink, inside in ("Patients", "blue", True), ("Outside the interval", "orange", False):
        if points := [each for each in track.observations if drift.covered(each) == inside]:
            x, y = tuple(p.predicted for p in points), tuple(p.observed for p in points)
            series.append(Series(label=label, x=x, y=y, mark="points", ink=ink))
    return Chart(
        title="Observed against predicted",
        description=f"{found.quantity} of {counted(found.outcomes, 'patient')}.",
        x=Axis(label=_with_unit("Predicted", found.unit)),
        y=Axis(label=_with_unit("Observed", found.unit)),
        series=tuple(series),
        half_width=True,
    )


def _control(track: Track, found: Figures) -> Chart:
    chart = drift.control_chart(track.observations)
    order = tuple(map(float, range(1, len(chart.errors) + 1)))
    series = [
        Series(label="Patients", x=order, y=tuple(chart.errors), mark="points", ink="grey"),
        Series(label="Moving average", x=order, y=tuple(chart.averages)),
    ]
    if chart.limits:
        both = (*chart.limits, None, *(-limit for limit in chart.limits))
        series.append(
            Series(
                label="Control limits",
                x=(*order, order[-1], *order),
                y=both,
                ink="red",
                stroke="dashed",
            )
        )
    first, last = (f"{at.astimezone():%Y-%m-%d}" for at in (track.times[0], track.times[-1]))
    return Chart(
        title="Control chart",
        description=f"{found.quantity}: its error over time. {' '.join(found.drift) or 'No drift.'}",
        x=Axis(label=f"Patients in order, {first} to {last}"),
        y=Axis(label=_with_unit("Observed − predicted", found.unit)),
        series=tuple(series),
        guides=(Guide(axis="y", value=0, stroke="solid"),),
        half_width=True,
    )
