"""Writing a file so that nobody ever sees a part of it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(target: Path, *, flush: bool = True) -> Iterator[IO[bytes]]:
    """The file takes the place of `target` once it is whole and, with `flush`, its bytes are on the disk."""
    handle, temporary = tempfile.mkstemp(dir=target.parent, prefix=".part-")
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            if flush:
                file.flush()
                os.fsync(handle)
        Path(temporary).replace(target)
    finally:
        Path(temporary).unlink(missing_ok=True)
