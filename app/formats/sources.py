"""Where bytes come from: a file, a member of a zip, or memory. Nothing is read until it is needed."""

import hashlib
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from app.errors import InputError
from app.formats import limits

# What zipfile raises for damaged data, and for features that it lacks.
ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    struct.error,
    ValueError,
    OverflowError,
)
_LOCAL_HEADER = struct.Struct("<26xHH")


@dataclass(frozen=True)
class Source:
    """The bytes of one file. `name` is what messages call it, and `arrival` is higher for a later one."""

    name: str
    path: Path | None = field(default=None, repr=False)
    data: bytes | None = field(default=None, repr=False)
    member: "tuple[Source, zipfile.ZipInfo] | None" = field(default=None, repr=False)
    arrival: int = 0  # 0 unless it is stored in a case

    @classmethod
    def from_path(cls, path: Path | str, name: str | None = None) -> "Source":
        return cls(name or Path(path).name, path=Path(path).absolute())

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "Source":
        return cls(name, data=data)

    @property
    def base_name(self) -> str:
        """The name without its folders, which may name the patient."""
        return self.name.rpartition("/")[2]

    @property
    def size(self) -> int:
        if self.member:
            return self.member[1].file_size
        with self.open() as stream:
            return stream.seek(0, io.SEEK_END)

    @cached_property
    def sha256(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]

    def read(self, limit: limits.Limit | None = None) -> bytes:
        size = self.size
        (limit or limits.FILE_BYTES).check(size, self.name)
        return self.head(size)

    def head(self, count: int) -> bytes:
        """The first `count` bytes, or all of them if there are fewer."""
        with self.open() as stream:
            return stream.read(count)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as opened:
            try:
                if self.member:
                    container, entry = self.member
                    yield _unpacking(opened.enter_context(container.open()), entry)
                else:
                    yield opened.enter_context(
                        self.path.open("rb") if self.path else io.BytesIO(self.data or b"")
                    )
            except OSError as error:
                cause = f"The file can't be read ({error.strerror or 'its data is damaged'})."
                raise InputError(cause, "Check the path and its permissions.", file=self.name) from None
            except ZIP_FAULTS:
                raise InputError(
                    "The zip is damaged or cut short.", "Pack it again.", file=self.name
                ) from None


def _unpacking(packed: IO[bytes], entry: zipfile.ZipInfo) -> IO[bytes]:
    # ZipFile would parse the whole directory again for each member, which is quadratic over a cohort.
    packed.seek(entry.header_offset)
    packed.seek(sum(_LOCAL_HEADER.unpack(packed.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    return zipfile.ZipExtFile(packed, "r", entry)  # type: ignore[return-value]
