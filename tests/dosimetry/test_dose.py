import numpy as np
import pytest
from pytest import approx
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import compute_dvh
from app.errors import InputError
from tests.support.shapes import dose_from, prism

GRADIENT = np.array([0.1, 0.2, 0.4])
ORIENTATIONS = {
    "head first supine": (1, 0, 0, 0, 1, 0),
    "feet first supine": (-1, 0, 0, 0, 1, 0),
    "head first prone": (-1, 0, 0, 0, -1, 0),
    "feet first prone": (1, 0, 0, 0, -1, 0),
    "decubitus left": (0, -1, 0, 1, 0, 0),
    "feet first decubitus": (0, 1, 0, 1, 0, 0),
    "coronal frames": (1, 0, 0, 0, 0, -1),
    "tilted": Rotation.from_euler("xz", [10, 20], degrees=True).as_matrix()[:2].ravel(),
}
FRAMES_MM = {
    "ascending": np.arange(0.0, 61, 3),
    "descending": -np.arange(0.0, 61, 3),
    "uneven": np.array([0.0, 1, 5, 20, 28, 29, 33, 50, 60]),
}


def linear_grid(orientation, frames_mm, stated=lambda frames, origin: frames):
    """Oblong pixels about the origin, placed by equation C.7.6.2.1-1 of DICOM PS3.3."""
    along_row, along_column = np.reshape(orientation, (2, 3))
    normal = np.cross(along_row, along_column)
    origin = -30 * along_row - 30 * along_column - frames_mm[-1] / 2 * normal
    frame, row, column = (a[..., None] for a in np.meshgrid(frames_mm, range(21), range(31), indexing="ij"))
    positions = origin + 2 * column * along_row + 3 * row * along_column + frame * normal
    return DoseGrid.from_frames(
        50 + positions @ GRADIENT, origin, orientation, (3, 2), stated(frames_mm, origin)
    )


@pytest.mark.parametrize("frames_mm", FRAMES_MM.values(), ids=FRAMES_MM)
@pytest.mark.parametrize("orientation", ORIENTATIONS.values(), ids=ORIENTATIONS)
def test_dose_is_found_where_the_file_puts_it(orientation, frames_mm):
    dose = linear_grid(orientation, frames_mm)
    points = np.random.default_rng(0).uniform(-15, 15, (200, 3))
    assert dose.at(points) == approx(50 + points @ GRADIENT, abs=1e-4)
    assert compute_dvh(prism(5, [2, 4, 6], 3, -4), dose).mean_gy == approx(
        50 + GRADIENT @ (3, -4, 4), abs=0.005
    )


@pytest.mark.parametrize("frames_mm", FRAMES_MM.values(), ids=FRAMES_MM)
def test_absolute_frame_offsets_are_z_coordinates(frames_mm):
    dose = linear_grid((1, 0, 0, 0, 1, 0), frames_mm, lambda frames, origin: frames + origin[2])
    assert dose.at([1, 2, 7]) == approx(50 + GRADIENT @ (1, 2, 7))


def test_interpolation_matches_scipy_up_to_the_last_voxel():
    random = np.random.default_rng(1)
    values = random.uniform(0, 70, (5, 6, 7))
    points = np.vstack([random.uniform(0, (6, 10, 12), (30_000, 3)), [(6, 10, 12), (6, 0, 0), (0, 10, 3)]])
    peer = RegularGridInterpolator((np.arange(5) * 3, np.arange(6) * 2, np.arange(7)), values)
    assert DoseGrid.regular(values, (0, 0, 0), (1, 2, 3)).at(points) == approx(
        peer(points[:, ::-1]), abs=1e-4
    )


def test_the_grid_covers_its_outer_voxels_and_no_more():
    dose = dose_from(lambda x, y, z: 40 + x)
    found = dose.at([[30.9, 0, 0], [31.1, 0, 0], [0, -31.1, 0], [0, 0, 1e12], [np.nan, 0, 0]])
    assert found == approx([70, np.nan, np.nan, np.nan, np.nan], nan_ok=True)


def test_doses_add_where_both_are_known():
    wide = dose_from(lambda x, y, z: 40 + x, 30, 2)
    assert (wide + wide).at([5, 0, 0]) == approx(90)
    total = dose_from(lambda x, y, z: 20 + z, 15, 5) + wide
    assert total.at([[5, 1, -3], [25, 0, 0]]) == approx([62, np.nan], nan_ok=True)
    with pytest.raises(InputError, match="don't overlap"):
        wide + DoseGrid.regular(np.ones((3, 3, 3)), (500, 0, 0), 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"frame_offsets_mm": (0, 0)}, "two frames at one position"),
        ({"frame_offsets_mm": (0, 1, 2)}, "different number"),
        ({"pixel_spacing_mm": (0, 1)}, "not positive"),
        ({"orientation": (1, 0, 0, 1, 0, 0)}, "right angles"),
        ({"origin_mm": (0, np.nan, 0)}, "not a number"),
        ({"values_gy": np.full((2, 2, 2), np.inf)}, "not a number"),
    ],
)
def test_an_impossible_grid_is_refused(change, cause):
    sound = {
        "values_gy": np.ones((2, 2, 2)),
        "origin_mm": (0, 0, 0),
        "orientation": (1, 0, 0, 0, 1, 0),
        "pixel_spacing_mm": (1, 1),
        "frame_offsets_mm": (0, 1),
    }
    with pytest.raises(InputError, match=cause):
        DoseGrid.from_frames(**sound | change)
