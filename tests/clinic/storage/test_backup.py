import sqlite3
import stat
import threading
import zipfile
from contextlib import closing

import pytest
from sqlalchemy import select, text

from app.clinic.clinic import Clinic
from app.clinic.settings import Settings
from app.clinic.storage import backup
from app.clinic.storage.migrate import changing_schema, upgrade
from app.clinic.storage.restore import restore
from app.clinic.storage.tables import METADATA
from app.errors import ConflictError, InputError
from app.web.application import create_app
from tests.support.commands import foredose
from tests.support.pelvis import pelvis_file
from tests.support.web import Client


def add_patient(client, patient_id):
    [case] = client.post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file(patient_id))}).json()[
        "cases"
    ]
    return client.post("/api/v1/spacer/assessments", json={"case_id": case["id"]}).json()["id"]


def rows_of(clinic):
    with clinic.engine.connect() as connection:
        rows = {name: connection.execute(select(table)).all() for name, table in METADATA.tables.items()}
    rows["audit_log"] = [row for row in rows["audit_log"] if row.action != "database.restore"]
    return {name: sorted(map(repr, some)) for name, some in rows.items()}


@pytest.fixture(params=["sqlite", "postgresql"])
def empty(request, tmp_path, clinic):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else ""
    with closing(Clinic(Settings(data_dir=tmp_path / "other", database_url=url), clinic.tools)) as other:
        yield other


@pytest.mark.both_engines
def test_a_backup_restores_whole_into_either_engine(api, clinic, empty, tmp_path):
    path = f"/api/v1/records/{add_patient(api(), 'A')}"
    api().post(f"{path}/decision", json={"choice": "spacer", "reason": "Test"})
    report = api().get(f"{path}/report.pdf").content
    assert backup.back_up(clinic, tmp_path / "backup.zip").files == 2
    assert stat.S_IMODE((tmp_path / "backup.zip").stat().st_mode) == 0o600

    assert restore(empty, tmp_path / "backup.zip") is None
    assert rows_of(empty) == rows_of(clinic)
    restored = Client(create_app(empty), headers=api().headers)
    assert restored.get(path).json() == api().get(path).json()
    assert restored.get(f"{path}/report.pdf").content == report
    assert add_patient(restored, "B")


@pytest.mark.both_engines
def test_a_backup_is_consistent_while_records_are_saved(api, clinic, tmp_path):
    add_patient(api(), "first")
    writer = threading.Thread(target=lambda: [add_patient(api(), str(number)) for number in range(8)])
    writer.start()
    backup.back_up(clinic, tmp_path / "backup.zip")
    writer.join()
    with closing(Clinic(Settings(data_dir=tmp_path / "other", database_url=""), {})) as other:
        restore(other, tmp_path / "backup.zip")
        with other.engine.connect() as connection:
            saved = set(connection.scalars(text("SELECT id FROM records")))
            assert saved == set(
                connection.scalars(text("SELECT subject FROM audit_log WHERE action = 'record.save'"))
            )
            assert connection.execute(text("PRAGMA foreign_key_check")).all() == []


@pytest.mark.both_engines
def test_restore_replaces_only_when_asked_and_keeps_what_it_replaced(api, clinic, tmp_path):
    add_patient(api(), "A")
    backup.back_up(clinic, tmp_path / "backup.zip")
    before = rows_of(clinic)
    add_patient(api(), "B")
    after = rows_of(clinic)
    with pytest.raises(ConflictError, match="--replace"):
        restore(clinic, tmp_path / "backup.zip")
    assert rows_of(clinic) == after
    replaced = restore(clinic, tmp_path / "backup.zip", replace=True)
    assert rows_of(clinic) == before
    restore(clinic, replaced, replace=True)
    assert rows_of(clinic) == after


@pytest.mark.parametrize("damage", ["cut", "file missing", "file changed", "not a database", "table lost"])
def test_a_damaged_backup_changes_nothing(api, clinic, tmp_path, damage):
    add_patient(api(), "A")
    whole, damaged = tmp_path / "whole.zip", tmp_path / "damaged.zip"
    backup.back_up(clinic, whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(damaged, "w") as target:
        database, file = source.namelist()
        with closing(sqlite3.connect(source.extract(database, tmp_path))) as copy:
            if damage == "table lost":
                copy.execute("DROP TABLE policy_versions")
        content = (tmp_path / database).read_bytes()
        target.writestr(database, b"text" * 500 if damage == "not a database" else content)
        if damage != "file missing":
            target.writestr(file, source.read(file) + b"\0" * (damage == "file changed"))
    if damage == "cut":
        damaged.write_bytes(whole.read_bytes()[:-100])
    before = rows_of(clinic)
    with pytest.raises(InputError, match="not a whole Foredose backup"):
        restore(clinic, damaged, replace=True)
    assert rows_of(clinic) == before


def test_an_earlier_schema_is_backed_up_as_it_is_and_upgraded_on_restore(empty, tmp_path):
    with closing(Clinic(Settings(data_dir=tmp_path / "old", database_url=""), {})) as old:
        with changing_schema(old.engine) as connection:
            upgrade(connection, "0001")
            connection.execute(text("INSERT INTO structure_aliases VALUES ('Zone 7', 'Rectum')"))
        backup.back_up(old, tmp_path / "backup.zip")
        with old.engine.connect() as connection:
            assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "0001"
    restore(empty, tmp_path / "backup.zip")
    assert rows_of(empty)["structure_aliases"] == ["('Zone 7', 'Rectum')"]


def test_the_commands_overwrite_nothing_unasked(clinic, tmp_path, monkeypatch):
    monkeypatch.setenv("FOREDOSE_DATA_DIR", str(clinic.settings.data_dir))
    file = tmp_path / "backup.zip"
    assert [foredose(word, file).code for word in ("backup", "backup", "restore")] == [0, 1, 1]
    monkeypatch.setenv("FOREDOSE_DATA_DIR", str(tmp_path / "new"))
    assert "nothing to back up" in foredose("backup", file, "--overwrite").err
    assert foredose("restore", file).code == 0
    assert foredose("users", "token", "planner").out.startswith("fd_")
