"""A patient is planted in every store and erased. No byte of theirs stays, and nobody else's changes."""

import io
import re
import subprocess
import zipfile
import zlib
from pathlib import Path

import pytest
from sqlalchemy import select

import app
from app.clinic.cases.inbox import receive
from app.clinic.cases.orm import Alias
from app.clinic.records import records
from app.clinic.storage.backup import back_up
from app.clinic.storage.tables import METADATA
from app.formats.patient import Patient
from app.tools.compare import simulate as compare
from tests.support import archive
from tests.support.jobs import run_jobs
from tests.support.pelvis import pelvis_file

ID, NAME = "ZQ-90417", "Xyzzyplugh Quovadis"
TRACES = (b"zq-90417", b"zq-\\u200b90417", "zq-\u200b90417".encode(), b"xyzzyplugh", b"quovadis")
OTHER = "KEPT-55120"

# A new table or folder fails the test until the patient is planted in it, or it is listed with its reason.
TABLES_NOT_PLANTED = {
    "audit_log": "it refers to records and cases by their IDs",
    "commissioning_runs": "phantoms only",
    "identities": "staff",
    "deliveries": "no identifier; they go with their record, as test_deliveries.py shows",
    "job_pieces": "row numbers only",
    "job_workers": "workers' IDs only",
    "jobs": "options and counts; a message that names the patient is redacted",
    "links": "addresses and secrets of other systems",
    "model_activations": "a comment with a patient's ID is refused",
    "model_rejections": "a comment with a patient's ID is refused",
    "model_versions": "model files hold no identifiers",
    "policy_versions": "limits and goals",
    "protocol_versions": "goals, and whom they cover",
    "request_keys": "hashes only",
    "sign_in_attempts": "hashes and addresses only",
    "users": "staff",
}
TABLES_OF_PLANTED_ROWS = {
    "record_reports",
    "study_versions",
    "worklist",
}  # no identifier, but rows that go with the patient's
FOLDERS_EMPTIED = {"charts", "drafts"}  # they can hold the patient's values with no identifier
FOLDERS_NOT_PLANTED = {
    "confirming": "lock files",
    "running": "empty lock files",
    "secrets": "keys to other systems",
    "trained": "the demo's marks",
}


def rows_by_table(clinic):
    def text(value):
        if isinstance(value, bytes) and value.startswith(b"x\x01"):
            value = zlib.decompress(value)
        return repr(value)

    with clinic.reading() as session:
        return {
            name: {" ".join(map(text, row)) for row in session.execute(select(table))}
            for name, table in METADATA.tables.items()
        }


def bytes_by_file(clinic):
    def unpacked(data):
        if not data.startswith(b"PK\x03\x04"):
            return data
        with zipfile.ZipFile(io.BytesIO(data)) as opened:
            return b"".join(map(opened.read, opened.namelist()))

    folder = clinic.settings.data_dir
    files = (path for path in folder.rglob("*") if path.is_file())
    # In another process: closing SQLite's files here would release this process's locks on them.
    return {path.relative_to(folder): unpacked(subprocess.check_output(["cat", path])) for path in files}


def has_trace(data):
    return any(trace in data.lower() for trace in TRACES)


def folders_in_the_source():
    source = "".join(path.read_text() for path in Path(app.__file__).parent.rglob("*.py"))
    return set(re.findall(r'(?:clinic\.folder\(|self\.folder\(|_FOLDER = )"(\w+)"', source))


class Staff:
    def __init__(self, client):
        self.client = client

    def __call__(self, path, body=None, method="POST", **options):
        answer = self.client.request(method, f"/api/v1{path}", json=body, **options)
        assert answer.is_success, (path, answer.text)
        return answer.json() if "json" in answer.headers.get("content-type", "") and answer.content else None


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as opened:
        for name, data in files.items():
            opened.writestr(name, data)
    return {"files": ("export.zip", packed.getvalue())}


def spacer_table(*ids):
    rows = "".join(f"{each},79,40,{2 + n / 10},5,1\n" for n, each in enumerate(ids))
    header = "patient_id,rectum_cc,ctv_cc,overlap_cc,pre_rv55_pct,post_rv55_pct\n"
    return {"file": ("table.csv", header + rows)}


def study(staff, ids, **more):
    pairs = [{"a": 100 + n, "b": 103 + n * 1.1, "patient": each} for n, each in enumerate(ids)]
    return staff("/compare/studies", {"pairs": pairs, **more})["id"]


def treat(clinic, api, pages, patient_id, name):
    """Put a patient through the daily work."""
    staff, oncologist = Staff(api("planner")), Staff(api("oncologist"))
    file = pelvis_file(patient_id, rectum=f"Hindgut {len(name)}", name=name)
    case = staff("/cases", files={"files": (f"RS.{patient_id}.dcm", file)})["cases"][0]["id"]
    record = staff("/spacer/assessments", {"case_id": case, "rectum": f"Hindgut {len(name)}"})["id"]
    oncologist(f"/records/{record}/decision", {"choice": "spacer", "reason": f"{name} prefers it"})
    staff(f"/records/{record}/outcome", {"pre_rv55_pct": 6, "post_rv55_pct": 1})
    staff(f"/records/{record}/report.pdf", method="GET")
    sent = pelvis_file(patient_id, rectum="Hindgut", name=name, frame="1.2.3")
    assert receive(clinic, "TPS", sent) == "stored"
    assert receive(clinic, "TPS", sent.replace(b"Hindgut", b"Endguts")) == "set aside"
    pages("planner").submit("/cohorts/new/spacer/table", files=spacer_table(patient_id)).raise_for_status()
    order = {"volume_cc": 40, "patient_id": patient_id, "patient_name": name}
    mistake = staff("/seeds/orders", order | {"volume_cc": 44})["id"]
    staff(f"/records/{mistake}/withdrawal", {"reason": f"The volume of {name} is 40 cc"})
    staff("/seeds/orders", order | {"replaces": mistake})
    return study(staff, ["S-4"], extends=study(staff, [patient_id, "S-1", "S-2"]))


def plant(clinic, api, pages):
    staff = Staff(api("planner"))
    pages().get(f"/records/{treat(clinic, api, pages, ID, NAME)}")
    typed = {"volume_cc": "40", "patient_id": ID, "patient_name": NAME, "draft": "key"}
    pages().submit("/seeds", typed, headers={"Accept": "text/html"}).raise_for_status()
    for spelling in ID.lower(), " ZQ-\u200b90417":
        staff("/seeds/orders", {"volume_cc": 40, "patient_id": spelling, "patient_name": NAME})
    misfiled = staff("/seeds/orders", {"volume_cc": 40, "patient_id": "T-9"})["id"]
    staff(f"/records/{misfiled}/withdrawal", {"reason": f"It is for {ID}"})
    staff(f"/records/{misfiled}/report.pdf", method="GET")
    nameless = staff("/cases", files={"files": ("RS.dcm", pelvis_file("", name=NAME))})["cases"][0]["id"]
    staff("/spacer/assessments", {"case_id": nameless, "patient_id": ID})

    plan = archive.files(1, patient=Patient(ID, NAME))
    liver = staff("/cases", files=zipped(plan))["cases"][0]["id"]
    staff("/liver/checks", {"case_id": liver})
    scans = {
        f"RS.{n}.dcm": pelvis_file(ID, name=NAME, rectum_radius_mm=12 + n, frame=f"1.7.{n}") for n in range(3)
    }
    estimate = {
        "case_id": staff("/cases", files=zipped(scans))["cases"][0]["id"],
        "structure_set": "RS.0.dcm",
    }
    made = staff("/rectum/estimates", estimate)["id"]
    with clinic.reading() as session:
        (exported,) = records.get(session, made).basis["exports"].values()
    assert has_trace(clinic.files.read(exported))

    study(staff, ["S-1", "S-2"], left_out=[{"where": f"The patient of {ID}/RP.dcm", "why": "No dose."}])
    study(staff, ["S-1", "S-3"], name=f"Without {NAME}")
    followed = [*compare.followed(70, 1)]
    followed[0]["patient"] = ID
    staff("/compare/lkb-fits", {"structure": "Rectum", "fixed_n": 0.09, "patients": followed})
    staff("/compare/tables", files={"file": ("mu.csv", f"patient,a,b\n{ID},100,103\nS-1,90,95\nS-2,80,83\n")})

    staff("/cohorts/outcomes", {"tool": "spacer", "name": f"Outcomes up to {ID}"})
    form = {"tool": "spacer", "name": "Table"}
    table = staff("/cohorts/table", data=form, files=spacer_table(ID.lower(), "T-1", "T-2"))["id"]
    row = staff(f"/cohorts/{table}/rows", method="GET")["rows"][1]["id"]
    staff(f"/cohorts/{table}/rows/{row}/exclusion", {"reason": f"Brother of {NAME}"}, "PUT")
    staff(f"/cohorts/{table}/copy")
    files = {
        f"{ID}/RS.dcm": pelvis_file(ID, name=NAME),
        f"{ID} again/RS.dcm": pelvis_file(ID, name=NAME)[:140],
        "third/RS.dcm": pelvis_file("T-3"),
    }
    staff("/cohorts/dicom", data={"tool": "spacer", "name": "Files"}, files=zipped(files))
    run_jobs(clinic)
    staff("/tokens", {"label": f"To export {ID}"})
    with clinic.transaction() as session:
        session.add(Alias(name=f"Gut {ID}", standard="Rectum"))  # as a file with no ID could teach it

    back_up(clinic, clinic.folder("backups") / "before-restore-1.zip")
    (clinic.folder("incoming") / "killed").mkdir()
    (clinic.folder("incoming") / "killed" / "foredose.sqlite").write_text(f"{ID} {NAME}")
    clinic.files.put(pelvis_file(ID, rectum_radius_mm=14, name=NAME))  # as `restore --replace` orphans one


@pytest.mark.both_engines
def test_no_byte_of_a_planted_patient_stays_and_no_one_elses_changes(clinic, api, pages, request):
    treat(clinic, api, pages, OTHER, "Lasting Phantom")
    others_rows, others_files = rows_by_table(clinic), set(clinic.files.folder.glob("*/*"))
    plant(clinic, api, pages)

    planted = rows_by_table(clinic)
    with_trace = {table for table, rows in planted.items() if has_trace(" ".join(rows).encode())}
    assert set(METADATA.tables) - with_trace - TABLES_OF_PLANTED_ROWS <= TABLES_NOT_PLANTED.keys()
    assert with_trace.isdisjoint(TABLES_NOT_PLANTED)
    files = bytes_by_file(clinic)
    folders = {path.parts[0] for path in files if len(path.parts) > 1} | folders_in_the_source()
    planted_folders = {path.parts[0] for path, data in files.items() if has_trace(data)}
    assert "drafts" in planted_folders
    assert folders - planted_folders - FOLDERS_EMPTIED <= FOLDERS_NOT_PLANTED.keys()

    asked = {"patient_id": ID.lower(), "confirm_patient_id": ID, "reason": "Consent withdrawn"}
    preview = Staff(api("admin"))("/erasure/preview", {"patient_id": ID})
    counts = Staff(api("admin"))("/erasure", asked)
    assert counts.items() <= preview.items()
    assert (counts["cases"], counts["records"], counts["studies"]) == (4, 8, 5)
    assert len(preview["study_records"]) == 5

    left = rows_by_table(clinic)
    assert [table for table, rows in left.items() if has_trace(" ".join(rows).encode())] == []
    assert [path for path, data in bytes_by_file(clinic).items() if has_trace(data)] == []
    for folder in FOLDERS_EMPTIED:
        assert any(path.parts[0] == folder for path in files) and not any(clinic.folder(folder).iterdir())
    if database_url := clinic.settings.database_url:
        pg_dump = request.getfixturevalue("postgres").programs / "pg_dump"
        dump = subprocess.check_output([pg_dump, database_url])
        assert OTHER.encode() in dump and not has_trace(dump)
    for table in TABLES_OF_PLANTED_ROWS:
        assert planted[table] > left[table] == others_rows[table]
    del others_rows["credentials"]  # their times of last use move on
    assert {table: rows - left[table] for table, rows in others_rows.items() if rows - left[table]} == {}
    stored = set(clinic.files.folder.glob("*/*"))
    assert stored > others_files and len(stored - others_files) == 1  # the cohort's other patient
