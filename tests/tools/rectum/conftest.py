import numpy as np
import pytest

from app.dosimetry.geometry.structure import Structure
from app.formats.cases.intake import find_cases
from app.formats.sources import Source
from app.toolkit.contract.analysis import Context
from app.toolkit.models.training import train
from app.tools.rectum.method import forecast
from app.tools.rectum.method.correspondence import to_tube
from app.tools.rectum.model import CHECK_INPUTS, KIND, parameters_of
from app.tools.rectum.paper import Population
from app.tools.rectum.schemas import (
    POINTS,
    RINGS,
    Distances,
    EstimateInputs,
    ScanInputs,
    Settings,
    TrainingOptions,
)
from app.tools.rectum.simulate import patient_files
from app.tools.rectum.tool import ESTIMATE, TOOL
from app.tools.rectum.training.rows import extract


@pytest.fixture
def all_samples():
    """For a test of the intervals or the coverage volume, which need every sampled shape."""


@pytest.fixture(autouse=True)
def _few_samples(request, monkeypatch):
    """Sampling is most of an estimate's time, and the mean shape doesn't depend on it."""
    if "all_samples" not in request.fixturenames:
        monkeypatch.setattr(forecast, "DAYS_SAMPLED", 20)
        monkeypatch.setattr(forecast, "COURSES_SAMPLED", 20)


@pytest.fixture(scope="session")
def case_of():
    def read(files):
        (case,) = find_cases(Source.from_bytes(name, data) for name, data in files.items()).cases
        return case

    return read


@pytest.fixture(scope="session")
def rectum_rows(case_of):
    return [extract(case_of(patient_files(number, scans=5)), ScanInputs(), {}) for number in range(1, 21)]


@pytest.fixture(scope="session")
def rectum_model(rectum_rows):
    return train(TOOL, rectum_rows, TrainingOptions())


@pytest.fixture(scope="session")
def rectum_model_file(rectum_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("rectum") / "model.json"
    path.write_bytes(rectum_model.to_bytes())
    return path


@pytest.fixture(scope="session")
def estimated(case_of, rectum_model):
    """The answer for some files, by name."""

    def answer(files, model=rectum_model, **values):
        return ESTIMATE.evaluate(EstimateInputs(**values), Context(model, case=case_of(files)))[1]

    return answer


@pytest.fixture(scope="session")
def cylinder():
    """An upright rectum of 360-sided contours."""

    def make(radius_mm=15, planes_mm=range(0, 91, 3), centre_mm=(0, 0), name="Rectum"):
        angles = np.radians(np.arange(360))
        circle = centre_mm + radius_mm * np.column_stack([np.cos(angles), np.sin(angles)])
        contours = [np.insert(circle, 2, z_mm, axis=1) for z_mm in planes_mm]
        return Structure.from_contours(name, contours, np.arange(-30.0, 150, 3))

    return make


@pytest.fixture(scope="session")
def cylinder_model(cylinder):
    """The population's mean has a radius of 20 mm, and moves 2 mm (SD) along y from day to day."""
    tube = to_tube(cylinder(20))
    along_y = np.tile([0, 2.0, 0], RINGS * POINTS)[None]
    population = Population((tube.shape - tube.anchor_mm).ravel(), along_y, along_y[:0])
    parameters = parameters_of(population, Settings(), Distances(rms_mm=7, median_mm=7))
    return KIND.build(parameters, CHECK_INPUTS, name="Cylinders", input_ranges={"planning_cc": (40, 200)})


@pytest.fixture(scope="session")
def answer(estimated, cylinder_model):
    return lambda files, **values: estimated(files, cylinder_model, **values)
