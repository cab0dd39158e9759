"""The patient's own mean shape and variation, which need no model."""

import numpy as np
import pytest
from scipy import stats

from app.errors import ConflictError, InputError
from app.tools.rectum.method.dose import interval
from app.tools.rectum.method.estimation import own_estimate
from tests.support.rectum import codes, scan, sloping_dose


@pytest.fixture(scope="module")
def three_days(cylinder):
    """The rectum lies at y = 0, 2 and 4 mm, in a dose that falls by 1 Gy a millimetre."""
    files = sloping_dose(scan(cylinder(15)))
    return files | scan(cylinder(15, centre_mm=(0, 2)), day=2) | scan(cylinder(15, centre_mm=(0, 4)), day=3)


@pytest.mark.usefixtures("all_samples")
def test_the_mean_its_dose_and_students_interval(estimated, three_days, case_of):
    found = estimated(three_days, None)
    written = case_of(found.files()).structure_set()
    assert written.structure("zRectum_Mean").centroid_mm == pytest.approx([0, 2, 45], abs=0.01)
    assert (found.result.method, written.label, codes(found)) == (
        "own_scans",
        "Rectum own mean",
        {"own_scans", "regimen_from_plan"},
    )
    d5 = found.result.d5_gy.estimated
    assert d5.value == pytest.approx(38 + 0.8054 * 15, abs=0.05)  # a disc's hottest 5% is beyond 0.8054 r
    reach_gy = stats.t.ppf(0.95, 2) * 2 * np.sqrt(1 / 3 + 1 / 20)
    assert (d5.low, d5.high) == pytest.approx((d5.value - reach_gy, d5.value + reach_gy), abs=0.8)
    assert "own mean rectum over 3 scans" in found.present().headline
    for edge in found.result.dvh.low_pct, found.result.dvh.high_pct, found.result.dvh.daily_high_pct:
        assert (np.diff([100, *edge, 0]) <= 0).all()


def test_it_can_be_chosen_beside_a_model_which_then_changes_nothing(estimated, answer, three_days):
    assert answer(three_days, method="own_scans").result == estimated(three_days, None).result


@pytest.mark.parametrize("count", [2, 3, 6])
def test_its_interval_covers_the_true_mean_nine_times_in_ten(count):
    covered = []
    for scans in np.random.default_rng(count).normal(100, 1, (500, count, 6)):
        found = own_estimate(scans)
        band = interval(found.mean[0], found.sample(200, np.inf)[:, 0], found.stretch)
        covered.append(band.low < 100 < band.high)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_one_scan_is_told_what_is_needed_and_why_a_copy_is_no_second(estimated, cylinder):
    with pytest.raises(ConflictError, match=r"Add a second structure set.*or train a model"):
        estimated(scan(cylinder()), None)
    with pytest.raises(ConflictError, match="has the same rectum as"):
        estimated(scan(cylinder()) | scan(cylinder(), day=2), None)


def test_a_population_method_is_refused_without_a_model(estimated, three_days):
    with pytest.raises(InputError, match=r"\(variational\)” needs a population model"):
        estimated(three_days, None, method="variational")


def test_a_scan_far_from_the_planning_one_is_a_caution(estimated, cylinder):
    found = estimated(scan(cylinder()) | scan(cylinder(centre_mm=(0, 25)), day=2), None)
    assert "unlike_planning_scan" in codes(found)
