"""The paper's recipe, and the comparison of every rule."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from app.toolkit.models.training import train
from app.tools.seeds.paper import (
    ALGORITHMS,
    FEATURES,
    PUBLISHED,
    expected_seeds,
    folds,
    margin_order,
    training_and_test,
)
from app.tools.seeds.simulate import Practice, implants
from app.tools.seeds.tool import TOOL
from app.tools.seeds.training import recipe as training_recipe
from app.tools.seeds.training.cohort import gather
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from tests.support.environment import require

ROWS = [ImplantRow(**row) for row in implants(150, 2, Practice((4, 4)))]


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        # Each still runs, but briefly: the comparison fits these three about 350 times.
        for name, length in ("MLP", "max_iter"), ("CatBoost", "iterations"), ("XGBoost", "n_estimators"):
            patch.setitem(ALGORITHMS[name][1], length, 8)
        return train(TOOL, ROWS, TrainingOptions(method="paper"))


def test_nine_algorithms_on_three_scalings_of_eighteen_features(model):
    require(len(training_recipe.installed()) == 9, "the boosting extra")
    recipe = model.validation["paper_recipe"]
    assert len({(trial["algorithm"], trial["scaling"]) for trial in recipe["trials"]}) == 27
    assert len(recipe["features"]) == len(FEATURES) == 18
    assert recipe["winner"]["r2_mean"] == max(trial["r2_mean"] for trial in recipe["trials"]) > 0.8


@pytest.mark.parametrize(("scaling", "scaler"), [("standardised", StandardScaler), ("0-1", MinMaxScaler)])
def test_r2_matches_scikit_learns_own_cross_validation(model, scaling, scaler):
    cohort = gather(ROWS, TrainingOptions())
    training = cohort.take(training_and_test(len(cohort))[0])
    assert len(training) == 120
    pipeline = make_pipeline(scaler(), Ridge())
    r2 = cross_val_score(pipeline, training.features, training.seeds, cv=list(folds(120, 10))).mean()
    trials = {
        (t["algorithm"], t["scaling"]): t["r2_mean"] for t in model.validation["paper_recipe"]["trials"]
    }
    assert trials["Ridge", scaling] == pytest.approx(r2)


def test_the_synthetic_abacus_finds_the_table_that_the_cohort_came_from(model):
    assert model.parameters.margin_pct == 10
    for volume_cc in range(30, 56, 5):
        truth = expected_seeds(PUBLISHED, volume_cc)
        assert expected_seeds(model.parameters, volume_cc) == pytest.approx(truth, abs=3.5)
    # Its error is the volume's, and not the far smaller one that R² suggests.
    assert 3.5 < model.parameters.rows[0].sd_seeds < 5.5


def test_the_published_abacus_and_the_makers_table_are_tallied(model):
    needed = np.array([row.implanted_seeds for row in ROWS])
    orders = {
        "maker": np.array([row.maker_seeds for row in ROWS]),
        "published": np.array([margin_order(PUBLISHED, row.volume_cc) for row in ROWS]),
    }
    for key, ordered in orders.items():
        reported = model.validation["rules"][key]["as_ordered"]
        assert reported["leftovers_total"] == (ordered - needed).clip(0).sum()
        assert reported["short_pct"] == pytest.approx(100 * np.mean(needed > ordered))
    assert all(rule["at_equal_risk"]["short_pct"] <= 5 for rule in model.validation["rules"].values())


def test_the_model_is_marked_simulated_and_names_no_patient(model):
    assert model.origin == "simulated"
    assert b"SIM-SEEDS" not in model.to_bytes()
    assert TOOL.model.describe(model)[0].blocks[1].rows[0][0] == "20"


def test_without_the_extra_seven_run_and_gaps_are_filled(monkeypatch):
    monkeypatch.setattr(training_recipe, "find_spec", lambda name: None)
    rows = [
        ImplantRow(
            volume_cc=row.volume_cc,
            implanted_seeds=row.implanted_seeds,
            measured_volume_cc=row.measured_volume_cc if number % 10 else None,
            internal_needles=row.internal_needles if number % 2 else None,
        )
        for number, row in enumerate(ROWS[:19])
    ]
    recipe = training_recipe.follow_recipe(gather(rows, TrainingOptions()), lambda *_: None)
    assert (len(recipe.trials), recipe.not_installed) == (21, ("CatBoost", "XGBoost"))
    assert recipe.features == ("volume_cc", "measured_volume_cc")
    assert np.isfinite(recipe.abacus_seeds).all()
