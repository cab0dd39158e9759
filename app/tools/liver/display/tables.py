"""The tables of a result, and how their numbers read."""

from itertools import pairwise

from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import fixed
from app.toolkit.display.presentation import Table
from app.toolkit.dose_prediction.curves import SCORED
from app.toolkit.dose_prediction.display import (
    BAND_WORDS,
    amount_words,
    band_words,
    gy_words,
    range_words,
    table,
)
from app.toolkit.protocols.display import decimals_of, metric_words
from app.tools.liver.paper import EDGES_MM
from app.tools.liver.schemas import MeanAtPrescription, PlanCheck, Prediction, RingsResult

_VERDICTS = {"improvable": "▲ Too high", "better": "▼ Lower than predicted", "withheld": "Not evaluable"}
_SINGLE_POINT = "* A single point of the organ, which is predicted less reliably"


def planned_words(result: PlanCheck, metric: str) -> str:
    """One of the organ's planned doses, to as many digits as it has beside a goal."""
    own = (
        g for g in result.goals if (g.structure, g.metric) == (result.organ, metric) and g.value is not None
    )
    return max([gy_words(result.planned[metric]), *(fixed(g.value, decimals_of(g)) for g in own)], key=len)


def _metric_cell(metric: str) -> str:
    return metric_words(metric) + "*" * (metric not in SCORED)


def organ_words(result: RingsResult) -> str:
    """The organ's name as it reads within a sentence."""
    if result.organ != "Liver":
        return result.organ
    return "uninvolved liver" if result.definition.leaves_out else "liver"


def rings(result: RingsResult) -> Table:
    names = (f"{number}: {a:g} to {b:g} mm" for number, (a, b) in enumerate(pairwise(EDGES_MM), 1))
    shares = [
        ("Inside the targets", result.inside_target_fraction),
        *zip(names, result.ring_fractions, strict=True),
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
            "Metric": _metric_cell(metric),
            "Predicted (Gy)": gy_words(band.value),
            f"{BAND_WORDS[result.basis or 'model']} (Gy)": range_words(band),
        }
        for metric, band in (result.predicted or {}).items()
    )
    return table("Predicted doses", rows, f"{_SINGLE_POINT}.")


def checked(result: PlanCheck) -> Table:
    rows = {m: {"Metric": metric_words(m), "Planned (Gy)": planned_words(result, m)} for m in result.planned}
    if not result.predicted:
        return table("Planned doses", rows.values())
    if result.basis == "reference_plan":
        for metric, band in result.predicted.items():
            rows[metric]["Reference plan (Gy, 90% interval)"] = band_words(band)
            rows[metric]["Review"] = "▲ Above the interval" if metric in result.above_reference_plan else ""
        note = "The reference plan isn't calibrated, so a dose above its interval is no verdict on the plan."
        return table("Planned against the reference plan", rows.values(), note)
    for metric, band in result.predicted.items():
        row, saving = rows[metric], result.savings_gy.get(metric)
        row["Metric"] = _metric_cell(metric)
        row["Predicted (Gy, 90% interval)"] = band_words(band)
        row["Verdict"] = _verdict_words(result, metric, band)
        row["Possible reduction (Gy)"] = gy_words(saving.value) if saving else ""
    note = f"Too high: above the interval, and more than {result.threshold_gy:g} Gy above the prediction. "
    note += f"{_SINGLE_POINT} and doesn't decide the plan's verdict."
    return table("Planned against predicted", rows.values(), note)


def _verdict_words(result: PlanCheck, metric: str, band: Interval) -> str:
    planned_gy, verdict = result.planned[metric] or 0, result.metric_verdicts[metric]
    if verdict != "as_expected":
        return _VERDICTS[verdict]
    if band.low <= planned_gy <= band.high:
        return "As predicted"
    return f"{'Above' if planned_gy > band.high else 'Below'}, by under {result.threshold_gy:g} Gy"


def by_prescription(result: Prediction) -> Table:
    def cells(each: MeanAtPrescription) -> dict[str, str]:
        own = " (this one)" * (each.prescription_gy == result.prescription_gy)
        found = {
            "Prescription (Gy)": f"{each.prescription_gy:g}{own}",
            "Achievable Dmean (Gy, 90% interval)": band_words(each.mean_gy),
        }
        return found | ({"Limit (Gy)": fixed(each.limit_gy)} if each.limit_gy else {})

    note = "In the same number of fractions." + " It recommends no prescription." * (result.basis != "model")
    return table("Mean dose at each prescription", map(cells, result.mean_by_prescription), note)


def similar(result: Prediction) -> Table:
    rows = (
        {
            "Case": str(case.number),
            "Rings differ by": f"{case.ring_difference:.1%}",
            "Organ (cc)": amount_words(case.organ_cc, "cc") if case.organ_cc else "",
            "Prescription (Gy)": f"{case.prescription_gy:g}",
            f"Dmean at {result.prescription_gy:g} Gy": f"{gy_words(case.scaled_mean_gy)} Gy",
        }
        for case in result.similar_cases
    )
    note = (
        "Similarity is by the cumulative ring volumes alone, so their doses can differ from the prediction. "
        "A case's number is its place in the training cohort."
    )
    return table("", rows, note)
