"""A backup is a zip of a SQLite database, whichever engine it came from, and the files that it names."""

import hashlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, NullPool, create_engine, delete, exists, select
from sqlalchemy.exc import DatabaseError

from app.clinic.accounts.orm import Credential
from app.clinic.accounts.roles import COMMAND_LINE
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.storage.files import writing
from app.clinic.storage.migrate import changing_schema, revision_of, upgrade
from app.clinic.storage.schema import now
from app.clinic.storage.stored_files import named_files
from app.clinic.storage.table_copy import copy_rows, tables_of
from app.clinic.storage.tables import METADATA
from app.errors import ConflictError, InputError
from app.formats.sources import ZIP_FAULTS

_DATABASE = "foredose.sqlite"
_SIGNS_OF_USE = ("users", "records", "cases", "cohorts", "policy_versions")


@contextmanager
def _scratch_database(path: Path) -> Iterator[Connection]:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(
        url, poolclass=NullPool, hide_parameters=True, connect_args={"isolation_level": None}
    )
    with changing_schema(engine) as connection:
        yield connection


@contextmanager
def _snapshot(clinic: Clinic) -> Iterator[Connection]:
    """Sees the database as it is now, while others go on writing."""
    with clinic.engine.connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def back_up(clinic: Clinic, target: Path) -> int:
    """Returns how many files it holds. It changes nothing, so it can be run before an upgrade."""
    with tempfile.TemporaryDirectory(dir=clinic.folder("incoming")) as folder:
        copy = Path(folder) / _DATABASE
        with _snapshot(clinic) as source, _scratch_database(copy) as scratch:
            revision = revision_of(source)
            if revision is None:
                remedy = "Check FOREDOSE_DATA_DIR and FOREDOSE_DATABASE_URL."
                raise ConflictError("The database is empty, so there is nothing to back up.", remedy)
            upgrade(scratch, revision)
            tables = tables_of(scratch)
            copy_rows(source, scratch, set(tables.tables))
            hashes = sorted(named_files(scratch, tables))
        with (
            writing(target) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.write(copy, _DATABASE)
            for sha256 in hashes:
                archive.writestr(f"files/{sha256}", _intact(clinic, sha256))
    return len(hashes)


def _intact(clinic: Clinic, sha256: str) -> bytes:
    data = clinic.files.read(sha256) if clinic.files.path(sha256).exists() else None
    if data is None or hashlib.sha256(data).hexdigest() != sha256:
        remedy = (
            "If a patient was erased meanwhile, run it again. Otherwise take this file from an older backup."
        )
        raise ConflictError(
            "A stored file is missing or damaged.", remedy, file=str(clinic.files.path(sha256))
        )
    return data


def restore(clinic: Clinic, source: Path, *, replace: bool = False) -> Path | None:
    """All or nothing. What it replaces is backed up first, and that backup is returned."""
    with _snapshot(clinic) as connection:
        tables = tables_of(connection).tables
        in_use = any(
            connection.scalar(select(exists(tables[name]))) for name in _SIGNS_OF_USE if name in tables
        )
    if in_use and not replace:
        raise ConflictError(
            "This installation already holds data.", "Restore into an empty one, or give --replace."
        )
    with tempfile.TemporaryDirectory(dir=clinic.folder("incoming")) as folder:
        copy = Path(folder) / _DATABASE
        _unpack(clinic, source, copy)
        replaced = (
            clinic.folder("backups") / f"before-restore-{now():%Y%m%dT%H%M%S%f}.zip" if in_use else None
        )
        if replaced:
            back_up(clinic, replaced)
        with _scratch_database(copy) as scratch, changing_schema(clinic.engine) as target:
            _drop_everything(target)
            upgrade(target)
            copy_rows(scratch, target, set(METADATA.tables))
            target.execute(delete(Credential).where(Credential.kind != "token"))
            audit.log(target, COMMAND_LINE, "database.restore", replaced=bool(replaced))
    return replaced


def _unpack(clinic: Clinic, source: Path, copy: Path) -> None:
    """The database, brought up to this release, and its files. It touches nothing that is in use."""
    damaged = InputError("This is not a whole Foredose backup.", "Use another copy of it.", file=source.name)
    try:
        with zipfile.ZipFile(source) as archive:
            with archive.open(_DATABASE) as packed, copy.open("wb") as file:
                shutil.copyfileobj(packed, file)
            with _scratch_database(copy) as scratch:
                if revision_of(scratch) is None:
                    raise damaged
                upgrade(scratch)
                hashes = named_files(scratch)
            for sha256 in hashes:
                if clinic.files.put(archive.read(f"files/{sha256}")) != sha256:
                    raise damaged
    except (*ZIP_FAULTS, KeyError, DatabaseError):
        raise damaged from None


def _drop_everything(connection: Connection) -> None:
    """The job queue's own tables too: they would take restored work for work that is done."""
    present = MetaData()
    if connection.dialect.name == "postgresql":
        present.reflect(connection, only=lambda name, _: name in (*METADATA.tables, "alembic_version"))
        present.drop_all(connection)
        connection.exec_driver_sql(
            "DROP FUNCTION IF EXISTS refuse_change; DROP SCHEMA IF EXISTS dbos CASCADE"
        )
    else:
        present.reflect(connection)
        present.drop_all(connection)
