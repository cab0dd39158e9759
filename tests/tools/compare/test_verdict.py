import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from app.errors import ConflictError, InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.compare import paper
from app.tools.compare.display.wording import finding_label, span
from app.tools.compare.method.groups import Group
from app.tools.compare.method.patient_level import MeanDifference, decide, holm
from app.tools.compare.method.resampling import resample
from app.tools.compare.schemas import Comparison
from app.tools.compare.service import extend, run, split
from app.tools.compare.simulate import DEMO, correlated_beams


def study(a, b, patients=None, **more):
    patients = range(len(a)) if patients is None else patients
    pairs = [
        {"a": float(x), "b": float(y), "patient": f"P{p}"} for x, y, p in zip(a, b, patients, strict=True)
    ]
    return validate(Comparison, {"pairs": pairs, **more})


def only(*values, **more):
    return run(study(*values, **more), Context()).result.groups[0]


def of_percents(percents, **more):
    return only([100 - each for each in percents], [100] * len(percents), **more)


def codes(group):
    return {notice.code for notice in group.warnings}


def test_each_patient_counts_once_however_many_beams():
    group = of_percents([1, 1, 1, 1, 2, 6], patients=[1, 1, 1, 1, 2, 3])
    reach = 4.302653 * np.sqrt(7 / 3)  # t at 2 degrees of freedom; the means 1, 2 and 6 have variance 7
    assert group.difference_pct.low == group.t_interval.low
    assert dict(group.t_interval) == pytest.approx({"value": 3, "low": 3 - reach, "high": 3 + reach})
    assert (group.patients, group.pairs, group.verdict) == (3, 6, "too_few")
    assert group.agreement_pct.high == pytest.approx(2 + 1.96 * 2)
    assert group.skewness == pytest.approx(stats.skew([1, 1, 1, 1, 2, 6], bias=False))


def test_the_interval_covers_and_the_verdict_raises_few_false_alarms():
    rng, patients = np.random.default_rng(7), np.repeat(range(6), 6)
    studies = [correlated_beams(rng, 6, 6).ravel() for _ in range(1500)]
    groups = [Group.of(100 - each, np.full(36, 100.0), [f"P{p}" for p in patients], "") for each in studies]
    summaries = [group.judged.summary for group in groups]
    assert 0.93 <= np.mean([each.interval[0] < 0 < each.interval[1] for each in summaries]) <= 0.97
    assert (
        np.mean([each.p < 0.05 and decide(each, each.p, None, 1).verdict == "differs" for each in summaries])
        <= 0.06
    )
    assert np.mean([paper.wilcoxon_p(group.own.values) < 0.05 for group in groups]) > 0.25


@pytest.mark.parametrize("patients", [6, 10, 20])
@pytest.mark.parametrize("skewed", [False, True])
def test_the_interval_covers_on_skewed_differences_as_on_normal_ones(patients, skewed):
    drawn = correlated_beams(np.random.default_rng(3), 20_000 * patients, 6, 0.9, skewed).mean(axis=1)
    means = drawn.reshape(-1, patients)
    figures = zip(
        means.mean(axis=1), means.std(axis=1, ddof=1), stats.skew(means, 1, bias=False), strict=True
    )
    summaries = [MeanDifference(patients, *each) for each in figures]
    covered = np.mean([each.interval[0] < 0 < each.interval[1] for each in summaries])
    assert (0.93 if skewed else 0.95) <= covered <= 0.97


def test_a_verdict_that_only_students_t_would_give_is_refused():
    group = of_percents([0.1, 0.2, 0.1, 0.3, 0.2, 2.4], margin_pct=2)
    assert group.t_interval.high < 2 < group.difference_pct.high
    assert (group.verdict, group.tolerance, group.patients_needed) == ("too_few", "undecided", None)
    assert "too skewed" in group.sentence
    group = of_percents([3, 3.1, 3.2, 3, 2.9, -0.4])
    assert (group.holm_p < 0.05, group.verdict) == (True, "too_few")
    assert finding_label(group) == "Inconclusive (skewed)"


def test_the_headline_gives_each_finding_with_the_size_of_a_difference():
    sizes = {"Lung": [4, 5, 6, 5], "Brain": [-0.2, 0.2, 0.1, -0.1], "Neck": [-3, 3, 1, -1]}
    pairs = [
        {"a": 200 - 2 * pct, "b": 200, "patient": f"P{number}", "group": [site], "unit": "MU"}
        for site, percents in sizes.items()
        for number, pct in enumerate(percents)
    ]
    values = {"pairs": pairs, "group_columns": ["Site"], "margin_pct": 2}
    assert run(validate(Comparison, values), Context()).present().headline == (
        "B differs from A by more than the margin for Lung (+5.00%, +10.0 MU). "
        "B is equivalent to A for Brain. The result is inconclusive for Neck."
    )


def test_an_intervals_ends_share_their_decimals_unless_one_would_read_as_zero():
    assert span(0.484, 4.567, "%") == "+0.48 to +4.57%"
    assert span(0.00123, 45.67, "points") == "+0.00123 to +45.7 percentage points"


@pytest.mark.parametrize(
    ("percents", "margin_pct", "verdict", "words"),
    [
        ([4, 5, 6, 5], None, "differs", "5.00% higher"),
        ([-4, -5, -6, -5], 2, "differs", "beyond your margin"),
        ([1, 2, 3, 2], 2, "differs", "may or may not exceed"),
        ([0.4, 0.5, 0.6, 0.5], 2, "equivalent", "consistently but only 0.500% higher"),
        ([-0.2, 0.1, 0.3, -0.1], 2, "equivalent", "within your margin of ±2%"),
        ([-0.2, 0.1, 0.3, -0.1], None, "too_few", "set a margin"),
        ([-2, 2, 1, -1], 2, "too_few", "needed to show equivalence"),
        ([0, 0, 0], 2, "identical", "identical in all 3 patients"),
        ([5, 6], 2, "too_few", "at least 3"),
        ([2] * 5, None, "too_few", "About 6 patients"),
        ([2] * 5, 3, "too_few", "About 6 patients"),
        ([2] * 6, None, "differs", "2.00% higher"),
    ],
)
def test_sentences(percents, margin_pct, verdict, words):
    group = of_percents(percents, margin_pct=margin_pct)
    assert group.verdict == verdict
    assert words in group.sentence


def simulated_verdicts(patients, mean, margin=None, tested=1):
    """The verdict on each of 4,000 studies of normal differences with an SD of 1."""
    drawn = np.random.default_rng(0).normal(mean, 1, (4000, patients))
    figures = drawn.mean(axis=1), drawn.std(axis=1, ddof=1), stats.skew(drawn, axis=1, bias=False)
    for each in zip(*figures, strict=True):
        summary = MeanDifference(patients, *each)
        low, high = summary.interval
        if margin:
            yield summary.tolerance(margin) == "within"
        else:
            yield summary.p * tested < 0.05 and not low < 0 < high


@pytest.mark.parametrize(
    ("mean", "margin", "tested", "needed"), [(1.5, None, 1, 8), (-1.5, None, 20, 12), (0.3, 1.4, 1, 11)]
)
def test_the_patients_needed_are_the_fewest_that_give_the_verdict_in_80_pct_of_studies(
    mean, margin, tested, needed
):
    summary = MeanDifference(3, mean, 1)
    assert decide(summary, min(1, summary.p * tested), margin, tested).patients_needed == needed
    fewer, enough = (np.mean([*simulated_verdicts(n, mean, margin, tested)]) for n in (needed - 1, needed))
    assert fewer < 0.8 <= enough


@pytest.mark.parametrize("patients", [3, 6, 15])
def test_power_is_that_of_simulated_studies(patients):
    """Within 2 points for the approximate skewness, and 1.5 for the simulation."""
    shift = 4 / np.sqrt(patients)
    differs, agrees = (np.mean([*simulated_verdicts(patients, *each)]) for each in ([shift], [0.1, shift]))
    assert MeanDifference(3, shift, 1).power_to_differ(patients) == pytest.approx(differs, abs=0.035)
    assert MeanDifference(3, 0.1, 1).power_to_agree(patients, shift) == pytest.approx(agrees, abs=0.035)


@given(st.integers(3, 1000), st.floats(1e-9, 1e9), st.floats(1e-5, 0.05))
def test_power_is_a_probability_for_any_effect(patients, mean, alpha):
    assert 0 <= MeanDifference(3, mean, 1).power_to_differ(patients, alpha) <= 1


def test_holm():
    assert holm([0.01, None, 0.04, 0.03]) == pytest.approx([0.03, None, 0.06, 0.06])


def test_a_fall_to_zero_is_judged_in_its_own_unit():
    group = only([10, 10, 10, 50, 60], [10.01, 9.99, 10, 0, 0], margin_pct=2)
    assert (group.basis, group.verdict) == ("unit", "too_few")
    assert group.difference.value == pytest.approx(-22)
    assert "zero_reference" in codes(group)


def test_negative_values_dont_turn_the_direction():
    group = only([-10, -11, -12, -13], [-8, -9.1, -10.2, -10.9])
    assert group.basis == "unit"
    assert "higher" in group.sentence


def test_a_scaled_copy_is_constant_despite_rounding():
    a = np.array([101.3, 57.9, 230.1, 88.8, 140.7, 99.1])
    group = only(a, a * 1.03)
    assert (group.shapiro_p, group.p) == (None, 2 / 64)
    assert "constant_difference" in codes(group)


def test_too_few_pairs_for_wilcoxon_is_said():
    assert "wilcoxon_too_few" in codes(of_percents([1, 2, 3, 4, 5]))
    assert "too_few_pairs" in codes(of_percents([1, 2]))


VALUES = st.one_of(st.sampled_from([0, 1, 1, 2, -1, 1e-300, 1e-25, 1e12]), st.floats(-1e6, 1e6))


@given(st.lists(st.tuples(VALUES, VALUES, st.integers(0, 5)), min_size=1, max_size=12), st.booleans())
def test_no_values_give_nan(rows, with_margin):
    answer = run(study(*zip(*rows, strict=True), margin_pct=2 if with_margin else None), Context())
    json.dumps(answer.result.model_dump(), allow_nan=False)
    shown = answer.present().model_dump_json() + b"".join(answer.files().values()).decode()
    assert not {"nan", "inf"} & set("".join(c if c.isalpha() else " " for c in shown.lower()).split())


def test_the_bootstrap_repeats_with_its_seed_and_narrows_as_theory_says():
    percents = np.random.default_rng(2).normal(1, 1, 38)
    (group,) = split(study(100 - percents, [100] * 38)).values()
    first = resample(group, 5)
    assert first == resample(group, 5) != resample(group, 6)
    assert [step.pairs for step in first.by_size] == list(range(5, 39))
    for step in first.by_size:
        assert step.high - step.low == pytest.approx(3.92 * percents.std() / np.sqrt(step.pairs), rel=0.12)
    assert first.by_patients[-1].value == pytest.approx(percents.mean())


def test_the_sufficient_size_is_the_first_that_stays_below():
    sizes = [5, 6, 7, 8]
    assert paper.PValueCurve(sizes, [0.04, 0.06, 0.04, 0.03], []).sufficient_size == 7
    assert paper.PValueCurve(sizes, [0.04, 0.04, 0.04, 0.06], []).sufficient_size is None
    assert paper.sample_sizes(50_000)[-1] == 1000


def test_extending_equals_analysing_all_at_once():
    values = dict(DEMO.examples[0].values)
    pairs = values.pop("pairs")
    earlier, whole = (validate(Comparison, values | {"pairs": part}) for part in (pairs[:90], pairs))
    later = [pair | {"group": ["BRAIN"]} for pair in pairs[90:]]
    added = validate(Comparison, {"pairs": later, "group_columns": ["site"]})
    extended = extend(earlier, added)
    assert run(extended, Context()).result.groups == run(whole, Context()).result.groups
    with pytest.raises(ConflictError, match="already in the study"):
        extend(extended, added)
    with pytest.raises(InputError, match="A is Old"):
        extend(earlier, added.model_copy(update={"a_label": "New", "b_label": "Old"}))


def test_unnamed_rows_cant_be_added_twice():
    pairs = [{"a": 1, "b": 2}, {"a": 3, "b": 5}]
    earlier, again = (validate(Comparison, {"pairs": each}) for each in (pairs, [*pairs, {"a": 4, "b": 7}]))
    with pytest.raises(ConflictError):
        extend(earlier, again)


def test_the_rounding_of_floats_is_no_difference():
    a = np.array([0.3, 0.6, 0.7, 1.2, 2.4, 3.3])
    found = only(a, np.nextafter(a, 9))
    assert (found.verdict, found.difference.value) == ("identical", 0)


def test_no_margin_is_asked_for_where_none_would_apply():
    assert "margin" not in only([1, 12, 13, 15], [0, 13, 14, 16.2]).sentence


def test_the_chart_has_room_for_both_limits_of_agreement():
    answer = run(study([98, 99, 97], [100] * 3), Context())
    blocks = (block for section in answer.present().sections for block in section.blocks)
    axis = next(block.y for block in blocks if block.title == "Bland-Altman plot")
    assert axis.low < 2 - 1.96
    assert axis.high > 2 + 1.96
