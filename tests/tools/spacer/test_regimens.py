"""Regimens other than the paper's: V70Gy by extrapolation, and a clinic's own dose level and cut-offs."""

import pytest

from app.errors import InputError
from app.toolkit.contract.inputs import validate
from app.tools.spacer.outcome import OUTCOME, MeasuredDose, review
from app.tools.spacer.simulate import draw_cohort
from tests.support.commands import foredose
from tests.support.lifecycle import activate

ASSESSMENTS = "/api/v1/spacer/assessments"
VOLUMES = {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}
SBRT = {"prescription_gy": 36.25, "fractions": 5}


@pytest.fixture(scope="module")
def sbrt_model(fit):
    return fit(draw_cohort(30, 1), **SBRT, dose_level_gy=33, omega1_pct=8, omega2_pct=6)


@pytest.mark.parametrize(("gy", "fractions"), [(78, 39), (74, 37), (79.2, 44)])
def test_conventional_fractionation_gets_the_estimate_as_v70(assess, gy, fractions):
    answer = assess(**VOLUMES, prescription_gy=gy, fractions=fractions)
    result, shown = answer.result, answer.present()
    assert (result.pre_rv55_pct.value, result.delta_rv55_pct.value) == pytest.approx((5.27, 4.06), abs=0.006)
    assert result.extrapolation and result.dose_level_gy == 70
    assert shown.headline.startswith("Spacer advised, by extrapolation: rectal V70Gy")
    assert "V55" not in shown.model_dump_json()


@pytest.mark.parametrize(("gy", "fractions"), [(36.25, 5), (70, 28), (66, 33), (78, None)])
def test_other_regimens_stay_outside_the_published_model(assess, gy, fractions):
    assert assess(**VOLUMES, prescription_gy=gy, fractions=fractions).result.decision == "not_applicable"


def test_a_reduction_above_ten_points_is_an_extrapolation(assess):
    # 0.73 + 1.10 x reaches 10 at an overlap of 8.43%.
    assert not assess(100, 40, 8.4).result.extrapolation
    assert assess(100, 40, 8.5).result.warnings[0].code == "extrapolation_reduction"


def test_a_clinics_regimen_has_its_own_dose_level_and_cut_offs(assess, sbrt_model):
    answer = assess(**VOLUMES, model=sbrt_model)
    result = answer.result
    assert (result.omega1_pct, result.omega2_pct, result.decision) == (8, 6, "no_spacer")
    assert "V33Gy" in answer.present().headline and "36.25 Gy in 5" in answer.present().headline
    assert "RV55" not in answer.present().model_dump_json() + str(sbrt_model.report)
    found = review({}, result.model_dump(), MeasuredDose(pre_rv55_pct=6, post_rv55_pct=2))
    assert (found.row["prescription_gy"], found.row["dose_level_gy"]) == (36.25, 33)


def test_a_dose_level_is_never_guessed_below_55_gy(fit):
    with pytest.raises(InputError, match="no V55Gy to model"):
        fit(draw_cohort(30, 1), **SBRT)


def test_a_typed_cut_off_overrides_the_models_own(sbrt_model, tmp_path):
    (tmp_path / "m.json").write_bytes(sbrt_model.to_bytes())
    volumes = [f"--{name.replace('_', '-')}={cc}" for name, cc in VOLUMES.items()]
    ran = foredose("spacer", "assess", *volumes, "--model", tmp_path / "m.json", "--omega1-pct", 1, "--json")
    assert (ran.lines[0]["omega1_pct"], ran.lines[0]["omega2_pct"]) == (1, 6)


def test_a_refit_answers_from_three_volumes_whatever_else_was_measured(assess, fit):
    columns = draw_cohort(80, 2)
    columns["pre_rv55_pct"] += 0.3 * columns["wall_cc"]
    model = fit(columns)
    assert assess(80, 40, 2.4, model=model).result.variant == 2
    assert "wall_cc" in model.parameters.model_1.reads


def test_each_assessment_uses_the_model_of_its_regimen(clinic, api, pages, fit, sbrt_model):
    def used(**regimen):
        record = api().post(ASSESSMENTS, json=VOLUMES | regimen).json()
        return record["model"]["id"], record["dose_level_gy"]

    published, _ = used()
    sbrt = activate(clinic, sbrt_model)
    assert (used(), used(**SBRT), used(fractions=5)) == ((published, 55), (sbrt, 33), (sbrt, 33))
    local = activate(clinic, fit(draw_cohort(30, 3)))
    assert used(prescription_gy=78, fractions=39) == (local, 70)
    assert "Pre-RV33" in pages().get("/spacer/nomograms", params={"slot": "36.25 Gy in 5 fractions"}).text

    default = {"default_prescription_gy": 78, "default_fractions": 39}
    api("admin").put("/api/v1/settings/spacer", json=default).raise_for_status()
    assert (used(), used(prescription_gy=60)) == ((local, 70), (local, 55))


def test_before_and_after_swapped_is_questioned():
    swapped = {"pre_rv55_pct": 1.2, "post_rv55_pct": 5.3}
    with pytest.raises(InputError, match="aren't swapped"):
        validate(MeasuredDose, swapped)
    assert validate(MeasuredDose, swapped | {"rise_confirmed": True}).post_rv55_pct == 5.3


def test_a_dose_with_a_spacer_contradicts_the_decision_for_none():
    assert OUTCOME.contradiction("no_spacer", MeasuredDose(pre_rv55_pct=5, post_rv55_pct=1))
    assert not OUTCOME.contradiction("no_spacer", MeasuredDose(pre_rv55_pct=5))
