"""The order from the published abacus, against the paper's table and values worked by hand."""

import math
import re
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from app.errors import InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.seeds import paper
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.method.order import decay_factor
from app.tools.seeds.model import KIND, published
from app.tools.seeds.schemas import OrderInputs, SeedPolicy
from app.tools.seeds.tool import ORDER

volumes = st.floats(20, 65)


def answer(policy=None, **values):
    return ORDER.evaluate(validate(OrderInputs, values), Context(published(), policy))[1]


def order(policy=None, **values):
    return answer(policy, **values).result


def codes(result):
    return [notice.code for notice in result.warnings]


@pytest.mark.parametrize(
    ("volume_cc", "seeds"), list(zip(range(20, 61, 5), (53, 53, 55, 60, 61, 68, 68, 69, 74), strict=True))
)
def test_table_2(volume_cc, seeds):
    assert order(volume_cc=volume_cc).expected_seeds == seeds


@pytest.mark.parametrize(
    ("volume_cc", "strength_u", "strength_mci"),
    [
        (24.9, 0.506, 0.398),
        (25, 0.584, 0.460),
        (39.9, 0.584, 0.460),
        (40, 0.633, 0.498),
        (49.9, 0.633, 0.498),
        (50, 0.690, 0.543),
        (59.9, 0.690, 0.543),
        (60, 0.743, 0.585),
    ],
)
def test_strength_follows_the_volume_without_a_margin(volume_cc, strength_u, strength_mci):
    result = order(volume_cc=volume_cc)
    assert (result.strength_u, round(result.strength_mci, 3)) == (strength_u, strength_mci)


@pytest.mark.parametrize(
    ("volume_cc", "expected", "strength_u", "published_order", "risk_pct", "recommended"),
    [
        (20, 53, 0.506, 57, 18, 61),
        (24, 59.5, 0.506, 62, 28, 68),
        (42, 63.8, 0.633, 70, 9, 72),
        (45, 68, 0.633, 74, 10, 76),
        (50, 68, 0.690, 69, 38, 76),
        (65, 78.7, 0.743, 85, 9, 87),
    ],
)
def test_worked_orders(volume_cc, expected, strength_u, published_order, risk_pct, recommended):
    result = order(volume_cc=volume_cc)
    assert round(result.expected_seeds, 1) == expected
    assert result.strength_u == strength_u
    assert (result.published_order, result.recommended_order) == (published_order, recommended)
    assert round(result.orders["published"].risk_pct) == risk_pct
    assert result.total_activity_mci == pytest.approx(expected * strength_u / 1.27, abs=0.03)


def test_total_strength_continues_at_the_overall_slope():
    beyond = [paper.total_strength_u(paper.PUBLISHED, volume_cc) for volume_cc in (60, 70)]
    assert (beyond[1] - beyond[0]) / 10 == pytest.approx(0.7041, abs=5e-5)


def test_interpolating_the_count_would_be_six_short_at_24_cc():
    assert int(order(volume_cc=24).expected_seeds - 53) == 6


@pytest.mark.parametrize(("volume_cc", "margin"), [(50, 1), (45, 6)])
def test_the_published_margin_is_uneven(volume_cc, margin):
    result = order(volume_cc=volume_cc)
    assert result.published_order - result.expected_seeds == margin


def test_the_assumed_sd_is_the_upper_limit_of_the_papers():
    assert round(4 * math.sqrt(37 / stats.chi2.ppf(0.025, 37))) == order(volume_cc=40).sd_seeds


def test_the_recommended_order_leaves_about_eight():
    left = [order(volume_cc=v).orders["recommended"].expected_leftovers for v in range(20, 66)]
    assert round(sum(left) / len(left)) == 8


def test_leftovers_match_numerical_integration():
    exact = integrate.quad(lambda need: (70 - need) * stats.norm.pdf(need, 63.8, 5), 0, 70)[0]
    assert order(volume_cc=42).orders["published"].expected_leftovers == pytest.approx(exact)


def test_the_skewed_risk_is_a_gamma_tail():
    demand = Demand(60, 5, skewness=0.7)
    for seeds in (55, 65, 70, 75):
        assert demand.risk(seeds) == pytest.approx(stats.pearson3.sf(seeds + 0.5, 0.7, 60, 5), abs=0.002)


@given(volumes, st.floats(0.1, 25))
def test_the_recommended_order_is_the_smallest_safe_one(volume_cc, risk_pct):
    result = order(SeedPolicy(accepted_risk_pct=risk_pct), volume_cc=volume_cc)
    safe = math.ceil(stats.norm.isf(risk_pct / 100, result.expected_seeds, 5) - 0.5)
    assert result.recommended_order == max(safe, result.published_order)


@given(volumes, volumes)
def test_total_activity_never_falls_with_volume(a_cc, b_cc):
    small, large = (order(volume_cc=v).total_strength_u for v in sorted((a_cc, b_cc)))
    assert small <= large + 1e-9


def test_three_axes_make_an_ellipsoid():
    result = order(length_cm=4, width_cm=5, height_cm=4)
    assert (result.volume_cc, result.volume_from) == (41.9, "axes")
    assert result.recommended_order == order(volume_cc=41.9).recommended_order


def test_a_volume_that_reads_25_has_the_strength_of_25():
    assert order(length_cm=3.627, width_cm=3.627, height_cm=3.627).strength_u == 0.584  # 24.98 cc


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ({"volume_cc": 19.9}, "volume_out_of_range"),
        ({"volume_cc": 65.1}, "volume_out_of_range"),
        ({"volume_cc": 40, "isotope": "Pd-103"}, "other_isotope"),
        ({"volume_cc": 40, "prescription_gy": 16}, "other_prescription"),
    ],
)
def test_no_order_outside_the_model(values, code):
    given = answer(**values)
    result = given.result
    assert codes(result) == [code]
    assert (result.expected_seeds, result.published_order, result.recommended_order) == (None, None, None)
    assert given.advice is None
    assert given.present().headline.startswith("No order")


def test_another_strength_keeps_the_total():
    result = order(volume_cc=45, strength_u=0.5275)  # five sixths of 0.633
    assert result.expected_seeds == pytest.approx(68 * 1.2)
    assert result.sd_seeds == pytest.approx(6)
    assert "strength_extrapolated" not in codes(result)
    assert "strength_extrapolated" in codes(order(volume_cc=45, strength_u=0.498))  # mCi, typed as U


def test_decay():
    assert decay_factor(59.4) == 0.5
    dates = {"reference_date": date(2027, 1, 4), "implant_date": date(2027, 1, 14)}
    result = order(volume_cc=45, **dates)
    assert result.reference_strength_u == pytest.approx(0.633 * math.exp(10 * math.log(2) / 59.4))
    assert (result.strength_u, result.recommended_order) == (0.633, 76)

    fixed = order(volume_cc=45, reference_strength_u=0.633, **dates)
    assert fixed.strength_u == pytest.approx(0.5633, abs=1e-4)
    assert fixed.expected_seeds == pytest.approx(68 / 0.88986, abs=0.01)


def test_a_reference_date_after_the_implant_asks_for_weaker_seeds():
    result = order(volume_cc=45, reference_date="2027-01-14", implant_date="2027-01-11")
    assert result.reference_strength_u == pytest.approx(0.633 * 0.96560, abs=1e-5)
    assert "reference_after_implant" in codes(result)


def test_cartridges_round_up_and_assay_seeds_are_extra():
    given = answer(volume_cc=45, cartridge_size=15, assay_seeds=5, own_order=60)
    sent = {key: (each.cartridges, each.total_seeds) for key, each in given.result.orders.items()}
    assert sent == {"recommended": (6, 95), "published": (5, 80), "own": (4, 65)}
    assert given.result.orders["published"].packed_risk_pct == pytest.approx(100 * stats.norm.sf(1.5))
    assert given.present().headline.startswith("Order 95 seeds (6 cartridges of 15, plus 5 for assay)")
    assert "published" not in answer(volume_cc=42, cartridge_size=15).choices  # both make 5 cartridges
    assert given.choices[given.advice].endswith("95 seeds of 0.633 U, as at the implant date")


def test_the_clinics_usual_packing_yields_to_what_is_entered():
    policy = SeedPolicy(cartridge_size=10, assay_seeds=4)
    assert order(policy, volume_cc=45).orders["recommended"].total_seeds == 84
    assert (
        order(policy, volume_cc=45, cartridge_size=1, assay_seeds=0).orders["recommended"].total_seeds == 76
    )


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({}, "volume_cc"),
        ({"volume_cc": -4}, "volume_cc"),
        ({"volume_cc": math.nan}, "volume_cc"),
        ({"volume_cc": 42000}, "volume_cc"),
        ({"volume_cc": 40, "length_cm": 4}, "volume_cc"),
        ({"length_cm": 4, "width_cm": 4}, "height_cm"),
        ({"length_cm": 40, "width_cm": 4, "height_cm": 4}, "length_cm"),
        ({"volume_cc": 40, "prostate": "CTV"}, "prostate"),
        ({"volume_cc": 40, "cartridge_size": 0}, "cartridge_size"),
        ({"volume_cc": 40, "implant_date": 0}, "implant_date"),
        ({"volume_cc": 40, "implant_date": "03/04/2027"}, "implant_date"),
        ({"volume_cc": 40, "reference_date": "2027-01-04"}, "implant_date"),
        ({"volume_cc": 40, "reference_strength_u": 0.6}, "reference_date"),
        ({"volume_cc": 40, "reference_strength_u": 0.6, "strength_u": 0.6}, "reference_strength_u"),
        ({"volume_cc": 40, "reference_date": "2026-01-04", "implant_date": "2027-01-11"}, "reference_date"),
    ],
)
def test_bad_input_names_its_field(values, field):
    with pytest.raises(InputError) as refusal:
        order(**values)
    assert refusal.value.field == field


def test_the_chart_marks_the_patient_on_the_recommended_line():
    chart = next(block for block in answer(volume_cc=42).present().blocks() if block.type == "chart")
    series = {each.label: dict(zip(each.x, each.y, strict=True)) for each in chart.series}
    assert series["This patient"] == {42: 72}
    assert (series["Recommended order"][42], series["Order by Boussion 2021"][42]) == (72, 70)
    assert (series["Expected seeds"][24.99], series["Expected seeds"][25]) == (61.2, 53)


def test_the_published_model_passes_its_checks_and_its_card_says_what_is_derived():
    KIND.verify(published())
    card = {section.title: section for section in KIND.describe(published())}
    assert "0.7041" in card["Derived, and not in the paper"].blocks[0].paragraphs[0]
    table = card["Orders at 5% risk"].blocks[1]
    assert table.rows[0] == ("20", "61 (4.5%)", "0.506 U (0.398 mCi)", "53.0", "57 (18%)")


def test_the_published_file_never_changes():
    assert published().sha256() == "bb551cbc0411103e7d2bb7f34f4e40503c7b4c9b2279f334214af5f0e8f7427a"


@pytest.mark.parametrize(
    ("values", "stated"),
    [
        ({}, "0.633 U, as at the implant date"),
        ({"implant_date": "2099-02-15"}, "0.633 U, as at 2099-02-15"),
        # 0.633 × 2^(14 / 59.4)
        ({"implant_date": "2099-02-15", "reference_date": "2099-02-01"}, "0.745 U, as at 2099-02-01"),
        (
            {"implant_date": "2099-02-15", "reference_date": "2099-02-01", "reference_strength_u": 0.7},
            "0.700 U, as at 2099-02-01",
        ),
    ],
)
def test_one_strength_to_order_is_stated_with_its_date(values, stated):
    given = answer(volume_cc=45, **values)
    shown = given.present()
    assert stated in shown.headline
    assert given.choices["recommended"].endswith(stated) and given.choices["published"].endswith(stated)
    sheet = shown.sections[0]
    assert re.sub(r" \(.*\)", "", dict(sheet.blocks[0].items)["Strength to order"]) == stated
    seen = shown.headline + str(shown.numbers) + str(sheet)
    assert set(re.findall(r"\b0\.\d{3}(?= U|', unit='U)", seen)) == {stated[:5]}
    assert f"{given.result.order_strength_u:.3f}" == stated[:5]


@pytest.mark.parametrize(("days", "cautioned"), [(-365, True), (-2, True), (0, False), (30, False)])
def test_an_implant_date_in_the_past_is_cautioned(days, cautioned):
    day = datetime.now().astimezone().date() + timedelta(days)
    assert ("implant_date_past" in codes(order(volume_cc=45, implant_date=day))) == cautioned
