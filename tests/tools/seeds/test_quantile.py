"""The fitted order, on simulated clinics whose true risks are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.toolkit.models.training import train
from app.tools.seeds.display.abacus import abacus_chart
from app.tools.seeds.method.demand import Demand, sd_seeds
from app.tools.seeds.outcome import SeedCount, review
from app.tools.seeds.paper import (
    PUBLISHED,
    expected_seeds,
    seed_strength_u,
    total_strength_u,
)
from app.tools.seeds.schemas import SeedPolicy
from app.tools.seeds.simulate import STEADY, Practice, implants
from app.tools.seeds.tool import TOOL
from app.tools.seeds.training.cohort import gather
from app.tools.seeds.training.quantile import fit_quantile_model
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from app.tools.seeds.training.rules import at_equal_risk, tally
from app.tools.seeds.training.strength_bands import PAPER_BANDS, find_bands
from tests.support.seed_clinics import CLINICS, COUNTS_ALONE, WITH_STRENGTH, Truth, fitted


def rows_of(count, practice=STEADY, columns=WITH_STRENGTH):
    return [{name: row[name] for name in columns} for row in implants(count, 3, practice)]


def trained(rows, **options):
    return train(
        TOOL, [ImplantRow(**row) for row in rows], TrainingOptions(compare_algorithms=False, **options)
    )


def order(model, policy=None, **values):
    (analysis,) = TOOL.analyses
    answer = analysis.evaluate(validate(analysis.inputs, values), Context(model, policy))[1]
    assert answer.present().headline
    return answer.result, [notice.code for notice in answer.result.warnings]


@pytest.mark.parametrize("clinic", CLINICS)
def test_at_most_6_percent_short_and_1_5_seeds_more_than_the_best_rule(clinic):
    practice, columns = CLINICS[clinic]
    truth = Truth(practice)
    fewest = truth.fewest_leftovers(0.05)
    for seed in range(3):
        short, leftovers = truth.of_model(fitted(practice, columns, seed))
        assert short <= 0.06
        assert leftovers <= fewest + 1.5


def test_the_best_rule_has_its_closed_form():
    # σ(zΦ(z) + φ(z)) at z = 1.645, less the half seed that a whole count spares in 95% of implants.
    assert Truth(STEADY).fewest_leftovers(0.05) == pytest.approx(5 * 1.6657 - 0.475, abs=0.05)


def test_the_spread_follows_the_volume():
    abacus = fitted(Practice((2.5, 8)), WITH_STRENGTH, 0, count=3000)
    assert [sd_seeds(abacus, v) for v in (20, 65)] == pytest.approx([2.5, 8], abs=0.6)
    for volume_cc in range(25, 61, 5):
        assert expected_seeds(abacus, volume_cc) == pytest.approx(
            expected_seeds(PUBLISHED, volume_cc), abs=1.2
        )


def test_nineteen_implants_keep_the_bound():
    truth = Truth(STEADY)
    risks = []
    for seed in range(25):
        abacus = fitted(STEADY, WITH_STRENGTH, seed, count=19)
        # A small cohort may learn other bands than the clinic's, so order at the clinic's.
        orders = [
            Demand.of(abacus, v, seed_strength_u(PUBLISHED, v)).recommended_order(0.05)
            for v in truth.volumes_cc
        ]
        risks.append(truth.of(orders)[0])
    assert np.mean(risks) <= 0.06


def test_eighteen_are_too_few():
    with pytest.raises(InputError, match="needs 19"):
        trained(rows_of(18), method="quantile")


def test_a_small_cohort_cannot_vouch_for_a_small_risk():
    result, codes = order(trained(rows_of(19)), SeedPolicy(accepted_risk_pct=1), volume_cc=40)
    assert "cohort_too_small" in codes
    assert result.orders["recommended"].risk_pct == pytest.approx(5)


def test_the_conformal_risk_counts_the_scores():
    demand = Demand(60, 1, scores=tuple(range(1, 20)))
    assert demand.risk(69) == pytest.approx(11 / 20)  # 10 to 19, and the new patient
    assert demand.recommended_order(0.05) == 79


@given(st.lists(st.tuples(st.integers(10, 120), st.integers(30, 120)), min_size=19, max_size=60))
def test_any_cohort_gives_a_rising_curve_or_a_reason(pairs):
    rows = [ImplantRow(volume_cc=volume_cc, implanted_seeds=seeds) for volume_cc, seeds in pairs]
    try:
        abacus = fit_quantile_model(gather(rows, TrainingOptions()))
    except InputError as error:
        assert error.remedy
    else:
        assert np.diff([total_strength_u(abacus, row.volume_cc) for row in abacus.rows]).min() > -1e-9


def test_strength_bands_are_found_through_the_scatter_of_deliveries():
    rng = np.random.default_rng(0)
    volumes_cc = rng.uniform(20, 65, 400).round(1)
    bands = find_bands(volumes_cc, PAPER_BANDS.at(volumes_cc) * rng.normal(1, 0.015, 400))
    assert bands.edges_cc == (25, 40, 50, 60)
    assert bands.strengths_u == pytest.approx((0.506, 0.584, 0.633, 0.690, 0.743), abs=0.005)
    assert find_bands(volumes_cc, rng.normal(0.6, 0.02, 400)).edges_cc == ()


def test_counts_alone_give_an_estimate_of_the_strength_that_is_never_ordered_or_learnt_from():
    rows = rows_of(409, Practice(strength_u=0.5), COUNTS_ALONE)
    model = trained(rows, prescription_gy=160)
    result, codes = order(model, volume_cc=50)
    assert (result.strength_u, result.strength_estimated) == (pytest.approx(0.5, abs=0.015), True)
    assert (result.implant_strength_u, result.total_activity_mci, codes) == (None, None, ["strength_unknown"])
    count = SeedCount(received_seeds=99, implanted_seeds=90, returned_seeds=9)
    assert "strength_u" not in review({}, result.model_dump(), count).row
    lower = order(trained(rows, prescription_gy=144), volume_cc=50)[0]
    assert lower.strength_u == pytest.approx(0.45, abs=0.015)
    assert result.expected_seeds == pytest.approx(68 * 0.69 / 0.5, abs=2)
    assert order(model, volume_cc=50, strength_u=0.5)[0].recommended_order == result.recommended_order
    assert order(trained(rows, strength_u=0.5), volume_cc=50)[0].strength_u == 0.5


def test_counts_that_step_as_the_papers_take_its_strengths():
    result, codes = order(trained(rows_of(409, columns=COUNTS_ALONE), prescription_gy=160), volume_cc=50)
    assert (result.strength_u, codes) == (0.69, ["strength_assumed"])


def test_counts_that_step_elsewhere_are_followed_without_the_papers_strengths():
    def needed(volume_cc):
        return (11 + 0.66 * volume_cc) / np.where(volume_cc < 35, 0.45, np.where(volume_cc < 48, 0.55, 0.68))

    rng = np.random.default_rng(1)
    volumes_cc = rng.uniform(20, 65, 409).round(1)
    counts = zip(volumes_cc, (needed(volumes_cc) + rng.normal(0, 4, 409)).round(), strict=True)
    model = trained([{"volume_cc": volume_cc, "implanted_seeds": seeds} for volume_cc, seeds in counts])
    assert (model.parameters.steps_cc, model.parameters.strengths_assumed) == ([35, 48], False)
    for volume_cc in (34.9, 35, 47.9, 48):
        assert order(model, volume_cc=volume_cc)[0].expected_seeds == pytest.approx(
            needed(volume_cc), abs=1.5
        )


def test_errors_skewed_to_the_left_are_not_given_a_normal_margin():
    rng = np.random.default_rng(0)
    volumes_cc = rng.uniform(20, 65, 409).round(1)
    counts = zip(volumes_cc, (40 + 0.8 * volumes_cc - rng.gumbel(0, 4, 409)).round(), strict=True)
    model = trained([{"volume_cc": volume_cc, "implanted_seeds": seeds} for volume_cc, seeds in counts])
    # The 95th percentile is 72 + 4 ln(ln 20) = 76.4, where a normal one would be 78.1.
    assert order(model, volume_cc=40)[0].recommended_order in (76, 77)


def test_a_thriftier_clinic_is_not_held_to_the_published_order():
    result, _ = order(trained(rows_of(200, Practice((3, 3), scale=0.8))), volume_cc=45)
    assert result.published_order == 74
    assert result.recommended_order == pytest.approx(0.8 * 68 + 5, abs=2)


def test_the_chart_gives_the_papers_order_in_the_clinics_own_seeds():
    weak = [
        row
        | {"strength_u": 0.45, "implanted_seeds": round(row["implanted_seeds"] * row["strength_u"] / 0.45)}
        for row in rows_of(60)
    ]
    model = trained(weak)
    (series,) = (s for s in abacus_chart(model.parameters, 5).series if s.label == "Order by Boussion 2021")
    # At 44 cc, the paper's total strength is four fifths of the way from its 40 cc row to its 45 cc row.
    at_40, at_45 = (total_strength_u(PUBLISHED, volume_cc) for volume_cc in (40, 45))
    assert series.y[series.x.index(40)] == pytest.approx((at_40 + 0.8 * (at_45 - at_40)) / 0.45, abs=1)
    assert series.y[series.x.index(40)] == order(model, volume_cc=40)[0].published_order


def test_a_mistyped_count_or_volume_moves_no_order_by_more_than_a_seed():
    rows = rows_of(200)
    slips = [rows[0] | {"implanted_seeds": 360}, rows[1] | {"volume_cc": 145}]
    clean, messy = trained(rows), trained(rows + slips)
    assert messy.input_ranges == clean.input_ranges == {"volume_cc": (20, 65)}
    assert "145 cc" in messy.validation["notes"][-2]
    assert messy.validation["notes"][-1].endswith("mistyped: 1.")
    for volume_cc in range(20, 66, 5):
        before, after = (order(model, volume_cc=volume_cc)[0].recommended_order for model in (clean, messy))
        assert abs(before - after) <= 1


def test_the_rows_order_makes_no_difference():
    rows = rows_of(60)
    assert trained(rows).to_bytes() == trained(rows[::-1]).to_bytes()


def test_a_model_keeps_its_cohorts_prescription():
    rows = [row | {"prescription_gy": 145} for row in rows_of(60)]
    model = trained(rows)
    assert list(model.validation["rules"]) == ["quantile"]
    assert order(model, volume_cc=40)[0].published_order is None
    assert order(model, volume_cc=40, prescription_gy=160)[1] == ["other_prescription"]
    with pytest.raises(InputError, match="110, 145 Gy"):
        trained([*rows, rows[0] | {"prescription_gy": 110}])


def test_a_mostly_empty_strength_column_is_refused():
    with pytest.raises(InputError, match="Only 10 of 60"):
        trained(rows_of(10) + rows_of(50, columns=COUNTS_ALONE))


def test_tallies_by_hand():
    needed = np.array([60.0, 62, 70, 75])
    result = tally(np.full(4, 70.0), needed)
    assert (result.short_pct, result.leftovers_total, result.leftovers_mean) == (25, 18, 4.5)
    assert at_equal_risk(np.full(4, 50.5), needed, 0.25) == result


def test_scoring_the_published_model_by_hand():
    pairs = (45, 66), (45, 80), (90, 100)
    rows = [ImplantRow(volume_cc=volume_cc, implanted_seeds=seeds) for volume_cc, seeds in pairs]
    assert list(TOOL.trainer.score(TOOL.model.published(), rows).values()) == pytest.approx([2, 50, 5, 7, 5])


def test_a_cohort_with_no_prescription_gives_a_model_that_claims_none():
    model = trained(rows_of(60))
    assert (model.parameters.prescription_gy, model.conditions["Prescription"]) == (None, "Not recorded")
    result, codes = order(model, volume_cc=42)
    assert (result.prescription_gy, codes) == (None, ["prescription_unknown"])
    assert result.recommended_order == pytest.approx(72, abs=3)
    count = SeedCount(received_seeds=72, implanted_seeds=64, returned_seeds=8)
    assert "prescription_gy" not in review({}, result.model_dump(), count).row
    for stated_gy in (110, 160):
        result, codes = order(model, volume_cc=42, prescription_gy=stated_gy)
        assert (result.recommended_order, codes) == (None, ["other_prescription"])


def test_a_gap_in_the_prescriptions_is_asked_about():
    rows = rows_of(30)
    rows[:20] = [row | {"prescription_gy": 145} for row in rows[:20]]
    with pytest.raises(InputError, match="10 of 30 implants have no prescription"):
        trained(rows)
    assert trained(rows, prescription_gy=145).parameters.prescription_gy == 145


def test_a_model_of_counts_alone_gives_no_count_for_other_seeds():
    model = trained(rows_of(120, Practice(strength_u=0.5), COUNTS_ALONE), prescription_gy=160)
    dates = {"reference_date": "2099-02-01", "implant_date": "2099-02-15"}
    for values in ({"strength_u": 0.4}, {"reference_strength_u": 0.5, **dates}):
        result, codes = order(model, volume_cc=50, **values)
        assert (result.recommended_order, codes) == (None, ["other_strength"])
