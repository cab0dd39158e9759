"""A comparison in words: its amounts and intervals, each group's verdict, and the cautions beside it."""

from collections.abc import Iterator

import numpy as np

from app.notices import Notice
from app.toolkit.display.numbers import ABSENT, counted, significant
from app.tools.compare.method.groups import Group
from app.tools.compare.method.patient_level import FEWEST_PATIENTS, MOST_PATIENTS, Decision, Verdict
from app.tools.compare.method.signed_rank import FEWEST_PAIRS
from app.tools.compare.paper import ALPHA, SHAPIRO_MOST, shapiro_wilk
from app.tools.compare.schemas import Comparison

VERDICTS: dict[Verdict, str] = {
    "differs": "Differs",
    "equivalent": "Equivalent",
    "identical": "Identical",
    "too_few": "Too few to tell",
}
_AIMS = {"differs": "confirm a difference of this size", "equivalent": "show equivalence"}


def amount(value: float | None, unit: str, signed: bool = False) -> str:
    text = significant(value, signed)
    return text if value is None or not unit else f"{text}%" if unit == "%" else f"{text} {unit}"


def own_unit(unit: str) -> str:
    """The unit of B − A. That of two percentages is points, so it isn't taken for a percent difference."""
    return "points" if unit == "%" else unit


def span(low: float | None, high: float | None, unit: str = "") -> str:
    return (
        ABSENT if low is None or high is None else f"{significant(low, True)} to {amount(high, unit, True)}"
    )


def sentence(group: Group, decision: Decision, study: Comparison, tested: int) -> str:
    """A group's verdict with its evidence. `tested` is the number of groups that have a p-value."""
    a, b, summary = study.a_label, study.b_label, group.judged.summary
    unit = "%" if group.in_percent else own_unit(group.own.unit)
    patients = counted(len(group.judged.means), "patient")
    if not len(group.a):
        return "No pair in this group could be used."
    if summary is None:
        seen = f"{b} − {a} is {amount(float(group.judged.means.mean()), unit, signed=True)} in {patients}"
        return f"Too few patients to tell: {seen}, and an interval needs at least {FEWEST_PATIENTS}."
    if decision.holm_p is None:
        patients = counted(len(group.own.means), "patient")
        return f"{b} and {a} are identical in all {patients}, so there is nothing to test."

    margin = study.margin_pct if group.in_percent else None
    low, high = summary.interval
    evidence = f"(95% interval {span(low, high, unit)}, {patients})"
    change = f"{amount(abs(summary.mean), unit)} {'higher' if summary.mean > 0 else 'lower'}"
    seen = f"the mean difference is {amount(summary.mean, unit, signed=True)} {evidence}"
    if decision.verdict == "equivalent":
        found = f"it is consistently but only {change} {evidence}" if decision.holm_p < ALPHA else seen
        return f"{b} is equivalent to {a} within your margin of ±{margin:g}%: {found}."
    if decision.verdict == "differs":
        text = f"{b} differs from {a}: it is {change} on average {evidence}."
        if margin:
            beyond = "is beyond" if low > margin or high < -margin else "may or may not exceed"
            text += f" That {beyond} your margin of ±{margin:g}%."
        return text

    text = f"Too few patients to tell whether {b} differs from {a}: {seen}."
    if summary.p < ALPHA:
        text += f" Among {tested:,} groups, one such as this can arise by chance."
    if decision.aim:
        text += (
            f" About {decision.patients_needed:,} patients in all would be needed to {_AIMS[decision.aim]}."
        )
    else:
        aims = " or ".join(_AIMS.values()) if margin else _AIMS["differs"]
        text += f" More than {max(MOST_PATIENTS, summary.patients):,} patients would be needed to {aims}."
    if study.margin_pct is None and group.in_percent and summary.p >= ALPHA:
        text += " To test whether the methods agree, set a margin."
    return text


def study_notices(study: Comparison) -> Iterator[Notice]:
    if not all(pair.patient for pair in study.pairs):
        message = (
            "Each pair with no patient ID counts as a patient of its own. If some are beams of one patient, "
            "add a patient column: without it the interval is too narrow."
        )
        yield Notice(code="no_patients", message=message)
    if study.extends:
        message = (
            "This study adds patients to an earlier one. Its p-values don't allow for that earlier look, so "
            "settle on the final number of patients first."
        )
        yield Notice(code="extended", message=message, severity="note")


def group_notices(group: Group, study: Comparison, rows_left_out: int) -> Iterator[Notice]:
    pairs, summary = len(group.a), group.judged.summary
    if rows_left_out:
        message = f"{counted(rows_left_out, 'row')} of this group couldn't be used."
        yield Notice(code="rows_left_out", message=message)
    if not pairs:
        return
    own = "The verdict rests on the difference in its own unit, and no margin is applied."
    changed = int(np.count_nonzero(group.own.values))
    if zeros := pairs - len(group.percent.values):
        message = (
            f"{study.b_label} is zero in {zeros:,} of {counted(pairs, 'pair')}. A zero reference "
            "has no percent difference, so the percent figures leave those out."
        )
        yield Notice(
            code="zero_reference", message=message if group.in_percent or not changed else f"{message} {own}"
        )
    if (group.b < 0).any():
        message = f"{study.b_label} has negative values, which turn the sign of a percent difference. {own}"
        yield Notice(code="negative_reference", message=message)
    if pairs < 3:
        message = "Fewer than three pairs are too few for an interval, a normality test or a correlation."
        yield Notice(code="too_few_pairs", message=message)
        return

    if not changed:
        message = "Every difference is zero, so Wilcoxon's and Shapiro-Wilk's tests don't apply."
        yield Notice(code="all_zero", message=message, severity="note")
    elif summary and not summary.sd:
        message = (
            "The difference is constant from patient to patient, so the interval has no width and the "
            "p-value is the sign test's. Check that the values aren't rounded or copied."
        )
        yield Notice(code="constant_difference", message=message)
    elif (shape := shapiro_wilk(group.judged.means)) and shape[1] < 0.01:
        message = "The patients' differences are skewed or hold an outlier: the interval may cover under 95%."
        yield Notice(code="not_normal", message=message)
    if 0 < changed < FEWEST_PAIRS:
        message = (
            f"{counted(changed, 'pair')} with a difference: too few for an exact Wilcoxon test "
            "to reach 0.05, so its p-value is no evidence of agreement."
        )
        yield Notice(code="wilcoxon_too_few", message=message, severity="note")
    if not (np.ptp(group.a) and np.ptp(group.b)):
        message = "One method's values are constant, so there is no rank correlation."
        yield Notice(code="constant_values", message=message, severity="note")
    if len(group.percent.values) > SHAPIRO_MOST:
        message = f"Shapiro-Wilk's test takes at most {SHAPIRO_MOST:,} values."
        yield Notice(code="shapiro_too_many", message=message, severity="note")
