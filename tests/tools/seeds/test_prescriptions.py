"""Several prescriptions: the extrapolation, the fitted scale, and the model that each order uses."""

import numpy as np
import pytest
from scipy import stats

from app.errors import InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.toolkit.models.training import train
from app.tools.seeds.model import published
from app.tools.seeds.outcome import SeedCount, review
from app.tools.seeds.simulate import Practice, implants, write_table
from app.tools.seeds.tool import ORDER, TOOL
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from tests.support.commands import foredose
from tests.support.jobs import run_jobs
from tests.support.lifecycle import activate
from tests.support.seed_clinics import Truth
from tests.support.web import text_of

ORDERS = "/api/v1/seeds/orders"
COLUMNS = ("volume_cc", "implanted_seeds", "strength_u")


def fitted(count=10, scale=1.0, seed=1, columns=COLUMNS, practice=None, **options):
    rows = implants(count, seed, practice or Practice(scale=scale))
    rows = [ImplantRow(**{name: row[name] for name in columns}) for row in rows]
    return train(TOOL, rows, TrainingOptions(**options))


def answer(model=None, **values):
    return ORDER.evaluate(validate(ORDER.inputs, values), Context(model or published()))[1]


@pytest.mark.parametrize("gy", [145, 110])
def test_another_prescription_scales_the_published_total_strength_and_states_no_risk(gy):
    given = answer(volume_cc=40, prescription_gy=gy)
    result, shown = given.result, given.present()
    assert result.total_strength_u == pytest.approx(61 * 0.633 * gy / 160)
    assert result.extrapolation and result.warnings[0].code == "prescription_extrapolated"
    assert result.sd_seeds is None and result.recommended_order > result.expected_seeds
    assert {(each.risk_pct, each.packed_risk_pct) for each in result.orders.values()} == {(None, None)}
    assert f"for {gy} Gy" in shown.headline and "extrapolation" in shown.headline
    assert "Risk" not in shown.model_dump_json()


def test_an_extrapolated_order_claims_no_interval_in_monitoring():
    outputs = answer(volume_cc=40, prescription_gy=145).result.model_dump(mode="json")
    found = review({}, outputs, SeedCount(received_seeds=63, implanted_seeds=60, returned_seeds=3))
    assert found.observations[0].high is None and found.row["prescription_gy"] == 145


def test_a_local_model_is_never_scaled():
    assert not answer(fitted(prescription_gy=145), volume_cc=40, prescription_gy=110).result.applicable


def test_five_implants_give_the_scale_and_students_prediction_interval():
    # The paper's rows at 30, 35, 40, 45 and 50 cc have 55, 60, 61, 68 and 68 seeds.
    table = [(30, 50, 0.584), (35, 60, 0.584), (40, 52, 0.633), (45, 66, 0.633), (50, 58, 0.69)]
    rows = [ImplantRow(**dict(zip(COLUMNS, row, strict=True))) for row in table]
    ratios = np.array([50 / 55, 1, 52 / 61, 66 / 68, 58 / 68])
    model = train(TOOL, rows, TrainingOptions(prescription_gy=145))
    result = answer(model, volume_cc=40).result
    assert result.expected_seeds == pytest.approx(61 * ratios.mean())
    needed = stats.t(4, 61 * ratios.mean(), 61 * ratios.std(ddof=1) * 1.2**0.5)
    assert result.recommended_order == np.ceil(needed.ppf(0.95) - 0.5)
    assert result.orders["recommended"].risk_pct == pytest.approx(
        100 * needed.sf(result.recommended_order + 0.5)
    )
    with pytest.raises(InputError, match="needs 5 implants"):
        train(TOOL, rows[:4], TrainingOptions())


@pytest.mark.parametrize("scale", [0.8, 1.3])
def test_orders_fitted_from_ten_implants_run_short_in_at_most_seven_percent(scale):
    truth = Truth(Practice(scale=scale))
    risks = [truth.of_model(fitted(10, scale, seed).parameters)[0] for seed in range(30)]
    assert 0.02 < np.mean(risks) <= 0.07


def test_seeds_that_are_all_weaker_than_the_papers_keep_its_steps():
    table = [(30, 55, 0.467), (35, 60, 0.467), (40, 61, 0.506), (45, 68, 0.506), (60, 74, 0.594)]
    rows = [ImplantRow(**dict(zip(COLUMNS, row, strict=True))) for row in table]
    result = answer(train(TOOL, rows, TrainingOptions()), volume_cc=50).result
    assert (result.strength_u, result.expected_seeds) == pytest.approx((0.8 * 0.69, 68), rel=0.005)


def test_a_clinics_one_strength_is_the_one_that_is_ordered():
    model = fitted(practice=Practice(strength_u=0.45, sd_seeds=(1, 1)))
    result = answer(model, volume_cc=40).result
    assert result.strength_u == 0.45 and result.expected_seeds == pytest.approx(61 * 0.633 / 0.45, rel=0.02)


def test_the_commands_train_and_order_with_or_without_a_prescription(tmp_path):
    rows = [{name: row[name] for name in COLUMNS[:2]} for row in implants(8, 1)]
    table, out = write_table(tmp_path / "implants.csv", rows), tmp_path / "model.json"
    for options, gy in (([], None), (["--prescription-gy", 110], 110)):
        assert foredose("seeds", "train", table, "--out", out, *options).code == 0
        (line,) = foredose("seeds", "order", "--volume-cc", 40, "--model", out, "--json").lines
        assert line["prescription_gy"] == gy and line["recommended_order"] > line["expected_seeds"] > 50


def test_each_order_uses_and_names_its_own_model(clinic, api, pages):
    default = api().post(ORDERS, json={"volume_cc": 40}).json()
    ids = {gy: activate(clinic, fitted(scale=gy / 160, prescription_gy=gy)) for gy in (145, 110)}
    for gy, model_id in (ids | {160: default["model"]["id"]}).items():
        record = api().post(ORDERS, json={"volume_cc": 40, "prescription_gy": gy}).json()
        assert (record["model"]["id"], record["extrapolation"]) == (model_id, False)
        assert f"for {gy} Gy" in record["headline"]
        assert api().get(f"/api/v1/seeds/abacus?prescription_gy={gy}").json()["model_id"] == model_id
        # A form that starts from another prescription's record follows what is typed.
        posted = {"volume_cc": "40", "prescription_gy": str(gy), "slot": "110 Gy"}
        assert f"/models/{model_id}" in pages().submit("/seeds", posted).text
    assert api().post(ORDERS, json={"volume_cc": 40}).json()["headline"] == default["headline"]
    other = api().post(ORDERS, json={"volume_cc": 40, "prescription_gy": 125}).json()
    assert other["extrapolation"] and other["model"]["origin"] == "published"
    assert api().post(ORDERS, json={"volume_cc": 40, "slot": "110 Gy"}).status_code == 422
    assert api().get("/api/v1/seeds/abacus?prescription_gy=125").status_code == 422

    api("admin").put("/api/v1/settings/seeds", json={"default_prescription_gy": 145}).raise_for_status()
    assert api().post(ORDERS, json={"volume_cc": 40}).json()["model"]["id"] == ids[145]
    assert "145 Gy, the clinic’s default" in text_of(pages().get("/seeds"))


def test_a_review_runs_again_only_the_orders_of_its_own_prescription(clinic, api):
    for gy in 160, 145, 110:
        api().post(ORDERS, json={"volume_cc": 40, "prescription_gy": gy}).raise_for_status()
    file = fitted(scale=1.2, prescription_gy=145).to_bytes()
    draft = api("admin").post("/api/v1/models", files={"file": ("m.json", file)}).json()
    run_jobs(clinic)
    found = api("admin").get(f"/api/v1/models/{draft['id']}/comparison").json()["result"]
    assert found["records"] == 1 and "for 145 Gy" in found["changes"][0]["would_be"]


def test_the_result_and_its_sheet_order_one_quantity():
    shown = answer(volume_cc=42, cartridge_size=10, assay_seeds=5, own_order=99).present()
    assert [(each.label, each.value) for each in shown.numbers if "order" in each.label.lower()] == [
        ("Quantity to order", "85"),
        ("Strength to order", "0.633"),
    ]
    (sheet,) = shown.sections[0].blocks
    assert dict(sheet.items)["Quantity to order"] == "85 seeds (8 cartridges of 10, plus 5 for assay)"
    assert dict(sheet.items)["Prescription"] == "160 Gy"
