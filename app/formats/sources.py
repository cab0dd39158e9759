"""Where bytes come from: a file, a member of a zip, or memory. Nothing is read until it is needed."""

import hashlib
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from app.errors import InputError
from app.formats import limits

# What zipfile raises for damaged data, and for features that it lacks.
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, struct.error)
_LOCAL_HEADER = struct.Struct("<26xHH")


@dataclass(frozen=True)
class Source:
    """`name` is what messages call it."""

    name: str
    path: Path | None = field(default=None, repr=False)
    data: bytes | None = field(default=None, repr=False)
    member: "tuple[Source, zipfile.ZipInfo] | None" = field(default=None, repr=False)

    @classmethod
    def from_path(cls, path: Path | str, name: str | None = None) -> "Source":
        return cls(name or Path(path).name, path=Path(path).absolute())

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "Source":
        return cls(name, data=data)

    @property
    def size(self) -> int:
        if self.member:
            return self.member[1].file_size
        with self.open() as stream:
            return stream.seek(0, io.SEEK_END)

    @cached_property
    def sha256(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[arg-type]

    def read(self, limit: limits.Limit = limits.FILE_BYTES) -> bytes:
        size = self.size
        limit.check(size, self.name)
        return self.head(size)

    def head(self, count: int) -> bytes:
        """The first `count` bytes, or all of them if there are fewer."""
        with self.open() as stream:
            return stream.read(count)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            if self.member:
                container, entry = self.member
                with container.open() as packed:
                    yield _unpacking(packed, entry)
            elif self.path:
                with self.path.open("rb") as stream:
                    yield stream
            else:
                yield io.BytesIO(self.data or b"")
        except OSError as error:
            cause = f"The file can't be read ({error.strerror or 'its data is damaged'})."
            raise InputError(cause, "Check the path and its permissions.", file=self.name) from None
        except ZIP_FAULTS:
            raise InputError("The zip is damaged or cut short.", "Pack it again.", file=self.name) from None


def _unpacking(packed: IO[bytes], entry: zipfile.ZipInfo) -> IO[bytes]:
    # ZipFile would parse the whole directory again for each member, which is quadratic over a cohort.
    packed.seek(entry.header_offset)
    packed.seek(sum(_LOCAL_HEADER.unpack(packed.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    return zipfile.ZipExtFile(packed, "r", entry)  # type: ignore[return-value]
