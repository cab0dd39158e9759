"""Folders and zips, opened down to their files. Nothing is ever written to disk."""

import os
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from app.errors import InputError, LimitError
from app.formats import limits
from app.formats.dicom.files import HEAD_BYTES
from app.formats.sources import Source

_UNSAFE_PATH = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")
# What operating systems leave beside files. `._RS.dcm` is macOS's note about RS.dcm.
_LITTER = re.compile(r"(^|/)(\._[^/]*|~\$[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini|__MACOSX/.*)$")
_ENCRYPTED = 0x1


@dataclass(frozen=True)
class Found:
    """A file with its first bytes. `error` is why the file, folder or zip couldn't be opened."""

    source: Source
    head: bytes = b""
    error: InputError | None = None


@dataclass
class _Unpacked:
    """What one zip and the zips inside it add up to."""

    packed_bytes: int
    members: int = 0
    size: int = 0


class _Counting:
    """Counts the entries of a zip's directory as it is read, before zipfile builds an object for each."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, size: int = -1) -> bytes:
        limits.ZIP_DIRECTORY_BYTES.check(size, self._name)
        data = self._stream.read(size)
        limits.ZIP_MEMBERS.check(data.count(b"PK\x01\x02"), self._name)
        return data


def unpack(given: Path | Source) -> Iterator[Found]:
    if isinstance(given, Source):
        yield from _file(given)
    elif given.is_dir():
        yield from _folder(given)
    elif given.is_file():
        yield from _file(Source.from_path(given, given.as_posix()))
    else:
        error = InputError("There is no such file or folder.", "Check the path.", file=str(given))
        yield Found(Source(str(given)), error=error)


def is_zip(head: bytes) -> bool:
    return head[:4] in (b"PK\x03\x04", b"PK\x05\x06")


def _entries(source: Source) -> list[zipfile.ZipInfo]:
    with source.open() as stream, zipfile.ZipFile(_Counting(stream, source.name)) as archive:
        return archive.infolist()


def _folder(top: Path) -> Iterator[Found]:
    closed: list[OSError] = []
    seen = set()
    for folder, folders, names in os.walk(top, onerror=closed.append, followlinks=True):
        # A link can lead back to a folder above it.
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        for path in (Path(folder, name) for name in sorted(names)):
            if path.is_file() or not path.exists():
                yield from _file(Source.from_path(path, path.as_posix()))
    for fault in closed:
        error = InputError("The folder can't be opened.", "Check its permissions.", file=fault.filename)
        yield Found(Source(fault.filename), error=error)


def _file(
    source: Source, reader: Source | None = None, depth: int = 0, total: _Unpacked | None = None
) -> Iterator[Found]:
    """`reader` is a quicker way to the same bytes, which isn't kept."""
    if _LITTER.search(source.name):
        return
    reader, head = reader or source, b""
    try:
        head = reader.head(HEAD_BYTES)
        # A workbook is a zip too.
        if is_zip(head) and not source.name.lower().endswith((".xlsx", ".xlsm", ".ods", ".docx", ".pptx")):
            yield from _zip(source, reader, depth + 1, total or _Unpacked(source.size))
        else:
            yield Found(source, head)
    except InputError as error:
        if depth and isinstance(error, LimitError):
            raise
        yield Found(source, head, error)


def _zip(source: Source, reader: Source, depth: int, total: _Unpacked) -> Iterator[Found]:
    limits.ZIP_DEPTH.check(depth, source.name)
    if reader.member:
        reader = Source.from_bytes(source.name, reader.read())
    entries = [entry for entry in _entries(reader) if not entry.filename.endswith("/")]
    _check_entries(source.name, entries, total)
    for entry in sorted(entries, key=lambda entry: entry.filename):
        inner = "".join(c if c.isprintable() else "?" for c in entry.filename.replace("\\", "/"))
        member = Source(f"{source.name}/{inner}", member=(source, entry))
        yield from _file(member, replace(member, member=(reader, entry)), depth, total)


def _check_entries(name: str, entries: list[zipfile.ZipInfo], total: _Unpacked) -> None:
    """Refuse unsafe or oversized entries. Declared sizes hold, since no member is read past its own."""
    total.members += len(entries)
    total.size += sum(entry.file_size for entry in entries)
    limits.ZIP_MEMBERS.check(total.members, name)
    limits.ZIP_BYTES.check(total.size, name)
    if total.size > limits.ZIP_RATIO_FROM_BYTES:
        limits.ZIP_RATIO.check(total.size // total.packed_bytes, name)
    again = "Pack the files again, as an ordinary zip."
    for entry in entries:
        if _UNSAFE_PATH.search(entry.filename):
            cause = f"The zip holds an unsafe path, which leads outside it: {entry.filename[:100]!r}."
            raise InputError(cause, again, file=name)
        if entry.flag_bits & _ENCRYPTED:
            raise InputError("The zip is protected by a password.", "Pack it again without one.", file=name)
        # zipfile bounds what it inflates at a time, but not what it gets from bzip2 or LZMA.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("The zip uses a compression method other than Deflate.", again, file=name)
