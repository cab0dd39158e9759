import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import func, select, text
from sqlalchemy.exc import IntegrityError

from app.clinic.accounts.roles import SYSTEM
from app.clinic.audit import audit
from app.clinic.audit.orm import AuditEntry
from app.clinic.cases import cases
from app.clinic.clinic import Clinic
from app.clinic.settings import Settings, read_settings
from app.clinic.startup import open_clinic
from app.clinic.storage.migrate import changing_schema, upgrade
from app.clinic.storage.schema import now
from app.clinic.storage.tables import METADATA
from app.errors import ConflictError, InputError, UnavailableError
from tests.support.pelvis import pelvis_file
from tests.support.processes import run_foredose


@pytest.mark.both_engines
@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_build_the_declared_tables(clinic):
    with clinic.engine.connect() as connection:
        differences = compare_metadata(MigrationContext.configure(connection), METADATA)
    # Alembic can't compare the order of an index's columns on SQLite.
    assert [each for each in differences if "ix_patient_index_search" not in repr(each)] == []


@pytest.mark.both_engines
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit_log SET action = 'x'",
        "DELETE FROM audit_log",
        "UPDATE model_versions SET sha256 = 'x'",
        "DELETE FROM model_activations",
    ],
)
def test_the_database_refuses_to_rewrite_history(clinic, statement):
    with pytest.raises(IntegrityError, match="append-only"), clinic.transaction() as session:
        session.execute(text(statement))


@pytest.mark.both_engines
def test_a_failed_use_case_leaves_no_audit_entry(clinic):
    with pytest.raises(ZeroDivisionError), clinic.transaction() as session:
        audit.log(session, SYSTEM, "test.half_done")
        raise ZeroDivisionError
    with clinic.reading() as session:
        assert session.scalar(select(func.count()).where(AuditEntry.action == "test.half_done")) == 0


@pytest.mark.both_engines
def test_processes_that_start_together_set_the_database_up_once(tmp_path, database_url):
    def add(name):
        place = {"FOREDOSE_DATA_DIR": str(tmp_path), "FOREDOSE_DATABASE_URL": database_url}
        return run_foredose("users", "add", name, "--role", "planner", input="a long password\n", **place)

    with ThreadPoolExecutor(3) as pool:
        assert [(ran.returncode, ran.stderr[:5]) for ran in pool.map(add, "abc")] == [(0, "Added")] * 3
    with closing(Clinic(Settings(data_dir=tmp_path, database_url=database_url), {})) as clinic:
        with clinic.reading() as session:
            installed = session.scalars(text("SELECT tool FROM model_versions ORDER BY tool")).all()
        assert installed == ["seeds", "spacer"]


@pytest.mark.both_engines
def test_a_newer_database_is_refused(clinic):
    with clinic.transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(ConflictError, match="newer release"):
        open_clinic(clinic.settings, {})


def test_sqlite_is_copied_before_an_upgrade(tmp_path):
    with closing(Clinic(Settings(data_dir=tmp_path, database_url=""), {})) as old:
        with changing_schema(old.engine) as connection:
            upgrade(connection, "0001")
        with old.transaction() as session:
            audit.log(session, SYSTEM, "test.before_upgrade")
    open_clinic(old.settings, {}).close()
    open_clinic(old.settings, {}).close()
    (copy,) = (tmp_path / "backups").glob("*.sqlite")
    with closing(sqlite3.connect(copy)) as kept:
        assert kept.execute("SELECT * FROM alembic_version, (SELECT action FROM audit_log)").fetchall() == [
            ("0001", "test.before_upgrade")
        ]


def test_the_data_folder_is_private(tmp_path):
    tmp_path.chmod(0o755)
    open_clinic(Settings(data_dir=tmp_path, database_url=""), {}).close()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


@pytest.mark.parametrize("demo", [True, False])
def test_the_demo_and_a_clinic_never_share_a_folder(tmp_path, demo):
    settings = Settings(data_dir=tmp_path / "data", database_url="")
    open_clinic(settings, {}, demo=demo).close()
    with pytest.raises(ConflictError):
        open_clinic(settings, {}, demo=not demo)


def test_a_wrong_password_for_the_database_is_named_and_not_repeated(tmp_path, postgres):
    url = postgres.url("postgres").replace(postgres.password, "hunter2")
    with pytest.raises(UnavailableError, match="password authentication failed") as raised:
        open_clinic(Settings(data_dir=tmp_path, database_url=url), {})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "value"), [("IDLE_MINUTES", "soon"), ("PUBLIC_URL", "example"), ("DATABASE_URL", "mysql://x/y")]
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"FOREDOSE_{name}", value)
    with pytest.raises(InputError, match=f"FOREDOSE_{name}"):
        _ = read_settings().database


@pytest.mark.parametrize("mount_point_stays", [True, False])
def test_a_database_without_its_data_folder_is_refused(tmp_path, postgres, mount_point_stays):
    settings = Settings(data_dir=tmp_path / "share", database_url=postgres.new_database())
    open_clinic(settings, {}).close()
    settings.data_dir.rename(tmp_path / "unmounted")
    if mount_point_stays:
        settings.data_dir.mkdir()
    for _ in range(2):
        with pytest.raises(UnavailableError, match="data folder is absent"):
            open_clinic(settings, {})
    (tmp_path / "unmounted").rename(settings.data_dir)
    open_clinic(settings, {}).close()


def test_files_without_their_database_are_refused(clinic):
    clinic.files.put(b"a patient's file")
    clinic.close()
    (clinic.settings.data_dir / "foredose.sqlite").unlink()
    with pytest.raises(UnavailableError, match="database is empty or absent"):
        open_clinic(clinic.settings, {})


@pytest.mark.both_engines
def test_cases_keep_their_order_when_the_clock_is_put_back(clinic, api, monkeypatch):
    def upload(patient_id):
        return api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file(patient_id))})

    monkeypatch.setattr(cases, "now", lambda: now() + timedelta(days=400))
    upload("first")
    monkeypatch.undo()
    upload("second")
    with clinic.reading() as session:
        second, first = cases.newest(session, 5)
    assert (first.patient_id, second.patient_id) == ("first", "second")
    assert first.files[0].arrival < second.files[0].arrival
