"""Refitting against R, the update against pooled least squares, and models that are typed in."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InputError
from app.toolkit.contract.inputs import validate
from app.toolkit.models.model_file import load_model
from app.tools.spacer.model import KIND, published_model
from app.tools.spacer.schemas import Limits
from app.tools.spacer.simulate import STEEPER_FALL_OFF, Practice, draw_cohort
from app.tools.spacer.training import cutoffs
from app.tools.spacer.training.fit import score
from app.tools.spacer.training.typed_model import MANUAL_ENTRY
from tests.support.environment import program
from tests.support.spacer_r import RECIPE, cohort_rows, figures_like_r, read_columns, read_figures

KEPT = Path(__file__).with_name("r")
EXPECTED = read_figures((KEPT / "expected.csv").read_text())


@pytest.mark.parametrize("cohort", EXPECTED)
def test_the_refit_matches_r(fit, cohort):
    model = fit(read_columns(KEPT / cohort), method="refit")
    assert figures_like_r(model) == pytest.approx(EXPECTED[cohort], rel=1e-7)


def test_the_kept_cohorts_exercise_every_rule(fit):
    validation = fit(read_columns(KEPT / "cohort-30-full.csv")).validation
    steps = [step for n in "12" for each in validation[f"model_{n}"].values() for step in each["dropped"]]
    assert {step["by"] for step in steps} == {"AIC", "VIF", "limit of three"}


def test_r_still_gives_the_kept_values():
    cohort = "cohort-21-volumes.csv"
    ran = subprocess.run(
        [program("Rscript"), RECIPE, KEPT / cohort], capture_output=True, text=True, check=True
    )
    assert read_figures(ran.stdout)[cohort] == pytest.approx(EXPECTED[cohort])


@settings(max_examples=6)
@given(st.integers(12, 80), st.integers(0, 10_000))
def test_a_refit_keeps_the_papers_rules_whatever_the_order_of_rows(fit, count, seed):
    columns = draw_cohort(count, seed, STEEPER_FALL_OFF)
    model = fit(columns, method="refit")
    for number in model.parameters.variants:
        for figures in model.validation[f"model_{number}"].values():
            assert 1 <= len(figures["predictors"]) <= 3
            assert max(figures["vif"].values()) < 5
            assert not {"rectum_cc", "wall_cc"} <= set(figures["predictors"])
    backwards = fit({name: column[::-1] for name, column in columns.items()}, method="refit")
    assert figures_like_r(backwards) == pytest.approx(figures_like_r(model))


def test_an_exact_relation_is_recovered_even_with_constant_columns(fit):
    columns = draw_cohort(25, 1)
    columns["rectum_cc"][:], columns["wall_cc"][:] = 80, 35
    columns["pre_rv55_pct"] = 1 + 2 * 100 * columns["overlap_cc"] / 80
    columns["post_rv55_pct"] = columns["pre_rv55_pct"] / 4
    figures = fit(columns).validation["model_2"]
    assert figures["pre_rv55_pct"]["coefficients"] == pytest.approx({"intercept": 1, "overlap_pct": 2})
    assert figures["delta_rv55_pct"]["coefficients"] == pytest.approx({"intercept": 0.75, "overlap_pct": 1.5})


def test_the_update_is_least_squares_on_the_papers_patients_and_the_local_ones(fit):
    # Any 21 patients with the paper's means, SDs, correlation and fit stand for its own.
    noise = np.random.default_rng(0).normal(size=(21, 3))
    u, v, w = np.linalg.qr(noise - noise.mean(axis=0))[0].T
    x, c = 3.4 + 2.4 * 20**0.5 * u, 62.3 + 51.7 * 20**0.5 * (0.23 * u + (1 - 0.23**2) ** 0.5 * v)
    y = 0.67 + 1.37 * x + 0.009 * c + 1.406 * 18**0.5 * w
    local = draw_cohort(7, 4, STEEPER_FALL_OFF)
    x, c = (
        np.append(old, 100 * local[new] / local["rectum_cc"])
        for old, new in ((x, "overlap_cc"), (c, "ctv_cc"))
    )
    design, y = np.column_stack([np.ones(28), x, c]), np.append(y, local["pre_rv55_pct"])
    beta, (squares,), *_ = np.linalg.lstsq(design, y)
    errors = [
        y[i] - design[i] @ np.linalg.lstsq(np.delete(design, i, 0), np.delete(y, i))[0] for i in range(21, 28)
    ]

    model = fit(local)
    figures = model.validation["model_2"]["pre_rv55_pct"]
    assert (model.validation["method"], list(model.parameters.variants)) == ("update", [2])
    assert list(figures["coefficients"].values()) == pytest.approx(beta)
    assert figures["residual_sd"] ** 2 == pytest.approx(squares / 25)
    variances = np.diag(np.linalg.inv(design.T @ design)) * squares / 25
    assert list(figures["standard_errors"].values()) == pytest.approx(np.sqrt(variances))
    assert figures["mae"] == pytest.approx(np.abs(errors).mean())


def test_a_small_cohort_updates_the_paper_unless_it_is_clearly_unlike_it(fit):
    lower_doses = Practice(0.9, 0.006, sd_pct=0.8)
    assert fit(draw_cohort(15, 1)).validation["method"] == "update"
    assert fit(draw_cohort(15, 1, lower_doses)).validation["method"] == "refit"
    assert "biased in these patients" in fit(draw_cohort(9, 1, lower_doses)).validation["notes"][-1]


def test_cohorts_that_cannot_give_a_sound_model_are_refused(fit):
    columns = draw_cohort(30, 1)
    swapped = columns | {"pre_rv55_pct": columns["post_rv55_pct"], "post_rv55_pct": columns["pre_rv55_pct"]}
    flat = columns | {"pre_rv55_pct": np.full(30, 5.0), "post_rv55_pct": np.ones(30)}
    for table, options, words in (
        (draw_cohort(2, 1), {}, "at least 3"),
        (draw_cohort(11, 1), {"method": "refit"}, "at least 12"),
        (draw_cohort(11, 1), {"prescription_gy": 78, "fractions": 39}, "at least 12"),
        (columns, {"method": "update", "margin_mm": 4}, "unlike this cohort"),
        (swapped, {}, "swapped"),
        (flat, {}, "No predictor explains"),
    ):
        with pytest.raises(InputError, match=words):
            fit(table, **options)


def test_a_model_applies_to_its_own_regimen(fit, assess):
    model = fit(draw_cohort(30, 1), prescription_gy=78, fractions=39)
    assert assess(80, 40, 4, wall_cc=35, model=model, fractions=39).result.decision == "spacer"
    assert assess(80, 40, 4, wall_cc=35, model=model, fractions=20).result.decision == "not_applicable"


def test_the_inputs_nomograms_and_basis_follow_a_refit(assess, wall_model):
    with pytest.raises(InputError, match="Rectal wall volume is missing"):
        assess(80, 40, 2.4, model=wall_model)
    with pytest.raises(InputError, match="no Model 1"):
        assess(80, 40, 2.4, model=wall_model, variant=1, distance_cm=2)
    _, nomograms, basis = assess(80, 40, 2.4, wall_cc=35, model=wall_model).present().sections
    assert "W = 35 earns" in nomograms.blocks[0].description
    assert " W" in basis.blocks[1].paragraphs[0]
    assert "derived" not in str(KIND.describe(wall_model))


def test_who_is_kept_and_misjudged_at_the_cut_offs():
    # The published model implants from an overlap of 2.52% of the rectum.
    columns = {
        "rectum_cc": [100] * 5,
        "ctv_cc": [40] * 5,
        "overlap_cc": [1, 2, 3, 4, 5],
        "pre_rv55_pct": [2, 5, 4, 7, 9],
        "post_rv55_pct": [1, 1, 2, 2, 1],
    }
    rows = cohort_rows(columns)
    predicted = cutoffs.predictions(published_model().parameters.model_2, rows)
    pool = cutoffs.Pool.of(rows, predicted, Limits(), 55)
    assert list(pool.labels[pool.wrongly_kept]) == ["Patient 3"]
    assert list(pool.labels[pool.wrongly_dropped]) == ["Patient 2"]
    assert (pool.implanted_pct, pool.sparing_pct, pool.misjudged_pct) == (60, 100 * (2 + 5 + 8) / 20, 40)
    assert pool.figures()["dropped_mean_pre_rv55_pct"] == 3.5
    assert cutoffs.Pool.of(rows, predicted, Limits(omega1_pct=0, omega2_pct=0), 55).sparing_pct == 100

    scores = score(published_model(), cohort_rows(columns))
    errors = np.array(columns["pre_rv55_pct"]) - (0.67 + 1.37 * np.arange(1, 6) + 0.36)
    assert scores["Pre-RV55: mean absolute error (percentage points)"] == pytest.approx(np.abs(errors).mean())


TYPED = {
    "name": "From R",
    "patients": 40,
    "pre_intercept": 1,
    "pre_overlap_pct": 1.5,
    "pre_residual_sd": 1.2,
    "delta_intercept": 2,
    "delta_overlap_cc": 1.25,
    "delta_distance_cm": -0.5,
    "delta_residual_sd": 1,
    "overlap_pct_low": 0.3,
    "overlap_pct_high": 9,
    "overlap_cc_low": 0.2,
    "overlap_cc_high": 6,
    "distance_cm_low": 1.6,
    "distance_cm_high": 2.8,
    "check_rectum_cc": 80,
    "check_ctv_cc": 40,
    "check_overlap_cc": 2.4,
    "check_distance_cm": 2,
    "check_pre_rv55_pct": 5.5,
    "check_delta_rv55_pct": 4,
}


def test_typed_coefficients_make_a_working_model(assess):
    model = load_model(MANUAL_ENTRY.build(validate(MANUAL_ENTRY.inputs, TYPED)).to_bytes(), [KIND])
    answer = assess(100, 40, 4, distance_cm=2, model=model)
    pre, delta = answer.result.pre_rv55_pct, answer.result.delta_rv55_pct
    assert (pre.value, delta.value, answer.result.variant) == pytest.approx((7, 6, 1))
    assert pre.high - pre.value == pytest.approx(2.0244 * 1.2 * (1 + 2 / 40) ** 0.5, abs=1e-3)  # t on 38 df
    assert "ΔRV55 = 2 + 1.25 O − 0.5 d" in answer.present().sections[2].blocks[1].paragraphs


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"delta_distance_cm": -0.05}, "check_delta_rv55_pct"),
        ({"pre_overlap_pct": 0}, "pre_overlap_pct"),
        ({"overlap_cc_high": None}, "overlap_cc_high"),
        ({"overlap_pct_high": 0.1}, "overlap_pct_high"),
        ({"check_distance_cm": None}, "check_distance_cm"),
        ({"check_overlap_cc": 90}, "check_overlap_cc"),
    ],
)
def test_slips_in_typed_coefficients_are_caught(change, field):
    with pytest.raises(InputError) as refusal:
        MANUAL_ENTRY.build(validate(MANUAL_ENTRY.inputs, TYPED | change))
    assert refusal.value.field == field
