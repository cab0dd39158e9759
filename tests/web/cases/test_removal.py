from datetime import timedelta

import pytest
from sqlalchemy import select, update

from app.clinic.audit.orm import AuditEntry
from app.clinic.cases import removal
from app.clinic.cases.orm import StoredCase
from app.clinic.models import registry
from app.clinic.records import records
from app.clinic.records.answering import rerun
from app.clinic.storage.schema import now
from tests.support.browser import assert_accessible
from tests.support.exports import assess, contours, dose_of, plan_of, send, upload


def stored_files(clinic):
    return {path.name for path in clinic.files.folder.glob("*/*")}


def new_case(api, **files):
    case = upload(api(), **files).json()["cases"][0]
    return case["id"], {file["name"].removesuffix(".dcm"): file["sha256"] for file in case["files"]}


def remove(api, case_id, *hashes):
    return api().post(f"/api/v1/cases/{case_id}/removal", json={"reason": "wrong_file", "sha256": hashes})


def listed(api):
    return {case["id"] for case in api().get("/api/v1/cases").json()["cases"]}


@pytest.mark.both_engines
def test_what_no_record_uses_is_deleted_and_audited(api, clinic):
    case_id, hashes = new_case(api, RS=contours(), RP=plan_of(), RD=dose_of())
    _, shared = new_case(api, RS=contours())
    assert len(remove(api, case_id, hashes["RD"]).json()["files"]) == 2
    assert stored_files(clinic) == {hashes["RS"], hashes["RP"]}
    assert remove(api, case_id, hashes["RD"]).status_code == 404
    assert remove(api, case_id).json() is None
    assert stored_files(clinic) == {shared["RS"]}
    with clinic.reading() as session:
        logged = session.scalars(select(AuditEntry).where(AuditEntry.action.startswith("case.remove"))).all()
    assert {(each.action, each.user_name, each.details["reason"]) for each in logged} == {
        ("case.remove_files", "oncologist", "wrong_file"),
        ("case.remove", "oncologist", "wrong_file"),
    }


@pytest.mark.both_engines
def test_a_record_outlives_its_case_and_erasure_still_reaches_it(api, pages, clinic):
    case_id, hashes = new_case(api, RS=contours())
    saved = assess(api(), case_id).json()
    assert remove(api, case_id).json()["removed"] is True

    read = api().get(f"/api/v1/records/{saved['id']}").json()
    assert (read["rectum_cc"], read["files"]) == (saved["rectum_cc"], saved["files"])
    assert [flag["code"] for flag in read["flags"]] == ["file_removed"]
    assert hashes["RS"] in stored_files(clinic)
    with clinic.reading() as session:
        record = records.get(session, saved["id"])
        again = rerun(clinic, record, registry.load(clinic, session, record.model_id))
    assert again.result.rectum_cc == saved["rectum_cc"]
    assert listed(api) == set()
    assert assess(api(), case_id).status_code == 404
    for url in f"/cases/{case_id}", f"/patients/{case_id}", f"/spacer?from={saved['id']}":
        assert pages().get(url).status_code == 200

    whom = {"patient_id": "P1", "confirm_patient_id": "P1", "reason": "Asked for"}
    assert api("admin").post("/api/v1/erasure", json=whom).is_success
    assert stored_files(clinic) == set()


def test_adding_a_removed_file_again_clears_the_records_flag(api):
    case_id, hashes = new_case(api, RS=contours(), RP=plan_of())
    url = f"/api/v1/records/{assess(api(), case_id).json()['id']}"
    remove(api, case_id, hashes["RP"])
    assert "1 plan" in api().get(url).json()["flags"][0]["message"]
    upload(api(), f"/api/v1/cases/{case_id}/files", RP=plan_of())
    assert api().get(url).json()["flags"] == []


@pytest.mark.both_engines
def test_only_unused_cases_expire_and_only_once_a_time_is_set(api, clinic):
    def patient(name):
        return {"RS": contours(PatientID=name)}

    unused, hashes = new_case(api, **patient("unused"))
    assess(api(), new_case(api, **patient("recorded"))[0])
    second = {"RP2": plan_of(instance_uid="1.5", RTPlanLabel="B"), "RP": plan_of()}
    study = {"cases": [{"case_id": new_case(api, **second)[0], "a": "Plan A", "b": "B"}]}
    rows = api().post("/api/v1/compare/plans", json=study).json()
    api().post("/api/v1/compare/studies", json=rows | {"name": "Study"}).raise_for_status()
    send(clinic, contours(PatientID="waiting"), contours(20, PatientID="waiting"))
    with clinic.transaction() as session:
        session.execute(update(StoredCase).values(updated_at=now() - timedelta(days=31)))
    new_case(api, **patient("recent"))
    everything = listed(api)

    removal.expire(clinic)
    assert listed(api) == everything
    api("admin").put("/api/v1/settings/clinic", json={"unused_case_days": 30}).raise_for_status()
    removal.expire(clinic)
    assert listed(api) == everything - {unused}
    assert hashes["RS"] not in stored_files(clinic)


@pytest.mark.both_engines
def test_a_planner_removes_a_file_and_then_the_case(api, browse):
    case_id, _ = new_case(api, RS=contours(), RP=plan_of())
    record_id = assess(api(), case_id).json()["id"]
    page = browse("planner")
    page.goto(f"/cases/{case_id}")
    page.click("text=Remove files, or the whole case")
    page.select_option("[name=reason]", "wrong_file")
    page.click("text=Remove the ticked files")
    assert "No file is ticked" in page.inner_text(".error-summary")
    assert_accessible(page)
    page.get_by_label("RP.dcm").check()
    page.click("text=Remove the ticked files")
    page.click("text=Remove files, or the whole case")
    page.get_by_label("RS.dcm").check()
    page.select_option("[name=reason]", "wrong_patient")
    page.click("text=Remove the ticked files")
    assert "This case has been removed" in page.inner_text(".lead")
    page.goto(f"/records/{record_id}")
    assert "1 structure set, 1 plan. It was removed as another patient's" in page.inner_text("main")
