import csv

import pytest

from tests.support.pelvis import pelvis_file
from tests.support.web import text_of

pytestmark = pytest.mark.both_engines
ERASE = {"patient_id": "GONE-4711", "confirm_patient_id": "GONE-4711", "reason": "Consent withdrawn"}


def add_patient(client, patient_id, name):
    file = ("RS.dcm", pelvis_file(patient_id, name=name))
    case = client.post("/api/v1/cases", files={"files": file}).json()["cases"][0]["id"]
    record = client.post("/api/v1/spacer/assessments", json={"case_id": case}).json()["id"]
    client.post(f"/api/v1/records/{record}/outcome", json={"pre_rv55_pct": 6, "post_rv55_pct": 1})
    return record, client.get(f"/api/v1/records/{record}/report.pdf").content


def test_erasure_leaves_no_trace_of_one_patient_and_all_of_another(api, pages, clinic):
    gone, _ = add_patient(api(), "GONE-4711", "Erasable Phantom")
    kept, report = add_patient(api(), "GONE-47110", "Lasting Phantom")
    gone_too = (
        api().post("/api/v1/seeds/orders", json={"volume_cc": 40, "patient_id": "GONE-4711"}).json()["id"]
    )
    api("admin").post(
        "/api/v1/cohorts/outcomes", json={"tool": "spacer", "name": "Outcomes"}
    ).raise_for_status()
    assert "Erasable Phantom" in text_of(pages("admin").submit("/admin/erasure", {"patient_id": "GONE-4711"}))

    counts = api("admin").post("/api/v1/erasure", json=ERASE).json()
    assert counts == {"cases": 1, "records": 2, "studies": 0, "set_aside": 0, "cohort_rows": 1}
    assert [api().get(f"/api/v1/records/{each}").status_code for each in (gone, gone_too, kept)] == [
        404,
        404,
        200,
    ]
    assert api().get(f"/api/v1/records/{kept}/report.pdf").content == report
    assert len(list(clinic.files.folder.glob("*/*"))) == 2
    on_disk = b"".join(
        path.read_bytes() for path in clinic.settings.data_dir.rglob("*") if path.is_file()
    ).lower()
    assert b"lasting" in on_disk
    assert b"erasable" not in on_disk
    (entry,) = api("admin").get("/api/v1/audit?action=patient").json()["entries"]
    assert set(entry["details"]["records"]) == {gone, gone_too}
    assert "GONE" not in api("admin").get("/api/v1/audit/export").text


@pytest.mark.parametrize(
    ("change", "field"),
    [({"confirm_patient_id": "GONE"}, "confirm_patient_id"), ({"reason": "Erasable asked"}, "reason")],
)
def test_a_doubtful_erasure_erases_nothing(api, change, field):
    who = {"patient_id": "GONE-4711", "patient_name": "Erasable Phantom"}
    record = api().post("/api/v1/seeds/orders", json={"volume_cc": 40} | who).json()["id"]
    assert api("admin").post("/api/v1/erasure", json=ERASE | change).json()["errors"][0]["field"] == field
    assert api().get(f"/api/v1/records/{record}").is_success


def test_the_audit_log_is_searched_and_exported(api, pages):
    record = api("planner").post("/api/v1/seeds/orders", json={"volume_cc": 40}).json()
    today = record["created_at"][:10]

    def actions(query):
        return [entry["action"] for entry in api("admin").get(f"/api/v1/audit?{query}").json()["entries"]]

    assert actions("user=Planner") == actions(f"subject={record['id']}") == ["record.save"]
    assert actions("action=%25") == actions("until=2020-01-01") == []
    exported = pages("admin").submit(
        "/admin/audit", {"action": "record", "since": "2020-01-01", "export": "csv"}
    )
    (row,) = csv.DictReader(exported.content.decode("utf-8-sig").splitlines())
    assert (row["user"], row["subject"], row["time"][:10]) == ("planner", record["id"], today)
    assert actions("action=audit") == ["audit.export"]
