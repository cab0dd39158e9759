"""How predicted doses read in every tool: their numbers, goals, conflicts, trade-off and objectives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from app.dosimetry.protocols.goals import meets
from app.toolkit.contract.results import Interval
from app.toolkit.display.charts import Ink, Series, Stroke
from app.toolkit.display.numbers import ABSENT, beside_limit, chance_words, counted, fixed
from app.toolkit.display.presentation import Section, Table
from app.toolkit.dose_prediction.curves import LEVELS_PCT, short_name
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.schemas import Objective, PredictedGoal, ReferenceSummary, TradeOff
from app.toolkit.protocols.display import reasons_note, structure_words

SIMULATED_MARK = "SIMULATED: not for treating anyone"
UNCALIBRATED_MARK = "Reference plan: a physics estimate that this clinic's plans haven't calibrated"
BAND_WORDS = {"model": "90% band", "reference_plan": "Band from public plans"}
SOURCE_WORDS = {"model": "Model", "reference_plan": "Reference plan", "protocol": "Protocol"}
MODEL_LIMITS = (
    "The prediction is what this model's own plans reached on similar anatomy, with their technique and "
    "their trade-offs. It is not the best possible plan.",
    "The band holds 90% of new plans for each metric separately, if they are like the training plans.",
    "Doses are taken to scale with the prescription.",
)
REFERENCE_LIMITS = (
    "The reference plan is an idealised photon plan in water, optimised on these contours. It is no "
    "treatment plan, and it puts the targets' coverage first.",
    "Its band spans the 5th to 95th percentile of its errors on 118 public head-and-neck, brain and breast "
    "plans, on which its defaults were also tuned. None is of a liver, and none is this clinic's.",
    "Until the clinic's plans calibrate it, it gives no probabilities and recommends no prescription.",
)
_NOT_EVALUABLE = "Not evaluable"
_MOST_TRADED = 6
_LEAST_TRADED_GY = 0.1


def _decimals(value: float, unit: str) -> int:
    return 2 if unit == "Gy" and value < 0.995 else 0 if unit != "Gy" and value >= 100 else 1


def gy_words(gy: float | None) -> str:
    return _NOT_EVALUABLE if gy is None else fixed(gy, _decimals(gy, "Gy"))


def amount_words(value: float, unit: str) -> str:
    return fixed(value, _decimals(value, unit))


def range_words(band: Interval, unit: str = "Gy") -> str:
    return f"{amount_words(band.low, unit)} to {amount_words(band.high, unit)}"


def band_words(band: Interval, unit: str = "Gy") -> str:
    return f"{amount_words(band.value, unit)} ({range_words(band, unit)})"


def table(title: str, rows: Iterable[Mapping[str, str]], note: str = "") -> Table:
    """A table from one or more rows, each of which maps the headings to its cells."""
    listed = list(rows)
    return Table(
        title=title, columns=tuple(listed[0]), rows=tuple(tuple(row.values()) for row in listed), note=note
    )


def metric_words(metric: str) -> str:
    return {"D0%[Gy]": "Dmax", "D100%[Gy]": "Dmin"}.get(metric) or short_name(metric)


def dvh_series(
    label: str,
    forecast: Forecast,
    top_gy: float,
    ink: Ink = "blue",
    stroke: Stroke = "solid",
    banded: bool = True,
) -> Series:
    """A predicted DVH as a curve of a chart."""
    curves = np.round(top_gy * np.array([forecast.expected, forecast.low, forecast.high])[:, :-1], 3)
    expected, low, high = map(tuple, curves.tolist())
    line = Series(label=label, x=expected, y=LEVELS_PCT, ink=ink, stroke=stroke)
    band = {"low": low, "high": high, "spread": "x", "spread_label": BAND_WORDS[forecast.basis]}
    return line.model_copy(update=band) if banded else line


def is_missed(goal: PredictedGoal) -> bool:
    """Whether a goal's predicted value is past its limit."""
    return bool(
        goal.predicted and goal.limit is not None and not meets(goal.predicted.value, goal.sign, goal.limit)
    )


def missed_words(goals: Sequence[PredictedGoal]) -> str:
    """A sentence on the goals whose predicted value is past the limit, or nothing."""
    missed = [goal for goal in goals if is_missed(goal)]
    return (
        f"{counted(len(missed), 'goal')} may be out of reach ({structure_words(missed)})." if missed else ""
    )


def achievable_words(goal: PredictedGoal) -> str:
    """A goal's predicted value and band, with enough digits to read on its own side of the limit."""
    band, limit = goal.predicted, goal.limit
    if band is None or limit is None:
        return ABSENT
    value = beside_limit(
        band.value, lambda each: meets(each, goal.sign, limit), _decimals(band.value, goal.unit)
    )
    return f"{value} ({range_words(band, goal.unit)})"


def _outlook_words(goal: PredictedGoal) -> str:
    if goal.predicted is None or goal.limit is None:
        return "? Not evaluable"
    within = sum(meets(edge, goal.sign, goal.limit) for edge in (goal.predicted.low, goal.predicted.high))
    if is_missed(goal):
        return "△ Past the limit" if within else "✕ Whole band past the limit"
    return "✓ Whole band within the limit" if within == 2 else "△ Within the limit, but not the whole band"


def goals_table(title: str, goals: Sequence[PredictedGoal]) -> Iterator[Table]:
    """The achievable value beside each goal, those past their limit first."""
    shown = sorted((goal for goal in goals if not goal.is_excused), key=lambda goal: not is_missed(goal))
    rows = [
        {
            "Goal": f"{goal.structure}: {goal.goal}",
            "Achievable (band)": achievable_words(goal),
            "Estimate": _outlook_words(goal),
        }
        for goal in shown
    ]
    if any(goal.chance is not None for goal in shown):
        for row, goal in zip(rows, shown, strict=True):
            words = "Not calibrated" if goal.predicted else ABSENT
            row["Probability of meeting it"] = (
                chance_words(goal.chance).capitalize() if goal.chance else words
            )
    absent = ", ".join(dict.fromkeys(goal.structure for goal in goals if goal.is_excused))
    if rows:
        yield table(
            title, rows, f"{reasons_note(goals)} {absent and f'Optional and absent: {absent}.'}".strip()
        )


def reference_sections(summary: ReferenceSummary | None) -> Iterator[Section]:
    """The conflicts among the goals, and the trade-off."""
    if summary and summary.conflicts:
        rows = (
            {
                "Goal": each.goal,
                "Conflicts with": "; ".join(each.with_goals) or "Target coverage",
                "If no other organ is spared": f"{amount_words(each.alone, each.unit)} {each.unit}",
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
    headings = {0: "Not spared", 1: "Usual weight"}
    rows = (
        {"Dose (Gy)": f"{name}: {short_name(trade_off.metrics[name])}"}
        | {
            headings.get(int(s.weight), f"Weight × {s.weight:g}"): gy_words(s.doses_gy[name])
            for s in trade_off.steps
        }
        for name in (trade_off.organ, *moved)
    )
    note = "In the reference plan, with the targets' D95% held. "
    _, usual_gy, *harder_gy = (step.doses_gy[trade_off.organ] for step in trade_off.steps)
    if min(harder_gy) > usual_gy - _LEAST_TRADED_GY:
        note += "Sparing it harder gains nothing, since the targets' coverage sets its dose. "
    return table(
        f"Trade-off: sparing {trade_off.organ} harder",
        rows,
        note + ("The organs that change most are shown." if moved else "No other organ changes."),
    )


def objectives_table(objectives: Sequence[Objective], marks: Sequence[str]) -> Table:
    rows = (
        {
            "Structure": each.structure,
            "Upper objective": f"{metric_words(each.metric)} ≤ {gy_words(each.dose_gy)} Gy",
            "Lower edge of band (Gy)": ABSENT if each.source == "protocol" else gy_words(each.ambitious_gy),
            "From": SOURCE_WORDS[each.source],
        }
        for each in objectives
    )
    note = "A saved record has these as CSV and as a RayStation script."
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


def marks_of(simulated: bool, uncalibrated: bool, extrapolation: bool) -> list[str]:
    """What must stay with any figure that is copied or downloaded."""
    return (
        [SIMULATED_MARK] * simulated + [UNCALIBRATED_MARK] * uncalibrated + ["Extrapolation"] * extrapolation
    )
