"""Erasure takes nothing of anyone else's, and nothing of the patient's slips in behind it."""

import pytest
from sqlalchemy import select

from app.clinic.cases.inbox import receive
from app.clinic.patients.orm import PatientTerm
from app.clinic.records import issued_pdfs
from app.errors import NotFoundError
from tests.support.pelvis import pelvis_file
from tests.support.web import actor, text_of

pytestmark = pytest.mark.both_engines


def erase(api, patient_id, reason="Consent withdrawn"):
    asked = {"patient_id": patient_id, "confirm_patient_id": patient_id, "reason": reason}
    return api("admin").post("/api/v1/erasure", json=asked)


def order(api, patient_id):
    return api().post("/api/v1/seeds/orders", json={"volume_cc": 40, "patient_id": patient_id}).json()["id"]


def test_a_nameless_case_stays_for_as_long_as_another_patients_record_needs_it(api, pages):
    file = ("RS.dcm", pelvis_file("", name=""))
    case = api().post("/api/v1/cases", files={"files": file}).json()["cases"][0]["id"]
    _, kept = (
        api().post("/api/v1/spacer/assessments", json={"case_id": case, "patient_id": each}).json()["id"]
        for each in ("A-1", "B-1")
    )
    assert "A case with no ID" in text_of(pages("admin").submit("/admin/erasure", {"patient_id": "A-1"}))
    assert erase(api, "A-1").json()["records"] == 1
    assert api().get(f"/api/v1/records/{kept}").is_success and api().get(f"/api/v1/cases/{case}").is_success
    assert erase(api, "B-1").json()["cases"] == 1


def test_another_patients_set_aside_object_becomes_their_case(api, clinic):
    sent = pelvis_file("AAA-1")
    receive(clinic, "TPS", sent)
    assert receive(clinic, "TPS", sent.replace(b"AAA-1", b"BBB-1")) == "set aside"
    assert erase(api, "AAA-1").json()["set_aside"] == 0
    assert [case["patient_id"] for case in api().get("/api/v1/cases").json()["cases"]] == ["BBB-1"]


def test_a_short_id_does_not_take_the_rows_and_studies_that_have_that_number(api):
    order(api, "2")
    table = "rectum_cc,ctv_cc,overlap_cc,pre_rv55_pct,post_rv55_pct\n79,40,2,5,1\n80,41,2,6,2\n"
    form = {"tool": "spacer", "name": "Table 2"}
    api("planner").post(
        "/api/v1/cohorts/table", data=form, files={"file": ("t.csv", table)}
    ).raise_for_status()
    pairs = [{"a": 100 + n, "b": 102 + n * 1.1, "patient": f"S{n}", "item": "2"} for n in range(3)]
    study = {"pairs": pairs, "left_out": [{"where": "Row 2", "why": "It has 2 values."}]}
    api().post("/api/v1/compare/studies", json=study).raise_for_status()
    assert erase(api, "2").json() == {
        "cases": 0,
        "records": 1,
        "studies": 0,
        "set_aside": 0,
        "cohort_rows": 0,
    }
    assert api("planner").get("/api/v1/cohorts").json()["cohorts"][0]["name"] == "Table 2"


def test_a_pdf_that_was_being_drawn_is_not_kept(api, clinic):
    record = order(api, "A-1")

    def draw(_):
        erase(api, "A-1").raise_for_status()
        return b"%PDF of A-1"

    with pytest.raises(NotFoundError):
        issued_pdfs.current(clinic, actor("planner"), record, "new", draw)
    assert not list(clinic.files.folder.glob("*/*"))


def test_no_patients_id_reaches_the_audit_log_in_a_reason_or_a_comment(api):
    order(api, "GONE-4711"), order(api, "KEPT-4711")
    for reason in "Asked [GONE-4711]", "Mixed up with (kept-4711).":
        assert erase(api, "GONE-4711", reason).json()["errors"][0]["field"] == "reason"
    entry = {
        "name": "Ours",
        "table": "volume_cc,seeds,strength_u\n20,50,0.5\n30,60,0.55\n45,75,0.6\n60,90,0.65",
    }
    draft = (
        api("admin").post("/api/v1/models/entry/seeds", json=entry | {"prescription_gy": 145}).json()["id"]
    )
    refused = api("admin2").post(
        f"/api/v1/models/{draft}/rejection", json={"comment": "Wrong for GONE-4711."}
    )
    assert refused.json()["errors"][0]["field"] == "comment"


def test_a_deleted_cohort_leaves_no_patient_in_the_index(api, clinic):
    header = "patient_id,rectum_cc,ctv_cc,overlap_cc,pre_rv55_pct,post_rv55_pct\n"
    table = header + "a-1,79,40,2,5,1\nA-1,79,40,2,5,1\n"
    form = {"tool": "spacer", "name": "Table"}
    cohort = api("planner").post("/api/v1/cohorts/table", data=form, files={"file": ("t.csv", table)}).json()
    assert (cohort["used"], cohort["left_out"]) == (1, 1)
    api("planner").delete(f"/api/v1/cohorts/{cohort['id']}").raise_for_status()
    with clinic.reading() as session:
        assert session.scalars(select(PatientTerm)).all() == []
