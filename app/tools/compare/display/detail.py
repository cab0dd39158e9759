"""One group in full: the paper's tables and figures, recomputed from the rows and the seed."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from app.toolkit.contract.results import Interval
from app.toolkit.display.charts import Axis, Chart, Guide, Series, nth_look
from app.toolkit.display.numbers import ABSENT, counted, fixed, p_value, significant
from app.toolkit.display.presentation import Block, Facts, Section, Table, Text
from app.tools.compare import paper
from app.tools.compare.display.wording import span
from app.tools.compare.method.groups import Differences, Group
from app.tools.compare.method.patient_level import FEWEST_PATIENTS, WANTED_POWER
from app.tools.compare.method.resampling import Resampling, resample, thinned
from app.tools.compare.method.signed_rank import FEWEST_PAIRS
from app.tools.compare.paper import ALPHA, is_constant
from app.tools.compare.schemas import Comparison, GroupResult

_POWER = "Sample size"
_PAPERS_TESTS = "Chaikh 2017: Wilcoxon test, normality and limits of agreement"
_MOST_POINTS = 1000
_PAPER_SIZES = (5, 10, 15, 20)


def detail_sections(group: Group, result: GroupResult, study: Comparison) -> list[Section]:
    """The power of the verdict, then the paper's analysis, which is folded since no verdict rests on it."""
    if len(group.a) < 3:
        return []
    if not group.own.values.any():
        return [Section(title=_PAPERS_TESTS, blocks=(_tests(group, result),), folded=True)]
    resampled = resample(group, study.seed)
    label = f"Difference ({group.unit})" if group.unit else "Difference"
    sections = {
        _POWER: _power(group),
        _PAPERS_TESTS: [_tests(group, result), *_shape(group, result)],
        "Chaikh 2017: bootstrap by sample size": _by_size(group.judged, resampled, label, study.seed),
        "Chaikh 2017: the interval as each patient is added": _by_patient(resampled, label),
        "Chaikh 2017: minimal number of pairs": _p_curve(resampled),
    }
    return [
        Section(title=title, blocks=blocks, folded=title != _POWER)
        for title, each in sections.items()
        if (blocks := tuple(each))
    ]


def _short(values: Iterable[float]) -> tuple[float, ...]:
    """Values to six figures, which is more than a chart shows and keeps the record small."""
    return tuple(float(f"{value:.6g}") for value in values)


def _tests(group: Group, result: GroupResult) -> Facts:
    wilcoxon = p_value(result.wilcoxon_p)
    if 0 < np.count_nonzero(group.own.values) < FEWEST_PAIRS:
        wilcoxon += " (too few pairs for this test)"
    shapiro = ABSENT
    if result.shapiro_p is not None:
        reading = "not normal" if result.shapiro_p < ALPHA else "consistent with normality"
        shapiro = f"W {result.shapiro_w:.3f}, p {p_value(result.shapiro_p)}: {reading}"
    pairs = f"{result.pairs:,}, of {counted(result.patients, 'patient')}"
    if result.pairs > result.patients:
        pairs += ". These tests take them as independent, which overstates the evidence."
    limits = result.agreement_pct
    facts = {
        "Pairs": pairs,
        "Wilcoxon signed-rank p": wilcoxon,
        "Shapiro-Wilk": shapiro,
        "Skewness": significant(result.skewness),
        "Spearman r": fixed(result.spearman_r, 3),
        "Limits of agreement (mean ± 1.96 SD)": span(limits.low, limits.high, "%"),
    }
    return Facts(items=tuple(facts.items()))


def _shape(group: Group, result: GroupResult) -> Iterator[Block]:
    percent, agreement = group.percent.values, result.agreement_pct
    if agreement.value is None or agreement.low is None or agreement.high is None:
        return
    shown = thinned(len(percent), _MOST_POINTS)
    some = "" if len(shown) == len(percent) else f" It shows {len(shown):,} of the {len(percent):,} pairs."
    scores = paper.expected_z_scores(len(percent))[shown]
    line = percent.mean() + percent.std(ddof=1) * scores[[0, -1]]
    yield Chart(
        title="Q-Q plot",
        description=f"The ordered percent differences. Normal ones follow the line.{some}",
        x=Axis(label="Expected z-score"),
        y=Axis(label="Difference (%)"),
        series=(
            Series(label="Pairs", x=_short(scores), y=_short(np.sort(percent)[shown]), mark="points"),
            Series(label="Normal", x=_short(scores[[0, -1]]), y=_short(line), ink="grey", stroke="dashed"),
        ),
        half_width=True,
    )
    size = ((group.a + group.b) / 2)[group.has_percent]
    unit = f" ({result.unit})" if result.unit else ""
    low, high = min(agreement.low, percent.min()), max(agreement.high, percent.max())
    room = 1 if is_constant(percent) else (high - low) / 10
    yield Chart(
        title="Bland-Altman plot",
        description=(
            f"About 95% of single differences lie between the dashed lines, if they are normal.{some}"
        ),
        x=Axis(label=f"Mean of the two methods{unit}"),
        y=Axis(label="Difference (%)", low=low - room, high=high + room),
        series=(Series(label="Pairs", x=_short(size[shown]), y=_short(percent[shown]), mark="points"),),
        guides=(
            Guide(axis="y", value=agreement.high, label="+1.96 SD", ink="orange"),
            Guide(axis="y", value=agreement.value, label="Mean", stroke="solid"),
            Guide(axis="y", value=agreement.low, label="−1.96 SD", ink="orange"),
        ),
        half_width=True,
    )


def _by_size(differences: Differences, resampled: Resampling, label: str, seed: int) -> Iterator[Block]:
    steps = resampled.by_size
    if not steps or is_constant(differences.values):
        why = (
            "Every resample would be the same."
            if steps
            else f"It needs at least {paper.SMALLEST_SIZE} pairs."
        )
        yield Text(paragraphs=(f"There is no bootstrap. {why}",))
        return
    chosen = [step for step in steps if step.pairs in (*_PAPER_SIZES, steps[-1].pairs)]
    means = paper.bootstrap_means(differences.values, [step.pairs for step in chosen], seed)
    edges = np.histogram_bin_edges(means, 30)
    middles, curves = _short((edges[1:] + edges[:-1]) / 2), []
    for order, step in enumerate(chosen):
        shares = 100 * np.histogram(means[order], edges)[0] / paper.RESAMPLES
        ink, stroke = nth_look(order)
        curves.append(
            Series(label=f"{step.pairs} pairs", x=middles, y=_short(shares), ink=ink, stroke=stroke)
        )
    yield Chart(
        title="Bootstrap distributions",
        description="The mean difference in 1,000 resamples of each size.",
        x=Axis(label=f"Mean {label[0].lower()}{label[1:]}"),
        y=Axis(label="Resamples (%)", low=0),
        series=tuple(curves),
        half_width=True,
    )
    yield Chart(
        title="Interval by sample size",
        description="The mean of the resamples, and the range that holds 95% of them.",
        x=Axis(label="Pairs in a resample"),
        y=Axis(label=label),
        series=(_band("Mean", [step.pairs for step in steps], steps, "95% of resamples"),),
        guides=(Guide(axis="y", value=0),),
        half_width=True,
    )
    yield Table(
        title="Bootstrap intervals",
        columns=("Pairs in a resample", label, "95% interval"),
        rows=tuple(
            (f"{step.pairs:,}", significant(step.value, True), span(step.low, step.high)) for step in chosen
        ),
        note=(
            "These are the paper's intervals. With few patients they are too narrow, and the "
            "verdict doesn't use them."
        ),
    )


def _band(label: str, x: Sequence[int], steps: Sequence[Interval], spread_label: str) -> Series:
    return Series(
        label=label,
        x=tuple(x),
        y=_short(step.value for step in steps),
        low=_short(step.low for step in steps),
        high=_short(step.high for step in steps),
        spread_label=spread_label,
        mark="line" if len(x) > 1 else "points",
    )


def _p_curve(resampled: Resampling) -> Iterator[Block]:
    if not (steps := resampled.p_curve):
        return
    sizes, power = tuple(step.pairs for step in steps), _short(step.power for step in steps)
    reached = (
        f"no size tried is sufficient: at {sizes[-1]:,} pairs the mean p-value is still "
        f"{p_value(steps[-1].mean_p)}."
    )
    if size := resampled.sufficient_pairs:
        reached = (
            f"the smallest sufficient size is {size} pairs: from there the mean p-value stays below 0.05. "
            f"At that size {power[sizes.index(size)]:.0%} of resamples are significant."
        )
    caveat = "It counts pairs as independent, so it is not the number of patients that a verdict needs."
    yield Text(paragraphs=(f"By the paper's method, {reached}", caveat))
    yield Chart(
        title="Mean p-value and power by number of pairs",
        description="Wilcoxon's test in 1,000 resamples of each size. Power is the share with p below 0.05.",
        x=Axis(label="Pairs in a resample"),
        y=Axis(label="Mean p-value, and power", low=0, high=1.02),
        series=(
            Series(
                label="Mean p-value", x=sizes, y=_short(step.mean_p for step in steps), mark="line+points"
            ),
            Series(
                label="Power",
                x=sizes,
                y=power,
                mark="line" if len(sizes) > 1 else "points",
                ink="green",
                stroke="dashdot",
            ),
        ),
        guides=(Guide(axis="y", value=ALPHA, label="0.05", ink="red"),),
    )


def _power(group: Group) -> Iterator[Block]:
    summary = group.judged.summary
    if summary is None:
        return
    most = max(30, 2 * summary.patients)
    sizes = tuple(FEWEST_PATIENTS + int(each) for each in thinned(most - FEWEST_PATIENTS + 1, 60))
    series = [Series(label="To show a difference", x=sizes, y=_short(map(summary.power_to_differ, sizes)))]
    if group.margin:
        power = _short(summary.power_to_agree(size, group.margin.value) for size in sizes)
        series.append(Series(label="To show equivalence", x=sizes, y=power, ink="green", stroke="dashdot"))
    yield Chart(
        title="Power by number of patients",
        description=(
            "The probability of a verdict on this comparison alone, for normal differences with the "
            "mean and SD seen so far."
        ),
        x=Axis(label="Patients"),
        y=Axis(label="Power", low=0, high=1.02),
        series=tuple(series),
        guides=(
            Guide(axis="y", value=WANTED_POWER, label="80%"),
            Guide(axis="x", value=summary.patients, label="Now", stroke="dotted"),
        ),
    )


def _by_patient(resampled: Resampling, label: str) -> Iterator[Block]:
    if len(steps := resampled.by_patients) < 2:
        return
    counts = tuple(range(len(steps)))
    high, low = _short(step.bootstrap_high for step in steps), _short(step.bootstrap_low for step in steps)
    yield Chart(
        title="95% CI by number of patients",
        description="Patients in the order given. An interval that still moves with each one isn't settled.",
        x=Axis(label="Patients", categories=tuple(str(step.patients) for step in steps)),
        y=Axis(label=label),
        series=(
            _band("Mean of patients", counts, steps, "95% interval"),
            Series(label="Paper's bootstrap, high", x=counts, y=high, ink="orange", stroke="dashed"),
            Series(label="Paper's bootstrap, low", x=counts, y=low, ink="orange", stroke="dotted"),
        ),
        guides=(Guide(axis="y", value=0),),
    )
    yield Table(
        title="Intervals by number of patients",
        columns=("Patients", "Pairs", label, "95% interval", "Paper's bootstrap interval"),
        rows=tuple(
            (
                f"{step.patients:,}",
                f"{step.pairs:,}",
                significant(step.value, True),
                span(step.low, step.high),
                span(step.bootstrap_low, step.bootstrap_high),
            )
            for step in steps
        ),
    )
