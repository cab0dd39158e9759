"""Making a backup: a zip of a SQLite database, whichever engine it came from, and the files that it names."""

import json
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

from sqlalchemy import URL, Connection, NullPool, create_engine

from app.clinic.clinic import Clinic
from app.clinic.storage.files import writing
from app.clinic.storage.integrity import Gap, file_gaps
from app.clinic.storage.leftovers import clear_old_pages
from app.clinic.storage.migrate import changing_schema, revision_of, upgrade
from app.clinic.storage.presence import present
from app.clinic.storage.schema import now
from app.clinic.storage.stored_files import named_files
from app.clinic.storage.table_copy import copy_rows, tables_of
from app.errors import ConflictError
from app.formats.sources import ZIP_FAULTS

DATABASE = "foredose.sqlite"
LEFT_OUT = "left-out.json"  # only in an incomplete backup: {"files": hashes, "tables": names}
_LAST_BACKUP = "last-backup"  # a file in the data folder, since a backup never writes to the database


@dataclass(frozen=True)
class Backup:
    """What a backup holds, and what it had to leave out."""

    files: int
    gaps: Sequence[Gap]
    unreadable_tables: Sequence[str]
    earlier: Path | None = None  # where the backup that it was to overwrite has been kept


@contextmanager
def scratch_path(clinic: Clinic) -> Iterator[Path]:
    """A place in the data folder for a copy of the database, which is removed afterwards."""
    with tempfile.TemporaryDirectory(dir=clinic.folder("incoming")) as folder:
        yield Path(folder) / DATABASE


@contextmanager
def scratch_database(path: Path) -> Iterator[Connection]:
    """One transaction on the SQLite database at `path`."""
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(
        url, poolclass=NullPool, hide_parameters=True, connect_args={"isolation_level": None}
    )
    with changing_schema(engine) as connection:
        yield connection


@contextmanager
def _snapshot(clinic: Clinic) -> Iterator[Connection]:
    """A connection that sees the database as it is now, while others go on writing."""
    with clinic.engine.connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def back_up(clinic: Clinic, target: Path) -> Backup:
    """Save all that can be read. It migrates nothing, so it can be run before an upgrade."""
    began = now()
    with present(clinic, "backup"):
        made = write_backup(clinic, target)
        if not (made.gaps or made.unreadable_tables):
            with writing(clinic.settings.data_dir / _LAST_BACKUP) as mark:
                mark.write(began.isoformat().encode())
    clear_old_pages(clinic)  # of any patient who was erased meanwhile
    return made


def last_backup_at(clinic: Clinic) -> datetime | None:
    """When the last complete backup of this data folder began."""
    try:
        return datetime.fromisoformat((clinic.settings.data_dir / _LAST_BACKUP).read_text())
    except (FileNotFoundError, ValueError):
        return None


def write_backup(clinic: Clinic, target: Path) -> Backup:
    """Write the zip, for a caller that is already present as a backup or a restore."""
    with scratch_path(clinic) as copy:
        with _snapshot(clinic) as source, scratch_database(copy) as scratch:
            revision = revision_of(source)
            if revision is None:
                remedy = "Check FOREDOSE_DATA_DIR and FOREDOSE_DATABASE_URL."
                raise ConflictError("The database is empty, so there is nothing to back up.", remedy)
            upgrade(scratch, revision)
            unreadable = copy_rows(source, scratch)
        with scratch_database(copy) as scratch:
            hashes = named_files(scratch, tables_of(scratch))
        with writing(target) as file, zip_writer(file) as archive:
            archive.write(copy, DATABASE)
            lacking = {sha256 for sha256 in sorted(hashes) if not _pack(clinic, archive, sha256)}
            if lacking or unreadable:
                archive.writestr(LEFT_OUT, json.dumps({"files": sorted(lacking), "tables": unreadable}))
            earlier = _keep_if_better(target, lacking, bool(unreadable))
        with scratch_database(copy) as scratch:
            return Backup(len(hashes - lacking), file_gaps(clinic, scratch, lacking), unreadable, earlier)


def zip_writer(file: IO[bytes]) -> zipfile.ZipFile:
    return zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False)


def _pack(clinic: Clinic, archive: zipfile.ZipFile, sha256: str) -> bool:
    """Add a stored file to the zip. False if it isn't intact."""
    if clinic.files.fault(sha256):
        return False
    try:
        archive.write(clinic.files.path(sha256), f"files/{sha256}")
    except FileNotFoundError:  # its patient has just been erased
        return False
    return True


def _keep_if_better(earlier: Path, lacking: Collection[str], lacks_tables: bool) -> Path | None:
    """Rename a backup that is about to be overwritten, if it may hold the only copy of what is damaged."""
    with suppress(FileNotFoundError, *ZIP_FAULTS):
        with zipfile.ZipFile(earlier) as archive:
            held = {name.removeprefix("files/") for name in archive.namelist()}
        if held.intersection(lacking) or (lacks_tables and LEFT_OUT not in held):
            return earlier.rename(earlier.with_stem(f"{earlier.stem}-kept-{now():%Y%m%dT%H%M%S}"))
    return None
