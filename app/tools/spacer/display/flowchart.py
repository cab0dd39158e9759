"""The flowchart as a picture, blank or with one patient's path lit."""

from app.toolkit.display.charts import Ink
from app.toolkit.display.drawings import Box, Drawing, Label, Lines, Point, Shape
from app.tools.spacer.display.text import UNITS, Rounded
from app.tools.spacer.paper import Step
from app.tools.spacer.schemas import Limits

_TOP, _BOTTOM = 42, 160  # the rows' centres
_WIDE, _NARROW, _END_X = 224, 136, 648
# Each step's name, what it tests, its way out, its centre, and the edge that its "Yes" leads to.
_STEPS = (
    ("omega1", "{} without a spacer", "The dose is already low", 114, 292),
    ("omega2", "Reduction with a spacer", "The reduction is too small", 404, 580),
)


def flowchart_drawing(
    metric: str, limits: Limits, patient: Rounded | None = None, stopped_at: Step | None = None
) -> Drawing:
    shapes: list[Shape] = []
    said = []
    reached = patient is not None
    for number, (quantity, unit) in enumerate(UNITS.items()):
        step, tested, why_not, x, next_x = _STEPS[number]
        text = [tested.format(metric), f"at least {limits.of(quantity):g}{unit}?"]
        question, stops = " ".join(text), stopped_at == step
        if patient is None:
            said.append(f"{question} If not, no spacer.")
        elif reached:
            said.append(f"{question} {'No' if stops else 'Yes'}.")
            text.append(f"This patient: {patient[number]}{unit if unit == '%' else ''}")
        question_box = _box(x, _TOP, _WIDE, tuple(text), "blue", reached)
        reached = reached and not stops
        shapes += [
            question_box,
            _box(x, _BOTTOM, _WIDE, ("No spacer", why_not), "blue", stops),
            *_arrow((x, _TOP + question_box.height / 2), (x, _BOTTOM - 31), "No", stops),
            *_arrow((x + _WIDE / 2, _TOP), (next_x - 3, _TOP), "Yes", reached),
        ]
    aim = (f"Aim for {patient.goal}%",) if reached and patient and patient.goal else ()
    shapes.append(_box(_END_X, _TOP, _NARROW, ("Spacer", *aim), "green", reached))
    ending = (
        f"The path ends at “{'Spacer' if reached else 'No spacer'}”." if patient else "Otherwise, spacer."
    )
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
