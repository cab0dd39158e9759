import numpy as np
import pytest

from app.dosimetry.dvh import Dvh
from app.dosimetry.reference_plan.band import DOSE_EDGES, KNOTS, BandedDvh
from app.dosimetry.reference_plan.intent import Technique


@pytest.mark.parametrize("stereotactic", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_the_band_holds_the_dvh_never_rises_and_stays_possible(seed, stereotactic):
    random, technique = np.random.default_rng(seed), Technique(stereotactic=stereotactic)
    highest_gy = 70 * technique.highest_dose
    doses_gy = highest_gy * random.beta(*random.uniform(0.1, 3, 2), 500)
    banded = BandedDvh.around(Dvh.from_samples(doses_gy, np.ones(500)), 70, technique)
    for edge in banded.low, banded.high:
        assert (np.diff(edge.dose_at(np.linspace(0, 1, 101))) <= 0).all()
        assert 0 <= edge.dose_gy.min() <= edge.mean_gy <= edge.dose_gy.max() <= highest_gy
    for metric in "Mean[Gy]", "Max[Gy]", "D50%[Gy]", "Min[Gy]", "V1Gy[%]", "V30Gy[%]", "CV15Gy[cc]":
        expected, low, high = banded.metric(metric)
        assert low <= expected <= high


def test_an_even_dose_has_the_tables_band():
    banded = BandedDvh.around(Dvh.from_samples([50 * KNOTS[4]] * 2, [1, 1]), 50, Technique())
    assert banded.metric("D50%[Gy]") == pytest.approx([50 * row[4] for row in (KNOTS, *DOSE_EDGES)])


def test_a_stereotactic_hot_spot_may_be_anything_from_flat_to_hotter():
    dvh = Dvh.from_samples([20, 65], [1, 1])
    _, low_gy, high_gy = BandedDvh.around(dvh, 50, Technique(stereotactic=True)).metric("Max[Gy]")
    assert low_gy < 52.5 < 75 < high_gy
