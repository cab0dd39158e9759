"""What each earlier release stored opens whole: its data folder, its backup and its model files."""

import hashlib
import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.clinic.storage.migrate import revision_of, upgrade
from app.clinic.storage.schema import new_id
from app.clinic.storage.table_copy import copy_rows
from app.tools import load_tools
from app.tools.seeds.model import build
from app.tools.seeds.paper import PUBLISHED
from app.web.application import create_app
from tests.support.commands import foredose
from tests.support.jobs import run_jobs
from tests.support.web import Client, PageClient, text_of

HERE = Path(__file__).parent
RELEASES = sorted(path.name.removesuffix(".tar.xz") for path in HERE.glob("*.tar.xz"))
# Worked out at each request, in the words of the day. Everything else in an answer was stored.
NOT_STORED = {"card", "feeds", "lacks", "used_at"}
PREDICTIONS = {"pre_rv55_pct", "delta_rv55_pct", "expected_seeds", "recommended_order", "predicted"}


def unpack(release, folder):
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def move_to_postgres(data_dir, url):
    """Leave the database as that release would have kept it in PostgreSQL, not yet migrated."""
    (file,) = data_dir.glob("*.sqlite")
    source, target = create_engine(f"sqlite:///{file}"), create_engine(url.replace(":", "+psycopg:", 1))
    with source.connect() as old, target.begin() as new:
        upgrade(new, revision_of(old))
        copy_rows(old, new)
    source.dispose()
    target.dispose()
    file.unlink()


def losses(stored, found, place=""):
    """Each place where an answer lacks what was stored. It may have gained keys."""
    if isinstance(stored, dict) and isinstance(found, dict):
        for key in stored.keys() - NOT_STORED:
            yield from losses(stored[key], found.get(key, "(missing)"), f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        for index, pair in enumerate(zip(stored, found, strict=True)):
            yield from losses(*pair, f"{place}[{index}]")
    elif place.endswith(".slot") and not stored:
        return  # a model's one slot is now named for its regimen
    elif found != (pytest.approx(stored) if isinstance(stored, float) else stored):
        yield f"{place}: {stored!r:.200} became {found!r:.200}"


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def manifest(release):
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        return json.load(archive.extractfile("manifest.json"))


@pytest.fixture(
    scope="module", params=["folder-sqlite", "folder-postgresql", "backup-sqlite", "backup-postgresql"]
)
def upgraded(request, release, tmp_path_factory):
    """Today's application, on the release's data folder or on its restored backup."""
    folder = tmp_path_factory.mktemp("release")
    unpack(release, folder)
    url = request.getfixturevalue("postgres").new_database() if "postgresql" in request.param else ""
    data_dir = folder / ("restored" if "backup" in request.param else "data")
    if "backup" in request.param:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FOREDOSE_DATA_DIR", str(data_dir))
            patch.setenv("FOREDOSE_DATABASE_URL", url)
            ran = foredose("restore", folder / "backup.zip")
        assert ran.code == 0, ran.err
    elif url:
        move_to_postgres(data_dir, url)
    with closing(open_clinic(Settings(data_dir=data_dir, database_url=url), load_tools())) as clinic:
        yield create_app(clinic)


@pytest.fixture(scope="module")
def physicist(upgraded, manifest):
    """A client with a token that the release issued."""
    return Client(upgraded, headers={"Authorization": f"Bearer {manifest['tokens']['sim-physicist']}"})


def test_records_cases_cohorts_models_users_and_settings_are_whole(physicist, manifest):
    lost = []
    for path, stored in manifest["answers"].items():
        found = physicist.get(f"/api/v1{path}").json()
        if path == "/settings/liver":  # its goals became a protocol, in one more version
            assert found["values"] == stored["values"] | {"goals": ""}
            stored, found = stored["history"], found["history"][1:]
        lost += losses(stored, found, path)
    assert not lost, "\n".join(lost)


def test_the_clinics_liver_goals_are_a_protocol_and_still_in_force(physicist, manifest):
    request = manifest["previews"]["/liver/predictions"]["request"] | {"child_pugh": "A"}
    result = physicist.post("/api/v1/liver/predictions/preview", json=request).json()
    assert (result["protocol"]["name"], result["protocol"]["confirmed"]) == ("The clinic's liver goals", True)
    assert [(goal["protocol_structure"], goal["goal"]) for goal in result["goals"]] == [
        ("Liver-GTV", "Mean[Gy] ≤ 14")
    ]


def test_issued_pdfs_exports_and_model_files_are_the_same_bytes(physicist, manifest):
    for path, sha256 in manifest["downloads"].items():
        assert hashlib.sha256(physicist.get(f"/api/v1{path}").content).hexdigest() == sha256, path


def test_the_audit_log_keeps_its_entries(physicist, manifest):
    found = {
        entry["number"]: entry
        for page in (1, 2, 3, 4)
        for entry in physicist.get("/api/v1/audit", params={"page": page}).json()["entries"]
    }
    for stored in manifest["audit"]["entries"]:
        assert not list(losses(stored, found.get(stored["number"])))


def test_a_user_signs_in_and_sees_every_page(upgraded, manifest):
    browser = PageClient(upgraded)
    browser.get("/sign-in")
    browser.submit("/sign-in", {"name": "sim-physicist", "password": manifest["password"]})
    for path, stored in manifest["answers"].items():
        if path.count("/") == 2 and path.startswith(("/records/", "/cases/", "/cohorts/", "/models/")):
            page = browser.get(path, follow_redirects=False)
            assert page.status_code == 200, path
            wording = manifest["answers"].get(f"{path}/presentation", {})
            expected = wording.get("headline") or stored.get("name") or stored.get("patient_id") or ""
            assert " ".join(expected.split()) in text_of(page), path
    for path in "/", "/inbox", "/jobs", "/monitoring", "/admin/audit", "/admin/settings/liver":
        assert browser.get(path, follow_redirects=False).status_code == 200, path


def test_the_active_models_predict_as_they_did(physicist, manifest):
    for path, preview in manifest["previews"].items():
        stored = {key: value for key, value in preview["result"].items() if key in PREDICTIONS}
        assert any(stored.values())
        assert not list(
            losses(stored, physicist.post(f"/api/v1{path}/preview", json=preview["request"]).json())
        )


def test_each_case_can_still_be_read(physicist, manifest):
    for case in manifest["answers"]["/cases"]["cases"]:
        first = manifest["answers"][f"/cases/{case['id']}"]["structure_sets"][0]
        dvh = physicist.get(f"/api/v1/cases/{case['id']}/dvh", params={"structure_set": first["uid"]}).json()
        assert [each["name"] for each in dvh["structures"] if each["volume_cc"] > 0] == first["structures"]


def test_each_kind_of_model_file_is_accepted(release, api, tmp_path):
    """An upload must reproduce the predictions that the file's own release wrote into it."""
    unpack(release, tmp_path / "release")
    files = sorted((tmp_path / "release" / "models").iterdir())
    assert len(files) >= 7
    for file in files:
        assert json.loads(file.read_bytes())["checks"]
        answer = api("admin").post("/api/v1/models", files={"file": (file.name, file.read_bytes())})
        assert answer.status_code == 201, (file.name, answer.text)


def test_an_unfinished_job_is_finished(upgraded, physicist, manifest):
    """The last test, since it adds a model."""
    run_jobs(upgraded.state.clinic)
    job = physicist.get(f"/api/v1/jobs/{manifest['unfinished_job']}").json()
    assert job["state"] == "done"
    assert physicist.get(f"/api/v1/models/{job['model_id']}").json()["name"] == "Finished later"


@pytest.mark.parametrize("prescription_gy", [110, None])
def test_a_model_that_displaced_another_regimens_stays_the_default(tmp_path, prescription_gy):
    """The first release had one seed model for all prescriptions, which a blank form meant."""
    unpack("f8d7bfc", tmp_path)
    first, second = new_id(), new_id()
    with closing(sqlite3.connect(next((tmp_path / "data").glob("*.sqlite")))) as database, database:
        for number, model_id in (90, first), (91, second):
            model = build(
                PUBLISHED.model_copy(update={"prescription_gy": prescription_gy}), name=f"Ours {number}"
            )
            version = (model_id, number, model.sha256(), model.to_bytes())
            database.execute(
                "INSERT INTO model_versions (id, number, sha256, content, tool, slot, name, origin,"
                " user_name, created_at)"
                " VALUES (?, ?, ?, ?, 'seeds', '', 'Ours', 'local', 'ann', '2026-12-31 12:00:00')",
                version,
            )
            database.execute(
                "INSERT INTO model_activations (model_id, tool, slot, action, comment, user_name, at)"
                " VALUES (?, 'seeds', '', 'activate', 'Checked.', 'ann', '2026-12-31 12:00:00')",
                version[:1],
            )
    with closing(open_clinic(Settings(data_dir=tmp_path / "data"), load_tools())) as clinic:
        token = json.loads((tmp_path / "manifest.json").read_text())["tokens"]["sim-physicist"]
        admin = Client(create_app(clinic), headers={"Authorization": f"Bearer {token}"})

        def used(**values):
            record = admin.post("/api/v1/seeds/orders", json={"volume_cc": 40} | values).json()
            return record["model"]["id"], record["prescription_gy"]

        assert used() == (second, prescription_gy)
        assert used(prescription_gy=160)[0] not in (first, second)
        admin.post(f"/api/v1/models/{second}/rollback", json={"comment": "Wasteful."}).raise_for_status()
        assert used() == (first, prescription_gy)
        periods = admin.get("/api/v1/models/history?tool=seeds").json()["periods"]
        assert [(each["model_id"], each["until"] is None) for each in periods[:3]] == [
            (first, True),
            (second, False),
            (first, False),
        ]
