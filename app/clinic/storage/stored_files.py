"""Which files of the store the database names, and removing those that it doesn't."""

import time
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, MetaData, select
from sqlalchemy.orm import Session

from app.clinic.clinic import Clinic
from app.clinic.storage.database import lock
from app.clinic.storage.tables import METADATA
from app.errors import ConflictError

# A file is put in the store before the row that names it, and a large cohort's can wait this long for theirs.
_GRACE_SECONDS = 6 * 3600


def named_files(connection: Connection, metadata: MetaData = METADATA) -> set[str]:
    """The hashes of the files that rows name: exports, and every `sha256` column but a model's."""
    hashes: set[str] = set()
    for table in metadata.tables.values():
        if "sha256" in table.c and table.name != "model_versions":
            hashes.update(connection.scalars(select(table.c.sha256)))
    for exports in connection.scalars(select(metadata.tables["records"].c.basis["exports"])):
        hashes.update(exports.values())
    return hashes


def require_files(clinic: Clinic, session: Session, hashes: Iterable[str]) -> None:
    """Refuse to name files that an erasure has just removed, and keep it from removing them now."""
    lock(session, "files", shared=True)
    if not all(clinic.files.path(sha256).exists() for sha256 in hashes):
        raise ConflictError(
            "This patient's data was erased a moment ago.", "Send the files again if need be."
        )


def remove_unnamed(clinic: Clinic, session: Session, released: Collection[str]) -> None:
    """Remove the files just `released` that no row names, and any that an interrupted upload left."""
    lock(session, "files")
    session.flush()
    named = named_files(session.connection())
    for path in clinic.files.folder.glob("*/*"):
        if path.name not in named:
            try:
                if path.name in released or time.time() - path.stat().st_mtime > _GRACE_SECONDS:
                    path.unlink()
            except FileNotFoundError:
                continue  # a part file, which has just been renamed
