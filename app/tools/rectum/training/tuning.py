"""Choosing λ, the δs and the method for several scans, by leaving one patient out. Shapes are any vectors.

A patient is estimated from their first scans, and judged against the mean of the later ones.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial

from app.toolkit.models.trainer import Progress
from app.tools.rectum.method.estimation import Anchor, Estimate, estimate
from app.tools.rectum.paper import (
    MAX_DIRECTIONS,
    Floats,
    Population,
    leave_one_out,
    orthonormal,
    stacked,
    variational,
)
from app.tools.rectum.schemas import METHOD_NAMES, Method, Settings, TrainingOptions

_SEVERAL = 3
_MOST_DELTA_FOLDS = 60  # ample to choose among a dozen pairs, and the slowest part of a fold


@dataclass(frozen=True)
class Fold:
    """One patient's scans, and the population fitted without them, in the cohort's coordinates."""

    scans: Floats
    population: Population
    anchor: Anchor | None

    def estimate(self, method: Method, used: int, settings: Settings) -> Estimate:
        """The estimate from the patient's first `used` scans."""
        return estimate(method, self.scans[:used], self.population, settings, self.anchor)

    def miss(self, mean: Floats, used: int) -> float:
        """An estimate's squared error, against the mean of the scans that it didn't use."""
        return _squared(mean - self.scans[used:].mean(axis=0))


@dataclass(frozen=True)
class Tuning:
    basis: Floats  # a vector is the population's mean + coordinates @ basis
    folds: Callable[[], Iterator[Fold]]  # fitted anew each time, since together they are too large to keep
    several: int  # the number of scans that the methods for several were tried with; 1 if they couldn't be
    squared_error: Polynomial  # of shrinkage, against λ
    settings: Settings
    fold_settings: list[Settings]  # each chosen without that patient's errors


def tune(
    patients: Sequence[Floats],
    population: Population,
    anchor: Anchor | None,
    options: TrainingOptions,
    progress: Progress,
) -> Tuning:
    """The settings with the least error in cross-validation, and the folds that chose them."""
    # There are far fewer scans than coordinates, so the folds are fitted in the space that the scans span.
    basis = orthonormal(stacked(scans - population.mean for scans in patients), MAX_DIRECTIONS)
    patients = [(scans - population.mean) @ basis.T for scans in patients]
    anchor = anchor and Anchor(anchor.reads @ basis.T, anchor.moves @ basis.T)
    several = int(np.clip(np.median([len(scans) for scans in patients]) - 1, 1, _SEVERAL))
    candidates = _delta_candidates(population, options.nu)

    def folds(step: int = 1) -> Iterator[Fold]:
        return (Fold(scans, others, anchor) for scans, others in leave_one_out(patients, step))

    misses, step = np.zeros((len(patients), len(candidates))), math.ceil(len(patients) / _MOST_DELTA_FOLDS)
    for index, fold in zip(range(0, len(patients), step), folds(step), strict=True):
        progress(index / len(patients), f"Leaving out patient {index + 1} of {len(patients)}")
        scans, others = fold.scans, fold.population
        for used in {1, min(several, len(scans) - 1)}:
            means = (variational(scans[:used], others, options.nu, pair, 1e-4).mean for pair in candidates)
            misses[index] += [fold.miss(mean, used) for mean in means]

    def chosen(curve: Polynomial, miss: Floats) -> Settings:
        between, within = candidates[int(miss.argmin())]
        return Settings(
            shrinkage=best_shrinkage(curve) if options.shrinkage is None else options.shrinkage,
            kappa=options.kappa,
            nu=options.nu,
            delta_between_mm2=between,
            delta_within_mm2=within,
        )

    summaries = np.array([(scans[0], scans[1:].mean(axis=0), scans.mean(axis=0)) for scans in patients])
    curve, miss = _shrinkage_error(summaries), misses.sum(axis=0)
    apart = [chosen(_shrinkage_error(np.delete(summaries, i, 0)), miss - own) for i, own in enumerate(misses)]
    errors = np.array([_errors(fold, own, several) for fold, own in zip(folds(), apart, strict=True)])
    total = errors.sum(axis=0)
    apart = [_calibrated(each, total - own) for each, own in zip(apart, errors, strict=True)]
    return Tuning(basis, folds, several, curve, _calibrated(chosen(curve, miss), total), apart)


def _delta_candidates(population: Population, nu: float) -> list[tuple[float, float]]:
    """Pairs of δ for Λ and for Ψ, as shares of their traces."""
    within = _squared(population.within)
    between = max(_squared(population.between), within / 10)
    shares = (0.001, 0.01, 0.1, 1)
    return [(ratio * share * between, share * nu * within) for share in shares for ratio in (0.4, 1, 2.5)]


def _shrinkage_error(summaries: Floats) -> Polynomial:
    """The mean squared error of shrinkage in patients left out, which is a parabola in λ."""
    firsts, laters, means = summaries.swapaxes(0, 1)
    pulls = (means.sum(axis=0) - means) / (len(means) - 1) - firsts
    errors = firsts - laters
    return Polynomial(np.array([_squared(errors), 2 * np.vdot(pulls, errors), _squared(pulls)]) / len(means))


def best_shrinkage(squared_error: Polynomial) -> float:
    """The λ from 0 to 1 at which the parabola is lowest."""
    _, linear, square = squared_error.coef.astype(float)
    return round(float(np.clip(-linear / max(2 * square, 1e-12), 0, 1)), 3)


def _squared(values: Floats) -> float:
    """The sum of squares, which for a covariance's factor is its trace."""
    return float(np.vdot(values, values))


def _errors(fold: Fold, settings: Settings, several: int) -> list[tuple[float, float, float]]:
    """For each method: its squared error, the part of it that isn't the method's, and what it expected."""
    rows = []
    for method in METHOD_NAMES:
        used = 1 if method == "shrinkage" else min(several, len(fold.scans) - 1)
        found = fold.estimate(method, used, settings)
        # The mean of the later scans is itself off the patient's true mean by this much.
        noise = _squared(fold.population.within) / (len(fold.scans) - used)
        rows.append((fold.miss(found.mean, used), noise, _squared(found.doubt)))
    return rows


def _calibrated(settings: Settings, errors: Floats) -> Settings:
    """The settings with each method's widening, and with the better method for several scans."""
    missed, noise, expected = errors.T
    factors = np.sqrt(np.clip((missed - noise) / np.maximum(expected, 1e-12), 1, 9)).round(3).tolist()
    widening, misses = (dict(zip(METHOD_NAMES, each, strict=True)) for each in (factors, missed))
    better = "variational" if misses["variational"] < misses["niw"] else "niw"
    return settings.model_copy(update={"widening": widening, "several_scans": better})
