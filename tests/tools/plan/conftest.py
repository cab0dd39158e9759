import pytest

from app.tools.plan.simulate import DEMO


@pytest.fixture(scope="session")
def plan_samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan-samples")
    DEMO.samples(folder)
    return folder
