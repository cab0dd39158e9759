import math

import numpy as np
import pytest
from pytest import approx

from app.dosimetry.dose import DoseGrid
from app.dosimetry.falloff import highest_beyond_gy
from app.dosimetry.geometry.booleans import union
from app.dosimetry.isodose import Surroundings
from app.dosimetry.phantoms import Cylinder, RadialDose, Sphere


def d2cm_gy(target, grid):
    return highest_beyond_gy(target, Surroundings(grid, None))


@pytest.mark.parametrize("seed", range(4))
def test_round_a_sphere_whichever_way_the_dose_leans(seed):
    random = np.random.default_rng(seed)
    radius_mm, lean_mm = random.uniform(6, 16), random.uniform(-4, 4, 3)
    dose = RadialDose(60, 42, tuple(lean_mm))
    expected_gy = dose.gy_at(radius_mm + 20 - np.linalg.norm(lean_mm))
    assert d2cm_gy(Sphere(radius_mm).structure(0.5), dose.grid(50)) == approx(expected_gy, abs=0.4)


def test_over_the_middle_of_a_flat_end():
    dose = RadialDose(60, 45)
    assert d2cm_gy(Cylinder(25, 10).structure(2), dose.grid(50)) == approx(dose.gy_at(25), abs=0.15)


def test_in_the_hollow_between_two_lobes():
    lobes = union(*(Sphere(10, (x_mm, 0, 0)).structure(0.5) for x_mm in (-15, 15)))
    dose = RadialDose(60, 45)
    assert d2cm_gy(lobes, dose.grid(50)) == approx(dose.gy_at(math.sqrt(30**2 - 15**2)), abs=0.4)


def test_the_core_of_a_thick_lobe_is_not_2_cm_from_the_target():
    # From the slit between the lobes, 2 cm away from either is deep inside the other.
    lobes = union(*(Cylinder(45, 45, (0, 0, z_mm)).structure(1.5) for z_mm in (-24, 24)))
    along_mm = np.arange(-80, 81, 8.0)
    radius_mm = np.sqrt(along_mm**2 + along_mm[:, None] ** 2 + along_mm[:, None, None] ** 2)
    assert d2cm_gy(lobes, DoseGrid.regular(100 - radius_mm / 2, [-80] * 3, 8)) == approx(
        100 - 65 / 2, abs=0.3
    )


def test_a_distant_hot_spot_counts_only_in_the_body():
    grid = RadialDose(60, 35).grid(50)
    grid.values_gy[25, 25, 46] = 40  # at x = 42 mm
    target = Sphere(10).structure()
    assert d2cm_gy(target, grid) == 40
    inside_gy = highest_beyond_gy(target, Surroundings(grid, Sphere(38).structure(2)))
    assert inside_gy == approx(RadialDose(60, 35).gy_at(30), abs=0.6)


def test_an_isodose_volume_on_a_tilted_grid_with_uneven_frames():
    frames_mm = np.concatenate([np.arange(-30, 0, 2.0), np.arange(0, 31, 1.0)])
    along_mm = np.arange(-30, 31.0)
    squares_mm2 = along_mm**2 + along_mm[:, None] ** 2 + frames_mm[:, None, None] ** 2
    axes = (0.6, 0.8, 0, 0, 0, 1)
    grid = DoseGrid.from_frames(60 * np.exp(-squares_mm2 / 400), (5, 5, 5), axes, (1, 1), frames_mm + 30)
    assert Surroundings(grid, None).isodose_cc(60 / math.e) == approx(Sphere(20).volume_cc, rel=0.003)
