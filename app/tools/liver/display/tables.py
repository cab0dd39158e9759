"""The tables of a result, and how their numbers read."""

from collections.abc import Iterator

from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import chance_words, fixed
from app.toolkit.display.presentation import Table
from app.toolkit.dose_prediction.curves import SCORED
from app.toolkit.dose_prediction.display import (
    BAND_WORDS,
    amount_words,
    band_words,
    gy_words,
    metric_words,
    range_words,
    table,
)
from app.toolkit.dose_prediction.schemas import PredictedGoal
from app.toolkit.protocols import display
from app.tools.liver.paper import EDGES_MM
from app.tools.liver.schemas import PlanCheck, Prediction, RingsResult

_VERDICTS = {
    "as_expected": "As expected",
    "improvable": "▲ Too high",
    "better": "▼ Better",
    "withheld": "Not evaluable",
}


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
        {
            "Metric": metric_words(metric),
            "Predicted (Gy)": gy_words(band.value),
            f"{BAND_WORDS[result.basis or 'model']} (Gy)": range_words(band),
        }
        for metric, band in (result.predicted or {}).items()
    )
    return table("Predicted doses", rows)


def checked(result: PlanCheck) -> Table:
    rows = {m: {"Metric": metric_words(m), "Planned (Gy)": planned_words(result, m)} for m in result.planned}
    if not result.predicted:
        return table("Planned doses", rows.values())
    if result.basis == "reference_plan":
        for metric, band in result.predicted.items():
            rows[metric]["Reference plan (Gy, band)"] = band_words(band)
            rows[metric]["Review"] = "▲ Above the band" if metric in result.above_reference_plan else ""
        note = "The reference plan isn't calibrated, so a dose above its band is no verdict on the plan."
        return table("Planned against the reference plan", rows.values(), note)
    for metric, band in result.predicted.items():
        row, saving = rows[metric], result.savings_gy.get(metric)
        row["Metric"] += "" if metric in SCORED else "*"
        row["Predicted (Gy, 90% band)"] = band_words(band)
        row["Verdict"] = _verdict_words(result.metric_verdicts[metric], result.planned[metric], band)
        row["Could save (Gy)"] = gy_words(saving.value) if saving else ""
    note = f"Too high: above the band, and more than {result.threshold_gy:g} Gy above the prediction. "
    note += "* A single point, which doesn't decide the plan's verdict."
    return table("Planned against predicted", rows.values(), note)


def _verdict_words(verdict: str, planned_gy: float | None, band: Interval) -> str:
    is_outside = planned_gy is not None and not band.low <= planned_gy <= band.high
    return "Within the threshold" if verdict == "as_expected" and is_outside else _VERDICTS[verdict]


def goals(result: PlanCheck) -> Iterator[Table]:
    def cells(goal: PredictedGoal) -> dict[str, str]:
        found = {
            "Goal": f"{goal.structure}: {goal.goal}",
            "Planned": display.value_words(goal, with_unit=False),
            "Status": display.status_words(goal),
            "Margin": display.margin_words(goal),
        }
        if result.basis == "reference_plan":
            found["Reference plan (band)"] = band_words(goal.predicted, goal.unit) if goal.predicted else ""
        elif result.predicted:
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


def by_prescription(result: Prediction) -> Table:
    rows = (
        {
            "Prescription (Gy)": f"{each.prescription_gy:g}"
            + " (this one)" * (each.prescription_gy == result.prescription_gy),
            "Achievable mean (Gy, band)": band_words(each.mean_gy),
        }
        | (
            {"Limit (Gy)": fixed(each.limit_gy)}
            if any(e.limit_gy for e in result.mean_by_prescription)
            else {}
        )
        for each in result.mean_by_prescription
    )
    note = "In the same number of fractions."
    return table(
        "Mean dose at each prescription",
        rows,
        note if result.basis == "model" else f"{note} It recommends no prescription.",
    )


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
