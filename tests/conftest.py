import os

import pytest
from hypothesis import settings

from tests.support.environment import SHARED_DATA, require

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The tests already run on every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public files from real planning systems."""
    require(SHARED_DATA.is_dir(), "the public test data (set FOREDOSE_TEST_DATA)")
    return SHARED_DATA
