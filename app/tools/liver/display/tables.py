"""The tables of a result, and how their numbers read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import chance_words, fixed
from app.toolkit.display.presentation import Table, Text
from app.toolkit.protocols import display
from app.tools.liver.method.curves import SCORED, short_name
from app.tools.liver.paper import EDGES_MM
from app.tools.liver.schemas import PlanCheck, PredictedGoal, Prediction, RingsResult

_NOT_EVALUABLE = "Not evaluable"
_VERDICTS = {
    "as_expected": "As expected",
    "improvable": "▲ Too high",
    "better": "▼ Better",
    "withheld": "Not judged",
}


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


def planned_words(result: PlanCheck, metric: str) -> str:
    """One of the organ's planned doses, to as many digits as it has beside a goal."""
    own = (g for g in result.goals if g.structure == result.organ and g.metric == metric)
    beside = (display.value_words(goal, with_unit=False) for goal in own)
    return max((gy_words(result.planned[metric]), *beside), key=len)


def organ_words(result: RingsResult) -> str:
    """The organ's name as it reads within a sentence."""
    if result.organ != "Liver":
        return result.organ
    return "uninvolved liver" if result.definition.leaves_out else "liver"


def table(title: str, rows: Iterable[Mapping[str, str]], note: str = "") -> Table:
    """A table from one or more rows, each of which maps the headings to its cells."""
    listed = list(rows)
    return Table(
        title=title, columns=tuple(listed[0]), rows=tuple(tuple(row.values()) for row in listed), note=note
    )


def rings(result: RingsResult) -> Table:
    shares = [
        ("Inside the targets", result.inside_target_fraction),
        *(
            (f"{i + 1}: {EDGES_MM[i]:g} to {EDGES_MM[i + 1]:g} mm", f)
            for i, f in enumerate(result.ring_fractions)
        ),
        (f"Past {EDGES_MM[-1]:g} mm", result.beyond_rings_fraction),
    ]
    cc = result.organ_cc
    return Table(
        title="",
        columns=("Ring", "Fraction of the organ", "Volume (cc)"),
        rows=tuple((name, f"{f:.4f}", f"{f * cc:.1f}" if cc else "") for name, f in shares if f is not None),
    )


def predicted(result: Prediction) -> Table:
    rows = (
        {"Metric": _name(metric), "Predicted (Gy)": gy_words(band.value), "90% band (Gy)": range_words(band)}
        for metric, band in (result.predicted or {}).items()
    )
    return table("Predicted doses", rows)


def checked(result: PlanCheck) -> Table:
    rows = {m: {"Metric": _name(m), "Planned (Gy)": planned_words(result, m)} for m in result.planned}
    if not result.predicted:
        return table("Planned doses", rows.values())
    for metric, band in result.predicted.items():
        row, saving = rows[metric], result.savings_gy.get(metric)
        row["Metric"] += "" if metric in SCORED else "*"
        row["Predicted (Gy, 90% band)"] = band_words(band)
        row["Verdict"] = _verdict_words(result.metric_verdicts[metric], result.planned[metric], band)
        row["Could save (Gy)"] = gy_words(saving.value) if saving else ""
    note = f"Too high: above the band, and more than {result.threshold_gy:g} Gy above the prediction. "
    note += "* A single point, which doesn't decide the plan's verdict."
    return table("Planned against predicted", rows.values(), note)


def _name(metric: str) -> str:
    return {"D0%[Gy]": "Dmax", "D100%[Gy]": "Dmin"}.get(metric) or short_name(metric)


def _verdict_words(verdict: str, planned_gy: float | None, band: Interval) -> str:
    is_outside = planned_gy is not None and not band.low <= planned_gy <= band.high
    return "Within the threshold" if verdict == "as_expected" and is_outside else _VERDICTS[verdict]


def goals(result: Prediction) -> Iterator[Table]:
    def cells(goal: PredictedGoal) -> dict[str, str]:
        found = {"Goal": f"{goal.structure}: {goal.goal}"}
        if isinstance(result, PlanCheck):
            found["Planned"] = display.value_words(goal, with_unit=False)
            found["Status"] = display.status_words(goal)
            found["Margin"] = display.margin_words(goal)
        if result.predicted:
            found["Predicted (90% band)"] = band_words(goal.predicted, goal.unit) if goal.predicted else ""
            found["Probability of meeting it"] = (
                "" if goal.chance is None else chance_words(goal.chance).capitalize()
            )
        return found | ({"Source": goal.source} if any(each.source for each in result.goals) else {})

    absent = ", ".join(dict.fromkeys(goal.structure for goal in result.goals if goal.is_excused))
    note = display.reasons_note(result.goals) + (
        absent and f" Optional and absent, so not evaluable: {absent}."
    )
    rows = [cells(goal) for goal in display.worst_first(result.goals) if not goal.is_excused]
    if result.protocol and rows:
        yield table(result.protocol.label, rows, note.strip())


def objectives(result: Prediction, marks: Sequence[str]) -> Text:
    lines = [
        f"Upper  {short_name(own.metric):<4} ≤ {gy_words(own.dose_gy):>4} Gy"
        f"   ambitious {gy_words(own.ambitious_gy):>4} Gy"
        + (f"   ({amount_words(own.volume_cc, 'cc')} cc)" if own.volume_cc else "")
        for own in result.objectives
    ]
    return Text(paragraphs=(*marks, result.definition.organ_words, *lines), verbatim=True)


def similar(result: Prediction) -> Table:
    rows = (
        {
            "Case": str(case.number),
            "Rings differ by": f"{case.ring_difference:.1%}",
            "Organ (cc)": amount_words(case.organ_cc, "cc") if case.organ_cc else "",
            "Prescription (Gy)": f"{case.prescription_gy:g}",
            f"Mean at {result.prescription_gy:g} Gy": f"{gy_words(case.scaled_mean_gy)} Gy",
        }
        for case in result.similar_cases
    )
    note = "A case's number is its place in the training cohort. Rings are compared as running totals."
    return table("", rows, note)
