"""The DVHs of the judged structures, with each goal marked at its limit."""

from collections.abc import Iterator

import numpy as np

from app.dosimetry.dvh import Dvh
from app.toolkit.display.charts import Axis, Chart, Ink, Mark, Series, Stroke
from app.toolkit.display.looks import look_of
from app.toolkit.protocols.display import goal_marks, worst_first
from app.tools.plan.method.checking import Checked

_POINTS = 160
_PAIRED_STROKES: tuple[tuple[Stroke, Stroke], ...] = (("solid", "dashed"), ("dashdot", "dotted"))
_MOST_CURVES, _MOST_PAIRS = 16, 10


def dvh_charts(checked: Checked, other: Checked | None) -> Iterator[Chart]:
    """One chart, unless no structure has a DVH. Past its room, the structures that do best are left out."""
    own, beside = _dvhs(checked), _dvhs(other) if other else {}
    names = list(own)[: _MOST_PAIRS if other else _MOST_CURVES]
    if not names:
        return
    series: list[Series] = []
    marks: list[Mark] = []
    for name in names:
        ink, stroke = look_of(name)
        # Beside another plan, the line style tells the plans apart, and two structures of one colour.
        is_taken = any(each.ink == ink for each in series)
        this, that = _PAIRED_STROKES[is_taken]
        series.append(_curve(name, own[name], ink, this if other else stroke))
        if other and name in beside:
            series.append(_curve(f"{name}, {other.result.plan}", beside[name], ink, that))
        goals = (goal for goal in checked.result.goals if goal.structure == name)
        marks += goal_marks(goals, own[name].volume_cc, ink)
    left_out = f" ({len(names)} of {len(own)} structures)" if len(names) < len(own) else ""
    yield Chart(
        title=f"DVHs{left_out}"
        + (". A triangle marks a goal's limit, and is hollow unless it is met" * bool(marks)),
        description="The share of each judged structure that receives at least each dose.",
        x=Axis(
            label="Dose (Gy EQD2; targets in Gy)" if checked.plan.dose.alpha_beta_gy else "Dose (Gy)", low=0
        ),
        y=Axis(label="Volume (%)", low=-2, high=102),
        series=tuple(series),
        marks=tuple(marks),
    )


def _dvhs(checked: Checked) -> dict[str, Dvh]:
    evaluated = (goal for goal in worst_first(checked.result.goals) if goal.value is not None)
    return {goal.structure: checked.plan.dvh(goal.structure, goal.protocol_structure) for goal in evaluated}


def _curve(label: str, dvh: Dvh, ink: Ink, stroke: Stroke) -> Series:
    # Beside a seed or a source the dose is thousands of Gy, which would flatten every curve.
    highest_gy = min(float(dvh.dose_gy[-1]), max(150, 3 * float(dvh.dose_at(0.5))))
    doses_gy = np.linspace(0, highest_gy * 1.001, _POINTS)
    return Series(
        label=label if dvh.covered_fraction == 1 else f"{label}, within the dose grid",
        x=tuple(doses_gy.round(3).tolist()),
        y=tuple((100 * dvh.fraction_at(doses_gy)).round(3).tolist()),
        ink=ink,
        stroke=stroke,
    )
