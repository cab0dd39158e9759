"""What is kept with a loaded case answers only the question that it was computed for."""

import pytest

from app.toolkit.contract.analysis import Context
from app.tools.rectum import service
from app.tools.rectum.schemas import EstimateInputs, Settings
from app.tools.rectum.tool import ESTIMATE
from tests.support.rectum import scan, sloping_dose


@pytest.fixture(scope="module")
def files(cylinder):
    """Only an alias can tell that the third scan's structure is a rectum."""
    planning = sloping_dose(scan(cylinder(15), cylinder(18, name="Redrawn")))
    second = scan(cylinder(16, centre_mm=(0, 2)), cylinder(17, name="Redrawn"), day=2)
    return planning | second | scan(cylinder(14, centre_mm=(0, 4), name="OAR7"), day=3)


@pytest.fixture(scope="module")
def look(cylinder_model):
    def shown(case, settings=None, aliases=None, **values):
        parameters = cylinder_model.parameters.model_copy(update={"settings": settings or Settings()})
        model = cylinder_model.model_copy(update={"parameters": parameters})
        answer = ESTIMATE.evaluate(EstimateInputs(**values), Context(model, None, case, aliases or {}))[1]
        return answer.result, answer.present()

    return shown


@pytest.mark.parametrize(
    "change",
    [
        {"settings": Settings(kappa=2)},
        {"aliases": {"OAR7": "Rectum"}},
        {"structure_set": "Day 2"},
        {"leave_out": ("Day 2",)},
        {"rectum": "Redrawn"},
        {"method": "shrinkage"},
        {"fractions": 5},
        {"coverage_pct": 50},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_model_scan_structure_or_field_gives_what_a_first_look_would(look, case_of, files, change):
    case = case_of(files)
    usual, changed = look(case), look(case, **change)
    assert changed == look(case_of(files), **change)
    assert changed[0] != usual[0]


def test_a_second_look_reads_samples_and_draws_nothing_and_has_the_same_notices(
    look, case_of, files, monkeypatch
):
    case = case_of(files)
    first = look(case)
    monkeypatch.setattr(service, "read_series", pytest.fail)
    assert look(case, fractions=5)[0].fractions == 5
    monkeypatch.setattr(service, "forecast", pytest.fail)
    monkeypatch.setattr(service, "slice_sections", pytest.fail)
    assert look(case) == first and "no_rectum" in {notice.code for notice in first[0].warnings}
    assert look(case, coverage_pct=50)[0].coverage_cc < first[0].coverage_cc
