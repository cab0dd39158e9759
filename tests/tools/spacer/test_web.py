"""The spacer through the API, through pages without JavaScript, and in Chromium."""

import numpy as np
import pytest

from app.clinic.cohorts import cohorts, imports
from app.formats.sources import Source
from app.toolkit.contract.demo_kit import write_zip
from app.tools.spacer.schemas import Assessment
from app.tools.spacer.simulate import Pelvis, case_files, cohort_csv, draw_cohort
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.lifecycle import activate
from tests.support.web import actor, text_of

VOLUMES = {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}
ASSESSMENTS = "/api/v1/spacer/assessments"


@pytest.fixture
def explorer(clinic):
    """Its path, on five patients of whom the published model misjudges the second and third."""
    columns = {"rectum_cc": [100] * 5, "ctv_cc": [40] * 5, "overlap_cc": [1, 2, 3, 4, 5]}
    columns |= {"pre_rv55_pct": [2, 5, 4, 7, 9], "post_rv55_pct": [1, 1, 2, 2, 1]}
    table = Source.from_bytes("cohort.csv", cohort_csv({name: np.array(v) for name, v in columns.items()}))
    seen = imports.preview(clinic, "spacer", table, {}, {})
    cohort = imports.from_table(clinic, actor("planner"), "spacer", "<b>5</b>", seen)
    return f"/spacer/cohorts/{cohort.id}/cutoffs"


def test_a_record_keeps_the_limits_that_were_in_force(api):
    first = api().post(ASSESSMENTS, json=VOLUMES)
    assert (first.status_code, first.json()["decision"]) == (201, "spacer")
    assert api("admin").put("/api/v1/settings/spacer", json={"omega2_pct": 4.5}).status_code == 200
    second = api().post(ASSESSMENTS, json=VOLUMES).json()
    assert (second["decision"], second["omega2_pct"]) == ("no_spacer", 4.5)
    assert api().get(f"/api/v1/records/{first.json()['id']}").json().items() >= first.json().items()
    assert "ω2 = 4.5<" in api().get("/api/v1/spacer/nomograms").json()["delta_rv55_pct"]["svg"]


@pytest.mark.parametrize("from_files", [False, True])
def test_the_command_the_page_and_the_api_agree(api, pages, tmp_path, from_files):
    values, paths, case = VOLUMES | {"variant": 1, "distance_cm": 2, "posterior_margin_mm": 4}, [], {}
    if from_files:
        values, files = {"variant": 1}, case_files(1, Pelvis(), with_ptv=False)
        write_zip(tmp_path / "case.zip", files.items())
        uploaded = api().post("/api/v1/cases", files=[("files", each) for each in files.items()]).json()
        paths, case = [tmp_path / "case.zip"], {"case_id": uploaded["cases"][0]["id"]}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    (line,) = foredose("spacer", "assess", *paths, *options, "--json").lines
    record = api().post(ASSESSMENTS, json=values | case).json()
    keys = Assessment.model_fields
    assert {key: record[key] for key in keys} == {key: line[key] for key in keys}
    names = {"rectum": "Rectum", "ctv": "CTV_Prostate", "ptv": "(none)"} if from_files else {}
    page = text_of(pages().submit("/spacer", {name: str(v) for name, v in (values | case | names).items()}))
    assert line["reason"][1:-1] in page
    assert all(notice["message"] in page for notice in line["warnings"])


def test_bad_input_is_refused_by_field(api):
    refused = api().post(ASSESSMENTS, json=VOLUMES | {"overlap_cc": 90})
    assert refused.status_code == 422
    assert "overlap_cc" in refused.text and "larger than the rectum" in refused.text
    assert api().post(ASSESSMENTS, json=VOLUMES | {"omega1_pct": 0}).status_code == 422


def test_outcomes_are_judged_and_the_complete_ones_make_a_cohort(api, clinic):
    def measured(number, values, **dose):
        record = api().post(ASSESSMENTS, json=VOLUMES | values | {"patient_id": str(number)}).json()
        assert api().post(f"/api/v1/records/{record['id']}/outcome", json=dose).is_success
        return api().get(f"/api/v1/records/{record['id']}").json()["outcomes"][-1]

    full = measured(1, {}, pre_rv55_pct=9, post_rv55_pct=1)
    assert [(each["quantity"], each["observed"]) for each in full["observations"]] == [
        ("Pre-RV55", 9),
        ("ΔRV55", 8),
    ]
    assert "outside 2.2 to 8.3" in str(full["blocks"]) and "goal met" in str(full["blocks"])
    assert len(measured(2, {}, pre_rv55_pct=2)["observations"]) == 1
    assert not measured(3, {"fractions": 39}, pre_rv55_pct=12, post_rv55_pct=3)["observations"]

    cohort = imports.from_outcomes(clinic, actor("planner"), "spacer", "Outcomes")
    with clinic.reading() as session:
        (row,) = cohorts.rows(clinic, session, cohort)
    assert (row.patient_id, row.overlap_cc, row.delta_rv55_pct) == ("1", 2.4, 8)


def test_the_form_takes_decimal_commas_and_keeps_what_was_typed(pages):
    typed = {"rectum_cc": "79,2", "ctv_cc": "39,9", "overlap_cc": "2,4", "variant": "2"}
    assert "from 5.3% to 1.2%" in text_of(pages().submit("/spacer", typed))
    refused = pages().submit("/spacer", typed | {"variant": "1"})
    assert refused.status_code == 422
    assert 'value="79,2"' in refused.text and "Wall to CTV distance is missing" in refused.text


def test_the_form_and_the_blank_nomograms_follow_the_active_model(pages, clinic, wall_model):
    empty = pages().get("/spacer").text
    assert 'name="wall_cc"' not in empty
    assert "Otherwise, spacer." in empty and "Cut-off ω2 = 3.5" in empty
    assert "13.88" in pages().get("/spacer/nomograms/pre-rv55?variant=1").text
    assert "0.67 + 1.37" not in pages().get("/spacer/nomograms/delta-rv55").text
    activate(clinic, wall_model)
    form = pages().get("/spacer").text
    assert 'name="wall_cc"' in form and 'name="distance_cm"' not in form
    assert "Rectal wall volume" in pages().get("/spacer/nomograms").text
    assert pages().get("/spacer/nomograms?variant=1").status_code == 422
    assert pages().get("/spacer/nomograms/other").status_code == 404


def test_the_explorer_through_the_api(api, explorer):
    found = api("planner").get(f"/api/v1{explorer}").json()
    assert (found["implanted"], found["sparing_pct"]) == (3, 75)
    assert found["misjudged"] == {"wrongly_kept": ["SIM-SPACER-003"], "wrongly_dropped": ["SIM-SPACER-002"]}
    assert api("planner").get(f"/api/v1{explorer}?omega2_pct=30").json()["implanted"] == 0
    for query in ("omega1_pct=-1", "omega1_pct=nan", "variant=1"):
        assert api("planner").get(f"/api/v1{explorer}?{query}").status_code == 422
    assert api("oncologist").get(f"/api/v1{explorer}").status_code == 403


def test_the_explorer_refuses_a_model_of_another_regimen(api, clinic, explorer, fit):
    other = activate(clinic, fit(draw_cohort(15, 1), prescription_gy=78, fractions=39))
    assert api("planner").get(f"/api/v1{explorer}").json()["model_id"] != other
    refused = api("planner").get(f"/api/v1{explorer}?model_id={other}")
    assert "the cohort has 60 Gy in 20 fractions" in refused.text


def test_the_explorer_without_javascript(pages, explorer):
    page = pages("planner").get(f"{explorer}?omega1_pct=0&omega2_pct=0&variant=")
    assert "implant 5 of 5 patients, and gain 100%" in text_of(page)
    assert "<b>5</b>" not in page.text
    assert "has the wall" in text_of(pages("planner").get(f"{explorer}?variant=1"))
    assert pages("planner").get("/spacer/cohorts/none/cutoffs").status_code == 404


def test_typing_updates_the_result_and_the_sliders_update_the_explorer(browse, explorer):
    page = browse("planner")
    page.goto("/spacer")
    for name, value in VOLUMES.items():
        page.fill(f"#{name}", str(value))
    page.locator("#result").get_by_text("from 5.3% to 1.2%").wait_for()
    assert_accessible(page)

    page.goto(explorer)
    page.fill("#omega2_pct", "5")
    page.locator("#result").get_by_text("implant 2 of 5 patients").wait_for()
    assert page.inner_text("#omega2_pct-value") == "5"
    assert_accessible(page)


def test_a_real_structure_set_goes_from_upload_to_a_saved_decision(browse, api, shared_data):
    page = browse("oncologist")
    page.goto("/spacer")
    page.set_input_files("#files", shared_data / "dicom/prostate_eclipse/RS.dcm")
    page.select_option("#ctv", "CTV4600")
    page.select_option("#ptv", "PTV4000")
    page.get_by_role("button", name="Confirm and calculate").click()
    page.locator("#result").get_by_text("only 2.2 percentage points from 4.1%").wait_for()
    page.get_by_role("button", name="Save record").click()
    page.wait_for_url("**/records/*")
    record_id = page.url.rpartition("/")[2]
    page.get_by_role("radio", name="No spacer").check()
    with page.expect_navigation():
        page.get_by_role("button", name="Record decision").click()

    record = api().get(f"/api/v1/records/{record_id}").json()
    assert (record["rectum_cc"], record["ctv_cc"]) == pytest.approx((20.62, 36.26), rel=0.01)
    assert record["overlap_cc"] == pytest.approx(0.276, abs=0.02)
    assert record["decision"] == record["decisions"][0]["choice"] == "no_spacer"
