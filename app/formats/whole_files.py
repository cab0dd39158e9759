"""Writing a file so that nobody ever sees a part of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO


@contextmanager
def replacing(target: Path, *, flush: bool = True, private: bool = True) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `target` once it is whole and, with `flush`, on the disk.

    A `private` file is its owner's alone. Any other gets the usual permissions, for others to import.
    """
    temporary = target.with_name(f".part-{secrets.token_hex(8)}")
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
            yield file
            if flush:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
