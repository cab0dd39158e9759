"""The flowchart as a picture, blank or with one patient's path lit."""

from collections.abc import Mapping

from app.toolkit.display.charts import Ink
from app.toolkit.display.drawings import Box, Drawing, Label, Lines, Point, Shape
from app.tools.spacer.display.text import against
from app.tools.spacer.paper import OMEGAS, Quantity
from app.tools.spacer.schemas import Assessment, Limits

_TOP, _BOTTOM = 42, 160  # the rows' centres
_WIDE, _NARROW, _END_X = 216, 144, 644
# Each step's name, question, way out, centre, and the edge that its "Yes" leads to.
_STEPS = (
    ("omega1", "Is the rectal dose high?", "The dose is already low", 112, 288),
    ("omega2", "Would a spacer gain enough?", "The gain is too small", 396, 572),
)


def flowchart_drawing(
    names: Mapping[Quantity, str], limits: Limits, result: Assessment | None = None
) -> Drawing:
    shapes: list[Shape] = []
    said = []
    reached = result is not None
    for quantity, (name, question, why_not, x, next_x) in zip(names, _STEPS, strict=True):
        limit_pct = limits.of(quantity)
        unit = "%" if quantity == "pre_rv55_pct" else " points"
        test = f"{names[quantity]} ≥ {OMEGAS[quantity]} ({limit_pct:g}{unit})"
        stops = result is not None and result.stopped_at == name
        text: tuple[str, ...] = (question, test)
        if reached:
            text += (f"This patient: {against(getattr(result, quantity).value, limit_pct)}{unit}",)
            said.append(f"{test}: {'no' if stops else 'yes'}.")
        elif result is None:
            said.append(f"Unless {test}, no spacer.")
        question_box = _box(x, _TOP, _WIDE, text, "blue", reached)
        reached = reached and not stops
        shapes += [
            question_box,
            _box(x, _BOTTOM, _WIDE, ("No spacer", why_not), "blue", stops),
            *_arrow((x, _TOP + question_box.height / 2), (x, _BOTTOM - 31), "No", stops),
            *_arrow((x + _WIDE / 2, _TOP), (next_x - 3, _TOP), "Yes", reached),
        ]
    aim = "Both cut-offs are met"
    if reached and result and result.target_rv55_pct is not None:
        aim = f"Plan for {result.target_rv55_pct:.1f}%"
    shapes.append(_box(_END_X, _TOP, _NARROW, ("Spacer", aim), "green", reached))
    ending = f"The path ends at “{'Spacer' if reached else 'No spacer'}”." if result else "Otherwise, spacer."
    description = " ".join((*said, ending))
    return Drawing(title="Flowchart", description=description, width=720, height=192, shapes=tuple(shapes))


def _box(x: float, y: float, width: float, text: tuple[str, ...], ink: Ink, lit: bool) -> Box:
    return Box(
        x=x, y=y, width=width, height=16 + 20 * len(text), text=text, ink=ink if lit else "grey", lit=lit
    )


def _arrow(start: Point, end: Point, word: str, lit: bool) -> tuple[Lines, Label]:
    ink: Ink = "blue" if lit else "grey"
    x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
    x, y = (x + 20, y + 2) if start[0] == end[0] else (x - 3, y - 10)
    return (
        Lines(paths=((start, end),), arrow=True, ink=ink, width=2.5 if lit else 1),
        Label(x=x, y=y, text=word, anchor="middle", bold=lit, ink=ink),
    )
