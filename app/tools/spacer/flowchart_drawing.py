"""The flowchart as a picture, with one patient's path lit."""

from app.toolkit.charts import Ink
from app.toolkit.drawings import Box, Drawing, Label, Lines, Point, Shape
from app.tools.spacer.schemas import Assessment
from app.tools.spacer.wording import beside_limit

_TOP, _BOTTOM = 46, 168  # the rows' centres
_QUESTIONS, _END = (112, 388), 636  # the columns' centres
_WIDE, _NARROW = 208, 152


def flowchart_drawing(result: Assessment) -> Drawing:
    assert result.pre_rv55_pct and result.delta_rv55_pct
    steps = (
        ("omega1", "Is the dose high enough?", "Pre-RV55", result.pre_rv55_pct, "ω1", result.omega1_pct),
        ("omega2", "Would a spacer spare enough?", "ΔRV55", result.delta_rv55_pct, "ω2", result.omega2_pct),
    )
    exits = ("The dose is already low", "The gain is too small")
    next_edges = (_QUESTIONS[1] - _WIDE / 2, _END - _NARROW / 2)
    shapes: list[Shape] = []
    said = []
    reached = True
    for x, next_x, why_not, step in zip(_QUESTIONS, next_edges, exits, steps, strict=True):
        name, question, quantity, interval, omega, limit_pct = step
        stops = result.stopped_at == name
        test = f"{quantity} ≥ {omega} ({limit_pct:g}%)"
        answer = f"This patient: {beside_limit(interval.value, limit_pct)}%" if reached else "Not reached"
        if reached:
            said.append(f"{test}: {'no' if stops else 'yes'}.")
        edge = x + _WIDE / 2
        shapes += [
            _box(x, _TOP, _WIDE, (question, test, answer), "blue", reached),
            _box(x, _BOTTOM, _WIDE, ("No spacer", why_not), "blue", stops),
            *_arrow((x, _TOP + 38), (x, _BOTTOM - 31), "No", stops),
            *_arrow((edge, _TOP), (next_x - 3, _TOP), "Yes", reached and not stops),
        ]
        reached = reached and not stops
    target = reached and result.target_rv55_pct is not None
    aim = f"Aim for {result.target_rv55_pct:.1f}%" if target else "Both limits are met"
    shapes.append(_box(_END, _TOP, _NARROW, ("Spacer", aim), "green", reached))
    return Drawing(
        title="Decision flowchart",
        description=f"{' '.join(said)} The path ends at “{'Spacer' if reached else 'No spacer'}”.",
        width=720,
        height=204,
        shapes=tuple(shapes),
    )


def _box(x: float, y: float, width: float, text: tuple[str, ...], ink: Ink, lit: bool) -> Box:
    height = 16 + 20 * len(text)
    return Box(x=x, y=y, width=width, height=height, text=text, ink=ink if lit else "grey", lit=lit)


def _arrow(start: Point, end: Point, word: str, lit: bool) -> tuple[Lines, Label]:
    ink: Ink = "blue" if lit else "grey"
    x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
    x, y = (x + 20, y + 2) if start[0] == end[0] else (x - 3, y - 10)
    return (
        Lines(
            paths=((start, end),),
            arrow=True,
            ink=ink,
            width=2.5 if lit else 1,
            stroke="solid" if lit else "dashed",
        ),
        Label(x=x, y=y, text=word, anchor="middle", bold=lit, ink=ink),
    )
