"""The paper's way to an abacus: compare algorithms on all the features, then feed them synthetic ones."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import config_context, metrics
from sklearn.exceptions import ConvergenceWarning

from app.toolkit.models.trainer import Progress
from app.tools.seeds.training.algorithms import ALGORITHMS, SCALINGS, TREES, installed, learn
from app.tools.seeds.training.curve import Floats
from app.tools.seeds.training.implants import Cohort
from app.tools.seeds.training.rows import PAPER_FEATURES

MOST_IMPLANTS = 2000  # support vector regression takes time as the square of the cohort, or worse
LEAST_FILLED = 0.8  # of a feature's column, for it to be used
_ABACUS_FOLDS = 5


@dataclass(frozen=True)
class Trial:
    algorithm: str
    scaling: str
    r2_mean: float
    r2_sd: float


@dataclass(frozen=True)
class Recipe:
    cohort: Cohort  # the implants used
    features: tuple[str, ...]
    trials: tuple[Trial, ...]
    not_installed: tuple[str, ...]
    winner: Trial
    test: dict[str, float]  # the winner on the 20% that the comparison never saw
    abacus_seeds: Floats  # the winner's, at the cohort's `row_volumes_cc`
    held_out_seeds: dict[str, Floats]  # each algorithm's abacus, for implants that it was made without


def follow_recipe(cohort: Cohort, progress: Progress) -> Recipe:
    cohort = cohort.take(np.sort(np.random.default_rng(0).permutation(len(cohort))[:MOST_IMPLANTS]))
    used = np.isfinite(cohort.features).mean(axis=0) >= LEAST_FILLED
    columns = [int(index) for index in np.flatnonzero(used) if np.nanstd(cohort.features[:, index]) > 1e-9]
    algorithms = installed()
    with warnings.catch_warnings(), config_context(assume_finite=True, skip_parameter_validation=True):
        # Unscaled features converge badly, which is what the comparison is there to show.
        warnings.simplefilter("ignore", ConvergenceWarning)
        training, test = (cohort.take(rows) for rows in next(cohort.folds(5)))
        trials = _compare(algorithms, training, columns, lambda done, doing: progress(0.4 * done, doing))
        winner = max(trials, key=_rank)
        held_out = {}
        for number, algorithm in enumerate(algorithms):
            best = max((trial for trial in trials if trial.algorithm == algorithm), key=_rank)
            held_out[algorithm] = np.empty(len(cohort))
            for fold, (fit, held) in enumerate(cohort.folds(_ABACUS_FOLDS)):
                done = (number + fold / _ABACUS_FOLDS) / len(algorithms)
                progress(0.4 + 0.6 * done, f"Testing the abacus of {algorithm}")
                held_out[algorithm][held] = _abacus(best, cohort.take(fit), columns, cohort.volumes_cc[held])
        return Recipe(
            cohort=cohort,
            features=tuple(PAPER_FEATURES[index] for index in columns),
            trials=tuple(trials),
            not_installed=tuple(name for name in ALGORITHMS if name not in algorithms),
            winner=winner,
            test=_errors(test.seeds, _predict(winner.algorithm, winner.scaling, training, test, columns)),
            abacus_seeds=_abacus(winner, cohort, columns, cohort.row_volumes_cc),
            held_out_seeds=held_out,
        )


def _rank(trial: Trial) -> float:
    return trial.r2_mean


def _compare(algorithms: list[str], training: Cohort, columns: list[int], progress: Progress) -> list[Trial]:
    # R² needs a few implants in each fold.
    folds = [(training.take(a), training.take(b)) for a, b in training.folds(min(10, len(training) // 4))]
    trials: list[Trial] = []
    for algorithm in algorithms:
        r2s: list[float] = []
        for scaling in SCALINGS:
            progress(len(trials) / (len(algorithms) * len(SCALINGS)), f"Comparing {algorithm}, {scaling}")
            if not (r2s and algorithm in TREES):
                r2s = [
                    metrics.r2_score(held.seeds, _predict(algorithm, scaling, fit, held, columns))
                    for fit, held in folds
                ]
            trials.append(Trial(algorithm, scaling, float(np.mean(r2s)), float(np.std(r2s, ddof=1))))
    return trials


def _filler(fit: Cohort, columns: list[int]) -> Callable[[Cohort], Floats]:
    """A gap takes its column's median among the implants being fitted."""
    medians = np.nanmedian(fit.features[:, columns], axis=0)
    return lambda cohort: np.where(
        np.isnan(cohort.features[:, columns]), medians, cohort.features[:, columns]
    )


def _predict(algorithm: str, scaling: str, fit: Cohort, held: Cohort, columns: list[int]) -> Floats:
    filled = _filler(fit, columns)
    return learn(algorithm, scaling, filled(fit), fit.seeds)(filled(held))


def _abacus(trial: Trial, fit: Cohort, columns: list[int], volumes_cc: Floats) -> Floats:
    """Each feature from the volume alone, and then the seeds from those features."""
    features = _filler(fit, columns)(fit)
    synthetic = [
        learn(trial.algorithm, trial.scaling, features[:, :1], feature)(volumes_cc[:, None])
        for feature in features.T[1:]
    ]
    return learn(trial.algorithm, trial.scaling, features, fit.seeds)(
        np.column_stack([volumes_cc, *synthetic])
    )


def _errors(seeds: Floats, predicted: Floats) -> dict[str, float]:
    measures = {
        "r2": metrics.r2_score,
        "mean_squared_error": metrics.mean_squared_error,
        "median_absolute_error": metrics.median_absolute_error,
        "mean_absolute_error": metrics.mean_absolute_error,
        "max_error": metrics.max_error,
    }
    return {name: float(measure(seeds, predicted)) for name, measure in measures.items()}
