import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from app.toolkit.dose_prediction.band import Band, held_out_coverage
from app.toolkit.dose_prediction.curves import OUTPUTS, never_rising
from app.toolkit.dose_prediction.learning import kernels
from app.tools.liver import paper
from app.tools.liver.method.regressions import GaussianProcess, Linear, Patients


def test_the_network_has_the_papers_size():
    assert paper.WEIGHT_COUNT == (20 * 10 + 10) + (10 * 10 + 10) + (10 + 1)


def test_114_plans_split_as_in_the_paper():
    split = paper.stratified_split(np.arange(114.0), np.random.default_rng(0))

    assert [len(part) for part in vars(split).values()] == [80, 17, 17]
    assert sorted(np.concatenate(list(vars(split).values()))) == list(range(114))
    assert np.diff(split.test).max() < 14


@pytest.mark.parametrize("cases", [30, 400], ids=["fewer cases than weights", "more"])
def test_a_step_is_levenberg_marquardts_on_a_numerical_jacobian(cases):
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.4, (1, paper.WEIGHT_COUNT))
    x, y = random.uniform(-1, 1, (cases, 20)), random.normal(size=cases)
    nudges = 1e-7 * np.eye(paper.WEIGHT_COUNT)
    jacobian = (paper.outputs(weights + nudges, x) - paper.outputs(weights - nudges, x)).T / 2e-7
    residuals = y - paper.outputs(weights, x)[0]
    expected = np.linalg.solve(jacobian.T @ jacobian + 0.1 * np.eye(len(nudges)), jacobian.T @ residuals)

    step = paper.Linearisation(weights, x, y).step(np.array([0]), np.array([0.1]))

    assert step[0] == pytest.approx(expected, abs=1e-5)


def test_the_network_learns_a_kink_without_seeing_its_test_cases():
    random = np.random.default_rng(0)
    x = np.outer(random.uniform(-1, 1, 114), np.linspace(0.5, 1, 20))
    y = np.abs(x[:, -1])
    split = paper.stratified_split(y, random)
    spoiled = y.copy()
    spoiled[split.test] = 99

    weights = paper.best_start(x, y, split, np.random.default_rng(1), 3)

    assert paper.outputs(weights[None], x)[0][split.test] == pytest.approx(y[split.test], abs=0.03)
    assert np.array_equal(weights, paper.best_start(x, spoiled, split, np.random.default_rng(1), 3))


def ring_patients(count, seed, formula):
    rings = np.random.default_rng(seed).dirichlet(np.full(21, 2.0), count)[:, :20]
    curves = np.outer(formula(rings), np.linspace(1, 0.1, len(OUTPUTS)))
    return Patients.of(list(map(tuple, rings)), [None] * count, curves, np.zeros((count, 1)))


def test_ridge_agrees_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(kernels, "_NOISES", [0.5])
    patients = ring_patients(40, 0, lambda rings: rings[:, :3].sum(axis=1))
    x = np.cumsum(patients.rings, axis=1)

    expected = Ridge(0.5 * x.var(axis=0).sum()).fit(x, patients.curves).predict(x)

    assert Linear.ridge(patients).predict(patients) == pytest.approx(expected, abs=1e-8)


def test_the_gaussian_process_follows_a_curve_that_ridge_cannot():
    known, new = (
        ring_patients(80, seed, lambda rings: np.sin(9 * rings[:, :10].sum(axis=1))) for seed in (0, 1)
    )
    models = GaussianProcess.fit(known, "rings", lambda: None), Linear.ridge(known)

    process, ridge = (np.mean((model.predict(new) - new.curves) ** 2) for model in models)

    assert process < 0.5 * ridge


def skewed_plans(count, random):
    predicted = np.outer(random.uniform(0.1, 1, count), np.linspace(1, 0.2, len(OUTPUTS)))
    return predicted, predicted * random.lognormal(0, 0.2, (count, 1))


@pytest.mark.parametrize(("count", "least", "most"), [(19, 0.85, 0.93), (114, 0.89, 0.93)])
def test_the_band_holds_nine_new_plans_in_ten(count, least, most):
    random = np.random.default_rng(0)
    above, below = [], []
    for _ in range(100):
        band = Band.calibrate(*skewed_plans(count, random))
        predicted, achieved = skewed_plans(200, random)
        low, high = band.edges(predicted)
        above.append(np.mean(achieved > high))
        below.append(np.mean(achieved < low))

    assert least < 1 - np.mean(above) - np.mean(below) < most
    assert np.mean(above) == pytest.approx(np.mean(below), abs=0.025)


def test_the_band_widens_with_the_dose_where_the_errors_do():
    random = np.random.default_rng(0)
    known = skewed_plans(1000, random)
    predicted, achieved = skewed_plans(4000, random)
    low, high = Band.calibrate(*known).edges(predicted)
    inside = (low <= achieved) & (achieved <= high)

    for these in predicted[:, 0] < 0.4, predicted[:, 0] > 0.7:
        assert inside[these].mean() == pytest.approx(0.9, abs=0.06)
    assert held_out_coverage(known[0][:200], known[1][:200]).mean() == pytest.approx(0.9, abs=0.02)


@given(st.lists(st.floats(-1, 2), min_size=len(OUTPUTS), max_size=len(OUTPUTS)), st.integers(0, 99))
def test_no_curve_or_edge_rises_and_the_band_holds_its_prediction(values, seed):
    random = np.random.default_rng(seed)
    predicted, _ = skewed_plans(20, random)
    curve = never_rising(np.array(values))

    low, high = Band.calibrate(predicted, predicted + random.normal(0.1, 0.2, predicted.shape)).edges(curve)

    assert all((np.diff(each[:-1]) <= 0).all() for each in (low, curve, high))
    assert ((low >= 0) & (low <= curve) & (curve <= high)).all()
