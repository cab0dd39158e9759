import numpy as np
import pytest
from scipy.special import ndtr

from app.dosimetry.reference_plan import beams
from app.dosimetry.reference_plan.beams import Beamlets, cross_section
from app.dosimetry.reference_plan.grid import Grid
from tests.support.shapes import prism

ALONG_MM = np.arange(-160, 161, 2.0)
GRID = Grid(ALONG_MM, ALONG_MM, ALONG_MM[50:-50])


def open_field(gantry_deg):
    """A field 105 mm square, centred 100 mm deep in a cube of water."""
    corners_mm = np.array([[-45.0, 0, -45], [45, 0, 45], [0, -45, 0], [0, 45, 0]])
    tissue = cross_section(GRID, corners_mm, prism(100, np.arange(-60, 61, 5)))
    beamlets = Beamlets.aimed_at(corners_mm, [gantry_deg], 5, GRID, tissue)
    return GRID.dose(beamlets.dose(np.ones(beamlets.can_open.shape, np.float32)))


@pytest.mark.parametrize(("gantry_deg", "to_source"), [(0, (0, -1, 0)), (90, (1, 0, 0)), (180, (0, 1, 0))])
def test_depth_dose_is_attenuation_and_the_inverse_square_law(gantry_deg, to_source):
    shallow, deep = open_field(gantry_deg).at(np.outer([85, 0], to_source))
    assert deep / shallow == pytest.approx(np.exp(-0.003 * 85) * 0.915**2, rel=0.01)


def test_a_field_edge_is_a_gaussian_penumbra_and_an_exponential_tail():
    def edge(outside_mm):
        tail = (
            np.where(outside_mm > 0, 0, 1)
            + np.sign(outside_mm) * np.exp(-abs(outside_mm) / beams.TAIL_MM) / 2
        )
        return (1 - beams.TAIL_SHARE) * ndtr(-outside_mm / beams.PENUMBRA_MM) + beams.TAIL_SHARE * tail

    x_mm = np.array([0, 48, 52, 56, 80])
    expected = edge(x_mm - 52.5) - edge(x_mm + 52.5)
    found = open_field(0).at(np.outer(x_mm, (1, 0, 0)))
    assert found / found[0] == pytest.approx(expected / expected[0], abs=0.005)


def test_interpolation_is_exact_for_a_linear_dose_on_the_uneven_grid():
    random = np.random.default_rng(0)
    points_mm = random.uniform(-150, 150, (200, 3))
    grid = Grid.around(random.uniform(-10, 10, (200, 3)), [np.array([[-150] * 3, [150] * 3])], 2)
    pixels, matrix = grid.interpolation(points_mm)
    values = 3 * grid.z_mm[:, None] + grid.pixels_mm @ (1, 2)
    assert matrix @ values[:, pixels].ravel() == pytest.approx(points_mm @ (1, 2, 3), abs=1e-3)
    assert grid.dose(values.astype(np.float32)).at(points_mm) == pytest.approx(
        points_mm @ (1, 2, 3), abs=1e-2
    )
    assert np.diff(grid.x_mm)[[0, len(grid.x_mm) // 2]] == pytest.approx([7, 2])
