"""The command, as a process of its own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

COMMAND = (sys.executable, "-m", "app.cli")


def run_foredose(*words, input=None, **variables):
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, input=input, env=os.environ | variables, capture_output=True, text=True)


@contextmanager
def started(*words, command=COMMAND, cwd=None, **variables):
    """A server on a free port. It has the `url` that it printed; its other lines are in `stdout`."""
    whole = [*command, *map(str, words), "--port", "0"]
    with subprocess.Popen(
        whole, cwd=cwd, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            server.url = re.search(r"\w+://[\w.:]+", server.stdout.readline())[0]
            yield server
        finally:
            server.terminate()
