"""Uploaded files: streamed into the data folder as they arrive, and handed to the readers as sources."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import Request
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.clinic.turns import take_turn
from app.errors import InputError
from app.formats.sources import Source
from app.toolkit.contract.inputs import problems_of

MAX_FORM_FILES = 20_000
FORM_LIMITS = {"max_fields": 5000, "max_part_size": 8 * 2**20}


class _SpooledFile(UploadFile):
    """An upload that is neither in memory nor held open, since thousands can come in one request."""

    def __init__(self, path: Path, filename: str | None) -> None:
        super().__init__(io.BytesIO(), filename=filename)
        self.path = path
        path.touch()

    async def write(self, data: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(data)


class _Spooler(MultiPartParser):
    def __init__(self, request: Request, folder: Path) -> None:
        super().__init__(request.headers, request.stream(), max_files=MAX_FORM_FILES, **FORM_LIMITS)
        self._folder = folder

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        if upload := self._current_part.file:
            # The sender's name for it never reaches the disk.
            self._current_part.file = _SpooledFile(self._folder / str(len(self.items)), upload.filename)


async def spool(request: Request, folder: Path) -> FormData:
    """Read a multipart form, with its files written into `folder`."""
    try:
        return await _Spooler(request, folder).parse()
    except MultiPartException as error:
        raise InputError(
            f"The upload can't be read. {error.message}", "Send it again, or as a zip."
        ) from None


@contextmanager
def uploaded(parts: Iterable[object], field: str = "files") -> Iterator[list[Source]]:
    """The files among a form's `parts`. Errors inside the block point at `field`."""
    sources = [
        Source.from_path(part.path, _shown_name(part.filename))
        for part in parts
        if isinstance(part, _SpooledFile) and part.filename
    ]
    if not sources:
        raise InputError("No file was chosen.", "Choose one, or drop it on the box.", field=field)
    take_turn()
    try:
        yield sources
    except InputError as error:
        for problem in problems_of(error):
            problem.field = problem.field or field
        raise


def _shown_name(filename: str) -> str:
    name = filename.replace("\\", "/").rpartition("/")[2]
    return "".join(filter(str.isprintable, name))[-200:] or "file"
