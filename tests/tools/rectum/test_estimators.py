"""The statistics on plain vectors, against theory and against the equations written out in full."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import inv

from app.tools.rectum import paper
from app.tools.rectum.method.estimation import Anchor, estimate
from app.tools.rectum.paper import Population, fit_population, normal_inverse_wishart, shrinkage, variational
from app.tools.rectum.schemas import Settings, TrainingOptions
from app.tools.rectum.training.tuning import tune

KAPPA, NU = 0.25, 6
seeds, counts = st.integers(0, 10**6), st.integers(1, 5)


def dense(factor):
    return factor.T @ factor


def small_case(seed, count, size=15):
    random = np.random.default_rng(seed)
    mean, within, between = (random.normal(size=shape) for shape in (size, (4, size), (3, size)))
    return mean + 2 * random.normal(size=(count, size)), Population(mean, within, 2 * between)


def test_four_times_the_variance_between_patients_gives_the_papers_lambda():
    random = np.random.default_rng(0)
    patients = [2 * random.normal(size=30) + random.normal(size=(10, 30)) for _ in range(80)]
    population = fit_population(patients)
    tuning = tune(patients, population, None, TrainingOptions(), lambda *_: None)
    assert tuning.settings.shrinkage == pytest.approx(0.2, abs=0.02)
    assert np.trace(dense(population.between)) / np.trace(dense(population.within)) == pytest.approx(
        4, rel=0.1
    )

    truth = 2 * random.normal(size=(1000, 30))
    planning = truth + random.normal(size=truth.shape)
    found = np.array(
        [estimate("shrinkage", scan[None], population, tuning.settings, None).mean for scan in planning]
    )
    assert np.linalg.norm(found - truth) / np.linalg.norm(planning - truth) == pytest.approx(
        0.8**0.5, abs=0.01
    )
    # The report's curve is against the mean of nine later scans, which adds 1/9 to each squared error.
    ratio = tuning.squared_error(0.2) / tuning.squared_error(0)
    assert ratio == pytest.approx((0.8 + 1 / 9) / (1 + 1 / 9), abs=0.03)


def test_a_patient_has_no_part_in_the_model_that_judges_them():
    random = np.random.default_rng(1)
    patients = [2 * random.normal(size=40) + random.normal(size=(4, 40)) for _ in range(6)]
    tuning = tune(patients, fit_population(patients), None, TrainingOptions(), lambda *_: None)
    fold, others = next(tuning.folds()).population, fit_population(patients[1:])
    assert fit_population(patients).mean + fold.mean @ tuning.basis == pytest.approx(others.mean)
    assert dense(fold.between @ tuning.basis) == pytest.approx(dense(others.between), abs=1e-8)
    # The λ that judges a patient is the one that a cohort without them would choose.
    for index in (0, 4):
        rest = patients[:index] + patients[index + 1 :]
        without = tune(rest, fit_population(rest), None, TrainingOptions(), lambda *_: None)
        assert tuning.fold_settings[index].shrinkage == without.settings.shrinkage


@given(seeds, st.sampled_from([6, 40]))
def test_the_population_equals_its_dense_equations(seed, size):
    random = np.random.default_rng(seed)
    patients = [random.normal(size=size) + random.normal(size=(count, size)) for count in (2, 3, 5, 4)]
    means = np.array([scans.mean(axis=0) for scans in patients])
    within = sum((len(scans) - 1) * np.cov(scans.T) for scans in patients) / (14 - 4)
    values, vectors = np.linalg.eigh(np.cov(means.T) - np.mean([1 / 2, 1 / 3, 1 / 5, 1 / 4]) * within)
    population = fit_population(patients)
    assert population.mean == pytest.approx(means.mean(axis=0))
    assert np.allclose(dense(population.within), within)
    assert np.allclose(dense(population.between), vectors * values.clip(0) @ vectors.T, atol=1e-7)


def test_a_large_cohorts_population_is_fitted_in_bounded_memory(monkeypatch):
    random = np.random.default_rng(3)
    scales = 0.8 ** np.arange(100)
    patients = [scales * (2 * random.normal(size=100) + random.normal(size=(5, 100))) for _ in range(60)]
    whole = fit_population(patients)
    monkeypatch.setattr(paper, "_MOST_VALUES", 8000)
    monkeypatch.setattr(paper, "MAX_DIRECTIONS", 40)
    assert paper.stacked(patients).size <= 8000
    assert np.allclose(dense(fit_population(patients).within), dense(whole.within), atol=1e-4)


@given(seeds)
def test_one_scan_under_normal_inverse_wishart_is_shrinkage(seed):
    scans, population = small_case(seed, 1)
    found = normal_inverse_wishart(scans, population, KAPPA, NU)[0]
    assert found == pytest.approx(shrinkage(scans[0], population, 0.2))
    assert found == pytest.approx(0.8 * scans[0] + 0.2 * population.mean)


@given(seeds, counts)
def test_normal_inverse_wishart_equals_its_dense_equations(seed, count):
    scans, population = small_case(seed, count)
    m, mu0 = scans.mean(axis=0), population.mean
    psi = NU * dense(population.within) + sum(np.outer(s - m, s - m) for s in scans)
    psi += KAPPA * count / (KAPPA + count) * np.outer(m - mu0, m - mu0)
    mean, daily = normal_inverse_wishart(scans, population, KAPPA, NU)
    assert np.allclose(mean, (KAPPA * mu0 + count * m) / (KAPPA + count))
    assert np.allclose(dense(daily), psi / (NU + count))


def dense_variational(scans, population, delta_between, delta_within):
    count, m, identity = len(scans), scans.mean(axis=0), np.eye(scans.shape[1])
    prior = inv(dense(population.between) + delta_between * identity)
    psi = psi_star = NU * dense(population.within) + delta_within * identity
    for _ in range(600):
        precision = count * (NU + count) * inv(psi_star)
        lambda_star = inv(prior + precision)
        mu_star = lambda_star @ (prior @ population.mean + precision @ m)
        psi_star = psi + dense(scans - mu_star) + count * lambda_star
    return mu_star, lambda_star, psi_star


@settings(max_examples=10)
@given(seeds, counts, st.floats(0.5, 10), st.floats(0.5, 10))
def test_the_variational_model_equals_its_dense_equations(seed, count, delta_between, delta_within):
    scans, population = small_case(seed, count)
    mu_star, lambda_star, psi_star = dense_variational(scans, population, delta_between, delta_within)
    found = variational(scans, population, NU, (delta_between, delta_within))
    basis = found.basis
    assert len(basis) == 7 + count < scans.shape[1]
    assert np.allclose(found.mean, mu_star, atol=1e-3)
    assert np.allclose(found.lambda_star, basis @ lambda_star @ basis.T, atol=1e-3)
    assert np.allclose(found.psi_star, basis @ psi_star @ basis.T, atol=1e-2)


def test_the_variational_covariances_are_the_papers_without_delta():
    scans, population = small_case(0, 3, size=3)
    _, lambda_star, psi_star = dense_variational(scans, population, 0, 0)
    found = estimate(
        "variational", scans, population, Settings(delta_between_mm2=1e-9, delta_within_mm2=1e-9), None
    )
    assert np.allclose(dense(found.daily), psi_star / (NU + 3), atol=1e-4)
    assert np.allclose(dense(found.doubt), lambda_star, atol=1e-4)


@pytest.mark.parametrize(("method", "count"), [("shrinkage", 1), ("niw", 3), ("variational", 3)])
def test_the_stated_error_is_the_real_one_after_centring_on_the_planning_scan(method, count):
    random, size = np.random.default_rng(2), 8
    anchor = Anchor(np.full((1, size), 1 / size), np.ones((1, size)))

    def patient(scans):
        truth = 2 * random.normal(size=size)
        days = truth + random.normal(size=(scans, size)) + 2 * random.normal(size=(scans, 1))
        return truth - days[0].mean(), days - days[0].mean()

    population = fit_population([patient(10)[1] for _ in range(300)])
    errors, stated = [], []
    for truth, scans in (patient(count) for _ in range(600)):
        found = estimate(
            method, scans, population, Settings(delta_between_mm2=0.1, delta_within_mm2=0.1), anchor
        )
        errors.append(np.sum((found.mean - truth) ** 2))
        stated.append(np.sum(found.doubt**2))
    assert np.mean(errors) == pytest.approx(np.mean(stated), rel=0.15)
