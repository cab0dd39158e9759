import io
import re

import pydicom
import pytest

from app.clinic.accounts.roles import SYSTEM
from app.clinic.models import registry
from app.formats.dicom.writing import structure_set_file
from app.formats.patient import Patient
from app.tools.rectum.simulate import patient_files
from tests.support.browser import assert_accessible
from tests.support.jobs import run_jobs
from tests.support.web import text_of


def activate(clinic, model):
    with clinic.transaction() as session:
        registry.set_active(session, SYSTEM, registry.add_version(clinic, session, SYSTEM, model), "Test")


@pytest.fixture
def active(clinic, rectum_model):
    activate(clinic, rectum_model)


def uploads(*numbers, scans=3):
    files = [(f"{n}-{name}", data) for n in numbers for name, data in patient_files(n, scans=scans).items()]
    return [("files", each) for each in files]


def new_case(client, number):
    return client.post("/api/v1/cases", files=uploads(number)).json()["cases"][0]["id"]


def test_without_a_model_repeat_scans_give_a_record_and_one_scan_is_led_to_training(pages, api):
    assert 'href="/cohorts/new?tool=rectum"' in pages("admin").get("/rectum").text
    client = api("planner")
    saved = client.post("/api/v1/rectum/estimates", json={"case_id": new_case(client, 40)}).json()
    record = client.get(f"/api/v1/records/{saved['id']}").json()
    assert (record["method"], record["model"], len(record["exports"])) == ("own_scans", None, 1)
    assert "own mean rectum over 3 scans" in text_of(pages("planner").get(f"/records/{saved['id']}"))
    cohort = client.post("/api/v1/cohorts/outcomes", json={"tool": "rectum", "name": "Collected"}).json()
    assert [each["reason"] for each in cohort["excluded"]] == ["It is simulated."]
    alone = client.post("/api/v1/cases", files=uploads(41, scans=1)).json()["cases"][0]["id"]
    refused = client.post("/api/v1/rectum/estimates", json={"case_id": alone})
    assert refused.status_code == 409 and "Add a second structure set" in refused.text


@pytest.mark.usefixtures("active")
def test_an_estimate_is_saved_with_its_export_and_its_outcome(api):
    client = api("planner")
    saved = client.post(
        "/api/v1/rectum/estimates", json={"case_id": new_case(client, 40), "coverage_pct": 25}
    )
    assert saved.status_code == 201
    record = client.get(saved.headers["location"]).json()
    assert [scan["alignment"] for scan in record["scans"]] == ["planning", "registration", "registration"]
    (name,) = record["exports"]
    written = pydicom.dcmread(io.BytesIO(client.get(f"{saved.headers['location']}/files/{name}").content))
    assert [roi.ROIName for roi in written.StructureSetROISequence] == ["zRectum_Mean", "zRectum_Cov25"]
    assert len(record["outcomes"][0]["observations"]) == 3
    cohort = client.post("/api/v1/cohorts/outcomes", json={"tool": "rectum", "name": "Collected"}).json()
    assert [each["reason"] for each in cohort["excluded"]] == ["It is simulated."]


def test_records_not_marked_as_simulated_are_collected_and_train(api, clinic, cylinder, rectum_model):
    activate(clinic, rectum_model.model_copy(update={"origin": "local"}))
    client = api("planner")
    for number in (1, 2, 3, 4, 4):
        patient, files = Patient(f"P{number}", f"Simulated, Cylinder {number}"), []
        for day in (1, 2):
            rectum, date = cylinder(14 + number + day * number / 2), f"2025-01-0{day}"
            data = structure_set_file(patient, [rectum], f"1.2.{number}", date=date, seed=number)
            files.append(("files", (f"RS{day}.dcm", data)))
        case_id = client.post("/api/v1/cases", files=files).json()["cases"][0]["id"]
        assert client.post("/api/v1/rectum/estimates", json={"case_id": case_id}).status_code == 201
    cohort = client.post("/api/v1/cohorts/outcomes", json={"tool": "rectum", "name": "Collected"}).json()
    training = client.post(f"/api/v1/cohorts/{cohort['id']}/training", json={}).json()
    run_jobs(clinic)
    model_id = client.get(f"/api/v1/jobs/{training['id']}").json()["model_id"]
    with clinic.reading() as session:
        model = registry.load(clinic, session, model_id).file
    assert (model.patients, model.origin, model.validation["scans"]) == (4, "local", 8)


def test_a_cohort_of_files_trains_as_a_job(api, clinic):
    client, naming = api("planner"), {"tool": "rectum", "name": "Cohort"}
    reading = client.post("/api/v1/cohorts/dicom", data=naming, files=uploads(1, 2, 3, 4, scans=2)).json()
    run_jobs(clinic)
    training = client.post(f"/api/v1/cohorts/{reading['cohort_id']}/training", json={"shrinkage": 0.3}).json()
    run_jobs(clinic)
    model_id = client.get(f"/api/v1/jobs/{training['id']}").json()["model_id"]
    with clinic.reading() as session:
        model = registry.load(clinic, session, model_id).file
    assert (model.patients, model.origin, model.parameters.settings.shrinkage) == (4, "simulated", 0.3)


@pytest.mark.usefixtures("active")
def test_scans_of_two_patients_are_refused(pages):
    refused = pages("planner").submit("/rectum/upload", files=uploads(40, 41, scans=1))
    assert refused.status_code == 422 and "belongs to another patient" in text_of(refused)


@pytest.mark.usefixtures("active")
def test_from_upload_to_export_in_a_browser(browse):
    page = browse("planner")
    page.goto("/rectum")
    files = [
        {"name": name, "mimeType": "application/dicom", "buffer": data} for _, (name, data) in uploads(40)
    ]
    page.set_input_files("#files", files)
    page.get_by_role("button", name="Confirm and calculate").click()
    page.get_by_text("from 3 scans").wait_for()
    assert page.get_by_role("cell", name="DICOM rigid registration").count() == 2
    assert_accessible(page)

    page.get_by_text("Repeat scans: 2").click()
    page.get_by_label("Repeat 2").check()
    page.get_by_text("from 2 scans").wait_for()
    page.get_by_role("button", name="Save record").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="RS.rectum-estimate").click()
    written = pydicom.dcmread(download.value.path())
    assert written.PatientID == "SIM-RECTUM-0-040"
    assert written.StructureSetROISequence[0].ROIName == "zRectum_Mean"


@pytest.mark.usefixtures("active")
def test_a_scan_stays_left_out_when_another_is_uploaded(pages, api):
    case, client = new_case(api("planner"), 40), pages("planner")
    repeat = re.search(r'name="leave_out" value="([^"]+)"', client.get(f"/rectum?case={case}").text)[1]
    typed = {"case_id": case, "leave_out": ["", repeat]}
    shown = client.submit("/rectum/upload", typed, files=uploads(40, scans=4)[-4:-2])
    assert (
        re.findall(r'name="leave_out" value="([^"]+)"( checked)?', shown.text).count((repeat, " checked"))
        == 1
    )
    assert "Repeat scans: 3" in shown.text
