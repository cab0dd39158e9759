"""How planned and predicted doses read in every tool: their DVHs, goals, trade-off and objectives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from app.dosimetry.dvh import Dvh
from app.dosimetry.protocols.goals import meets
from app.toolkit.contract.results import Interval
from app.toolkit.display.charts import Axis, Chart, Guide, Ink, Mark, Series, Stroke
from app.toolkit.display.numbers import ABSENT, beside_limit, chance_words, counted, fixed
from app.toolkit.display.presentation import Facts, KeyNumber, Section, Table, Text
from app.toolkit.dose_prediction.curves import LEVELS_PCT
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.schemas import Objective, PredictedGoal, ReferenceSummary, TradeOff
from app.toolkit.protocols import display
from app.toolkit.protocols.display import metric_words, with_unit
from app.toolkit.protocols.judging import GoalResult
from app.toolkit.protocols.protocol import ProtocolStamp

G = TypeVar("G", bound=GoalResult)

BAND_WORDS = {"model": "90% prediction interval", "reference_plan": "90% interval from public plans"}
SOURCE_WORDS = {"model": "Model", "reference_plan": "Reference plan", "protocol": "Protocol limit"}
MSE_NOTE = "MSE is of D10% to D90% and Dmean, as fractions of the prescription."
MODEL_LIMITS = (
    "The prediction is what this model's own plans reached on similar anatomy, with their technique and "
    "their trade-offs. It is not the best possible plan.",
    "Each interval should contain the planned value for 90% of patients like those it was trained on.",
    "Doses are taken to scale with the prescription.",
)
REFERENCE_LIMITS = (
    "The reference plan is an idealised photon plan in water, optimised on these contours. It is no "
    "treatment plan, it puts the targets' coverage first, and a real plan can beat it for an organ.",
    "Its interval spans the 5th to 95th percentile of its errors on 118 public head-and-neck, brain and "
    "breast plans, on which its defaults were also tuned. None is of a liver, and none is this clinic's.",
    "Until the clinic's plans calibrate it, it gives no probabilities and recommends no prescription.",
)
# Model files and JSON keep the names on the left.
_METHODS = {
    "The paper's network": "Neural network (Zhang 2024)",
    "Ridge on cumulative rings": "Ridge regression on cumulative rings",
    "Dose pooled by position": "Voxel-wise regression",
    "Reference plan, corrected": "Reference plan, corrected by regression",
    "Ensemble on the reference plan": "Reference plan, corrected by an ensemble of regressions",
}
_CURVE_POINTS = 160
_MOST_TRADED = 6
_LEAST_TRADED_GY = 0.1


def _decimals(value: float, unit: str) -> int:
    return 2 if unit == "Gy" and value < 0.995 else 0 if unit != "Gy" and value >= 100 else 1


def gy_words(gy: float | None) -> str:
    return "Not evaluable" if gy is None else fixed(gy, _decimals(gy, "Gy"))


def amount_words(value: float, unit: str) -> str:
    return fixed(value, _decimals(value, unit))


def range_words(band: Interval, unit: str = "Gy") -> str:
    return f"{amount_words(band.low, unit)} to {amount_words(band.high, unit)}"


def band_words(band: Interval, unit: str = "Gy") -> str:
    return f"{amount_words(band.value, unit)} ({range_words(band, unit)})"


def method_words(method: str) -> str:
    return _METHODS.get(method, method)


def table(title: str, rows: Iterable[Mapping[str, str]], note: str = "") -> Table:
    """A table from rows that map headings to cells. A heading that a row lacks gets an empty cell."""
    listed = list(rows)
    columns = tuple(dict.fromkeys(heading for row in listed for heading in row))
    cells = tuple(tuple(row.get(heading, "") for heading in columns) for row in listed)
    return Table(title=title, columns=columns, rows=cells, note=note)


def facts(by_label: Mapping[str, object]) -> Facts:
    """The facts that have any words."""
    return Facts(items=tuple((label, str(words)) for label, words in by_label.items() if words))


def prescription_number(label: str, gy: float, fractions: int | None) -> KeyNumber:
    note = f"In {counted(fractions, 'fraction')}" if fractions else ""
    return KeyNumber(label=label, value=f"{gy:.4g}", unit="Gy", note=note)


def predicted_series(
    label: str, forecast: Forecast, top_gy: float, ink: Ink, stroke: Stroke = "solid", banded: bool = True
) -> Series:
    """A predicted DVH as a curve of a chart."""
    curves = np.round(top_gy * np.array([forecast.expected, forecast.low, forecast.high])[:, :-1], 3)
    expected, low, high = map(tuple, curves.tolist())
    line = Series(label=label, x=expected, y=LEVELS_PCT, ink=ink, stroke=stroke)
    band = {"low": low, "high": high, "spread": "x", "spread_label": BAND_WORDS[forecast.basis]}
    return line.model_copy(update=band) if banded else line


def planned_series(label: str, dvh: Dvh, ink: Ink, stroke: Stroke) -> Series:
    """A plan's DVH as a curve of a chart."""
    # Beside a seed or a source the dose is thousands of Gy, which would flatten every curve.
    highest_gy = min(float(dvh.dose_gy[-1]), max(150, 3 * float(dvh.dose_at(0.5))))
    doses_gy = np.linspace(0, highest_gy * 1.001, _CURVE_POINTS)
    return Series(
        label=label if dvh.covered_fraction == 1 else f"{label}, within the dose grid",
        x=tuple(doses_gy.round(3).tolist()),
        y=tuple((100 * dvh.fraction_at(doses_gy)).round(3).tolist()),
        ink=ink,
        stroke=stroke,
    )


def dvh_chart(
    title: str,
    series: Sequence[Series],
    marks: Sequence[Mark],
    prescription_gy: float | None,
    unit: str = "Gy",
) -> Chart:
    """Cumulative DVHs, with a triangle at each goal's limit."""
    key = " (▼ limit met, ▽ not met)" if any(mark.filled for mark in marks) else " (▽ goal's limit)"
    return Chart(
        title=title + key * bool(marks),
        description="The share of each structure that receives at least each dose.",
        x=Axis(label=f"Dose ({unit})", low=0),
        y=Axis(label="Volume (%)", low=-2, high=102),
        series=tuple(series),
        marks=tuple(marks),
        guides=(Guide(axis="x", value=prescription_gy, label="Prescription"),) if prescription_gy else (),
    )


def is_missed(goal: PredictedGoal) -> bool:
    """Whether a goal's predicted value is past its limit."""
    return bool(
        goal.predicted and goal.limit is not None and not meets(goal.predicted.value, goal.sign, goal.limit)
    )


def out_of_reach_words(goals: Sequence[PredictedGoal]) -> str:
    """A sentence on the goals whose predicted value is past the limit, or nothing."""
    if missed := [goal for goal in goals if is_missed(goal)]:
        return f"{counted(len(missed), 'goal')} may be out of reach ({display.structure_words(missed)})."
    return ""


def planned_cells(goal: GoalResult) -> dict[str, str]:
    """A goal's value in a plan, and its status."""
    status = display.STATUS_WORDS[goal.status]
    return {"Planned": display.value_words(goal), "To limit": display.margin_words(goal), "Status": status}


def predicted_cells(goal: PredictedGoal) -> dict[str, str]:
    """A goal's predicted value, with enough digits to read on its own side of the limit, if it has one."""
    band, limit, unit = goal.predicted, goal.limit, goal.unit
    if band is None or limit is None:
        return {}
    value = beside_limit(band.value, lambda each: meets(each, goal.sign, limit), _decimals(band.value, unit))
    cells = {"Achievable (90% interval)": f"{with_unit(value, unit)} ({range_words(band, unit)})"}
    chance = chance_words(goal.chance).capitalize() if goal.chance else None
    return cells | ({"Probability within limit": chance} if chance else {})


def goals_table(
    protocol: ProtocolStamp | None, goals: Sequence[G], cells: Callable[[G], Mapping[str, str]]
) -> Iterator[Table | Text]:
    """A row for each goal, with its further `cells`. Absent optional structures are only named below it."""
    shown = [goal for goal in goals if not goal.is_excused]
    heading = "Goal (acceptable)" if any(goal.variation is not None for goal in shown) else "Goal"
    rows = [
        {"Structure": _structure_words(goal), heading: display.goal_words(goal, " ({})"), **cells(goal)}
        for goal in shown
    ]
    title, note = protocol.label if protocol else "Goals", display.goals_note(goals)
    if goals:
        yield table(title, rows, note) if rows else Text(title=title, paragraphs=(note,))


def _structure_words(goal: GoalResult) -> str:
    return f"{goal.structure} ({goal.prescription_gy:.4g} Gy)" if goal.prescription_gy else goal.structure


def outlook_table(protocol: ProtocolStamp | None, goals: Sequence[PredictedGoal]) -> Iterator[Table | Text]:
    """The achievable value beside each goal, those past their limit first."""

    def cells(goal: PredictedGoal) -> dict[str, str]:
        return {"Outlook": _outlook_words(goal), **predicted_cells(goal)}

    return goals_table(protocol, sorted(goals, key=lambda goal: not is_missed(goal)), cells)


def _outlook_words(goal: PredictedGoal) -> str:
    if goal.predicted is None or goal.limit is None:
        return display.STATUS_WORDS["not_evaluable"]
    within = sum(meets(edge, goal.sign, goal.limit) for edge in (goal.predicted.low, goal.predicted.high))
    if is_missed(goal):
        return "△ Probably missed" if within else "✕ Out of reach"
    return "✓ Within reach" if within == 2 else "△ Probably met"


def sources_section(goals: Sequence[GoalResult]) -> Iterator[Section]:
    """The protocol's notes on its goals."""
    noted = [goal for goal in goals if goal.source]
    if rows := [{"Structure": g.structure, "Goal": display.goal_words(g), "Note": g.source} for g in noted]:
        yield Section(title="Notes on the goals", blocks=(table("", rows),), folded=True)


def reference_sections(summary: ReferenceSummary | None, goals: Sequence[GoalResult]) -> Iterator[Section]:
    """The conflicts among the goals, and the trade-off."""
    if summary and summary.conflicts:
        words = {goal.label: f"{goal.structure} {display.goal_words(goal)}" for goal in goals}
        rows = (
            {
                "Goal": words.get(each.goal, each.goal),
                "Conflicts with": "; ".join(words.get(g, g) for g in each.with_goals) or "Target coverage",
                "If no other organ is spared": with_unit(amount_words(each.alone, each.unit), each.unit),
            }
            for each in summary.conflicts
        )
        note = "Goals that the reference plan misses. A real plan may meet one by giving up some coverage."
        yield Section(blocks=(table("Conflicting goals", rows, note),))
    if summary and summary.trade_off:
        yield Section(blocks=(_trade_off_table(summary.trade_off),))


def _trade_off_table(trade_off: TradeOff) -> Table:
    def change_gy(name: str) -> float:
        return float(np.ptp([step.doses_gy[name] for step in trade_off.steps]))

    others = sorted(trade_off.metrics.keys() - {trade_off.organ}, key=lambda name: (-change_gy(name), name))
    moved = [name for name in others[:_MOST_TRADED] if change_gy(name) >= _LEAST_TRADED_GY]
    rows = (
        {"Dose (Gy)": f"{name}: {metric_words(trade_off.metrics[name])}"}
        | {f"Weight × {step.weight:g}": gy_words(step.doses_gy[name]) for step in trade_off.steps}
        for name in (trade_off.organ, *moved)
    )
    note = "In the reference plan, with the targets' D95% held. "
    _, usual_gy, *harder_gy = (step.doses_gy[trade_off.organ] for step in trade_off.steps)
    if min(harder_gy) > usual_gy - _LEAST_TRADED_GY:
        note += "A higher weight gains nothing, since the targets' coverage sets its dose. "
    note += "The organs that change most are shown." if moved else "No other organ changes."
    return table(f"Trade-off: the effect of the optimisation weight on {trade_off.organ}", rows, note)


def objectives_table(objectives: Sequence[Objective], marks: Sequence[str]) -> Table:
    rows = (
        {
            "Structure": each.structure,
            "Upper objective": f"{metric_words(each.metric)} ≤ {gy_words(each.dose_gy)} Gy",
            "Ambitious (Gy)": ABSENT if each.source == "protocol" else gy_words(each.ambitious_gy),
            "From": SOURCE_WORDS[each.source],
        }
        for each in objectives
    )
    note = (
        "Enter them all; a protocol's limit is listed where it is at risk. An ambitious dose is the "
        "interval's lower end. A saved record has these as CSV and as a RayStation script."
    )
    return table("", rows, " ".join([*(f"{mark}." for mark in marks), note]))


def reference_facts(summary: ReferenceSummary | None) -> dict[str, str]:
    """How the reference plan was set up, by label."""
    if summary is None:
        return {}
    return {
        "Technique": summary.technique,
        "Dose levels": "; ".join(f"{name}: {gy:g} Gy" for name, gy in summary.targets_gy.items()),
        "Body outline": summary.body or "None, so 70 mm of tissue is assumed round the targets",
        "Organs spared": ", ".join(summary.spared),
    }
