import numpy as np
import pytest
from pytest import approx
from scipy.stats import qmc

from app.dosimetry.phantoms import Cone, Cylinder, Ellipsoid, LinearDose, Sphere

X, Y, Z = POINTS = (2 * qmc.Sobol(3, seed=0).random_base2(16) - 1).T


@pytest.mark.parametrize(
    ("solid", "inside"),
    [
        (Ellipsoid((5, 7, 9), (1, 2, 3)), X**2 + Y**2 + Z**2 < 1),
        (Cylinder(5, 20), X**2 + Y**2 < 1),
        (Cone(5, 20, (0, 4, -2)), np.hypot(X, Y) < (1 - Z) / 2),
    ],
)
def test_closed_forms_agree_with_counting_points(solid, inside):
    points_mm = POINTS.T[inside] * solid.half_size_mm + solid.centre_mm
    assert solid.volume_cc == approx(inside.mean() * 8 * np.prod(solid.half_size_mm) / 1000, rel=0.005)
    for gradient in (LinearDose(30, 1, 0), LinearDose(30, -0.5, 1), LinearDose(30, -1, 2)):
        doses_gy = gradient.at(points_mm)
        assert gradient.mean_gy(solid) == approx(doses_gy.mean(), abs=0.02)
        for fraction in (0.05, 0.3, 0.5, 0.9):
            assert gradient.dose_covering(solid, fraction) == approx(
                np.quantile(doses_gy, 1 - fraction), abs=0.04
            )


def test_the_sphere_of_nelms_2015():
    sphere, gradient = Sphere(12), LinearDose(16, 1, 1)
    assert sphere.volume_cc == approx(7.2382, abs=1e-4)
    assert [gradient.dose_covering(sphere, f) for f in (0.99, 0.95, 0.05)] == approx(
        [5.41, 7.245, 24.75], abs=0.01
    )
