"""The published models against the paper's tables, and the values worked from them."""

import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from app.errors import InputError
from app.toolkit.contract.inputs import problems_of
from app.toolkit.models.model_file import load_model
from app.tools.spacer.display.text import rounded
from app.tools.spacer.method.equations import Prediction
from app.tools.spacer.model import KIND, published_model
from app.tools.spacer.paper import stopped_at
from app.tools.spacer.schemas import Limits

PARAMETERS = published_model().parameters
TABLE_3_MEANS = {
    "overlap_pct": 3.4,
    "ctv_pct": 62.3,
    "rectum_cc": 79.2,
    "distance_cm": 2.18,
    "inverse_distance_cubed": 2.18**-3,
}


def codes(result):
    return [notice.code for notice in result.warnings]


@pytest.mark.parametrize(
    ("volumes_cc", "pre", "delta", "chance", "decision", "step"),
    [
        ((79.2, 39.9, 2.4), (5.27, 3.03), (4.06, 2.88), 0.66, "spacer", None),
        ((100, 40, 1.0), (2.40, 3.10), (1.83, 2.94), 0.12, "no_spacer", "omega1"),
        ((100, 40, 2.0), (3.77, 3.05), (2.93, 2.90), 0.34, "no_spacer", "omega2"),
        ((60, 45, 4.5), (11.62, 3.23), (8.98, 3.07), 1.00, "spacer", None),
    ],
)
def test_worked_values(assess, volumes_cc, pre, delta, chance, decision, step):
    result = assess(*volumes_cc).result
    for interval, (value, half_width) in ((result.pre_rv55_pct, pre), (result.delta_rv55_pct, delta)):
        assert interval.value == pytest.approx(value, abs=0.0051)
        assert interval.high - interval.value == pytest.approx(half_width, abs=0.0051)
        assert interval.low == pytest.approx(max(value - half_width, 0), abs=0.011)
    assert result.chance_of_omega2 == pytest.approx(chance, abs=0.0051)
    assert result.target_rv55_pct == pytest.approx(pre[0] - delta[0], abs=0.011)
    assert (result.decision, result.stopped_at, result.extrapolation) == (decision, step, False)


@pytest.mark.parametrize("number", [1, 2])
def test_the_mean_inputs_give_the_mean_outcomes(number):
    variant = PARAMETERS.variants[number]
    assert variant.pre_rv55_pct.mean(TABLE_3_MEANS) == pytest.approx(5.9, abs=0.25)
    assert variant.delta_rv55_pct.mean(TABLE_3_MEANS) == pytest.approx(4.5, abs=0.25)


def test_the_distance_coefficient_is_per_millimetre():
    equation = PARAMETERS.model_1.delta_rv55_pct
    as_printed = equation.model_copy(update={"coefficients": equation.coefficients | {"distance_cm": 0.23}})
    assert equation.mean(TABLE_3_MEANS) == pytest.approx(4.39, abs=0.005)
    assert as_printed.mean(TABLE_3_MEANS) == pytest.approx(-0.12, abs=0.005)


@pytest.mark.parametrize(
    ("quantity", "term", "printed", "decimals"),
    [
        ("pre_rv55_pct", "intercept", 0.61, 2),
        ("pre_rv55_pct", "overlap_pct", 0.13, 2),
        ("pre_rv55_pct", "ctv_pct", 0.006, 3),
        ("delta_rv55_pct", "intercept", 0.51, 2),
        ("delta_rv55_pct", "overlap_pct", 0.12, 2),
    ],
)
def test_the_derived_covariance_gives_the_printed_standard_errors(quantity, term, printed, decimals):
    variance = PARAMETERS.model_2.equations[quantity].covariance[term][term]
    # The summaries are themselves rounded, which can tip the last digit.
    assert variance**0.5 == pytest.approx(printed, abs=0.8 * 10**-decimals)


def test_model_1_takes_its_spread_from_the_leave_one_out_error(assess):
    result = assess(100, 50, 4, variant=1, distance_cm=2).result
    for interval, value, mae in ((result.pre_rv55_pct, 6.645, 1.48), (result.delta_rv55_pct, 4.57, 1.29)):
        expected = (value, *stats.norm.interval(0.95, value, 1.253 * mae))
        assert (interval.value, interval.low, interval.high) == pytest.approx(expected)
    assert result.chance_of_omega1 == pytest.approx(stats.norm.sf(3, 6.645, 1.253 * 1.48))


def test_model_1_gives_no_target_where_its_equations_disagree(assess):
    answer = assess(80, 24, 2.4, variant=1, distance_cm=2.6)
    assert answer.result.delta_rv55_pct.value > answer.result.pre_rv55_pct.value
    assert answer.result.target_rv55_pct is None
    assert "equations_disagree" in codes(answer.result)
    assert (answer.present().numbers[2].value, answer.present().tone) == ("None", "caution")


@given(st.floats(-60, 60), st.integers(1, 3000) | st.none())
def test_students_t_matches_scipy(t, df):
    distribution = stats.t(df) if df else stats.norm()
    prediction = Prediction(t, 1, df or math.inf)
    assert prediction.chance_of_reaching(0) == pytest.approx(distribution.cdf(t), abs=1e-9)
    assert prediction.half_width == pytest.approx(distribution.ppf(0.975), abs=1e-9)


@pytest.mark.parametrize(
    ("omega1_pct", "omega2_pct", "step"),
    [(3.77, 2.93, None), (3.7701, 2.93, "omega1"), (3.77, 2.9301, "omega2")],
)
def test_a_value_equal_to_its_limit_passes(assess, omega1_pct, omega2_pct, step):
    result = assess(100, 40, 2, limits={"omega1_pct": omega1_pct, "omega2_pct": omega2_pct}).result
    assert result.stopped_at == step
    assert result.chance_of_omega2 == pytest.approx(0.5, abs=1e-4)


def test_the_three_figures_add_up_as_they_are_shown(assess):
    # 3.77 − 2.93 is 0.84, and 6.51 − 5.13 is 1.38.
    assert [number.value for number in assess(100, 40, 2).present().numbers] == ["3.8", "2.9", "0.9"]
    assert "from 6.5% to 1.4%" in assess(100, 40, 4).present().headline


@given(st.floats(0, 12), st.floats(0, 1), st.floats(0, 6), st.floats(0, 6))
def test_rounding_keeps_the_sum_and_the_advice(pre_pct, share, omega1_pct, omega2_pct):
    limits = Limits(omega1_pct=round(omega1_pct, 2), omega2_pct=round(omega2_pct, 2))
    pre, delta, goal = map(Decimal, rounded(pre_pct, share * pre_pct, limits))
    assert pre - delta == goal
    assert float(goal) == pytest.approx(pre_pct - share * pre_pct, abs=0.1001)
    assert stopped_at(float(pre), float(delta), *limits.pair) == stopped_at(
        pre_pct, share * pre_pct, *limits.pair
    )


def test_a_near_miss_is_not_rounded_up_to_its_limit(assess):
    shown = assess(100, 40, 2.5).present()
    assert "only 3.48 percentage points" in shown.headline
    assert shown.numbers[1].value == "3.48"


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ({"overlap_cc": 0}, "no_overlap"),
        ({"prescription_gy": 36.25, "fractions": 5}, "other_regimen"),
        ({"prescription_gy": 62, "fractions": 20}, "other_regimen"),
        ({"prescription_gy": 60, "fractions": 30}, "other_regimen"),
        ({"fractions": 5}, "other_regimen"),
        ({"spacer_present": True}, "spacer_present"),
    ],
)
def test_where_it_does_not_apply_it_predicts_nothing(assess, values, code):
    answer = assess(80, 40, **{"overlap_cc": 2.4} | values)
    result = answer.result
    assert (result.decision, codes(result), answer.advice) == ("not_applicable", [code], None)
    assert result.pre_rv55_pct is result.delta_rv55_pct is result.target_rv55_pct is None
    assert answer.present().headline.startswith("Not applicable: ")
    assert not answer.present().numbers


def test_an_unstated_regimen_is_said_to_be_assumed(assess):
    assert "assumes 60 Gy in 20" in assess(80, 40, 2.4).result.warnings[0].message
    assert codes(assess(80, 40, 2.4, fractions=20).result) == ["regimen_assumed"]
    assert codes(assess(80, 40, 2.4, prescription_gy=60, fractions=20).result) == []


@pytest.mark.parametrize(
    ("volumes_cc", "values", "words"),
    [
        ((100, 40, 10.5), {}, "Rectum in PTV is 10.5%"),
        ((100, 40, 0.1), {}, "Rectum in PTV is 0.10%"),
        ((100, 19, 3), {}, "CTV / rectal volume is 19.0%"),
        ((150, 40, 3), {}, "Rectal volume is 150.0 cc"),
        ((100, 40, 3), {"variant": 1, "distance_cm": 1.7}, "Wall to CTV is 1.70 cm"),
        ((100, 40, 3), {"posterior_margin_mm": 3}, "3 mm posterior"),
    ],
)
def test_extrapolation_is_marked(assess, volumes_cc, values, words):
    answer = assess(*volumes_cc, **values)
    assert answer.result.extrapolation
    assert words in answer.result.warnings[0].message
    assert "by extrapolation" in answer.present().headline


def test_the_ends_of_the_fitted_ranges_are_inside_them(assess):
    largest = assess(100, 19.6, 10.4, margin_mm=7, posterior_margin_mm=5).result
    assert "extrapolation" not in codes(largest) and "extrapolation_margins" not in codes(largest)
    assert not assess(100, 257.7, 0.2, distance_cm=5).result.extrapolation


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"rectum_cc": -1}, "rectum_cc"),
        ({"rectum_cc": 0}, "rectum_cc"),
        ({"rectum_cc": 79_200}, "rectum_cc"),
        ({"ctv_cc": float("nan")}, "ctv_cc"),
        ({"ctv_cc": None}, "ctv_cc"),
        ({"overlap_cc": 81}, "overlap_cc"),
        ({"variant": 3}, "variant"),
        ({"variant": 1}, "distance_cm"),
        ({"variant": 1, "distance_cm": 21.8}, "distance_cm"),
        ({"rectum": "Rectum"}, "rectum"),
    ],
)
def test_bad_input_names_its_field(assess, values, field):
    with pytest.raises(InputError) as refusal:
        assess(**{"rectum_cc": 80, "ctv_cc": 40, "overlap_cc": 2.4} | values)
    assert [problem.field for problem in problems_of(refusal.value)] == [field]


def test_the_published_file_reads_back_and_its_card_owns_up_to_what_is_derived():
    model = load_model(published_model().to_bytes(), [KIND])
    card = " ".join(section.model_dump_json() for section in KIND.describe(model))
    for words in ("0.67 + 1.37 x + 0.009 c", "derived", "2.3 per cm", "likely but unconfirmed"):
        assert words in card


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"overlap_pct":1.37', b'"overlap_pct":1.73', "fails its check case"),
        (b'"distance_cm":2.3', b'"distance_cm":0.23', "fails its check case"),
        (b'"ctv_pct":0.009', b'"age":0.009', "not valid"),
        (b'"covariance":{"intercept":{"intercept":', b'"covariance":{"intercept":{"intercept":-', "definite"),
        (b'"overlap_pct":[0.2,10.4]', b'"overlap_pct":[10.4,0.2]', "must rise"),
        (b'"overlap_pct":[0.2,10.4],', b"", "lacks overlap_pct"),
    ],
)
def test_a_damaged_model_is_refused(old, new, words):
    with pytest.raises(InputError, match=words):
        load_model(published_model().to_bytes().replace(old, new, 1), [KIND])


def test_the_published_file_never_changes():
    assert published_model().sha256() == "4843095962c3f4e4cf142e8594ad9724a5d39ac8c5397f3812a75f619ef1765d"
