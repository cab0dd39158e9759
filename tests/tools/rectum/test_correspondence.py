import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from app.dosimetry.geometry.booleans import difference, intersection, union
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError
from app.formats.cases.intake import find_cases
from app.tools.rectum.method.correspondence import to_tube
from app.tools.rectum.method.estimation import comparable_mean
from app.tools.rectum.method.route import filled
from app.tools.rectum.method.surface import Lattice, similarity, to_contours, volume_cc
from app.tools.rectum.schemas import POINTS, RINGS
from app.tools.rectum.simulated_anatomy import Anatomy


def assert_survives(rectum, least_dice=0.95):
    tube = to_tube(rectum)
    back = Structure.from_contours("Back", to_contours(tube.shape, rectum.slices_mm), rectum.slices_mm)
    assert 2 * intersection(rectum, back).volume_cc / (rectum.volume_cc + back.volume_cc) >= least_dice
    assert back.volume_cc == pytest.approx(rectum.volume_cc, rel=0.03)
    return tube, back


def hose(knots_mm, radius_mm=10, slice_mm=2.5):
    """Spheres along a line through the knots, contoured from z = 0 up."""
    knots = np.array(knots_mm, float)
    steps = np.linspace(0, len(knots) - 1, 25 * len(knots))
    centres = np.column_stack([np.interp(steps, np.arange(len(knots)), each) for each in knots.T])
    contours = []
    for z_mm in np.arange(0, knots[:, 2].max() + radius_mm, slice_mm):
        radii = np.sqrt(np.maximum(radius_mm**2 - (centres[:, 2] - z_mm) ** 2, 0))
        region = shapely.union_all(shapely.buffer(shapely.points(centres[:, :2]), radii)).simplify(0.05)
        rings = shapely.get_rings(shapely.get_parts(region))
        contours += [np.insert(shapely.get_coordinates(ring), 2, z_mm, axis=1) for ring in rings]
    return Structure.from_contours("Rectum", contours)


HOOK = [(0, 0, -10), (0, 0, 80), (0, -20, 100), (0, -40, 80), (0, -40, 50)]


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("prostate_eclipse", "Rectum"),
        ("prostate_ldr_oncentra", "rectum"),
        ("prostate_phantom_eclipse", "Rectum"),
    ],
)
def test_real_rectums_survive_the_round_trip(shared_data, folder, name):
    assert_survives(find_cases([shared_data / "dicom" / folder]).cases[0].structure_set().structure(name))


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1.0, 2.0, 3.0, 5.0]))
def test_simulated_rectums_survive_at_any_slice_spacing(seed, hooked, slice_mm):
    random = np.random.default_rng(seed)
    assert_survives(Anatomy.draw(random, hooked).scan(random, slice_mm)[0])


@pytest.mark.parametrize(
    ("knots", "most_contours"),
    [
        (HOOK, 2),
        ([(0, 0, -10), (0, 0, 80), (20, 5, 95), (38, 10, 80), (40, 10, 65)], 2),
        (
            [
                (0, 0, -10),
                (0, 0, 55),
                (0, 15, 70),
                (0, 30, 55),
                (0, 30, 35),
                (0, 45, 20),
                (0, 60, 35),
                (0, 60, 95),
            ],
            3,
        ),
    ],
    ids=["forward hook", "sideways hook", "S bend"],
)
def test_a_turn_is_followed_as_one_tube(knots, most_contours):
    rectum = hose(knots)
    tube, back = assert_survives(rectum)
    assert tube.turns and not tube.branches
    assert max(len(back.outlines_at(z_mm)) for z_mm in back.z_mm) == most_contours
    assert np.linalg.norm(tube.shape[-1].mean(axis=0) - knots[-1]) < 12
    # No twist: a point stays beside its neighbour on the ring before.
    assert np.linalg.norm(np.diff(tube.shape, axis=0), axis=2).max() < 20


def test_a_separate_piece_on_the_top_slices_is_kept_apart(cylinder):
    tube, back = assert_survives(union(cylinder(), cylinder(9, range(75, 91, 3), (0, -35))))
    assert tube.branches
    assert len(back.outlines_at(84)) == 2


def test_a_crescent_needs_no_centre_inside_it(cylinder):
    assert_survives(difference(cylinder(20), cylinder(19, centre_mm=(0, -12))))


def test_a_cylinder_has_its_closed_form(cylinder):
    tube = to_tube(cylinder(15, centre_mm=(5, 40)))
    angles = 2 * np.pi * np.arange(POINTS) / POINTS
    assert tube.shape[7, :, :2] == pytest.approx(
        [5, 40] + 15 * np.c_[np.sin(angles), -np.cos(angles)], abs=0.05
    )
    assert tube.shape[:, 0, 2] == pytest.approx(np.linspace(-1.5, 91.5, RINGS))
    assert tube.anchor_mm == pytest.approx([5, 40, -1.5 + 93 / 4])
    assert volume_cc(tube.shape) == pytest.approx(np.pi * 15**2 * 93 / 1000, rel=1e-3)
    lattice = Lattice.around(tube.shape)
    x, y, _ = lattice.points_mm(lattice.inside(tube.shape)).T
    assert np.hypot(x - 5, y - 40).max() < 15.05
    assert len(x) * lattice.voxel_mm.prod() / 1000 == pytest.approx(volume_cc(tube.shape), rel=0.03)


@settings(max_examples=10)
@given(st.integers(0, 30), st.booleans(), st.tuples(*[st.floats(-300, 300)] * 3))
def test_points_do_not_depend_on_how_the_contours_were_written(start, reverse, offset_mm):
    random = np.random.default_rng(3)
    rectum = Anatomy.draw(random).scan(random)[0]
    rewritten = [
        np.roll(each, start, axis=0)[:: -1 if reverse else 1] + offset_mm for each in rectum.contours()
    ]
    shape = to_tube(Structure.from_contours("Rectum", rewritten[::-1])).shape
    assert np.abs(shape - offset_mm - to_tube(rectum).shape).max() < 0.05


def test_a_wall_is_filled(cylinder):
    wall = difference(cylinder(15), cylinder(12))
    assert volume_cc(to_tube(wall).shape) == pytest.approx(np.pi * 15**2 * 93 / 1000, rel=2e-3)
    assert filled(wall).volume_cc == pytest.approx(np.pi * 15**2 * 93 / 1000, rel=1e-3)


def test_contours_that_are_no_rectum_are_refused(cylinder):
    for rectum, cause in [
        (cylinder(planes_mm=[0, 3, 6]), "too few slices"),
        (cylinder(planes_mm=[*range(0, 40, 3), *range(48, 90, 3)]), "gap.*z = 39.0 and 48.0"),
        (union(cylinder(planes_mm=range(0, 40, 3)), cylinder(15, range(42, 90, 3), (70, 0))), "jumps 40 mm"),
        (cylinder(250), "spans 500 mm"),
    ]:
        with pytest.raises(InputError, match=cause):
            to_tube(rectum)


def test_similarity_of_nested_cylinders(cylinder):
    inner, outer = (to_tube(cylinder(radius_mm)).shape for radius_mm in (15, 20))
    found = similarity(outer, inner)
    assert found["dice"] == pytest.approx(2 * 15**2 / (15**2 + 20**2), abs=0.01)
    assert found["hausdorff_mm"] == pytest.approx(5, abs=0.05)
    assert 4 < found["local_distance_mm"] < 5  # 5 mm on the wall, and less on the shared ends
    assert similarity(inner, inner)["hausdorff_mm"] == 0


def test_a_hook_is_not_blended_with_a_mean_that_has_none(cylinder):
    hook, straight, wider = (to_tube(each).shape for each in (hose(HOOK), cylinder(15), cylinder(20)))
    mean = comparable_mean(hook.ravel(), straight.ravel()).reshape(hook.shape)
    assert mean[:20] == pytest.approx(straight[:20])
    assert np.ptp((mean - hook)[32:].reshape(-1, 3), axis=0).max() < 1e-9
    assert (comparable_mean(wider.ravel(), straight.ravel()) == straight.ravel()).all()
