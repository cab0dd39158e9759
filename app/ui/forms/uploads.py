"""Uploaded files, as sources for the readers."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.datastructures import UploadFile

from app.clinic.clinic import Clinic
from app.errors import InputError
from app.formats.sources import Source
from app.toolkit.contract.inputs import problems_of


@contextmanager
def uploaded(clinic: Clinic, parts: Iterable[object], field: str = "files") -> Iterator[list[Source]]:
    """The files among a form's `parts`. They last until the block ends, and its errors point at `field`."""
    with tempfile.TemporaryDirectory(dir=clinic.folder("incoming")) as folder:
        sources = []
        for number, part in enumerate(parts):
            if isinstance(part, UploadFile) and part.filename:
                path = Path(folder) / str(number)  # the sender's name for it never reaches the disk
                with path.open("wb") as file:
                    shutil.copyfileobj(part.file, file)
                name = "".join(filter(str.isprintable, part.filename.replace("\\", "/").rpartition("/")[2]))
                sources.append(Source.from_path(path, name[-200:] or "file"))
        if not sources:
            raise InputError("No file was chosen.", "Choose one, or drop it on the box.", field=field)
        try:
            yield sources
        except InputError as error:
            for problem in problems_of(error):
                problem.field = problem.field or field
            raise
