import pytest

from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.toolkit.models.training import train
from app.tools.spacer.model import build, published_model
from app.tools.spacer.schemas import Limits
from app.tools.spacer.simulate import draw_cohort
from app.tools.spacer.tool import ASSESSMENT, TOOL
from app.tools.spacer.training.rows import TrainingOptions
from tests.support.spacer_r import cohort_rows


@pytest.fixture(scope="session")
def assess():
    """The answer for typed volumes (rectum, CTV, overlap), or for a `case`."""

    def answer(*volumes_cc, model=None, limits=(), case=None, **values):
        values |= dict(zip(("rectum_cc", "ctv_cc", "overlap_cc"), volumes_cc, strict=False))
        context = Context(model or published_model(), validate(Limits, dict(limits)), case)
        return ASSESSMENT.evaluate(validate(ASSESSMENT.inputs, values), context)[1]

    return answer


@pytest.fixture(scope="session")
def fit():
    """A model from a table's columns."""
    return lambda columns, **options: train(TOOL, cohort_rows(columns), validate(TrainingOptions, options))


@pytest.fixture(scope="session")
def wall_model(fit):
    """A model, such as an earlier release refitted, that needs the wall's volume in its Model 2."""
    columns = draw_cohort(80, 2)
    del columns["distance_cm"]
    columns["pre_rv55_pct"] += 0.3 * columns["wall_cc"]
    model = fit(columns)
    parameters = model.parameters.model_copy(update={"model_2": model.parameters.model_1, "model_1": None})
    return build(parameters, name="With the wall", patients=80)
