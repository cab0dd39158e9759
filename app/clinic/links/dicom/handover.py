"""Passing the objects of a C-MOVE from the receiver's process to the one that asked, in the data folder."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.clinic.clinic import Clinic
from app.clinic.storage.schema import digest

_ABANDONED_AFTER_S = 600  # longer than any time-out


@contextmanager
def awaiting(clinic: Clinic, sop_instance_uid: str) -> Iterator[Path]:
    """An empty file, which the receiver fills when the object arrives."""
    with tempfile.TemporaryDirectory(dir=clinic.folder("incoming"), ignore_cleanup_errors=True) as folder:
        path = Path(folder, digest(sop_instance_uid))
        path.touch()
        yield path


def hand_over(clinic: Clinic, sop_instance_uid: str, data: bytes) -> bool:
    """Give an object to those who await it, and say whether anyone does."""
    is_awaited = False
    for path in clinic.folder("incoming").glob(f"*/{digest(sop_instance_uid)}"):
        with suppress(FileNotFoundError):  # they have just given up
            if time.time() - path.stat().st_mtime < _ABANDONED_AFTER_S:
                # Whole or not at all, since two users can ask for one object at once.
                with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as part:
                    part.write(data)
                Path(part.name).replace(path)
                is_awaited = True
    return is_awaited
