"""Restoring a whole backup, or taking from one only the files that are missing or damaged."""

import json
import shutil
import zipfile
from collections.abc import Collection
from pathlib import Path

from sqlalchemy import Connection, MetaData, delete, exists, select
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from app.clinic.accounts.orm import Credential
from app.clinic.accounts.roles import COMMAND_LINE
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.storage.backup import (
    DATABASE,
    LEFT_OUT,
    scratch_database,
    scratch_path,
    write_backup,
    zip_writer,
)
from app.clinic.storage.files import writing
from app.clinic.storage.integrity import database_damage
from app.clinic.storage.leftovers import clear_old_pages
from app.clinic.storage.migrate import changing_schema, revision_of, upgrade
from app.clinic.storage.outages import code_of, is_damage
from app.clinic.storage.presence import present
from app.clinic.storage.schema import now
from app.clinic.storage.stored_files import named_files
from app.clinic.storage.table_copy import copy_rows, tables_of
from app.clinic.storage.tables import METADATA, RETIRED_TABLES
from app.errors import ConflictError, InputError
from app.formats.sources import ZIP_FAULTS, Source

_SIGNS_OF_USE = ("users", "records", "cases", "cohorts", "policy_versions")


def restore(clinic: Clinic, source: Path, *, replace: bool = False) -> Path | None:
    """Restore all of a backup or nothing. What it replaces is saved first, and that zip is returned."""
    with present(clinic, "restore"), scratch_path(clinic) as copy:
        in_use = _in_use(clinic)
        if in_use and not replace:
            remedy = (
                "Restore into an empty one, or give --replace. "
                "To mend only damaged files, run `foredose verify --mend-from FILE`."
            )
            raise ConflictError("This installation already holds data.", remedy)
        named, files = _unpack(source, copy)
        for file in files:
            clinic.files.put(file)
        replaced = _save_what_is_replaced(clinic, named) if in_use is not False else None
        with scratch_database(copy) as scratch, changing_schema(clinic.engine) as target:
            _drop_everything(target)
            upgrade(target)
            if METADATA.tables.keys() & copy_rows(scratch, target):
                raise _not_whole(source)
            with Session(target) as session:
                session.execute(delete(Credential).where(Credential.kind != "token"))
                audit.log(session, COMMAND_LINE, "database.restore", replaced=bool(replaced))
                session.flush()
        # No erasure would find these by their rows, and the saved zip holds them.
        for sha256 in _files_in(replaced).keys() - named if replaced else ():
            clinic.files.path(sha256).unlink(missing_ok=True)
    clear_old_pages(clinic)
    return replaced


def mend(clinic: Clinic, wanted: Collection[str], source: Path) -> int:
    """Repair the `wanted` files from a backup, or from a copy of one of them. Returns how many."""
    try:
        packed = _files_in(source)
    except ZIP_FAULTS:
        packed = {}
    mended = set()
    for copy in [packed[sha256] for sha256 in wanted if sha256 in packed] or [Source.from_path(source)]:
        if copy.sha256 in wanted:
            mended.add(clinic.files.put(copy))
    return len(mended)


def _files_in(backup: Path) -> dict[str, Source]:
    """A backup's stored files, by the hash that each should have."""
    with zipfile.ZipFile(backup) as archive:
        entries = [each for each in archive.infolist() if each.filename.startswith("files/")]
    whole = Source.from_path(backup)
    return {
        each.filename.removeprefix("files/"): Source(backup.name, member=(whole, each)) for each in entries
    }


def _in_use(clinic: Clinic) -> bool | None:
    """Whether the database holds a clinic's data. None if it is too damaged to tell."""
    try:
        with clinic.engine.connect() as connection:
            tables = tables_of(connection).tables
            return any(
                connection.scalar(select(exists(tables[name]))) for name in _SIGNS_OF_USE if name in tables
            )
    except DatabaseError as error:
        if is_damage(error):
            return None
        raise


def _not_whole(backup: Path) -> InputError:
    return InputError("This is not a whole Foredose backup.", "Use another copy of it.", file=backup.name)


def _unpack(source: Path, copy: Path) -> tuple[set[str], list[Source]]:
    """Unpack the database and upgrade it. Returns the hashes that it names, and their verified files."""
    try:
        with zipfile.ZipFile(source) as archive:
            left_out = json.loads(archive.read(LEFT_OUT)) if LEFT_OUT in archive.namelist() else {}
            if left_out.get("tables"):
                cause = f"This backup is of a damaged database, and lacks {', '.join(left_out['tables'])}."
                raise InputError(cause, "Restore an earlier one.", file=source.name)
            with archive.open(DATABASE) as packed, copy.open("wb") as file:
                shutil.copyfileobj(packed, file)
        with scratch_database(copy) as scratch:
            if revision_of(scratch) is None:
                raise _not_whole(source)
            upgrade(scratch)
            named = named_files(scratch)
        files, wanted = _files_in(source), named.difference(left_out.get("files", ()))
        if any(files[sha256].sha256 != sha256 for sha256 in wanted):
            raise _not_whole(source)
    except (*ZIP_FAULTS, KeyError, DatabaseError) as error:
        if code_of(error) == "SQLITE_FULL":
            raise
        raise _not_whole(source) from None
    return named, [files[sha256] for sha256 in wanted]


def _save_what_is_replaced(clinic: Clinic, restored_files: Collection[str]) -> Path:
    """Back the present data up. A damaged SQLite file is instead moved into the zip as it is."""
    target = clinic.folder("backups") / f"before-restore-{now():%Y%m%dT%H%M%S%f}.zip"
    if clinic.engine.dialect.name == "sqlite" and database_damage(clinic):
        clinic.close()
        parts = [Path(f"{clinic.engine.url.database}{suffix}") for suffix in ("", "-wal", "-shm")]
        with writing(target) as file, zip_writer(file) as archive:
            for part in filter(Path.exists, parts):
                archive.write(part, f"damaged/{part.name}")
            for path in clinic.files.folder.glob("*/[!.]*"):
                if path.name not in restored_files:
                    archive.write(path, f"files/{path.name}")
        for part in reversed(parts):
            part.unlink(missing_ok=True)
    else:
        write_backup(clinic, target)
    return target


def _drop_everything(connection: Connection) -> None:
    """Drop Foredose's tables, and the job queue's, which would take restored work for work that is done."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("DROP SCHEMA IF EXISTS dbos CASCADE")
        for name in (*METADATA.tables, *RETIRED_TABLES, "alembic_version"):
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name} CASCADE")
        connection.exec_driver_sql("DROP FUNCTION IF EXISTS refuse_change")
    else:
        found = MetaData()
        found.reflect(connection)
        found.drop_all(connection)
