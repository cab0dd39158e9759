"""The figures of the paper's bootstrap for one group. A study stores its seed, and not these."""

import numpy as np

from app.tools.compare.method import bootstrap
from app.tools.compare.method.groups import Differences, Group
from app.tools.compare.method.patient_level import FEWEST_PATIENTS, MeanDifference
from app.tools.compare.schemas import AtSize, Resampling, TestAtSize, WithPatients

_MOST_STEPS = 20


def resample(group: Group, seed: int) -> Resampling:
    curve = bootstrap.p_value_curve(group.own.values, seed)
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
    sizes = bootstrap.sample_sizes(len(differences.values))
    if not sizes:
        return ()
    means = bootstrap.resampled_means(differences.values, sizes, seed)
    return tuple(
        AtSize(pairs=size, value=mean, low=low, high=high)
        for size, mean, low, high in zip(
            sizes, means.mean(axis=1), *bootstrap.percentile_interval(means), strict=True
        )
    )


def _by_patients(differences: Differences, seed: int) -> tuple[WithPatients, ...]:
    numbers, steps = np.unique(differences.patients), []
    for count in FEWEST_PATIENTS + thinned(max(0, len(numbers) - FEWEST_PATIENTS + 1), _MOST_STEPS):
        summary = MeanDifference.of(differences.means[:count])
        sample = differences.values[differences.patients <= numbers[count - 1]]
        (low, high), (paper_low, paper_high) = summary.interval, bootstrap.interval_of_mean(sample, seed)
        ends = {"low": low, "high": high, "bootstrap_low": paper_low, "bootstrap_high": paper_high}
        steps.append(WithPatients(patients=summary.patients, pairs=len(sample), value=summary.mean, **ends))
    return tuple(steps)
