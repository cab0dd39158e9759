"""An equation as a nomogram (the paper's Figures 3 and 4), blank or with a patient marked.

Each predictor earns points in proportion to its term, from none where the term is least. The predictor with
the widest effect spans 100 points, and the total maps back to the outcome.
"""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise

from app.toolkit.contract.results import Interval
from app.toolkit.display.drawings import Dot, Drawing, Label, Lines, Point, Scale, Shape, round_step
from app.toolkit.display.numbers import formatted
from app.tools.spacer.display.text import UNITS, against
from app.tools.spacer.method.equations import Equation, SpacerParameters, clip_pct
from app.tools.spacer.paper import OMEGAS, PREDICTORS, PredictorName, Quantity, Range, Values

_LEFT, _RIGHT, _READINGS = 140, 616, 718
_POINTS_Y, _ROW = 30, 46
_NUMBERS_APART, _TICKS_APART = 26, 4  # the least, in pixels
_MEANINGS = {"pre_rv55_pct": "{} without a spacer", "delta_rv55_pct": "reduction in {} with a spacer"}


class Ruler:
    """One predictor's scale, which covers its fitted range, and stretches to a patient who is outside it.

    Its ends are in the unit that users read: cm for the inverse cube too.
    """

    def __init__(self, name: PredictorName, beta: float, fitted: Range, values: Values | None) -> None:
        self.predictor, self.beta, self.fitted = PREDICTORS[name], beta, fitted
        ends = (*fitted, values[self.predictor.read_as]) if values else fitted
        step = round_step((max(ends) - min(ends)) / 12)
        self.low = math.floor(min(ends) / step + 1e-9) * step
        self.high = math.ceil(max(ends) / step - 1e-9) * step
        if self.low == 0 and self.predictor.read_as != name:  # zero has no inverse
            self.low = min(ends)
        self.least_term = min(self.term(self.low), self.term(self.high))
        self.effect = abs(self.term(self.high) - self.term(self.low))

    def term(self, reading: float) -> float:
        return self.beta * self.predictor.transform(reading)


class Nomogram:
    """An equation's rulers, how their points give the outcome, and the height of each scale."""

    def __init__(
        self, equation: Equation, ranges: Mapping[PredictorName, Range], values: Values | None
    ) -> None:
        self.rulers = [
            Ruler(name, beta, ranges[PREDICTORS[name].read_as], values) for name, beta in equation.terms
        ]
        self.pct_per_point = max(ruler.effect for ruler in self.rulers) / 100
        self.pct_at_no_points = equation.intercept + sum(ruler.least_term for ruler in self.rulers)
        most_points = sum(ruler.effect for ruler in self.rulers) / self.pct_per_point
        self.full_total = math.ceil(most_points / 10 - 1e-9) * 10
        self.ruler_ys = [float(_POINTS_Y + _ROW * row) for row in range(1, len(self.rulers) + 1)]
        self.total_y, self.outcome_y = self.ruler_ys[-1] + 64, self.ruler_ys[-1] + 102

    def points(self, ruler: Ruler, reading: float) -> float:
        return (ruler.term(reading) - ruler.least_term) / self.pct_per_point

    def outcome_pct(self, total_points: float) -> float:
        return self.pct_at_no_points + total_points * self.pct_per_point

    def outcome_x(self, outcome_pct: float) -> float:
        total_points = (outcome_pct - self.pct_at_no_points) / self.pct_per_point
        return _x(total_points / self.full_total)


def nomogram_drawing(
    parameters: SpacerParameters,
    number: int,
    quantity: Quantity,
    limit_pct: float,
    values: Values | None = None,
) -> Drawing:
    equation, name = parameters.variants[number].equations[quantity], parameters.names[quantity]
    nomogram = Nomogram(equation, parameters.fitted_ranges, values)
    shapes = _blank(nomogram, quantity, name, limit_pct)
    description = (
        "Read each predictor's points on the top scale, add them, and read the outcome below the total."
    )
    if values:
        marks, said = _patient(nomogram, values, equation.predict(values).interval(), limit_pct)
        description = f"{said}{UNITS[quantity]} as {name}."
        shapes += marks
    else:
        ys = (*nomogram.ruler_ys, nomogram.total_y, nomogram.outcome_y)
        to_write_on = tuple(((_RIGHT + 34, y + 6), (_READINGS, y + 6)) for y in ys)
        shapes += (Lines(paths=to_write_on, ink="grey", stroke="dotted", width=1),)
    return Drawing(
        title=f"{name} nomogram: {_MEANINGS[quantity].format(parameters.metric)}",
        description=description,
        width=720,
        height=nomogram.outcome_y + 48,
        shapes=shapes,
    )


def _x(share: float) -> float:
    return round(_LEFT + share * (_RIGHT - _LEFT), 1)


def _scale(y: float, low: float, high: float, place: Callable[[float], float], above: bool = False) -> Scale:
    """A ruler with as many round numbers as fit. `place` need be neither linear nor rising."""

    def multiples(step: float) -> list[float]:
        return [k * step for k in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]

    step = round_step((high - low) / 16)
    while any(abs(place(a) - place(b)) < _NUMBERS_APART for a, b in pairwise(multiples(step))):
        step = round_step(step * 1.5)
    numbered = multiples(step)
    start, end = sorted((place(low), place(high)))
    ticks = [(place(value), formatted(value, "g")) for value in numbered]
    if len(ticks) < 2:  # so short that only its ends can be named, or only both together
        ticks = sorted((place(value), formatted(value, ".3g")) for value in (low, high))
        if end - start < _NUMBERS_APART:
            ticks = [(round((start + end) / 2, 1), f"{ticks[0][1]} to {ticks[1][1]}")]
    parts = (10, 2) if f"{step:e}"[0] == "1" else (4, 2) if f"{step:e}"[0] == "2" else (5,)
    per_step = (end - start) * step / (high - low)
    minor = next((multiples(step / part) for part in parts if per_step / part >= _TICKS_APART), [])
    minor_ticks = tuple(sorted({place(value) for value in minor} - {x for x, _ in ticks}))
    return Scale(y=y, start=start, end=end, ticks=tuple(ticks), minor_ticks=minor_ticks, text_above=above)


def _name(y: float, title: str, unit: str = "") -> list[Shape]:
    below = [Label(x=1, y=y + 18, text=unit, size=12, ink="grey")] if unit else []
    return [Label(x=1, y=y + (2 if unit else 4), text=title, bold=True), *below]


def _blank(nomogram: Nomogram, quantity: Quantity, name: str, limit_pct: float) -> tuple[Shape, ...]:
    """The nomogram's scales and labels, with its cut-off."""
    total_y, outcome_y = nomogram.total_y, nomogram.outcome_y
    shapes = [*_name(_POINTS_Y, "Points"), _scale(_POINTS_Y, 0, 100, lambda p: _x(p / 100), above=True)]
    bands = []
    for y, ruler in zip(nomogram.ruler_ys, nomogram.rulers, strict=True):
        predictor = PREDICTORS[ruler.predictor.read_as]
        place = lambda reading, ruler=ruler: _x(nomogram.points(ruler, reading) / 100)  # noqa: E731
        shapes += _name(y, predictor.label, f"{predictor.symbol}, {predictor.unit}")
        shapes.append(_scale(y, ruler.low, ruler.high, place))
        bands.append(_band(place(ruler.fitted[0]), place(ruler.fitted[1]), y))
    fitted_band = Lines(paths=tuple(bands), closed=True, fill=0.16, width=0, ink="grey", label="Fitted range")

    full = nomogram.full_total
    low, high = nomogram.outcome_pct(0), nomogram.outcome_pct(full)
    if clip_pct(low) < clip_pct(high):
        low, high = clip_pct(low), clip_pct(high)
    shapes += [
        *_name(total_y, "Total points"),
        _scale(total_y, 0, full, lambda points: _x(points / full), above=True),
        *_name(outcome_y, name, "% of rectum" if quantity == "pre_rv55_pct" else "percentage points"),
        _scale(outcome_y, low, high, nomogram.outcome_x),
    ]
    if low <= limit_pct <= high:
        x, text = nomogram.outcome_x(limit_pct), f"Cut-off {OMEGAS[quantity]} = {limit_pct:g}"
        ticks = (((x, outcome_y - 13), (x, outcome_y + 5)), ((x, outcome_y + 23), (x, outcome_y + 29)))
        shapes.append(Lines(paths=ticks, ink="orange", width=2))
        shapes.append(
            Label(x=x, y=outcome_y + 42, text=text, anchor="middle", size=12, bold=True, ink="orange")
        )
    return (fitted_band, *shapes)


def _band(start: float, end: float, y: float) -> tuple[Point, ...]:
    return (start, y - 7), (end, y - 7), (end, y), (start, y)


def _patient(
    nomogram: Nomogram, values: Values, interval: Interval, limit_pct: float
) -> tuple[tuple[Shape, ...], str]:
    """A patient's marks and their description. The readings have a column that no guide can cross."""
    total_y, outcome_y = nomogram.total_y, nomogram.outcome_y
    guides: list[tuple[Point, ...]] = []
    marks: list[Shape] = []
    said, earned = [], []
    for y, ruler in zip(nomogram.ruler_ys, nomogram.rulers, strict=True):
        read_as = ruler.predictor.read_as
        earned.append(nomogram.points(ruler, values[read_as]))
        x, points = _x(earned[-1] / 100), f"{earned[-1]:.1f} points"
        reading = f"{PREDICTORS[read_as].symbol} = {values[read_as]:.4g}"
        guides.append(((x, y), (x, _POINTS_Y)))
        marks += [Dot(x=x, y=y), Dot(x=x, y=_POINTS_Y, radius=3), *_reading(y, points, reading)]
        said.append(f"{reading} earns {points}")

    x = _x(sum(earned) / nomogram.full_total)
    guides.append(((x, total_y), (x, outcome_y)))
    start, end = (min(max(nomogram.outcome_x(pct), _LEFT), _RIGHT) for pct in (interval.low, interval.high))
    total = f"{sum(round(points, 1) for points in earned):.1f} points"  # as the column adds up
    answer = against(interval.value, limit_pct)
    band = (_band(start, end, outcome_y),)
    return (
        Lines(paths=band, closed=True, fill=0.25, width=0, ink="blue", label="95% prediction interval"),
        Lines(paths=tuple(guides), ink="blue", stroke="dashed", width=1.25, label="This patient"),
        *marks,
        Dot(x=x, y=total_y, radius=3),
        Dot(x=x, y=outcome_y, radius=6),
        *_reading(total_y, total),
        *_reading(outcome_y, answer, f"{interval.low:.1f} to {interval.high:.1f}", size=17),
    ), f"{'; '.join(said)}. The total of {total} gives {answer}"


def _reading(y: float, text: str, below: str = "", size: float = 13) -> list[Label]:
    labels = [Label(x=_READINGS, y=y + 2, text=text, anchor="end", size=size, bold=True, ink="blue")]
    if below:
        labels.append(Label(x=_READINGS, y=y + 18, text=below, anchor="end", size=12, ink="grey"))
    return labels
