"""Untidy contours give the structure that they mean, or a message that says why not."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.booleans import intersection
from app.dosimetry.geometry.margins import Margins, expand
from app.dosimetry.geometry.sections import section
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import evaluate
from app.dosimetry.phantoms import Cylinder, Ellipsoid, LinearDose, Sphere
from app.errors import InputError
from app.notices import collecting
from tests.support.dicom_samples import box, case_of, square, structure_set
from tests.support.drawing import GLAND, body, drawn, read_first, scan, turned

TUBE = Cylinder(12, 81)
GRADIENT = LinearDose(60, 0.5, 2)
DOSE = GRADIENT.grid(Sphere(60), 4)


@pytest.mark.parametrize("name", ["Prostate", "CTV", "PTV", "GTV", "Organ 7"])
@pytest.mark.parametrize("slice_mm", [2, 2.5, 3, 5])
@pytest.mark.parametrize("first", [0, 1])
def test_alternate_slices_are_interpolated_whatever_the_name(name, slice_mm, first):
    contours = drawn(GLAND, scan(slice_mm))
    gland, codes = read_first((name, contours[first::2]), body(slice_mm))
    # Outlines up to 5 mm apart have slices of their own. Others end where they were last drawn.
    meant = contours if slice_mm <= 2.5 else contours[first : len(contours) - first]
    assert gland.volume_cc == approx(Structure.from_contours("", meant).volume_cc, rel=0.03)
    assert (len(gland.runs_mm), codes) == (1, ["interpolated_slices"])
    assert np.diff(gland.z_mm) == approx(slice_mm)


@pytest.mark.parametrize("name", ["Prostate", "CTV", "Organ 7"])
@pytest.mark.parametrize("without", [(0,), (-12.5, 0, 2.5), (-2.5, 0, 2.5), (15, 17.5), (-20,)])
@pytest.mark.parametrize("others", [[], [body(2.5)]], ids=["alone", "in a body"])
def test_undrawn_slices_of_a_gland_are_interpolated(name, without, others):
    gland, codes = read_first((name, drawn(GLAND, scan(2.5), without)), *others)
    assert gland.volume_cc == approx(GLAND.volume_cc, rel=0.015)
    assert codes == ["interpolated_slices"]


@pytest.mark.parametrize("name", ["Rectum", "Organ 7"])
def test_undrawn_slices_of_a_tube_are_interpolated(name):
    tube, _ = read_first((name, drawn(TUBE, scan(3), without=(0, 3, 21))), body(3))
    assert tube.volume_cc == approx(TUBE.volume_cc, rel=1e-3)


def test_an_interpolated_outline_lies_between_its_neighbours_in_place_size_and_shape():
    wide, deep = Ellipsoid((20, 10, 1e4)), Ellipsoid((10, 20, 1e4), (8, 0, 0))
    contours = wide.contours([-6, -3]) + deep.contours([3, 6])
    middle = read_first(("Rectum", contours), body(3))[0].polygon(2)
    assert middle.area == approx(np.pi * 200, rel=1e-3)
    assert middle.centroid.coords[0] == approx((4, 0), abs=0.05)
    left, front, right, back = middle.bounds
    assert right - left == approx(back - front, abs=0.3)


def test_a_thin_wall_keeps_its_hole_where_it_moves_sideways():
    wall = [square(half, z, x_mm=z) for z in (0, 3, 9, 12) for half in (15, 13)]
    middle = read_first(("Rectal_Wall", wall), body(3))[0].polygon(2)
    assert middle.area == approx(30**2 - 26**2, rel=0.01)
    assert not middle.intersects(shapely.box(-6, -12, 18, 12))


def test_an_island_without_a_partner_is_not_carried_across_a_gap():
    contours = [*box(10, (0, 3, 9, 12)), square(3, 3, x_mm=40), square(3, 9, x_mm=-40)]
    assert read_first(("Liver", contours), body(3))[0].polygon(2).area == approx(400)


@pytest.mark.parametrize("name", ["GTV", "PTV", "CTV", "Organ 7"])
@pytest.mark.parametrize("centre_mm", [(0, 0, 22), (0, 0, 26), (4, 0, 19), (30, 0, 22), (0, 0, 45)])
def test_two_round_lesions_are_never_bridged(name, centre_mm):
    lesions = [drawn(Sphere(8), scan(2.5)), drawn(Sphere(7, centre_mm), scan(2.5))]
    both, codes = read_first((name, lesions[0] + lesions[1]), body(2.5))
    assert both.volume_cc == approx(sum(Structure.from_contours("", each).volume_cc for each in lesions))
    assert codes == ["separate_pieces"]


@pytest.mark.parametrize("name", ["GTV", "Mets", "Organ 7"])
def test_two_blunt_pieces_are_left_apart_with_a_caution(name):
    both, codes = read_first((name, box(10, (0, 2, 4, 10, 12))), body(2))
    assert (both.volume_cc, codes) == (approx(4), ["skipped_slices"])


def test_a_row_of_seeds_is_not_joined_into_a_rod():
    seeds, codes = read_first(("Needle 3", box(0.5, (0, 10, 20, 30))), body(2.5))
    assert (seeds.volume_cc, codes) == (approx(0.01), ["separate_pieces"])


@pytest.mark.parametrize(
    "rois",
    [
        [("Rectum", drawn(TUBE, scan(3), without=(0, 3, 6))), body(3)],
        [("Organ 7", drawn(GLAND, scan(3), without=(-3, 0, 3))), body(3)],
        [("CTV", drawn(GLAND, scan(3))[::4]), body(3)],
        [("Liver", box(50, (0, 15, 30, 45)))],
    ],
)
def test_outlines_over_10_mm_apart_are_refused(rois):
    with pytest.raises(InputError, match=f"{rois[0][0]}.*volume is unknown"):
        read_first(*rois)


def test_a_stray_speck_does_not_stop_an_organ_being_measured():
    gland, codes = read_first(("Prostate", [*drawn(GLAND, scan(2.5)), square(1, 50)]), body(2.5))
    assert (gland.volume_cc, codes) == (approx(GLAND.volume_cc, rel=0.005), ["skipped_slices"])


@pytest.mark.parametrize(
    ("plane", "area_mm2", "codes"),
    [
        pytest.param([(10, 0), (10, 10)], 600, ["overlapping_outlines"], id="half overlapping"),
        pytest.param([(10, 0), (10, 1)], 420, ["overlapping_outlines"], id="drawn twice"),
        pytest.param([(10, 0), (10, 10), (2, 5)], 584, ["overlapping_outlines"], id="a hole in both"),
        pytest.param([(10, 0), (5, 5.5)], 305, ["overlapping_outlines"], id="a hole that sticks out"),
        pytest.param([(20, 0), (5, 0), (5, 5)], 1450, ["overlapping_outlines"], id="overlapping holes"),
        pytest.param([(10, 0), (5, 0), (2, 0)], 316, [], id="nested"),
    ],
)
def test_outlines_that_partly_overlap_give_their_union(plane, area_mm2, codes):
    found, noticed = read_first(("A", [square(half, z, x) for z in (0, 2) for half, x in plane]))
    assert (found.volume_cc, noticed) == (approx(area_mm2 * 0.004), codes)


def test_xor_outlines_that_overlap_stay_even_odd():
    found, codes = read_first(
        ("A", [("CLOSEDPLANAR_XOR", square(10, z, x)) for z in (0, 2) for x in (0, 10)])
    )
    assert (found.volume_cc, codes) == (approx(1.6), [])


def test_an_open_outline_is_reported_and_a_point_is_not():
    assert read_first(("A", [*box(), ("OPEN_PLANAR", square(10, 4))]))[1] == ["open_contours"]
    assert read_first(("A", [*box(), ("POINT", [(0, 0, 0)])]))[1] == []


def test_notices_name_the_structure_and_come_with_every_call():
    found = case_of(structure_set([("Prostate", drawn(GLAND, scan(5))), body(2.5)])).structure_set()
    for _ in range(2):
        with collecting() as notices:
            found.structure("BODY"), found.structure("prostate")
        assert [(n.severity, n.message[:10]) for n in notices] == [("caution", "“Prostate”")]


@pytest.mark.parametrize("degrees", [(0.3, 0, 0), (8, 5, 0), (90, 0, 0), (0, 90, 0)])
def test_turned_contours_work_in_every_operation(degrees):
    contours = drawn(Sphere(20), scan(2))
    level, _ = read_first(("A", contours))
    ball, codes = read_first(("A", turned(contours, degrees)), body(2.5))
    assert (ball.volume_cc, codes) == (approx(level.volume_cc, rel=1e-3), ["oblique_contours"])
    half = Structure.from_contours("Half", [square(50, z, x_mm=50) for z in scan(2.5)])
    assert intersection(ball, half).volume_cc == approx(level.volume_cc / 2, rel=0.01)
    margin = Margins.uniform(5)
    assert expand(ball, margin).volume_cc == approx(expand(level, margin).volume_cc, rel=0.01)
    assert evaluate(compute_dvh(ball, DOSE), "D90%") == approx(
        GRADIENT.dose_covering(Sphere(20), 0.9), abs=0.1
    )
    for view in ("axial", "sagittal", "coronal"):
        assert sum(shapely.Polygon(ring).area for ring in section(ball, view, 0.1)) == approx(1257, rel=0.02)
    exported = Structure.from_contours("A", ball.contours())
    assert exported.volume_cc == approx(level.volume_cc, rel=0.01)
    assert set(exported.z_mm) <= set(scan(2.5))


def test_oblique_planes_have_their_own_gaps_holes_and_neighbours():
    tilt = (20, 10, 0)
    gland, codes = read_first(("Prostate", turned(drawn(GLAND, scan(2.5), without=(0, 2.5)), tilt)))
    assert gland.volume_cc == approx(GLAND.volume_cc, rel=0.01)
    assert codes == ["oblique_contours", "interpolated_slices"]
    assert read_first(("A", turned(box() + box(5), tilt)))[0].volume_cc == approx(1.8, rel=0.005)
    one_plane, _ = read_first(("A", turned(box(10, [0]), tilt)), ("B", turned(box(30), tilt)), body(5))
    assert one_plane.volume_cc == approx(0.8, rel=0.005)


def test_slightly_tilted_islands_stay_on_one_plane():
    islands = [square(5, z, x) for z in (0, 2, 4) for x in (-40, 40)]
    assert read_first(("A", turned(islands, (0, 0.3, 0))))[0].volume_cc == approx(1.2, rel=0.01)


def test_contours_on_planes_that_cross_are_refused():
    with pytest.raises(InputError, match="A don't lie on parallel planes"):
        read_first(("A", box() + turned(box(), (90, 0, 0))))


SLICES_MM = st.sampled_from([1, 1.25, 2, 2.5, 3, 5])
DEGREES = st.tuples(*[st.sampled_from([0, 0.3, 90]) | st.floats(-180, 180)] * 3)
SOLIDS = st.builds(Ellipsoid, st.tuples(*[st.floats(8, 20)] * 3)) | st.builds(
    Cylinder, st.floats(3, 15), st.floats(12, 30)
)


@settings(max_examples=25)
@given(SOLIDS, SLICES_MM, DEGREES)
def test_turning_the_planes_keeps_the_volume_and_the_place(solid, slice_mm, degrees):
    contours = [contour + np.array([10, -20, 5]) for contour in drawn(solid, scan(slice_mm))]
    level, moved = (read_first(("A", each))[0] for each in (contours, turned(contours, degrees)))
    assert moved.volume_cc == approx(level.volume_cc, rel=0.01)
    assert moved.centroid_mm == approx(turned([[level.centroid_mm]], degrees)[0][0], abs=0.3)


@given(
    solid=SOLIDS,
    slice_mm=SLICES_MM,
    has_body=st.booleans(),
    half_mm=st.sampled_from([2, 10, 60]),
    planes_mm=st.builds(
        lambda start, step, count: start + step * np.arange(count),
        st.sampled_from([-40, -25, -24.3, 0, 0.5, 10]),
        st.sampled_from([0.5, 1, 1.25, 1.5, 2.5, 3, 7]),
        st.sampled_from([1, 2, 9, 45]),
    ),
    tilt=st.sampled_from([0, 0, 0, 0.3, 8]),
)
def test_an_unrelated_structure_changes_no_volume_and_no_dvh_silently(
    solid, slice_mm, has_body, half_mm, planes_mm, tilt
):
    rois = [("A", drawn(solid, scan(slice_mm))), *[body(slice_mm)] * has_body]
    before, _ = read_first(*rois)
    after, codes = read_first(*rois, ("Other", turned(box(half_mm, planes_mm), (tilt, 0, 0))))
    assert after.volume_cc == approx(before.volume_cc, rel=1e-3)
    if codes:
        # Only a structure that stands in for a missing body can show that slices were skipped.
        assert (codes, has_body) == (["interpolated_slices"], False)
    else:
        assert compute_dvh(after, DOSE).dose_gy == approx(compute_dvh(before, DOSE).dose_gy)
