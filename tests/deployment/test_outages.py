"""A disk that is really full and a database that is really away: a clear error, and then recovery."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from app.clinic.clinic import Clinic
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.tools import load_tools
from app.tools.seeds.simulate import prostate_file
from app.web.application import create_app
from tests.support.commands import foredose
from tests.support.web import PageClient, add_users, api_client, text_of

FULL = "The disk is full, so nothing was stored. Ask IT to free some space."
AWAY = "The database is not answering. Try again in a moment."


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        command = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", folder]
        if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("needs the right to mount a tmpfs")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    with (disk / "ballast").open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))
    assert os.statvfs(disk).f_bavail == 0
    yield
    (disk / "ballast").unlink()


@contextmanager
def clients(data_dir, database_url=""):
    with closing(open_clinic(Settings(data_dir=data_dir, database_url=database_url), load_tools())) as clinic:
        add_users(clinic)
        application = create_app(clinic)
        yield api_client(application, "admin"), PageClient(application, "admin")


def save(api):
    return api.post("/api/v1/seeds/orders", json={"volume_cc": 40})


def upload(api):
    return api.post("/api/v1/cases", files={"files": ("RS.dcm", prostate_file((24, 17, 21)))})


def saved_until_refused(api):
    """The database may have some room left in pages that it already holds."""
    ids = []
    while (answer := save(api)).status_code == 201:
        ids.append(answer.json()["id"])
    assert (answer.status_code, answer.json()["message"]) == (503, FULL)
    return ids


def listed(api):
    pages = [api.get("/api/v1/records", params={"page": n}).json()["records"] for n in range(1, 5)]
    return [record["id"] for page in pages for record in page][::-1]


def test_a_full_disk(small_disk):
    with clients(small_disk / "data") as (api, pages):
        ids = [save(api).json()["id"]]
        with filled(small_disk):
            ids += saved_until_refused(api)
            for refused in upload(api), api.get(f"/api/v1/records/{ids[0]}/report.pdf"):
                assert (refused.status_code, refused.json()["message"]) == (503, FULL)
            form = {"volume_cc": 40, "patient_id": "1", "action": "save"}
            assert "The disk is full" in text_of(pages.submit("/seeds", form))
            assert pages.get(f"/records/{ids[0]}").status_code == 200
        ids.append(save(api).json()["id"])
        assert upload(api).status_code == 201
        assert listed(api) == ids
    assert not [*small_disk.rglob(".part-*")]


def test_commands_on_a_full_disk(small_disk, monkeypatch):
    monkeypatch.setenv("FOREDOSE_DATA_DIR", str(small_disk / "data"))
    with clients(small_disk / "data") as (api, _), filled(small_disk):
        saved_until_refused(api)
        for words in ("backup", small_disk / "backup.zip"), ("users", "token", "admin"):
            ran = foredose(*words)
            assert ran.code == 1 and ("disk is full" in ran.err or "No space left" in ran.err)
    assert not (small_disk / "backup.zip").exists()
    assert foredose("backup", small_disk / "backup.zip").code == 0


def test_a_full_disk_under_postgresql(small_disk, postgres, tmp_path):
    (small_disk / "tables").mkdir()
    shutil.chown(small_disk / "tables", postgres.user or os.geteuid())
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE TABLESPACE small LOCATION '{small_disk / 'tables'}'")
        connection.execute("CREATE DATABASE cramped TABLESPACE small")
        try:
            with clients(tmp_path, postgres.url("cramped")) as (api, _):
                ids = [save(api).json()["id"]]
                with filled(small_disk):
                    ids += saved_until_refused(api)
                ids.append(save(api).json()["id"])
                assert listed(api) == ids
        finally:
            connection.execute("DROP DATABASE cramped WITH (FORCE)")
            connection.execute("DROP TABLESPACE small")


def test_a_database_restart(postgres, tmp_path):
    with clients(tmp_path, postgres.new_database()) as (api, pages):
        ids = [save(api).json()["id"]]
        postgres.stop()
        try:
            for refused in save(api), upload(api), api.get("/healthz"):
                assert (refused.status_code, refused.json()["message"]) == (503, AWAY)
            assert "The database is not answering" in text_of(pages.get("/records"))
        finally:
            postgres.start()
        ids.append(save(api).json()["id"])
        assert listed(api) == ids
        assert "Sign out" in text_of(pages.get("/records"))


def test_a_frozen_database_gives_503_and_then_recovers(postgres, tmp_path):
    with clients(tmp_path, postgres.new_database()) as (api, _):
        ids = [save(api).json()["id"]]
        with postgres.frozen():
            refused = save(api)
        assert (refused.status_code, refused.json()["message"]) == (503, AWAY)
        ids.append(save(api).json()["id"])
        assert listed(api) == ids


def test_a_slow_statement_is_cut_off_only_if_its_server_has_frozen(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr("app.clinic.storage.postgresql._SILENCE_S", 0.1)
    settings = Settings(data_dir=tmp_path, database_url=postgres.new_database())
    with closing(Clinic(settings, {})) as clinic, clinic.reading() as session:
        assert session.scalar(text("SELECT 7 FROM pg_sleep(0.5)")) == 7
        with postgres.frozen(), pytest.raises(OperationalError, match="timeout"):
            session.scalar(text("SELECT 7"))


def test_a_read_only_data_folder(small_disk, postgres):
    with clients(small_disk / "data", postgres.new_database()) as (api, pages):
        record = save(api).json()["id"]
        subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
        for refused in upload(api), api.get(f"/api/v1/records/{record}/report.pdf"):
            assert refused.status_code == 503 and "read-only" in refused.json()["message"]
        assert pages.get(f"/records/{record}").status_code == 200


def test_a_full_spool(small_disk, monkeypatch):
    with clients(small_disk / "data") as (api, _), filled(small_disk):
        monkeypatch.setattr(tempfile, "tempdir", str(small_disk))
        refused = api.post("/api/v1/cases", files={"files": ("RD.dcm", bytes(2_000_000))})
    assert (refused.status_code, refused.json()["message"]) == (503, FULL)
