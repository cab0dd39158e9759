import re

import pytest

from app.clinic.cohorts import cohorts
from app.tools.liver.method.structures import Definition
from app.tools.liver.training.rows import DOSE_FIELDS, PlanRow
from tests.support.browser import assert_accessible
from tests.support.jobs import run_jobs
from tests.support.lifecycle import activate
from tests.support.shapes import prism
from tests.support.web import text_of
from tests.tools.liver.test_checking import MIDDLE_MM, dose, write
from tests.tools.liver.test_training import entered

PREDICTIONS = "/api/v1/liver/predictions"
VOLUMES_CC = [30, 42, 55, 68, 80, 90, 95, 98, 96, 92, 85, 76, 66, 55, 45, 36, 28, 20, 14, 9]
TYPED = {"organ_cc": 1250, "ring_volumes_cc": VOLUMES_CC, "prescription_gy": 40, "child_pugh": "A"}


def files_in(folder):
    return [("files", (path.name, path.read_bytes())) for path in folder.iterdir()]


def upload(client, folder):
    return client.post("/api/v1/cases", files=files_in(folder)).json()["cases"][0]["id"]


def test_typed_rings_are_saved_with_marked_exports(api, active_model):
    response = api().post(PREDICTIONS, json=TYPED)
    record = response.json()

    assert response.status_code == 201 and record["simulated"]
    assert record["method"] == active_model.parameters.from_rings.method
    assert api().get(f"/api/v1/records/{record['id']}").json()["predicted"] == record["predicted"]
    for name in "objectives.csv", "predicted-dvh.csv", "rings.csv":
        lines = api().get(f"/api/v1/records/{record['id']}/files/{name}").text.splitlines()
        assert len(lines) > 5 and all("SIMULATED" in line for line in lines[1:])


def test_fractions_give_what_volumes_give_and_doses_scale_with_the_prescription(api, active_model):
    volumes = api().post(f"{PREDICTIONS}/preview", json=TYPED).json()
    given = {"ring_fractions": [cc / 1250 for cc in VOLUMES_CC], "prescription_gy": 30, "child_pugh": "A"}
    fractions = api().post(f"{PREDICTIONS}/preview", json=given).json()

    expected = {edge: 0.75 * gy for edge, gy in volumes["predicted"]["Mean[Gy]"].items()}
    assert fractions["predicted"]["Mean[Gy]"] == pytest.approx(expected)
    assert fractions["goals"][1]["withheld"] == "CV15Gy[cc] needs the organ's volume."
    assert fractions["highest_prescription_gy"] is None


@pytest.mark.parametrize(
    ("changes", "field", "cause"),
    [
        ({"ring_volumes_cc": VOLUMES_CC[:19]}, "ring_volumes_cc", "19 ring values"),
        ({"ring_volumes_cc": [-1, *VOLUMES_CC[1:]]}, "ring_volumes_cc", "negative"),
        ({"ring_volumes_cc": [0.04] * 20}, "ring_volumes_cc", "look like fractions"),
        ({"ring_volumes_cc": None}, "ring_volumes_cc", "missing"),
        ({"ring_fractions": [0.04] * 20}, "ring_fractions", "one or the other"),
        ({"organ_cc": 600}, "ring_volumes_cc", "197% of the organ"),
        ({"organ": "Kidney_L"}, "organ", "those of Liver"),
        ({"organ_cc": None}, "organ_cc", "missing"),
        ({"prescription_gy": 5000}, "prescription_gy", "enter 50"),
        ({"prescription_gy": None}, "prescription_gy", "missing"),
    ],
)
def test_bad_typed_input_names_its_field(api, active_model, changes, field, cause):
    response = api().post(PREDICTIONS, json=TYPED | changes)
    assert response.status_code == 422 and f'"{field}"' in response.text and cause in response.text


def test_a_saved_check_feeds_monitoring_and_cohorts(api, active_model, good_plan):
    case = {"case_id": upload(api(), good_plan)}
    record = api().post("/api/v1/liver/checks", json=case).json()

    (outcome,) = api().get(f"/api/v1/records/{record['id']}").json()["outcomes"]

    assert outcome["observations"][0]["observed"] == record["planned"]["Mean[Gy]"]
    row = PlanRow.model_validate(outcome["row"])
    assert row.simulated and row.geometry and row.definition == active_model.parameters.definition
    assert "the contours give it" in api().post(PREDICTIONS, json=case | TYPED).text


def test_a_check_is_saved_though_its_plan_can_train_no_model(api, clinic, tmp_path):
    activate(clinic, entered())
    stray = prism(10, MIDDLE_MM, 900)  # too far out for a reference plan
    folder = write(tmp_path / "case", dose(), Stomach=stray)

    saved = api().post("/api/v1/liver/checks", json={"case_id": upload(api(), folder)})

    (outcome,) = saved.json()["outcomes"]
    assert outcome["row"] is None and outcome["observations"][0]["observed"] == pytest.approx(8.5, abs=0.3)


def test_an_uploaded_plan_and_a_checked_one_give_the_same_row(api, pages, clinic, good_plan):
    planner = api("planner")
    record = planner.post("/api/v1/liver/checks", json={"case_id": upload(planner, good_plan)}).json()
    (outcome,) = planner.get(f"/api/v1/records/{record['id']}").json()["outcomes"]
    naming = {"tool": "liver", "name": "Uploaded"}
    job = planner.post("/api/v1/cohorts/dicom", data=naming, files=files_in(good_plan)).json()
    run_jobs(clinic)

    with clinic.reading() as session:
        (row,) = cohorts.rows(clinic, session, cohorts.find(session, job["cohort_id"]))
    assert row == PlanRow.model_validate(outcome["row"] | {"patient_id": "SIM-LIVER-N"})
    assert "SIM-LIVER-N" in text_of(pages("planner").get(f"/cohorts/{job['cohort_id']}"))


def test_a_typed_dvh_is_an_outcome_and_a_cohort_row_once_it_is_whole(api, active_model):
    record = api().post(PREDICTIONS, json=TYPED).json()
    url = f"/api/v1/records/{record['id']}"
    whole = dict(zip(DOSE_FIELDS, [46, 22, 14, 9, 6, 3, 1.5, 0.8, 0.4, 0.2, 0.1, 7.7], strict=True))

    assert "D20% is above D10%" in api().post(f"{url}/outcome", json=whole | {"d20_gy": 25}).text
    for typed in {"mean_gy": 7.7}, whole:
        assert api().post(f"{url}/outcome", json=typed).is_success

    mean_only, complete = api().get(url).json()["outcomes"]
    assert mean_only["row"] is None and mean_only["observations"][0]["observed"] == 7.7
    assert PlanRow.model_validate(complete["row"]).ring_fractions == tuple(record["ring_fractions"])


def test_with_no_model_the_pages_give_the_reference_plan_and_goals_and_lead_to_training(
    api, pages, good_plan
):
    case = {"case_id": upload(api(), good_plan), "child_pugh": "A"}

    assert "/cohorts/new?tool=liver" in pages("admin").get("/liver").text
    assert "Uncalibrated estimate" in text_of(pages().submit("/liver", case))
    assert re.search(
        r"Liver-GTV Dmean ≤ 13 Gy \(15 Gy\) \S+ Gy \S+ ✓ Met",
        text_of(pages().submit("/liver/check", case)),
    )


def test_a_pasted_column_with_decimal_commas(pages, active_model):
    pasted = "\r\n".join(f"{cc},0" for cc in VOLUMES_CC)
    typed, clean = (
        text_of(pages().submit("/liver", TYPED | {"ring_volumes_cc": v})) for v in (pasted, VOLUMES_CC)
    )
    assert re.search("A good plan at 40 Gy.*? Gy", clean)[0] in typed


def test_from_upload_through_prediction_to_a_poor_plan_being_flagged(browse, active_model, poor_plan):
    page = browse("planner")
    page.goto("/liver")
    page.set_input_files("#files", poor_plan / "RS.dcm")
    page.get_by_label("Prescription").fill("50")
    page.get_by_label("Liver function").select_option("A")
    page.get_by_role("button", name="Confirm and calculate").click()
    page.get_by_text("A good plan at 50 Gy").wait_for()
    assert page.get_by_text("Rings at z =").first.is_visible()
    assert_accessible(page)

    page.get_by_role("button", name="Save record").click()
    page.get_by_role("link", name="Plan check from these inputs").click()
    page.wait_for_load_state()
    with page.expect_navigation():
        page.set_input_files("#files", [poor_plan / "RP.dcm", poor_plan / "RD.dcm"])
    page.get_by_label("Liver function").select_option("A")
    page.get_by_role("button", name="Confirm and calculate").click()
    page.get_by_role("button", name="Save record").click()

    page.get_by_text("The record is saved.").wait_for()
    assert page.get_by_text("may be improvable").first.is_visible()
    assert "Too high" in page.get_by_role("row", name=re.compile(r"^Dmean \d")).inner_text()
    assert page.get_by_text("trained on simulated patients").first.is_visible()


def test_the_fractions_choose_between_active_models(api, clinic, active_model):
    three = active_model.parameters.model_copy(update={"fractions": 3})
    activate(clinic, active_model.model_copy(update={"parameters": three}))
    for fractions in 3, 5:
        record = api().post(PREDICTIONS, json=TYPED | {"fractions": fractions}).json()
        assert record["model"]["slot"] == f"Liver, {fractions} fractions" and record["predicted"]
    assert "Several models are active" in api().post(PREDICTIONS, json=TYPED).text


def test_a_model_of_another_organ_or_regimen_leaves_the_liver_to_the_reference_plan(
    api, clinic, liver_model, good_plan
):
    parameters = liver_model.parameters
    for changes in {"definition": Definition(organ="Parotid_L", minus=())}, {"fractions": 3}:
        activate(clinic, liver_model.model_copy(update={"parameters": parameters.model_copy(update=changes)}))

    check = (
        api()
        .post("/api/v1/liver/checks/preview", json={"case_id": upload(api(), good_plan), "child_pugh": "A"})
        .json()
    )

    assert (check["organ"], check["basis"]) == ("Liver", "reference_plan")
    assert all(goal["met"] for goal in check["goals"] if not goal["absent"])


def test_an_empty_installation_goes_from_contours_to_objectives_and_on_to_the_check(browse, good_plan):
    page = browse("planner")
    page.goto("/liver")
    page.set_input_files("#files", good_plan / "RS.dcm")
    page.get_by_label("Prescription").fill("50")
    page.get_by_label("Fractions").fill("5")
    page.get_by_label("Liver function").select_option("A")
    page.get_by_role("button", name="Confirm and calculate").click()
    page.get_by_text("Uncalibrated estimate").wait_for()
    assert page.get_by_text("DVH of the uninvolved liver").first.is_visible()
    assert page.get_by_role("columnheader", name="Upper objective").is_visible()
    assert_accessible(page)

    page.get_by_role("button", name="Save record").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download objectives-raystation.py").click()
    assert "haven't calibrated" in download.value.path().read_text()
    page.get_by_role("link", name="Plan check from these inputs").click()
    page.wait_for_load_state()
    with page.expect_navigation():
        page.set_input_files("#files", [good_plan / "RP.dcm", good_plan / "RD.dcm"])
    page.get_by_label("Liver function").select_option("A")
    page.get_by_role("button", name="Confirm and calculate").click()

    page.get_by_text("Planned against the reference plan").first.wait_for()
    assert page.get_by_text("meets every goal").first.is_visible()
