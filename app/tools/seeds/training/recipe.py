"""The paper's recipe on a clinic's cohort, with each algorithm's abacus tested on held-out implants."""

import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from operator import attrgetter

import numpy as np

from app.toolkit.models.trainer import Progress
from app.tools.seeds import paper
from app.tools.seeds.paper import Floats
from app.tools.seeds.training.cohort import Cohort

MOST_IMPLANTS = 2000  # support vector regression takes time as the square of the cohort, or worse
LEAST_FILLED = 0.8  # of a feature's column, for it to be used
_ABACUS_FOLDS = 5


@dataclass(frozen=True)
class Recipe:
    cohort: Cohort  # the implants used
    features: tuple[str, ...]
    trials: tuple[paper.Trial, ...]
    not_installed: tuple[str, ...]
    winner: paper.Trial
    test: dict[str, float]  # the winner on the 20% that the comparison never saw
    abacus_seeds: Floats  # the winner's, at the cohort's `row_volumes_cc`
    held_out_seeds: dict[str, Floats]  # each algorithm's abacus, for implants that it was made without

    def errors(self, algorithm: str) -> Floats:
        """The seeds needed less the held-out abacus's, which are of the usual strength for the volume."""
        usual_u = self.cohort.bands.at(self.cohort.volumes_cc)
        return self.cohort.seeds - self.held_out_seeds[algorithm] * usual_u / self.cohort.strengths


def installed() -> list[str]:
    """The algorithms that can run. CatBoost and XGBoost come with an extra."""
    return [
        name for name, (path, _) in paper.ALGORITHMS.items() if "sklearn" in path or find_spec(name.lower())
    ]


def follow_recipe(cohort: Cohort, progress: Progress) -> Recipe:
    from sklearn import config_context, exceptions

    cohort = cohort.take(np.sort(np.random.default_rng(0).permutation(len(cohort))[:MOST_IMPLANTS]))
    used = np.isfinite(cohort.features).mean(axis=0) >= LEAST_FILLED
    columns = [int(index) for index in np.flatnonzero(used) if np.nanstd(cohort.features[:, index]) > 1e-9]
    features, seeds, algorithms = cohort.features[:, columns], cohort.seeds, installed()
    training, test = paper.training_and_test(len(cohort))
    trials, held_out = [], {}
    with warnings.catch_warnings(), config_context(assume_finite=True, skip_parameter_validation=True):
        # Unscaled features converge badly, which is what the comparison is there to show.
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        for number, algorithm in enumerate(algorithms):
            progress(number / len(algorithms), f"Comparing {algorithm}")
            own = list(paper.cross_validate(algorithm, features[training], seeds[training]))
            trials += own
            best, abacus = max(own, key=attrgetter("r2_mean")), np.empty(len(cohort))
            for fit, held in paper.folds(len(cohort), _ABACUS_FOLDS):
                progress((number + 0.4) / len(algorithms), f"Testing the nomogram of {algorithm}")
                abacus[held] = paper.synthetic_abacus(best, features[fit], seeds[fit], features[held, 0])
            held_out[algorithm] = abacus
        winner = max(trials, key=attrgetter("r2_mean"))
        predicted = paper.predict(
            winner.algorithm, winner.scaling, features[training], seeds[training], features[test]
        )
        return Recipe(
            cohort=cohort,
            features=tuple(paper.FEATURES[index] for index in columns),
            trials=tuple(trials),
            not_installed=tuple(name for name in paper.ALGORITHMS if name not in algorithms),
            winner=winner,
            test=paper.accuracy(seeds[test], predicted),
            abacus_seeds=paper.synthetic_abacus(winner, features, seeds, cohort.row_volumes_cc),
            held_out_seeds=held_out,
        )
