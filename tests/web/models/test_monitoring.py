import random

import pytest
from scipy import stats

from app.clinic.models import drift
from app.toolkit.contract.analysis import Observation
from tests.support import lifecycle
from tests.support.web import text_of


def observed(errors):
    band = {"low": -1.645, "high": 1.645, "level": 0.9}
    return [Observation(quantity="Dose", unit="Gy", predicted=0, observed=each, **band) for each in errors]


def test_the_chart_follows_its_closed_form():
    chart = drift.control_chart(observed([1, -1] * 40))
    assert chart.averages[:2] == pytest.approx([0.2, -0.04])
    # The SD is the mean range over 1.128, and the limits run from 3 × 0.2 to 3 × √(0.2 / 1.8) of it.
    assert (chart.limits[0], chart.limits[-1]) == pytest.approx((0.6 * 2 / 1.128, 2 / 1.128), rel=1e-3)


def test_the_chance_of_misses_is_the_binomial_tail():
    assert drift.chance_of_misses(9, 50, 0.9) == pytest.approx(stats.binom.sf(8, 50, 0.1))


@pytest.mark.parametrize(
    ("shift", "spread", "least", "most"), [(0, 1, 0, 0.02), (1.5, 1, 0.85, 1), (0, 2.5, 0.85, 1)]
)
def test_a_sound_model_is_seldom_flagged_and_a_changed_one_is(shift, spread, least, most):
    rng = random.Random(1)

    def errors():
        return [rng.gauss(0, 1) for _ in range(30)] + [rng.gauss(shift, spread) for _ in range(30)]

    assert least <= sum(bool(drift.drift(observed(errors()))) for _ in range(400)) / 400 <= most


def test_figures_years_and_the_flag_on_the_home_page(clinic, api, pages):
    errors = [0.5, -0.5, 1, -1, 0, 0.5, -0.5, 3, 0, -1]
    lifecycle.record(clinic, 50, 40, "P0")  # the patient's later record replaces it
    for number, error in enumerate(errors):
        lifecycle.record(clinic, 50, 5 + error, f"P{number}")
    found = api().get(f"/api/v1/models/{lifecycle.active(clinic)}/monitoring").json()
    (dose,) = found["quantities"]
    assert (dose["outcomes"], dose["coverage"], dose["drift"]) == (10, 0.9, [])
    assert (dose["bias_low"], dose["bias_high"]) == pytest.approx(
        stats.ttest_1samp(errors, 0).confidence_interval()
    )
    assert found["years"][0]["means"] == {"Dose": pytest.approx((40 + 52) / 11)}
    assert "drifting" not in text_of(pages("admin").get("/"))

    for number in range(8):
        lifecycle.record(clinic, 50, 8 + number % 2, f"Q{number}")
    assert "the model is drifting. Dose has lately been" in text_of(pages("admin").get("/"))
    assert "drifting" not in text_of(pages("oncologist").get("/"))
    assert "Drift" in text_of(pages().get("/monitoring"))
    assert "Control chart" in text_of(pages().get(f"/models/{lifecycle.active(clinic)}/monitoring"))


def test_the_drift_flag_goes_with_the_erased_outcomes(clinic, api, pages):
    for number, error in enumerate([0.5, -0.5, 1, -1, 0, 0.5, -0.5, 0, 0, -1] + [3, 4] * 4):
        lifecycle.record(clinic, 50, 5 + error, f"P{number}")
    lifecycle.record(clinic, 50, 5, "Newest")
    assert "drifting" in text_of(pages("admin").get("/"))
    for number in range(10, 18):
        asked = {"patient_id": f"P{number}", "confirm_patient_id": f"P{number}", "reason": "Asked"}
        api("admin").post("/api/v1/erasure", json=asked).raise_for_status()
    assert "drifting" not in text_of(pages("admin").get("/"))


def test_a_point_leads_to_its_record(clinic, api, pages):
    records = [lifecycle.record(clinic, 50, 5 + error, f"P{error}") for error in (0, 1, 9, -2, 3, 4, 5)]
    url = f"/models/{lifecycle.active(clinic)}/monitoring"
    assert api().get(f"/api/v1{url}").json()["quantities"][0]["record_ids"] == records
    page = pages().get(url).text
    assert f'/records/{records[2]}">Record of point 3' in page and records[0] not in page
    assert all(record in pages().get(f"{url}/1").text for record in records)
    assert pages().get(f"{url}/2").status_code == 404
