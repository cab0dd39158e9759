import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import MetricUnavailable, evaluate, parse_metric
from app.dosimetry.phantoms import Cone, Cylinder, Ellipsoid, LinearDose, Sphere
from app.dosimetry.radiobiology import RECTUM_LKB, Lkb, eqd2, geud, ntcp
from app.errors import InputError
from tests.support.shapes import dose_from, prism, translated

RAMP = Dvh.from_cumulative([0, 10, 50], [1, 1, 0], 1000)  # evenly from 10 to 50 Gy
CUBE = prism(10, np.arange(-9, 10, 2))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    "solid",
    [Sphere(12), Cylinder(12, 24, (3, -2, 1)), Cone(12, 24), Ellipsoid((20, 8, 14), (1, 2, 3))],
    ids=repr,
)
def test_dvhs_match_their_closed_forms(solid, axis):
    gradient = LinearDose(40, -1 if axis == 1 else 1, axis)
    dvh = compute_dvh(solid.structure(0.5), gradient.grid(solid, 3))
    assert dvh.volume_cc == approx(solid.volume_cc, rel=1e-3)
    assert dvh.mean_gy == approx(gradient.mean_gy(solid), rel=5e-4)
    for fraction in (0.03 / solid.volume_cc, 0.01, 0.05, 0.5, 0.95, 0.99):
        assert dvh.dose_at(fraction) == approx(gradient.dose_covering(solid, fraction), abs=0.1)


def test_a_small_structure_on_a_coarse_grid_is_resolved_in_all_three_axes():
    dvh = compute_dvh(
        prism(0.5, [1], 1, 1, slices_mm=[0, 1, 2]), dose_from(lambda x, y, z: 100 + x + y + z, 30, 5)
    )
    # The sum of three uniform variables has 1/6 of its mass in each outer third.
    assert evaluate(dvh, "V103.5Gy[%]") == approx(100 / 6, abs=0.3)
    assert [evaluate(dvh, name) for name in ("Min", "Mean", "Max")] == approx([101.5, 103, 104.5], abs=0.002)


def test_a_hot_spot_in_a_large_structure_is_found():
    values = np.full((101, 101, 101), 10.0)
    values[37, 61, 44] = 70
    dvh = compute_dvh(prism(95, np.arange(-90, 91, 3)), DoseGrid.regular(values, (-100, -100, -100), 2))
    assert evaluate(dvh, "Max") == 70
    # Above a share s of the peak, a trilinear tent holds 8·(1 − s·(1 − ln s + ln²s / 2)) voxels.
    share = (evaluate(dvh, "D0.03cc") - 10) / 60
    assert 8 * 0.008 * (1 - share * (1 - np.log(share) + np.log(share) ** 2 / 2)) == approx(0.03, rel=0.15)


def test_hot_spots_far_apart_are_each_resolved():
    def cones(x, y, z):
        nearest_mm = np.minimum(*(np.sqrt((x - c) ** 2 + (y - c) ** 2 + (z + c) ** 2) for c in (-76, 80)))
        return np.maximum(60 - 4 * nearest_mm, 0)

    dose = dose_from(cones, 100)
    dvh = compute_dvh(prism(95, np.arange(-93, 94, 3)), dose)
    along = np.arange(-9.875, 10, 0.25)
    one_spot_gy = np.sort(dose.at(np.stack(np.meshgrid(along + 80, along + 80, along - 80), -1)), axis=None)
    for volume_cc in (0.03, 0.1, 0.5, 2):
        counted_gy = one_spot_gy[-int(volume_cc / 2 / 0.025**3)]
        assert evaluate(dvh, f"D{volume_cc}cc") == approx(counted_gy, rel=0.004)


def test_a_cold_spot_in_a_large_structure_is_found():
    dose = dose_from(
        lambda x, y, z: np.minimum(20 + 4 * np.sqrt((x - 12) ** 2 + y**2 + (z + 6) ** 2), 60), 70
    )
    assert evaluate(compute_dvh(prism(60, np.arange(-60, 61, 3)), dose), "Min") == approx(20)


@pytest.mark.parametrize("vertex", [101, 102, 333])
def test_the_minimum_is_found_at_one_vertex_among_many(vertex):
    contours = Cylinder(40, 80).contours(np.arange(-38.0, 39, 2), 400)
    contours[20][vertex, :2] *= 1.15
    dose = dose_from(lambda x, y, z: 100 - np.hypot(x, y), 50, 1)
    assert evaluate(compute_dvh(Structure.from_contours("PTV", contours), dose), "Min") == approx(
        54, abs=0.02
    )


def test_an_extreme_halfway_up_a_slab_is_found():
    dvh = compute_dvh(prism(10, [-4, 0, 4]), dose_from(lambda x, y, z: 100 + x + y - 5 * np.abs(z)))
    assert evaluate(dvh, "Max") == 120


def test_negative_single_precision_doses_are_sorted_with_their_weights():
    dvh = Dvh.from_samples(np.array([3, -1, 0, -2], np.float32), [1, 2, 3, 4])
    assert (dvh.dose_gy[0], dvh.dose_gy[-1], dvh.mean_gy) == approx((-2, 3, -0.7))


def test_the_hottest_part_of_a_large_organ_in_a_steep_gradient():
    sphere, gradient = Sphere(60), LinearDose(200, 3, 0)
    dvh = compute_dvh(sphere.structure(1, vertices=360), gradient.grid(sphere))
    assert evaluate(dvh, "D0.03cc") == approx(
        gradient.dose_covering(sphere, 0.03 / sphere.volume_cc), rel=0.003
    )


def test_a_seed_of_19000_gy_costs_the_curve_no_resolution():
    dvh = compute_dvh(
        CUBE, dose_from(lambda x, y, z: np.where((x == 8) & (y == 0) & (z == 0), 19_000, 100 + x))
    )
    assert len(dvh.dose_gy) < 1300
    assert evaluate(dvh, "D90%") == approx(92, abs=0.02)
    assert evaluate(dvh, "Max") == 19_000


def test_results_are_the_same_every_time():
    first, second = (
        compute_dvh(Sphere(25).structure(3), dose_from(lambda x, y, z: 900 - x * y)) for _ in "12"
    )
    assert np.array_equal(first.dose_gy, second.dose_gy)


def test_a_uniform_dose_is_received_by_the_whole_volume():
    dvh = compute_dvh(CUBE, dose_from(lambda x, y, z: 60.1))
    assert [evaluate(dvh, name) for name in ("V60.1Gy", "V60.11Gy", "V0Gy")] == [100, 0, 100]
    assert [evaluate(dvh, name) for name in ("D100%", "D50%", "D0%", "Mean")] == approx([60.1] * 4)


def test_an_empty_structure_has_no_dvh():
    with pytest.raises(InputError, match="CTV is empty"):
        compute_dvh(Structure.empty("CTV"), dose_from(lambda x, y, z: 1))


@pytest.mark.parametrize("formula", [lambda x, y, z: 60, lambda x, y, z: 40 + z])
@pytest.mark.parametrize("metric", ["Mean", "Min", "Max", "D95%", "D0.03cc", "V20Gy", "CV15Gy[cc]", "DC1cc"])
def test_a_structure_cut_by_the_grid_in_high_dose_has_no_metrics(metric, formula):
    dvh = compute_dvh(translated(CUBE, (0, 0, 26)), dose_from(formula))
    assert (dvh.volume_cc, dvh.covered_fraction) == approx((8, 0.75), abs=0.004)
    with pytest.raises(MetricUnavailable, match=r"2[45].*% of the structure is outside"):
        evaluate(dvh, metric)


def test_a_structure_that_leaves_the_grid_in_low_dose_keeps_its_high_dose_metrics():
    dvh = compute_dvh(prism(5, np.arange(1, 40, 2)), dose_from(lambda x, y, z: np.maximum(60 - 2 * z, 0)))
    assert evaluate(dvh, "V40Gy[%]") == approx(25, abs=0.1)
    assert evaluate(dvh, "D1cc[Gy]") == approx(40, abs=0.1)
    for withheld in (lambda: dvh.mean_gy, lambda: evaluate(dvh, "D95%"), lambda: geud(dvh, 1)):
        with pytest.raises(MetricUnavailable):
            withheld()


def test_a_structure_that_ends_with_the_grid_is_covered_despite_rounding():
    assert compute_dvh(translated(CUBE, (0, 0, 21.02)), dose_from(lambda x, y, z: 50)).covered_fraction == 1


@pytest.mark.parametrize("offset_mm", [(0, 0, 21.07), (21.051, 0, 0)])
def test_a_sliver_outside_the_grid_changes_only_the_extremes(offset_mm):
    dvh = compute_dvh(translated(CUBE, offset_mm), dose_from(lambda x, y, z: 50))
    assert (dvh.mean_gy, evaluate(dvh, "D95%")) == approx((50, 50), abs=0.01)
    with pytest.raises(MetricUnavailable):
        evaluate(dvh, "Min")


@pytest.mark.parametrize("z_mm", [35, 500])
def test_a_structure_mostly_outside_the_grid_never_reads_as_0_gy(z_mm):
    with pytest.raises(MetricUnavailable):
        evaluate(compute_dvh(translated(CUBE, (0, 0, z_mm)), dose_from(lambda x, y, z: 0)), "Max")


@pytest.mark.parametrize(
    ("metric", "value"),
    {
        "Mean[Gy]": 30, "Mean[cGy]": 3000, "Mean[%]": 75, "Min[Gy]": 10, "Max[Gy]": 50, "Median": 30,
        "D95%[Gy]": 12, "D100%[Gy]": 10, "D0%[Gy]": 50, "D0.03cc[Gy]": 49.9988, "D100cc[%]": 115,
        "V20Gy[%]": 75, "V2000cGy[cc]": 750, "V50%[%]": 75, "V99Gy[cc]": 0, "CV15Gy[cc]": 125,
        "CV15Gy[%]": 12.5, "DC700cc[Gy]": 38, "DC10%[Gy]": 14, "Volume[cc]": 1000,
        " d 0,5 ml (gy) ": 49.98, "dmean": 30, "D_95%": 12, "Maximum": 50, "D_min": 10, "D100cm^3": 46,
    }.items(),
)  # fmt: skip
def test_metrics_in_every_unit(metric, value):
    assert evaluate(RAMP, metric, prescription_gy=40) == approx(value, abs=1e-3)
    assert parse_metric(str(parse_metric(metric))) == parse_metric(metric)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "D95",
        "V20",
        "D95Gy",
        "V20cc",
        "Mean[cc]",
        "V20Gy[Gy]",
        "D101%",
        "D-5%",
        "V5,000cGy",
        "Dnan%",
        "D1_5cc",
    ],
)
def test_a_doubtful_metric_is_refused(text):
    with pytest.raises(InputError) as raised:
        parse_metric(text)
    assert raised.value.field == "metric"


@pytest.mark.parametrize(
    ("dvh", "metric", "why"),
    [
        (RAMP, "V95%[%]", "prescription"),
        (RAMP, "D2000cc", "only 1000 cc"),
        (Dvh.from_cumulative([0, 1], [1, 0]), "D2cc", "structure's volume"),
    ],
)
def test_a_metric_that_the_dvh_cannot_give_says_why(dvh, metric, why):
    with pytest.raises(MetricUnavailable, match=why):
        evaluate(dvh, metric)


def test_dx_is_the_highest_dose_that_covers_x():
    dvh = Dvh.from_cumulative([0, 5, 10, 20, 30, 40], [1, 1, 0.5, 0.5, 0, 0])
    assert [evaluate(dvh, name) for name in ("D100%", "D50%", "D0%", "DC50%")] == approx([5, 20, 30, 20])


def test_a_differential_table_is_not_taken_for_a_cumulative_one():
    with pytest.raises(InputError, match="not cumulative"):
        Dvh.from_cumulative([0, 1, 2], [0.1, 0.8, 0.1])


@given(st.lists(st.tuples(st.floats(0, 100), st.floats(0.01, 10)), min_size=1, max_size=60))
def test_any_samples_give_a_falling_curve_with_their_mean(samples):
    dose_gy, weights_cc = np.array(samples).T
    dvh = Dvh.from_samples(dose_gy, weights_cc)
    assert dvh.mean_gy == approx(np.average(dose_gy, weights=weights_cc))
    assert (np.diff(dvh.dose_at(np.linspace(0, 1, 101))) <= 1e-9).all()
    assert dvh.dose_at([0, 1]) == approx([dose_gy.max(), dose_gy.min()], abs=1e-6)
    assert dvh.differential()[1].sum() == approx(1)


def test_eqd2():
    assert (eqd2(60, 30, 3), eqd2(60, 20, 3), eqd2(50, 5, 10)) == approx((60, 72, 250 / 3))
    with pytest.raises(InputError):
        eqd2(60, 0, 3)


@pytest.mark.parametrize("a", [-10, 1, 2, 11.1, 300])
def test_geud_of_a_ramp_matches_its_integral(a):
    exact = 50 * ((1 - 0.2 ** (a + 1)) / (a + 1) / 0.8) ** (1 / a)
    assert geud(RAMP, a) == approx(exact, rel=2e-3)


def test_ntcp_is_a_half_at_td50_and_follows_the_normal_curve():
    def uniform(dose_gy):
        return Dvh.from_samples([dose_gy], [1])

    assert ntcp(uniform(76.9), RECTUM_LKB, 76.9 / 2) == approx(0.5)
    assert ntcp(uniform(60), Lkb(0.5, 0.2, 60, 3), 20) == approx(0.841345)  # EQD2 is 72 Gy: one SD above
