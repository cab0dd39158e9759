"""Choosing λ, the δs and the method for several scans, by leaving one patient out. Shapes are any vectors.

A patient is estimated from their first scans, and judged against the mean of the later ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.toolkit.trainer import Progress
from app.tools.rectum.estimators import Variational, delta_candidates, estimate
from app.tools.rectum.population import Anchor, Population, fit_population, orthonormal, total_variance
from app.tools.rectum.schemas import METHOD_NAMES, Method, Settings, TrainingOptions
from app.tools.rectum.surface import Floats

_SEVERAL = 3
_MOST_DIRECTIONS = 400


@dataclass(frozen=True)
class Fold:
    """One patient's scans, and the population fitted without them, in the cohort's coordinates."""

    scans: Floats
    population: Population

    def miss(self, mean: Floats, used: int) -> float:
        return total_variance(mean - self.scans[used:].mean(axis=0))


@dataclass(frozen=True)
class Tuning:
    origin: Floats
    basis: Floats  # a vector is origin + coordinates @ basis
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

    parabolas = _parabolas(folds)
    parabola, miss = parabolas.sum(axis=0), misses.sum(axis=0)
    apart = [chosen(parabola - own, miss - missed) for own, missed in zip(parabolas, misses, strict=True)]
    calibration = _calibration(folds, apart, several)
    settings, *apart = (each.model_copy(update=calibration) for each in (chosen(parabola, miss), *apart))
    return Tuning(population.mean, basis, folds, several, _lowest(parabola), settings, apart)


def _parabolas(folds: Sequence[Fold]) -> Floats:
    """Each patient's squared error is a parabola in λ. These are its coefficients, highest power first."""
    pulls = np.array([fold.population.mean - fold.scans[0] for fold in folds])
    errors = np.array([fold.scans[0] - fold.scans[1:].mean(axis=0) for fold in folds])
    return np.column_stack(
        [(pulls**2).sum(axis=1), 2 * (pulls * errors).sum(axis=1), (errors**2).sum(axis=1)]
    )


def _lowest(parabola: Floats) -> float:
    return round(float(np.clip(-parabola[1] / max(2 * parabola[0], 1e-12), 0, 1)), 3)


def _calibration(folds: Sequence[Fold], settings: Sequence[Settings], several: int) -> dict[str, object]:
    """How much wider each method's errors were than it expected, and the better method for several scans."""
    widening: dict[Method, float] = {}
    missed: dict[Method, float] = {}
    for method in METHOD_NAMES:
        missed[method] = noise = expected = 0.0
        for fold, own in zip(folds, settings, strict=True):
            used = 1 if method == "shrinkage" else min(several, len(fold.scans) - 1)
            found = estimate(method, fold.scans[:used], fold.population, own)
            missed[method] += fold.miss(found.mean, used)
            expected += total_variance(found.doubt)
            # The mean of the later scans is itself off the patient's true mean by this much.
            noise += total_variance(fold.population.within) / (len(fold.scans) - used)
        widening[method] = round(
            float(np.sqrt(np.clip((missed[method] - noise) / max(expected, 1e-12), 1, 9))), 3
        )
    return {
        "widening": widening,
        "several_scans": "variational" if missed["variational"] < missed["niw"] else "niw",
    }
