"""Putting a mistake right, through the API."""

import re
from datetime import timedelta

import pytest

from app.clinic.accounts import accounts
from app.clinic.accounts.roles import SYSTEM
from app.clinic.storage.schema import now
from tests.support import dicom_samples
from tests.support.pelvis import FRAME, pelvis_file
from tests.support.records import PHANTOM, assess, post, read, report
from tests.support.web import text_of

pytestmark = pytest.mark.both_engines
DOSES = {"pre_rv55_pct": 6, "post_rv55_pct": 1}


def id_of(path):
    return path.rpartition("/")[2]


def waiting(client, step):
    return [f"/records/{each['id']}" for each in read(client, f"/worklist?awaiting={step}")["records"]]


def test_a_withdrawn_record_is_unchanged_marked_and_closed_and_keeps_its_first_pdf(api, pages):
    path = assess(api("planner"), **PHANTOM)
    before, first = read(api(), path), api().get(f"/api/v1{path}/report.pdf").content
    assert before["withdrawn"] is None and waiting(api(), "decision") == [path]
    post(api("planner"), f"{path}/withdrawal", 422, reason=" ")
    for _ in range(2):
        after = post(api("planner"), f"{path}/withdrawal", reason="10 typed for 1.0")
    assert after["withdrawn"]["reason"] == "10 typed for 1.0"
    assert {key for key in before if before[key] != after[key]} == {"withdrawn", "awaiting"}
    assert waiting(api(), "decision") == waiting(api(), "outcome") == []
    post(api(), f"{path}/withdrawal", 409, reason="Again")
    post(api(), f"{path}/decision", 409, choice="spacer")
    post(api(), f"{path}/outcome", 409, **DOSES)

    assert all("WITHDRAWN" in page and "Signature" not in page for page in report(api(), path))
    issued = api().get(f"/api/v1{path}/report.pdf?issue=1")
    assert issued.content == first and "superseded" in issued.headers["content-disposition"]
    for address in "/", "/records", path, f"/patients/{id_of(path)}":
        assert "Withdrawn" in text_of(pages().get(address)), address
    assert "10 typed" not in api("admin").get("/api/v1/audit").text


def test_a_correction_withdraws_the_mistake_once_and_may_name_another_patient(api):
    earlier, wrong = assess(api(), patient_id="7"), assess(api(), **PHANTOM)
    seeds = post(api(), "/seeds/orders", volume_cc=40)["id"]
    for unfit in id_of(earlier), id_of(wrong), seeds, "none":
        post(api(), f"{wrong}/replacement", 422, replaced_by=unfit)
    assert read(api(), wrong)["withdrawn"] is None
    right = assess(api(), **PHANTOM | {"patient_name": "Dummy, Other"}, replaces=id_of(wrong))
    assert read(api(), wrong)["withdrawn"]["replaced_by"] == id_of(right)
    assert read(api(), right)["replaces"] == [id_of(wrong)]
    assess(api(), 409, patient_id="8", replaces=id_of(wrong))
    assert len(read(api(), "/records")["records"]) == 4


def test_a_second_identity_is_questioned_and_a_future_birth_date_refused(api):
    assess(api(), **PHANTOM)
    for same in {"patient_name": "TEST phantom"}, {"patient_name": "Phantom"}, {"patient_birth_date": None}:
        assess(api(), **PHANTOM | same)
    for other in {"patient_name": "Dummy, Test"}, {"patient_birth_date": "1950-10-01"}:
        values = PHANTOM | other | {"patient_id": " rt-1047"}
        refusal = assess(api(), 409, **values)
        assert refusal["errors"][0]["field"] == "confirm_patient" and "Phantom" not in refusal["message"]
        confirmed = assess(api(), **values, confirm_patient=True)
        post(api(), f"{confirmed}/withdrawal", reason="Not the same after all")
    api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file("C-1"))})
    assess(api(), 409, patient_id="C-1", patient_name="Dummy, Test")
    typed = assess(api(), patient_id="C-2", patient_birth_date="1951-01-01")
    api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file("C-2"))})
    assert [flag["code"] for flag in read(api(), typed)["flags"]] == ["other_identity"]
    tomorrow = str(now().astimezone().date() + timedelta(days=1))
    assert "future" in assess(api(), 422, patient_birth_date=tomorrow)["message"]


def test_an_outcome_and_a_decision_cannot_contradict_each_other_in_either_order(api):
    path = assess(api())
    post(api(), f"{path}/outcome", **DOSES)
    post(api(), f"{path}/decision", 422, choice="no_spacer", reason="Declined")
    post(api(), f"{path}/outcome/withdrawal", reason="Another patient's")
    post(api(), f"{path}/decision", choice="no_spacer", reason="Declined")
    assert waiting(api(), "outcome") == [path]
    post(api(), f"{path}/outcome", 422, **DOSES)
    post(api(), f"{path}/outcome", 409, pre_rv55_pct=6, seen=0)
    assert post(api(), f"{path}/outcome", pre_rv55_pct=6)["awaiting"] is None


def test_a_colleagues_decision_is_replaced_only_once_seen(api, clinic):
    with clinic.transaction() as session:
        accounts.add(session, SYSTEM, "colleague", None, ["oncologist"])
    path = assess(api())
    theirs = post(api("colleague"), f"{path}/decision", choice="no_spacer", reason="Declined")
    for seen in None, 0:
        assert "No spacer" in post(api(), f"{path}/decision", 409, choice="spacer", seen=seen)["message"]
    mine = post(api(), f"{path}/decision", choice="spacer", seen=theirs["clinical_decision"]["id"])
    assert [each["choice"] for each in mine["decisions"]] == ["no_spacer", "spacer"]


def test_a_later_plan_of_another_regimen_flags_a_record_until_one_agrees(api):
    def send(number, dose_gy, fractions, patient_id="T-1"):
        plan = dicom_samples.plan(
            ((fractions, {1: 100}),),
            targets=(("SITE", dose_gy),),
            instance_uid=f"1.2.3.{number}",
            FrameOfReferenceUID=FRAME,
            PatientID=patient_id,
            PatientName="Test Phantom",
            PatientBirthDate="19500101",
        )
        files = [
            ("files", ("RS.dcm", pelvis_file(patient_id))),
            ("files", ("RP.dcm", dicom_samples.encoded(plan))),
        ]
        api().post("/api/v1/cases", files=files).raise_for_status()

    case = api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file())}).json()["cases"][0]["id"]
    from_files = f"/records/{post(api(), '/spacer/assessments', case_id=case)['id']}"
    typed = assess(api(), patient_id="t-1")
    seeds = f"/records/{post(api(), '/seeds/orders', volume_cc=40, patient_id='T-1')['id']}"
    send(1, 36.25, 5, "T-2")
    assert read(api(), typed)["flags"] == []
    send(2, 36.25, 5)
    expected = "A later plan is 36.25 Gy in 5 fractions, but this record is for 60 Gy in 20 fractions."
    for path in from_files, typed:
        assert [flag["message"] for flag in read(api(), path)["flags"]] == [expected]
    assert read(api(), seeds)["flags"] == []
    assert expected in report(api(), typed)[0]
    assert [bool(each["flags"]) for each in read(api(), "/worklist")["records"]] == [True, True, False]
    send(3, 60, 20)
    assert read(api(), typed)["flags"] == []


def test_lists_say_when_they_are_empty_or_a_search_is_too_long(pages):
    for path in "/records", "/patients", "/cases/search":
        assert "yet" in text_of(pages().submit(path))
        assert re.search("No (record|patient)", text_of(pages().submit(path, {"query": "nobody"})))
        assert "200" in text_of(pages().submit(path, {"query": "x" * 201}))
