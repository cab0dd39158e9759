import numpy as np
import pytest

from app.dosimetry.dose import DoseGrid
from app.formats.dicom.writing import dose_file, plan_file, structure_set_file
from app.formats.patient import Patient
from tests.support.pelvis import FRAME, cylinder, pelvis_file
from tests.support.web import text_of


def upload(client, path="/api/v1/cases", **files):
    return client.post(path, files=[("files", (f"{name}.dcm", data)) for name, data in files.items()])


def case_id(client, data):
    return upload(client, RS=data).json()["cases"][0]["id"]


def assess(client, **values):
    return client.post("/api/v1/spacer/assessments", json=values)


def kept_files(clinic):
    return [
        path for name in ("files", "incoming") for path in clinic.folder(name).rglob("*") if path.is_file()
    ]


@pytest.mark.both_engines
def test_the_same_files_give_the_same_case(api):
    first = case_id(api(), pelvis_file())
    assert case_id(api("planner"), pelvis_file()) == first
    assert case_id(api(), pelvis_file(rectum_radius_mm=16)) != first
    assert "spacer.assessment" in api().get(f"/api/v1/cases/{first}").json()["feeds"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda _: b"not DICOM", lambda _: b""]
)
def test_a_bad_file_is_named_and_nothing_is_kept(api, pages, clinic, damage):
    refused = upload(api(), broken=damage(pelvis_file()))
    assert (refused.status_code, refused.json()["errors"][0]["file"]) == (422, "broken.dcm")
    page = pages().submit("/spacer/upload", files={"files": ("broken.dcm", damage(pelvis_file()))})
    assert page.status_code == 422
    assert "broken.dcm: " in text_of(page)
    assert api().get("/api/v1/cases").json()["cases"] == []
    assert kept_files(clinic) == []


def test_one_bad_patient_does_not_stop_the_others(api):
    report = upload(api(), a=pelvis_file("A"), b=pelvis_file("B")[:-500], c=pelvis_file("C")).json()
    assert [case["patient_id"] for case in report["cases"]] == ["A", "C"]
    assert [error["file"] for error in report["errors"]] == ["b.dcm"]


def test_another_patients_file_is_not_added_to_a_case(api):
    path = f"/api/v1/cases/{case_id(api(), pelvis_file('A'))}"
    refused = upload(api(), f"{path}/files", other=pelvis_file("B"))
    assert refused.status_code == 422
    assert "another patient" in refused.json()["message"]
    assert len(api().get(path).json()["files"]) == 1


def test_a_record_takes_its_patient_from_the_files(api):
    case = case_id(api(), pelvis_file())
    record = assess(api(), case_id=case).json()
    assert (record["patient_id"], record["patient_birth_date"], record["simulated"]) == (
        "T-1",
        "1950-01-01",
        True,
    )
    assert record["mapping"] == {"rectum": ["Rectum"], "ctv": ["CTV"], "ptv": ["PTV"]}
    assert assess(api(), case_id=case, patient_id="T-2").json()["errors"][0]["field"] == "patient_id"


@pytest.mark.both_engines
def test_new_contours_on_the_same_scan_outdate_a_record(api, pages):
    record = assess(api(), case_id=case_id(api(), pelvis_file())).json()["id"]
    case_id(api(), pelvis_file("someone else"))
    case_id(api(), pelvis_file(rectum_radius_mm=17, frame="1.2.3.4"))
    assert api().get(f"/api/v1/records/{record}").json()["outdated"] is False
    case_id(api(), pelvis_file(rectum_radius_mm=16))
    assert api().get(f"/api/v1/records/{record}").json()["outdated"] is True
    assert "Outdated" in text_of(pages().get(f"/records/{record}"))


def test_a_confirmed_name_is_proposed_until_an_admin_forgets_it(api):
    case = case_id(api(), pelvis_file(rectum="Zone 7"))
    assert assess(api(), case_id=case).json()["errors"][0]["field"] == "rectum"
    assess(api(), case_id=case, rectum="Zone 7")
    assert assess(api(), case_id=case).json()["mapping"]["rectum"] == ["Zone 7"]
    api("admin").post("/api/v1/aliases/forget", json={"name": "Zone 7"})
    assert assess(api(), case_id=case).status_code == 422


def test_another_organs_name_never_becomes_an_alias(api):
    assert assess(api(), case_id=case_id(api(), pelvis_file(rectum="Bladder")), rectum="Bladder").is_success
    assert api().get("/api/v1/aliases").json() == {}


def test_a_structure_chosen_over_the_real_one_never_becomes_an_alias(api):
    case = case_id(api(), pelvis_file(rectum="Zone 7"))
    assert assess(api(), case_id=case, rectum="CTV", ctv="Zone 7").is_success
    assert api().get("/api/v1/aliases").json() == {}


@pytest.mark.parametrize("name", ["Zone t-1", "PHANTOM_zone"])
def test_a_name_that_holds_the_patients_never_becomes_an_alias(api, name):
    assert assess(api(), case_id=case_id(api(), pelvis_file(rectum=name)), rectum=name).is_success
    assert api().get("/api/v1/aliases").json() == {}


def test_names_in_files_stay_text(api, pages):
    hostile = '<script>alert("x")</script>'
    case = case_id(api(), pelvis_file(hostile, rectum=hostile, name=hostile))
    record = assess(api(), case_id=case, rectum=hostile).json()["id"]
    for path in "/", "/cases", "/records", f"/cases/{case}", f"/spacer?case={case}", f"/records/{record}":
        page = pages().get(path)
        assert hostile in text_of(page)
        assert "<script>alert" not in page.text


def test_a_repeat_scan_with_no_dose_of_its_own_opens_and_the_planned_scan_is_proposed(api, pages):
    patient, planning = Patient("T-1", "Test Phantom", "1950-01-01"), pelvis_file()
    plan = plan_file(patient, FRAME, structure_set=planning, prescription_gy=60, fractions=20, beams=[])
    grid = DoseGrid.regular(np.full((3, 3, 3), 60.0), (-100, -100, -100), (100, 100, 100))
    repeat = structure_set_file(
        patient, [cylinder("Rectum", 30, 9, 40)], "1.2.3", label="Repeat", date="2099-01-01"
    )
    files = {"RS": planning, "RP": plan, "RD": dose_file(patient, grid, FRAME, plan=plan), "RS2": repeat}
    case = upload(api(), **files).json()["cases"][0]["id"]
    assert "CTV (" in text_of(pages().get(f"/spacer?case={case}"))
    assert (
        pages().submit("/spacer", {"case_id": case, "structure_set": "Repeat", "action": "use"}).status_code
        == 200
    )
