"""Choosing λ, the δs and the method for several scans, by leaving one patient out. Shapes are any vectors.

A patient is estimated from their first scans, and judged against the mean of the later ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.toolkit.models.trainer import Progress
from app.tools.rectum.method.population import Anchor, Population, fit_population, orthonormal, total_variance
from app.tools.rectum.method.surface import Floats
from app.tools.rectum.paper import Variational, delta_candidates, estimate
from app.tools.rectum.schemas import METHOD_NAMES, Settings, TrainingOptions

_SEVERAL = 3
_MOST_DIRECTIONS = 400
_MOST_DELTA_FOLDS = 60  # ample to choose among a dozen pairs, and the slowest part of a fold


@dataclass(frozen=True)
class Fold:
    """One patient's scans, and the population fitted without them, in the cohort's coordinates."""

    scans: Floats
    population: Population

    def miss(self, mean: Floats, used: int) -> float:
        return total_variance(mean - self.scans[used:].mean(axis=0))


@dataclass(frozen=True)
class Tuning:
    basis: Floats  # a vector is the population's mean + coordinates @ basis
    folds: list[Fold]
    several: int  # the number of scans that the methods for several were tried with; 1 if they couldn't be
    best_shrinkage: float
    settings: Settings
    fold_settings: list[Settings]  # each chosen without that patient's errors

    def squared_error(self, weight: float) -> float:
        """Of shrinkage by this weight, averaged over patients."""
        return float(np.polyval(_parabolas(self.folds).mean(axis=0), weight))


def tune(
    patients: Sequence[Floats],
    population: Population,
    options: TrainingOptions,
    progress: Progress,
) -> Tuning:
    # There are far fewer scans than coordinates, so the folds are fitted in the space that the scans span.
    basis = orthonormal(np.concatenate(patients) - population.mean, most=_MOST_DIRECTIONS)
    reduced = [(scans - population.mean) @ basis.T for scans in patients]
    anchor = population.anchor and Anchor(
        population.anchor.reads @ basis.T, population.anchor.moves @ basis.T
    )
    several = int(np.clip(np.median([len(scans) for scans in patients]) - 1, 1, _SEVERAL))
    candidates = delta_candidates(population, options.nu)
    folds, misses = [], np.zeros((len(patients), len(candidates)))
    for index, scans in enumerate(reduced):
        progress(index / len(patients), f"Leaving out patient {index + 1} of {len(patients)}")
        folds.append(fold := Fold(scans, fit_population(reduced[:index] + reduced[index + 1 :], anchor)))
        if index % math.ceil(len(patients) / _MOST_DELTA_FOLDS):
            continue
        for used in {1, min(several, len(scans) - 1)}:
            problem = Variational.of(scans[:used], fold.population)
            misses[index] += [
                fold.miss(problem.solve(options.nu, *pair, settled=1e-4).mean, used) for pair in candidates
            ]

    def chosen(parabola: Floats, miss: Floats) -> Settings:
        between, within = candidates[int(miss.argmin())]
        return Settings(
            shrinkage=_lowest(parabola) if options.shrinkage is None else options.shrinkage,
            kappa=options.kappa,
            nu=options.nu,
            delta_between_mm2=between,
            delta_within_mm2=within,
        )

    parabola, miss = _parabolas(folds).sum(axis=0), misses.sum(axis=0)
    apart = [chosen(own, miss - missed) for own, missed in zip(_without_each(reduced), misses, strict=True)]
    errors = np.array([_errors(fold, own, several) for fold, own in zip(folds, apart, strict=True)])
    total = errors.sum(axis=0)
    apart = [_calibrated(each, total - own) for each, own in zip(apart, errors, strict=True)]
    return Tuning(basis, folds, several, _lowest(parabola), _calibrated(chosen(parabola, miss), total), apart)


def _without_each(patients: Sequence[Floats]) -> Floats:
    """For each patient, the λ² and λ terms of the summed parabolas of a cohort without them."""
    means, firsts = np.array([[scans.mean(axis=0), scans[0]] for scans in patients]).swapaxes(0, 1)
    errors = firsts - [scans[1:].mean(axis=0) for scans in patients]
    # Without patients i and j, the pull on j is pulls[j] − shares[i].
    shares = means / (len(patients) - 2)
    pulls = shares.sum(axis=0) - shares - firsts
    own = pulls - shares
    squares = (pulls**2).sum() - 2 * shares @ pulls.sum(axis=0) + len(patients) * (shares**2).sum(axis=1)
    products = (pulls * errors).sum() - shares @ errors.sum(axis=0)
    return np.column_stack([squares - (own**2).sum(axis=1), 2 * (products - (own * errors).sum(axis=1))])


def _parabolas(folds: Sequence[Fold]) -> Floats:
    """Each patient's squared error is a parabola in λ. These are its coefficients, highest power first."""
    pulls = np.array([fold.population.mean - fold.scans[0] for fold in folds])
    errors = np.array([fold.scans[0] - fold.scans[1:].mean(axis=0) for fold in folds])
    return np.column_stack(
        [(pulls**2).sum(axis=1), 2 * (pulls * errors).sum(axis=1), (errors**2).sum(axis=1)]
    )


def _lowest(parabola: Floats) -> float:
    return round(float(np.clip(-parabola[1] / max(2 * parabola[0], 1e-12), 0, 1)), 3)


def _errors(fold: Fold, settings: Settings, several: int) -> list[tuple[float, float, float]]:
    """For each method: its squared error, the part of it that isn't the method's, and what it expected."""
    rows = []
    for method in METHOD_NAMES:
        used = 1 if method == "shrinkage" else min(several, len(fold.scans) - 1)
        found = estimate(method, fold.scans[:used], fold.population, settings)
        # The mean of the later scans is itself off the patient's true mean by this much.
        noise = total_variance(fold.population.within) / (len(fold.scans) - used)
        rows.append((fold.miss(found.mean, used), noise, total_variance(found.doubt)))
    return rows


def _calibrated(settings: Settings, errors: Floats) -> Settings:
    """Adds how much wider each method's errors were than expected, and the better one for several scans."""
    missed, noise, expected = errors.T
    factors = np.sqrt(np.clip((missed - noise) / np.maximum(expected, 1e-12), 1, 9)).round(3).tolist()
    widening, misses = (dict(zip(METHOD_NAMES, each, strict=True)) for each in (factors, missed))
    better = "variational" if misses["variational"] < misses["niw"] else "niw"
    return settings.model_copy(update={"widening": widening, "several_scans": better})
