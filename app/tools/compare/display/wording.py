"""A comparison in words: its amounts and intervals, each group's verdict, and the cautions beside it."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from app.notices import Notice
from app.toolkit.display.numbers import ABSENT, counted, formatted, significant
from app.tools.compare.method.endpoints import POINTS, own_unit
from app.tools.compare.method.groups import Group
from app.tools.compare.method.patient_level import (
    FEWEST_PATIENTS,
    MOST_PATIENTS,
    Decision,
    MeanDifference,
    Verdict,
)
from app.tools.compare.method.signed_rank import FEWEST_PAIRS
from app.tools.compare.paper import ALPHA, SHAPIRO_MOST, shapiro_wilk
from app.tools.compare.schemas import Comparison, GroupResult

Finding = Literal["exceeds", Verdict]

# A difference beyond the margin is reported so, whatever Holm's p-value is.
_FINDINGS: dict[Finding, str] = {
    "exceeds": "Exceeds margin",
    "differs": "Differs",
    "equivalent": "Equivalent",
    "identical": "Identical",
    "too_few": "Inconclusive",
}
_AIMS = {"differs": "confirm a difference of this size", "equivalent": "show equivalence"}
_SKEWED = Notice(
    code="too_skewed",
    message="The t-test alone would give a verdict, but the skewness-adjusted CI doesn't support it.",
    severity="note",
)


def _with_unit(text: str, unit: str) -> str:
    return f"{text}%" if unit == "%" else f"{text} {'percentage points' if unit == POINTS else unit}".strip()


def amount(value: float | None, unit: str, signed: bool = False) -> str:
    return ABSENT if value is None else _with_unit(significant(value, signed), unit)


def finding(group: GroupResult) -> Finding:
    return "exceeds" if group.tolerance == "exceeded" else group.verdict


def hides_a_patient(group: GroupResult) -> bool:
    """Whether the mean is within the margin while a patient is outside it."""
    return group.verdict == "equivalent" and bool(group.patients_past_margin)


def finding_label(group: GroupResult) -> str:
    if finding(group) == "too_few" and _SKEWED in group.warnings:
        return "Inconclusive (skewed)"
    return "Equivalent on average" if hides_a_patient(group) else _FINDINGS[finding(group)]


def most_important_first(groups: Sequence[GroupResult]) -> list[int]:
    """The groups' indices: primary endpoints, then those that exceed their margin, then by p-value."""

    def rank(index: int) -> tuple[bool, bool, float]:
        group = groups[index]
        return not group.primary, group.tolerance != "exceeded", 2 if group.p is None else group.p

    return sorted(range(len(groups)), key=rank)


def judged_unit(group: GroupResult) -> str:
    """The unit of the difference that the verdict rests on."""
    return "%" if group.basis == "percent" else difference_unit(group)


def difference_unit(group: GroupResult) -> str:
    """The unit of B − A. A margin supplies one that the table doesn't state."""
    return group.margin.unit if group.margin and not group.margin.is_percent else own_unit(group.unit)


def span(low: float | None, high: float | None, unit: str = "") -> str:
    """An interval whose ends have the decimals of the larger, unless the other would then read as zero."""
    if low is None or high is None:
        return ABSENT
    decimals = max(0, 2 - math.floor(math.log10(max(abs(low), abs(high), 1e-4))))
    ends = [
        formatted(end, f"+,.{decimals}f") if round(end, decimals) else significant(end, signed=True)
        for end in (low, high)
    ]
    return _with_unit(" to ".join(ends), unit)


def sentence(group: Group, decision: Decision, study: Comparison, tested: int) -> str:
    """A group's verdict with its evidence. `tested` is the number of groups that it is corrected over.

    It names no patient, since it can be a record's headline.
    """
    a, b, summary = study.a_label, study.b_label, group.judged.summary
    patients = counted(len(group.judged.means), "patient")
    if not len(group.a):
        return "No pair in this group could be used."
    if summary is None:
        mean = amount(float(group.judged.means.mean()), group.unit, signed=True)
        seen = f"{b} − {a} is {mean} in {patients}, and an interval needs at least {FEWEST_PATIENTS}"
        return f"Too few patients to tell: {seen}.{_outside_margin(group)}"
    if decision.holm_p is None:
        patients = counted(len(group.own.means), "patient")
        return f"{b} and {a} are identical in all {patients}, so there is nothing to test."

    margin, is_significant = group.margin, decision.holm_p < ALPHA
    evidence = f"(95% CI {span(*summary.interval, group.unit)}, {patients})"
    if group.in_percent:
        own = amount(float(group.own.means.mean()), group.own_unit, signed=True)
        evidence = f"(95% CI {span(*summary.interval)}% of {b}, {patients}; {b} − {a} averages {own})"
    change = f"{amount(abs(summary.mean), group.unit)} {'higher' if summary.mean > 0 else 'lower'}"
    seen = f"the mean difference is {amount(summary.mean, group.unit, signed=True)} {evidence}"
    if decision.tolerance == "exceeded":
        text = (
            f"The difference exceeds the margin: {b} is {change} than {a} on average {evidence}, and the "
            f"whole CI is beyond your margin of {margin}."
        )
        if not is_significant:
            text += f" It is not significant after adjustment for {tested:,} comparisons, so confirm it."
    elif decision.verdict == "equivalent":
        found = f"it is consistently but only {change} {evidence}" if is_significant else seen
        on_average = " on average," if group.patients_past_margin() else ""
        text = f"{b} is equivalent to {a}{on_average} within your margin of {margin}: {found}."
    elif decision.verdict == "differs":
        text = f"{b} differs from {a}: it is {change} on average {evidence}."
        if margin:
            text += f" That may or may not exceed your margin of {margin}."
    else:
        text = f"Inconclusive, with too few patients to tell whether {b} differs from {a}: {seen}. "
        text += _way_forward(group, summary, decision, tested)
    return text + _outside_margin(group)


def _outside_margin(group: Group) -> str:
    count, worst = group.patients_past_margin(), group.worst()
    if not (count and worst):
        return ""
    return (
        f" {count:,} of {counted(len(group.judged.means), 'patient')} {'is' if count == 1 else 'are'} "
        f"outside the margin; the largest difference is {amount(worst.difference, group.unit, signed=True)}."
    )


def _way_forward(group: Group, summary: MeanDifference, decision: Decision, tested: int) -> str:
    """Why there is no verdict, and what would give one."""
    if decision.too_skewed:
        return "The differences are too skewed for a verdict: check the largest, and add patients."
    text = f"It isn't significant after adjustment for {tested:,} comparisons. " if summary.p < ALPHA else ""
    if decision.aim:
        text += f"About {decision.patients_needed:,} patients in all are needed to {_AIMS[decision.aim]}."
    else:
        aims = " or ".join(_AIMS.values()) if group.margin else _AIMS["differs"]
        text += f"More than {max(MOST_PATIENTS, summary.patients):,} patients would be needed to {aims}."
    if group.margin is None and group.in_percent and summary.p >= ALPHA:
        text += " To test for equivalence, set a margin."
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
            "This is a later version of a saved study. If patients were added, the p-values don't allow for "
            "that interim analysis."
        )
        yield Notice(code="extended", message=message, severity="note")


def group_notices(
    group: Group, decision: Decision, study: Comparison, rows_left_out: int
) -> tuple[Notice, ...]:
    """A group's cautions, the most important first, and then its notes."""
    notices = []
    if decision.verdict == "equivalent" and group.patients_past_margin():
        message = "The mean is within the margin, but not every patient is. Review the largest difference."
        notices.append(Notice(code="patient_past_margin", message=message))
    if decision.too_skewed:
        notices.append(_SKEWED)
    if rows_left_out:
        message = f"{counted(rows_left_out, 'row')} of this comparison couldn't be used."
        notices.append(Notice(code="rows_left_out", message=message))
    notices += _about_values(group, study) if len(group.a) else ()
    return tuple(sorted(notices, key=lambda notice: notice.severity != "caution"))


def _about_values(group: Group, study: Comparison) -> Iterator[Notice]:
    pairs, summary = len(group.a), group.judged.summary
    own = "The verdict rests on the difference in the values' own unit"
    own += "." if group.margin else ", and only a margin in that unit applies."
    changed = int(np.count_nonzero(group.own.values))
    if pairs > len(group.percent.values):
        message = (
            f"{study.b_label} is zero in some pairs. They have no percent difference, so the percent figures "
            "leave them out."
        )
        is_harmless = not changed or (group.margin is not None and not group.margin.is_percent)
        yield Notice(
            code="zero_reference",
            message=message if group.in_percent or not changed else f"{message} {own}",
            severity="note" if is_harmless else "caution",
        )
    if (group.b < 0).any():
        message = (
            f"{study.b_label} has negative values, which reverse the sign of a percent difference. {own}"
        )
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
        message = (
            "The patients' differences are not normal (Shapiro-Wilk p < 0.01). The interval allows for "
            "skewness, but may be too narrow if there are rare large differences."
        )
        yield Notice(code="not_normal", message=message)
    if 0 < changed < FEWEST_PAIRS:
        message = (
            f"Wilcoxon's exact test can't reach p < 0.05 with fewer than {FEWEST_PAIRS} unequal pairs, "
            "so its p-value is no evidence of agreement."
        )
        yield Notice(code="wilcoxon_too_few", message=message, severity="note")
    if not (np.ptp(group.a) and np.ptp(group.b)):
        message = "One method's values are constant, so there is no rank correlation."
        yield Notice(code="constant_values", message=message, severity="note")
    if len(group.percent.values) > SHAPIRO_MOST:
        message = f"Shapiro-Wilk's test takes at most {SHAPIRO_MOST:,} values."
        yield Notice(code="shapiro_too_many", message=message, severity="note")
