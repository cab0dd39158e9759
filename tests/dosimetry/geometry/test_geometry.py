import math
from dataclasses import astuple

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from app.dosimetry.geometry.booleans import difference, intersection, union
from app.dosimetry.geometry.distances import mean_vertex_distance_mm, signed_distance_mm
from app.dosimetry.geometry.margins import Margins, crop, expand, measure_margins, shrink, wall
from app.dosimetry.geometry.sampling import sample
from app.dosimetry.geometry.sections import isodose_levels, section
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.phantoms import Cylinder, Sphere
from app.errors import InputError
from tests.support.shapes import dose_from, prism, ring, square, translated

CUBE = prism(10, np.arange(-9.5, 10))
EMPTY = Structure.empty("Nothing")


def ragged(seed):
    """Spiky outlines with holes, which jump from slice to slice and skip one."""
    random, angle = np.random.default_rng(seed), np.arange(25) * math.tau / 25
    contours = []
    for z_mm in (0, 3, 6, 9, 15, 18):
        centre = random.uniform(-6, 6, 2)
        star = np.column_stack([np.cos(angle), np.sin(angle)]) * random.uniform(10, 22, (25, 1))
        contours += [ring(centre + star, z_mm), square(random.uniform(0.5, 6), z_mm, *centre)]
    return Structure.from_contours("Ragged", contours)


@given(st.tuples(*[st.floats(-25, 25)] * 3))
def test_booleans_of_cubes_on_different_slices(offset_mm):
    other = translated(prism(10, [-7.5, -2.5, 2.5, 7.5]), offset_mm)
    shared_cc = np.prod(np.maximum(20 - np.abs(offset_mm), 0)) / 1000
    assert intersection(CUBE, other).volume_cc == approx(shared_cc, abs=0.005)
    assert union(CUBE, other).volume_cc == approx(16 - shared_cc, abs=0.005)
    assert difference(CUBE, other).volume_cc == approx(8 - shared_cc, abs=0.005)


def test_operations_on_an_empty_structure():
    assert union(EMPTY, CUBE).volume_cc == difference(CUBE, EMPTY).volume_cc == approx(8)
    nothing = [
        intersection(CUBE, EMPTY), difference(EMPTY, CUBE), difference(CUBE, CUBE), union(EMPTY, EMPTY),
        expand(EMPTY, Margins.uniform(3)), wall(EMPTY, 3), crop(EMPTY, 0, 1), crop(CUBE, 50, 60),
    ]  # fmt: skip
    assert all(structure.is_empty for structure in nothing)
    assert section(EMPTY, "coronal", 0) == []
    with pytest.raises(InputError, match="Nothing is empty"):
        signed_distance_mm(np.zeros((1, 3)), EMPTY)


@pytest.mark.parametrize(
    "margins",
    [Margins.uniform(5), Margins(7, 7, 7, 5, 7, 7), Margins(1, 9, 4, 0, 2.3, 6), Margins(3, 3, 3, 3, 0, 0)],
)
def test_an_expanded_cube_has_the_volume_of_steiners_formula(margins):
    x, y, z = np.reshape(astuple(margins), (3, 2)).sum(axis=1)
    exact_mm3 = (
        8000 + 400 * (x + y + z) + 20 * math.pi / 4 * (x * y + y * z + x * z) + math.pi / 6 * x * y * z
    )
    grown = expand(CUBE, margins)
    assert grown.volume_cc == approx(exact_mm3 / 1000, rel=0.003)
    assert astuple(measure_margins(CUBE, grown)) == approx(astuple(margins), abs=0.01)


def test_margins_name_the_patients_directions():
    assert expand(CUBE, Margins(1, 2, 3, 4, 5, 6)).bounds_mm == approx(
        np.array([[-12, -13, -16], [11, 14, 15]])
    )


def buffered(structure, z_mm, margin_mm, lower_mm, upper_mm):
    """The section of a margin round the outlines, where each fills the heights between two faces."""
    away = np.maximum(lower_mm - z_mm, z_mm - upper_mm).clip(0)
    near = away < margin_mm
    radii = np.sqrt(margin_mm**2 - away[near] ** 2)
    return shapely.union_all(shapely.buffer(structure.polygons[near], radii, quad_segs=32))


@pytest.mark.parametrize("seed", range(3))
def test_an_expansion_holds_every_outlines_margin_and_lies_within_the_slabs(seed):
    structure = ragged(seed)
    grown = expand(structure, Margins.uniform(4))
    for shape, z_mm in zip(grown.polygons, (grown.lower_mm + grown.upper_mm) / 2, strict=True):
        least = buffered(structure, z_mm, 4, structure.z_mm, structure.z_mm)
        most = buffered(structure, z_mm, 4, structure.lower_mm, structure.upper_mm)
        assert least.difference(shape).area + shape.difference(most).area < 0.002 * most.area


@pytest.mark.parametrize(("slice_mm", "offset"), [(1, 0.5), (2, 0.02), (2, 0.5), (3, 0.25)])
@pytest.mark.parametrize("margin_mm", [2, 7, -3])
def test_a_margin_round_a_sphere_gives_a_sphere(slice_mm, offset, margin_mm):
    slices_mm = (np.arange(-25, 25) + offset) * slice_mm
    ball = Structure.from_contours("Ball", Sphere(20).contours(slices_mm, 48), slices_mm)
    built = expand(ball, Margins.uniform(margin_mm)) if margin_mm > 0 else shrink(ball, -margin_mm)
    assert built.volume_cc == approx(Sphere(20 + margin_mm).volume_cc, rel=0.015)


def test_a_margin_round_a_leaning_bar_is_measured_square_to_its_sides():
    bar = Structure.from_contours("Bar", [square(10, z_mm, z_mm, 0) for z_mm in range(-21, 22, 3)])
    for built, half_mm in (
        (expand(bar, Margins.uniform(5)), 10 + 5 * 2**0.5),
        (shrink(bar, 5), 10 - 5 * 2**0.5),
    ):
        assert built.polygon(int(built.slab_at(0))).bounds[::2] == approx((-half_mm, half_mm), abs=0.1)


def test_an_island_that_ends_beside_another_has_the_margin_that_it_has_alone():
    slices_mm = np.arange(-21.0, 22, 3)
    tall, short = [square(10, z) for z in slices_mm], [square(8, z, 40, 0) for z in slices_mm[5:10]]
    both, *alone = (Structure.from_contours("A", each, slices_mm) for each in (tall + short, tall, short))
    for build in (lambda each: expand(each, Margins.uniform(6)), lambda each: shrink(each, 3)):
        assert build(both).volume_cc == approx(sum(build(each).volume_cc for each in alone), rel=1e-3)


def test_an_expansion_is_exported_on_the_scans_slices():
    grown = expand(prism(10, [0, 3, 6]), Margins.uniform(4))
    assert [contour[0, 2] for contour in grown.contours()] == [-3, 0, 3, 6, 9]


def test_a_negative_margin_is_refused():
    with pytest.raises(InputError, match="margin"):
        expand(CUBE, Margins.uniform(-1))


def test_walls_and_crops():
    tube = wall(Cylinder(15, 60).structure(2.5), 3)
    assert tube.volume_cc == approx(math.pi * (15**2 * 60 - 12**2 * 54) / 1000, rel=0.002)
    assert crop(tube, -10.2, 7).volume_cc == approx(math.pi * (15**2 - 12**2) * 17.2 / 1000, rel=0.002)
    assert wall(CUBE, 11).volume_cc == approx(8)


def test_signed_distance_to_a_cube():
    points = np.random.default_rng(0).uniform(-1, 1, (4000, 3)) * np.repeat([14, 90], 2000)[:, None]
    beyond = np.abs(points) - 10
    exact = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0)
    assert signed_distance_mm(points, CUBE) == approx(exact, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_signed_distance_matches_a_search_of_every_slab(seed):
    structure = ragged(seed)
    points = np.random.default_rng(seed).uniform((-35, -35, -15), 35, (3000, 3))
    flat, z_mm = shapely.points(points[:, :2])[:, None], points[:, 2:]
    rise = np.maximum(structure.lower_mm - z_mm, z_mm - structure.upper_mm).clip(0)
    outside = np.hypot(shapely.distance(flat, structure.polygons), rise).min(axis=1)
    around = shapely.difference(shapely.box(-99, -99, 99, 99), structure.polygons)
    to_ends = np.abs(z_mm - [-1.5, 10.5, 13.5, 19.5]).min(axis=1)
    inside = np.minimum(np.hypot(shapely.distance(flat, around), rise).min(axis=1), to_ends)
    errors = signed_distance_mm(points, structure) - np.where(outside > 0, outside, -inside)
    assert np.abs(errors).max() < 0.15
    assert np.abs(errors).mean() < 0.005


def test_rings_of_concentric_spheres():
    points, weights = sample(Sphere(60).structure(1))
    rings_cc, edges = np.histogram(
        signed_distance_mm(points, Sphere(20).structure(0.25)), range(0, 40, 5), weights=weights
    )
    assert rings_cc / weights.sum() == approx(np.diff((20 + edges) ** 3) / 60**3, abs=0.0015)


def test_mean_vertex_distance_pools_both_lists():
    # Each vertex of the short prism has a twin 3 mm away; a third of the long one's are 4 mm higher still.
    assert mean_vertex_distance_mm(prism(10, [0, 4]), prism(10, [0, 4, 8], 3)) == approx(
        (16 * 3 + 4 * 5) / 20
    )


@pytest.mark.parametrize(
    ("view", "position_mm", "bounds"),
    [("axial", 2.9, (-4, 15, 6, 25)), ("sagittal", 0, (15, -1, 25, 5)), ("coronal", 20, (-4, -1, 6, 5))],
)
def test_sections_of_a_box(view, position_mm, bounds):
    box = prism(5, [0, 2, 4], 1, 20)
    (outline,) = section(box, view, position_mm)
    assert shapely.Polygon(outline).equals(shapely.box(*bounds))
    assert section(box, view, 100) == []


@pytest.mark.parametrize(("view", "centre"), [("axial", (1, 2)), ("sagittal", (2, 3)), ("coronal", (1, 3))])
def test_isodose_lines_of_a_spherical_dose_are_circles(view, centre):
    dose = dose_from(lambda x, y, z: 80 - np.sqrt((x - 1) ** 2 + (y - 2) ** 2 + (z - 3) ** 2))
    ((line,),) = isodose_levels(dose, view, 6 - sum(centre) + 12, [60])
    assert np.linalg.norm(line - centre, axis=1) == approx(16, abs=0.1)
    assert isodose_levels(dose, view, 100, [60]) == [[]]


@pytest.mark.parametrize("turn", range(4))
@pytest.mark.parametrize(
    "margins", [Margins(2, 2, 2, 2, 0, 0), Margins(2, 2, 2, 0, 0, 0), Margins(0, 0, 0, 0, 0, 0)]
)
def test_islands_and_holes_expand_wherever_their_outlines_start(turn, margins):
    squares = [square(10, 0), square(5, 0), square(4, 0, 40, 6), square(3, 0, -40, -30)]
    structure = Structure.from_contours("A", [np.roll(each, turn, axis=0) for each in squares], [0, 1])
    x, y = margins.left_mm + margins.right_mm, margins.anterior_mm + margins.posterior_mm
    exact_mm2 = sum(side**2 + side * (x + y) + math.pi / 4 * x * y for side in (20, 8, 6)) - (10 - x) * (
        10 - y
    )
    assert expand(structure, margins).volume_cc == approx(exact_mm2 / 1000, rel=0.001)
