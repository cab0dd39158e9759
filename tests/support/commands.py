"""Running the command as a user would, but in this process."""

import contextlib
import gc
import io
import json
from dataclasses import dataclass

from app.cli.main import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def foredose(*words):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code or 0
        finally:
            gc.unfreeze()  # or the tests' own garbage would stay
    return Ran(code, out.getvalue(), err.getvalue())
