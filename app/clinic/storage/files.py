"""The file store: files named by the hash of their content, verified when read and repaired when written."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from app.errors import ConflictError, InputError, UnavailableError
from app.formats.sources import Source
from app.formats.whole_files import replacing

_CHUNK_BYTES = 2**20


class DamagedFileError(ConflictError):
    """A stored file is missing, or no longer has the content that was stored."""


@contextmanager
def writing(target: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all and, if `durable`, is on the disk when this ends."""
    with replacing(target, flush=durable) as file:
        yield file
    if durable:
        sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def chunks_of(source: Source) -> Iterator[bytes]:
    """A source's bytes, a little at a time. An error in writing them is not taken for the source's."""
    with source.open() as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk


class FileStore:
    """Put a file here before committing the row that names it, so that no row ever lacks its file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, sha256: str) -> Path:
        """Where a file is kept. To read it, use `read` or `source`, which verify it."""
        return self.folder / sha256[:2] / sha256

    def put(self, content: bytes | Source) -> str:
        """Store the content, replacing a damaged copy of it, and return its hash. A source is streamed."""
        source = content if isinstance(content, Source) else Source.from_bytes("The file", content)
        path = self.path(source.sha256)
        if _fault_of(path) is None:
            os.utime(path)  # it is wanted again, so a sweep of old unnamed files must leave it
            return source.sha256
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            sync_folder(self.folder)
        with writing(path) as file:
            written = hashlib.sha256()
            for chunk in chunks_of(source):
                file.write(chunk)
                written.update(chunk)
            if written.hexdigest() != source.sha256:
                raise InputError("The file changed while it was stored.", "Send it again.", file=source.name)
        return source.sha256

    def fault(self, sha256: str) -> str | None:
        """What is wrong with a file: "missing", "unreadable" or "damaged". None if it is intact."""
        return _fault_of(self.path(sha256))

    def stamp(self, sha256: str) -> tuple[int, int] | None:
        """A value that changes whenever the file is written or removed, for a cache's key."""
        try:
            status = self.path(sha256).stat()
        except OSError:
            return None
        return status.st_ctime_ns, status.st_size

    def source(self, sha256: str, name: str) -> Source:
        """A stored file for the readers. Opening it raises DamagedFileError unless it is intact."""
        return _StoredSource(name, path=self.path(sha256))

    def read(self, sha256: str) -> bytes:
        """A stored file's content. Raises DamagedFileError unless it is intact."""
        with self.source(sha256, "").open() as stream:
            return stream.read()


@dataclass(frozen=True)
class _StoredSource(Source):
    """Verified at each opening, since a case stays in memory and reads its dose only when asked for it."""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        assert self.path is not None
        if fault := _fault_of(self.path):
            cause = f"The stored file is {fault}, so it is not used."
            again = "Upload or send the same file again, or ask" if self.name else "Ask"
            raise DamagedFileError(cause, f"{again} IT to run `foredose verify`.", file=self.name or None)
        with super().open() as stream:
            yield stream


def _fault_of(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return None if hashlib.file_digest(file, "sha256").hexdigest() == path.name else "damaged"
    except FileNotFoundError:
        if not path.parent.parent.is_dir():
            raise UnavailableError("The data folder is absent.", "Ask IT to mount it again.") from None
        return "missing"
    except OSError:
        return "unreadable"
