"""Each group's verdict, in a sentence, with the paper's tests beside it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from app.notices import Notice
from app.toolkit.display.numbers import counted
from app.tools.compare.display.estimates import amount, own_unit, span
from app.tools.compare.method import distribution
from app.tools.compare.method.groups import Differences, Group
from app.tools.compare.method.patient_level import ALPHA, FEWEST_PATIENTS, MOST_PATIENTS, MeanDifference, holm
from app.tools.compare.method.signed_rank import FEWEST_PAIRS, wilcoxon_p
from app.tools.compare.schemas import Estimate, GroupResult, Study, Verdict


def judge(groups: list[Group], study: Study) -> list[GroupResult]:
    p_values = [
        group.judged.summary.p if group.judged.summary and group.own.values.any() else None
        for group in groups
    ]
    tested = sum(p is not None for p in p_values)
    return [
        _result(group, study, p, holm_p, tested)
        for group, p, holm_p in zip(groups, p_values, holm(p_values), strict=True)
    ]


def _result(group: Group, study: Study, p: float | None, holm_p: float | None, tested: int) -> GroupResult:
    verdict, sentence, needed = _conclude(group, study, holm_p, tested)
    percent = group.percent.values
    shapiro_w, shapiro_p = distribution.shapiro_wilk(percent) or (None, None)
    agreement = Estimate()
    if len(percent) >= 3:
        low, high = distribution.limits_of_agreement(percent)
        agreement = Estimate(value=(low + high) / 2, low=low, high=high)
    return GroupResult(
        group=dict(zip(study.group_columns, group.key, strict=True)),
        patients=len(group.own.means),
        pairs=len(group.a),
        verdict=verdict,
        sentence=sentence,
        basis="percent" if group.in_percent else "unit",
        difference_pct=_estimate(group.percent),
        difference=_estimate(group.own),
        unit=group.own.unit,
        p=p,
        holm_p=holm_p,
        patients_needed=needed,
        wilcoxon_p=wilcoxon_p(group.own.values),
        shapiro_w=shapiro_w,
        shapiro_p=shapiro_p,
        skewness=distribution.skewness(percent),
        spearman_r=distribution.spearman(group.a, group.b),
        agreement_pct=agreement,
        warnings=tuple(_notices(group, study)),
    )


def _estimate(differences: Differences) -> Estimate:
    if summary := differences.summary:
        low, high = summary.interval
        return Estimate(value=summary.mean, low=low, high=high)
    return Estimate(value=float(differences.means.mean()) if len(differences.means) else None)


def _conclude(
    group: Group, study: Study, holm_p: float | None, tested: int
) -> tuple[Verdict, str, int | None]:
    a, b, summary = study.a_label, study.b_label, group.judged.summary
    unit = "%" if group.in_percent else own_unit(group.own.unit)
    patients = counted(len(group.judged.means), "patient")
    if not len(group.a):
        return "too_few", "No pair in this group could be used.", None
    if summary is None:
        seen = amount(float(group.judged.means.mean()), unit, signed=True)
        sentence = (
            f"Too few patients to tell: {b} − {a} is {seen} in {patients}, and an interval needs at least"
        )
        return "too_few", f"{sentence} {FEWEST_PATIENTS}.", None
    if holm_p is None:
        patients = counted(len(group.own.means), "patient")
        return "identical", f"{b} and {a} are identical in all {patients}, so there is nothing to test.", None

    margin = study.margin_pct if group.in_percent else None
    low, high = summary.interval
    evidence = f"(95% interval {span(low, high, unit)}, {patients})"
    change = f"{amount(abs(summary.mean), unit)} {'higher' if summary.mean > 0 else 'lower'}"
    seen = f"the mean difference is {amount(summary.mean, unit, signed=True)} {evidence}"
    if margin and summary.is_within(margin):
        found = f"it is consistently but only {change} {evidence}" if holm_p < ALPHA else seen
        return "equivalent", f"{b} is equivalent to {a} within your margin of ±{margin:g}%: {found}.", None
    if holm_p < ALPHA:
        sentence = f"{b} differs from {a}: it is {change} on average {evidence}."
        if margin:
            beyond = low > margin or high < -margin
            sentence += (
                f" That {'is beyond' if beyond else 'may or may not exceed'} your margin of ±{margin:g}%."
            )
        return "differs", sentence, None

    sentence = f"Too few patients to tell whether {b} differs from {a}: {seen}."
    if summary.p < ALPHA:
        sentence += f" Among {tested:,} groups, one such as this can arise by chance."
    needed, outlook = _outlook(summary, margin, tested)
    if study.margin_pct is None and group.in_percent and summary.p >= ALPHA:
        outlook += " To test whether the methods agree, set a margin."
    return "too_few", f"{sentence} {outlook}", needed


def _outlook(summary: MeanDifference, margin: float | None, tested: int) -> tuple[int | None, str]:
    # Holm's strictest step, since where this group will rank in a larger study is unknown.
    aims = {"confirm a difference of this size": partial(summary.power_to_differ, alpha=ALPHA / tested)}
    if margin:
        aims["show equivalence"] = partial(summary.power_to_agree, margin=margin)
    reachable = [(needed, aim) for aim, power in aims.items() if (needed := summary.patients_needed(power))]
    if reachable:
        needed, aim = min(reachable)
        return needed, f"About {needed:,} patients in all would be needed to {aim}."
    return (
        None,
        f"More than {max(MOST_PATIENTS, summary.patients):,} patients would be needed to "
        f"{' or '.join(aims)}.",
    )


def _notices(group: Group, study: Study) -> Iterator[Notice]:
    pairs, summary = len(group.a), group.judged.summary
    if group.rows_left_out:
        message = f"{counted(group.rows_left_out, 'row')} of this group couldn't be used."
        yield Notice(code="rows_left_out", message=message)
    if not pairs:
        return
    own = "The verdict rests on the difference in its own unit, and no margin is applied."
    changed = int(np.count_nonzero(group.own.values))
    if zeros := pairs - len(group.percent.values):
        message = (
            f"{study.b_label} is zero in {zeros:,} of {counted(pairs, 'pair')}. A zero reference "
            "has no percent "
            "difference, so the percent figures leave those out."
        )
        yield Notice(
            code="zero_reference", message=message if group.in_percent or not changed else f"{message} {own}"
        )
    if (group.b < 0).any():
        message = f"{study.b_label} has negative values, which turn the sign of a percent difference. {own}"
        yield Notice(code="negative_reference", message=message)
    if pairs < 3:
        message = (
            "There are fewer than three pairs: too few for an interval, a normality test or a correlation."
        )
        yield Notice(code="too_few_pairs", message=message)
        return

    if not changed:
        message = "Every difference is zero, so Wilcoxon's and Shapiro-Wilk's tests don't apply."
        yield Notice(code="all_zero", message=message, severity="note")
    elif summary and not summary.sd:
        message = (
            "The difference is constant from patient to patient, so the interval has no width "
            "and the p-value "
            "is the sign test's. Check that the values aren't rounded or copied."
        )
        yield Notice(code="constant_difference", message=message)
    elif (shape := distribution.shapiro_wilk(group.judged.means)) and shape[1] < 0.01:
        message = (
            "The patients' differences are skewed or hold an outlier, so the interval may cover "
            "less than 95%."
        )
        yield Notice(code="not_normal", message=message)
    if 0 < changed < FEWEST_PAIRS:
        message = (
            f"{counted(changed, 'pair')} with a difference: too few for an exact Wilcoxon test "
            "to reach 0.05, "
            "so its p-value is no evidence of agreement."
        )
        yield Notice(code="wilcoxon_too_few", message=message, severity="note")
    if not (np.ptp(group.a) and np.ptp(group.b)):
        message = "One method's values are constant, so there is no rank correlation."
        yield Notice(code="constant_values", message=message, severity="note")
    if len(group.percent.values) > distribution.SHAPIRO_MOST:
        message = f"Shapiro-Wilk's test takes at most {distribution.SHAPIRO_MOST:,} values."
        yield Notice(code="shapiro_too_many", message=message, severity="note")


def clearest_first(groups: Sequence[GroupResult]) -> list[int]:
    """Indices, by p-value. Groups without a test come last."""
    return sorted(range(len(groups)), key=lambda index: (groups[index].p is None, groups[index].p))
