"""What the tests need from the machine. A test skips where it is absent, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = Path(os.environ.get("FOREDOSE_TEST_DATA", ROOT.parent / "shared" / "data"))


def require(present, what):
    if not present:
        stop = pytest.fail if os.environ.get("FOREDOSE_TEST_NO_SKIPS") else pytest.skip
        stop(f"needs {what}")


def program(name):
    path = shutil.which(name)
    require(path, f"{name} on PATH")
    return path
