"""Files kept by the hash of their content, in a folder that several processes can share."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from app.formats.whole_files import replacing


@contextmanager
def writing(target: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all and, if `durable`, is on the disk when this ends."""
    with replacing(target, flush=durable) as file:
        yield file
    if durable:
        sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


class FileStore:
    """Put a file here before committing the row that names it, so that no row ever lacks its file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, sha256: str) -> Path:
        return self.folder / sha256[:2] / sha256

    def put(self, data: bytes) -> str:
        sha256 = hashlib.sha256(data).hexdigest()
        path = self.path(sha256)
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            sync_folder(self.folder)
        try:
            os.utime(path)  # it is wanted again, so a sweep of old unnamed files must leave it
        except FileNotFoundError:
            with writing(path) as file:
                file.write(data)
        return sha256

    def read(self, sha256: str) -> bytes:
        return self.path(sha256).read_bytes()
