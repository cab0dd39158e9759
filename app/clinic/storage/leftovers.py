"""Copies of patients' data that lie outside the database's rows, and that an erasure must also remove."""

import json
import os
import shutil
import threading
import time
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from sqlalchemy.exc import SQLAlchemyError

from app.clinic.clinic import Clinic
from app.clinic.storage import presence
from app.clinic.storage.database import lock
from app.clinic.storage.stored_files import named_files
from app.formats.sources import ZIP_FAULTS

_CHUNK_BYTES = 2**22
_RETRY_S = 0.5
# A shorter text is found by chance in any file, and so in another patient's upload that is under way.
_DISTINCT_LENGTH = 5


def safety_copies(clinic: Clinic, texts: Collection[str]) -> list[Path]:
    """The copies, made before an upgrade or a restore, in which any of `texts` occurs."""
    return [path for path in sorted(clinic.folder("backups").glob("before-*")) if _holds(path, texts)]


def erase_leftovers(clinic: Clinic, texts: Collection[str]) -> bool:
    """Remove what an erased patient has left in the data folder. Call it after the erasure's commit.

    `texts` are the patient's IDs as stored. False means that a backup is still reading: the rest is then
    removed as soon as it ends.
    """
    for path in safety_copies(clinic, texts):
        path.unlink(missing_ok=True)
    distinct = [text for text in texts if len(text) >= _DISTINCT_LENGTH]
    _remove_orphans(clinic, distinct)
    for folder, _, names in os.walk(clinic.folder("incoming")):  # uploads that a killed server left
        for path in (Path(folder, name) for name in names if not name.startswith("foredose.sqlite")):
            if _holds(path, distinct):
                path.unlink(missing_ok=True)
    for _attempt in range(4):
        if clear_old_pages(clinic):
            return True
        time.sleep(_RETRY_S)
    threading.Thread(target=keep_clearing, args=(clinic,), daemon=True).start()
    return False


def clear_old_pages(clinic: Clinic) -> bool:
    """Remove interrupted backups' database copies, and empty SQLite's log. False if a reader prevents it."""
    folder = clinic.settings.data_dir
    # Listed first, so that a backup which starts meanwhile keeps its own.
    copies = [copy.parent for copy in folder.glob("incoming/*/foredose.sqlite")]
    parts = [*folder.glob(".part-*"), *folder.glob("backups/.part-*")]
    if presence.running(clinic, "backup") or presence.running(clinic, "restore"):
        return False
    for copy in copies:
        shutil.rmtree(copy, ignore_errors=True)
    for part in parts:
        part.unlink(missing_ok=True)
    if clinic.engine.dialect.name != "sqlite":
        return True
    with clinic.engine.connect() as connection:
        connection.detach()
        connection.exec_driver_sql("PRAGMA busy_timeout=250")  # every writer waits while this does
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def keep_clearing(clinic: Clinic) -> None:
    """Wait until the old pages can be cleared, and clear them."""
    with suppress(OSError, SQLAlchemyError):  # the next start or backup clears them too
        while not clear_old_pages(clinic):
            time.sleep(_RETRY_S)


def _remove_orphans(clinic: Clinic, texts: Collection[str]) -> None:
    """Remove the stored files that no row names and that hold any of `texts`, however new they are."""
    with clinic.transaction() as session:
        lock(session, "files")
        named = named_files(session.connection())
        for path in clinic.files.folder.glob("*/*"):
            if path.name not in named and _holds(path, texts):
                path.unlink(missing_ok=True)


def _holds(path: Path, texts: Collection[str]) -> bool:
    """Whether any of `texts` occurs in a file, or in a zip's members, in any ASCII letter case."""
    forms = {form.encode().lower() for text in texts if text for form in (text, json.dumps(text)[1:-1])}
    if not forms:
        return False
    try:
        if not zipfile.is_zipfile(path):
            with path.open("rb") as file:
                return _occurs(file, forms)
        with zipfile.ZipFile(path) as archive:
            return any(_occurs(archive.open(member), forms) for member in archive.infolist())
    except FileNotFoundError:
        return False
    except (*ZIP_FAULTS, RuntimeError):  # damaged, or encrypted
        return True  # it can't be shown not to


def _occurs(stream: IO[bytes], forms: Collection[bytes]) -> bool:
    overlap, window = max(map(len, forms)), b""
    while chunk := stream.read(_CHUNK_BYTES):
        window = window[-overlap:] + chunk.lower()
        if any(form in window for form in forms):
            return True
    return False
