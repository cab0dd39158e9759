"""The audit log answers who has seen or changed a patient."""

from contextlib import closing

import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from app.clinic.audit import audit
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from tests.support.pelvis import pelvis_file
from tests.support.web import actor, text_of

pytestmark = pytest.mark.both_engines


def upload(api, patient_id, **options):
    file = ("RS.dcm", pelvis_file(patient_id, **options))
    return api("planner").post("/api/v1/cases", files={"files": file}).json()["cases"][0]["id"]


def assess(api, case):
    return api("planner").post("/api/v1/spacer/assessments", json={"case_id": case}).json()["id"]


def test_views_and_downloads_are_found_by_patient_and_name_none(api, pages):
    case, other = upload(api, "SEEN-4711"), upload(api, "OTHER-1")
    record = assess(api, case)
    for _ in range(2):
        pages().get(f"/records/{record}")
        pages().get(f"/records/{record}/report.pdf")
    pages().get(f"/spacer?case={case}")
    pages().get(f"/cases/{other}")
    api("admin2").get(f"/api/v1/cases/{case}")
    api("admin").get(f"/api/v1/records/{record}/files/none.dcm")  # refused
    pages("admin").get(f"/admin/audit?subject={record}")

    found = (
        api("admin").post("/api/v1/audit/search", json={"patient_id": "seen-4711\u200b"}).json()["entries"]
    )
    assert [(each["user"], each["action"], each["subject"]) for each in reversed(found)] == [
        ("planner", "case.add_files", case),
        ("planner", "record.save", record),
        ("planner", "case.view", case),
        ("oncologist", "record.view", record),
        ("oncologist", "report.issue", record),
        ("oncologist", "record.download", record),
        ("oncologist", "record.download", record),
        ("oncologist", "case.view", case),
        ("admin2", "case.view", case),
    ]
    assert "Viewed a record" in text_of(pages("admin").submit("/admin/audit", {"patient_id": "SEEN-4711"}))
    assert (
        len(api("admin").post("/api/v1/audit/export", json={"patient_id": "SEEN-4711"}).text.splitlines())
        == 10
    )
    assert "SEEN" not in api("admin").get("/api/v1/audit/export").text
    assert api("admin").post("/api/v1/audit/search", json={"patient_id": "NOBODY"}).json()["entries"] == []
    link = f"/admin/audit?subject={record}"
    assert link in pages("admin").get(f"/records/{record}").text
    assert link not in pages().get(f"/records/{record}").text


def test_a_change_is_shown_in_words_and_in_full(api, pages, clinic):
    api("admin").put("/api/v1/settings/spacer", json={"omega2_pct": 4.5}).raise_for_status()
    api("admin").put("/api/v1/users/planner", json={"roles": ["planner", "admin"], "active": False})
    goals = [f"Organ {number}: Mean[Gy] <= 20" for number in range(30)]
    with clinic.transaction() as session:
        change = {"from": "\n".join(goals), "to": "\n".join([*goals[:-1], "Organ 29: Mean[Gy] <= 18"])}
        audit.log(session, actor("admin"), "settings.change", "liver", changed={"lines": change})
    shown = text_of(pages("admin").get("/admin/audit"))
    assert "from 3.5 " in shown and " to 4.5 " in shown and "omega2_pct" not in shown
    assert "Roles: added admin May sign in: from yes to no" in shown
    assert "added Organ 29: Mean[Gy] <= 18; removed Organ 29: Mean[Gy] <= 20" in shown


def test_postgresql_refuses_to_truncate_history(postgres, tmp_path):
    with closing(
        open_clinic(Settings(data_dir=tmp_path, database_url=postgres.new_database()), {})
    ) as clinic:
        for table in "audit_log", "policy_versions", "model_activations", "records", "cases":
            with pytest.raises(IntegrityError, match="append-only"), clinic.transaction() as session:
                session.execute(text(f"TRUNCATE {table} CASCADE"))
