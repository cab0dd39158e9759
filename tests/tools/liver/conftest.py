from dataclasses import replace

import numpy as np
import pytest

from app.clinic.accounts.roles import SYSTEM
from app.clinic.models import registry
from app.toolkit.commands.running import model_from
from app.toolkit.contract.demo_kit import write_files
from app.tools.liver.model import KIND
from app.tools.liver.simulate import dicom_files, write_samples
from app.tools.liver.simulated_patients import simulate_patient
from tests.support.commands import foredose


@pytest.fixture(scope="session")
def liver_cohort(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp("liver-cohort"), 19, seed=1)


@pytest.fixture(scope="session")
def liver_training(liver_cohort, tmp_path_factory):
    """The model file that the command wrote, and the report that it printed."""
    path = tmp_path_factory.mktemp("liver-model") / "model.json"
    ran = foredose("liver", "train", *liver_cohort, "--out", path, "--starts", 1, "--json")
    assert ran.code == 0, ran.err
    return path, ran.lines[0]


@pytest.fixture(scope="session")
def liver_model(liver_training):
    return model_from(KIND, liver_training[0])


@pytest.fixture
def active_model(clinic, liver_model):
    with clinic.transaction() as session:
        registry.set_active(
            session, SYSTEM, registry.add_version(clinic, session, SYSTEM, liver_model), "test"
        )
    return liver_model


@pytest.fixture(scope="session")
def new_patient():
    return replace(simulate_patient(np.random.default_rng(3), 1), prescription_gy=50)


@pytest.fixture(scope="session")
def good_plan(new_patient, tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("liver-good"), dicom_files(new_patient, "N", 0))


@pytest.fixture(scope="session")
def poor_plan(new_patient, tmp_path_factory):
    """The same patient and contours as `good_plan`."""
    return write_files(
        tmp_path_factory.mktemp("liver-poor"), dicom_files(new_patient.poorly_planned(), "N", 0)
    )
