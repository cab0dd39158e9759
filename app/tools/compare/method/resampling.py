"""The paper's steps 2 to 4 for one group, as results. A study stores its seed, from which they follow."""

import numpy as np

from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.results import Interval
from app.tools.compare import paper
from app.tools.compare.method.groups import Differences, Group
from app.tools.compare.method.patient_level import FEWEST_PATIENTS, MeanDifference

_MOST_STEPS = 20


class AtSize(Interval):
    pairs: int


class WithPatients(Interval):
    patients: int
    pairs: int
    bootstrap_low: float
    bootstrap_high: float


class TestAtSize(Frozen):
    pairs: int
    mean_p: float
    power: float


class Resampling(Frozen):
    """The paper's bootstrap of one group, with differences on the group's `basis`."""

    by_size: tuple[AtSize, ...]
    by_patients: tuple[WithPatients, ...]
    p_curve: tuple[TestAtSize, ...]
    sufficient_pairs: int | None


def resample(group: Group, seed: int) -> Resampling:
    curve = paper.p_value_curve(group.own.values, seed)
    return Resampling(
        by_size=_by_size(group.judged, seed),
        by_patients=_by_patients(group.judged, seed),
        p_curve=tuple(
            TestAtSize(pairs=size, mean_p=p, power=power)
            for size, p, power in zip(curve.sizes, curve.mean_p, curve.power, strict=True)
        ),
        sufficient_pairs=curve.sufficient_size,
    )


def thinned(count: int, most: int) -> np.ndarray:
    """Evenly spread indices, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _by_size(differences: Differences, seed: int) -> tuple[AtSize, ...]:
    sizes = paper.sample_sizes(len(differences.values))
    if not sizes:
        return ()
    means = paper.bootstrap_means(differences.values, sizes, seed)
    return tuple(
        AtSize(pairs=size, value=mean, low=low, high=high)
        for size, mean, low, high in zip(
            sizes, means.mean(axis=1), *paper.percentile_interval(means), strict=True
        )
    )


def _by_patients(differences: Differences, seed: int) -> tuple[WithPatients, ...]:
    values, patients, steps = differences.values, differences.patients, []
    for count in FEWEST_PATIENTS + thinned(max(0, len(differences.means) - FEWEST_PATIENTS + 1), _MOST_STEPS):
        summary = MeanDifference.of(differences.means[:count])
        low, high = summary.interval
        paper_low, paper_high = paper.interval_with(count, values, patients, seed)
        ends = {"low": low, "high": high, "bootstrap_low": paper_low, "bootstrap_high": paper_high}
        pairs = len(paper.beams_of_first(count, values, patients))
        steps.append(WithPatients(patients=summary.patients, pairs=pairs, value=summary.mean, **ends))
    return tuple(steps)
