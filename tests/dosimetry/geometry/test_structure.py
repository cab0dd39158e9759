import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from app.dosimetry.geometry.sampling import sample
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError, LimitError
from tests.support.shapes import prism, ring, square, translated

MM_SLICES = np.arange(-5.0, 40)
KEYHOLE = [
    (-10, -10),
    (10, -10),
    (10, 1),
    (5, 0),
    (5, -5),
    (-5, -5),
    (-5, 5),
    (5, 5),
    (5, 0),
    (10, 1),
    (10, 10),
    (-10, 10),
]
PLANES = {
    "nested hole": ([square(10, 0), square(5, 0)], 300),
    "hole wound the other way": ([square(5, 0)[::-1], square(10, 0)], 300),
    "keyhole": ([ring(KEYHOLE, 0)], 300),
    "islands": ([square(5, 0), square(2, 0, 30, 40)], 116),
    "island in a hole": ([square(10, 0), square(5, 0), square(2, 0)], 316),
    "overlapping contours": ([square(10, 0), square(10, 0, 10, 10)], 600),
    "contours that share an edge": ([square(5, 0), square(5, 0, 10)], 200),
    "duplicate": ([square(10, 0), square(10, 0)], 400),
    "duplicate, reversed from another vertex": (
        [square(10, 0), np.roll(square(10, 0)[::-1], 1, axis=0)],
        400,
    ),
    "duplicate with a closing point": ([square(10, 0), square(10, 0)[[0, 1, 2, 3, 0]]], 400),
    "duplicate with a repeated vertex": ([square(10, 0), square(10, 0)[[0, 1, 1, 2, 3, 0, 0]]], 400),
    "equal islands": ([square(5, 0), square(5, 0, 20)], 200),
    "contours that barely overlap": ([square(50, 0), square(40, 0, 0, 87)], 16_400 - 2 * 240),
    "keyhole to a slot wound the same way": (
        [
            ring(
                [
                    (0, 0),
                    (50, 0),
                    (50, 50),
                    (0, 50),
                    (0, 23),
                    (5, 23),
                    (45, 23),
                    (45, 27),
                    (5, 27),
                    (5, 23),
                    (0, 23),
                ],
                0,
            )
        ],
        2340,
    ),
    "duplicate hole": ([square(10, 0), square(5, 0), square(5, 0)], 300),
    "points and lines": ([square(10, 0), ring([(50, 50)], 0), ring([(1, 1), (60, 60)], 0)], 400),
    "collinear contour": ([square(10, 0), ring([(0, 0), (30, 30), (60, 60)], 0)], 400),
    "figure of eight": ([ring([(-10, -10), (10, 10), (10, -10), (-10, 10)], 0)], 200),
    "self-touching": (
        [ring([(0, 0), (10, 0), (10, 10), (20, 10), (20, 20), (10, 20), (10, 10), (0, 10)], 0)],
        200,
    ),
    "z jitter": ([square(10, 0.001), square(5, -0.001)], 300),
}


@pytest.mark.parametrize(("contours", "area_mm2"), PLANES.values(), ids=PLANES)
def test_a_plane_is_filled_even_odd(contours, area_mm2):
    structure = Structure.from_contours("A", contours, MM_SLICES)
    assert structure.volume_cc == approx(area_mm2 / 1000, rel=2e-3)
    assert structure.polygon(0).area == approx(area_mm2)
    assert structure.centroid_mm[:2] == approx(structure.polygon(0).centroid.coords[0])
    points_mm, weights_cc = sample(structure, 2000)
    assert weights_cc.sum() == approx(structure.volume_cc)
    assert shapely.intersects_xy(structure.polygon(0).buffer(1e-6), *points_mm[:, :2].T).all()


@pytest.mark.parametrize(
    ("planes_mm", "slices_mm", "runs_mm"),
    [
        ([0, 3, 6], None, [(-1.5, 7.5)]),
        ([0, 3], None, [(-1.5, 4.5)]),
        ([6, 0.001, 2.999], None, [(-1.5, 7.5)]),
        ([4], np.arange(0, 20, 2), [(3, 5)]),
        ([0, 2, 4, 6, 11, 16, 21], None, [(-1, 23.5)]),
        ([0, 2.5, 5, 10, 15, 20], None, [(-1.25, 22.5)]),
        ([0, 2, 5, 9, 11], None, [(-1, 12)]),
        ([0, 1, 3, 6, 10], None, [(-0.5, 12)]),
        ([0, 2, 6, 8], None, [(-1, 3), (5, 9)]),
        ([6, 11], [0, 2, 4, 6, 11, 16, 21], [(5, 13.5)]),
        ([0, 2, 4, 30, 32], None, [(-1, 5), (29, 33)]),
        ([0, 2, 4, 8, 10], None, [(-1, 5), (7, 11)]),
        ([0, 1, 2, 12, 22, 23, 24], None, [(-0.5, 2.5), (11.5, 12.5), (21.5, 24.5)]),
        ([0, 2, 4, 13, 15], None, [(-1, 5), (12, 16)]),
        ([0, 4, 8], np.arange(0, 20, 2), [(-1, 1), (3, 5), (7, 9)]),
        ([0, 75, 150], None, [(-37.5, 187.5)]),
    ],
)
def test_slabs_meet_halfway_and_never_bridge_a_gap(planes_mm, slices_mm, runs_mm):
    structure = prism(5, planes_mm, slices_mm=slices_mm)
    assert structure.runs_mm == approx(np.array(runs_mm), abs=0.005)
    assert structure.volume_cc == approx(0.1 * np.ptp(runs_mm, axis=1).sum(), abs=0.001)


@pytest.mark.parametrize(
    "contours", [[], [ring([(1, 2)], 0)], [ring([(0, 0), (1, 1), (2, 2)], z) for z in (0, 1)]]
)
def test_a_structure_that_encloses_nothing_is_empty(contours):
    structure = Structure.from_contours("CTV", contours)
    assert structure.is_empty
    assert structure.contours() == structure.outlines_at(0) == []
    assert len(sample(structure).points_mm) == 0
    with pytest.raises(InputError, match="CTV is empty"):
        _ = structure.centroid_mm


def test_a_flat_contour_does_not_widen_the_bounds():
    contours = [ring([(0, 0), (30, 30), (60, 60)], 0), square(5, 1), square(5, 2)]
    assert Structure.from_contours("A", contours).bounds_mm.tolist() == [[-5, -5, 0.5], [5, 5, 2.5]]


@pytest.mark.parametrize(
    ("contours", "cause"),
    [
        (
            [square(10, z) + square(10, 0)[:, :1] * (0, 0, 0.1) for z in (0, 2)],
            "Cord don't lie on parallel planes",
        ),
        ([square(10, 0)], "thickness of Cord is unknown"),
        ([square(10, 0), square(10, 40)], "thickness of Cord is unknown"),
        ([square(np.nan, 0), square(10, 2)], "Cord has a contour point"),
        ([square(1e9, 0), square(10, 2)], "Cord has a contour point"),
    ],
)
def test_what_cannot_be_measured_is_refused_by_name(contours, cause):
    with pytest.raises(InputError, match=cause):
        Structure.from_contours("Cord", contours)


def test_an_outline_too_intricate_to_sample_is_refused():
    teeth = np.arange(20_000)
    comb = np.vstack([np.column_stack([teeth / 100, teeth % 2 * 100]), [(200, -1), (0, -1)]])
    with pytest.raises(LimitError, match="too intricate"):
        sample(Structure.from_contours("A", [ring(comb, 0)], MM_SLICES))


def test_translation_and_contours_round_trip():
    moved = translated(prism(5, [0, 2, 4]), (1, 2, 3.3))
    again = Structure.from_contours("A", moved.contours())
    assert again.centroid_mm == approx([1, 2, 5.3])
    assert again.bounds_mm == approx(np.array([[-4, -3, 2.3], [6, 7, 8.3]]))
    assert again.contains(np.array([[0, 0, 3], [0, 0, 9], [7, 0, 3]])).tolist() == [True, False, False]


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(1, 6)),
        min_size=1,
        max_size=5,
        unique=True,
    )
)
def test_any_squares_fill_as_a_count_of_unit_cells_does(squares):
    cells = np.zeros((30, 30), bool)
    for x, y, half in squares:
        cells[x + 6 - half : x + 6 + half, y + 6 - half : y + 6 + half] ^= True
    structure = Structure.from_contours("A", [square(half, 0, x, y) for x, y, half in squares], MM_SLICES)
    assert structure.volume_cc == approx(cells.sum() / 1000)


def test_a_point_on_the_outline_is_inside_on_the_low_sides_only():
    side = np.linspace(-5, 5, 21)[:-1]
    edge = np.column_stack([side, np.full(20, -5)])
    outline = np.concatenate([edge, edge[:, ::-1] * (-1, 1), -edge, edge[:, ::-1] * (1, -1)])
    structure = Structure.from_contours("A", [ring(outline, 0)], MM_SLICES)
    points_mm = np.array([(0, -5, 0), (1, -5, 0), (-5, 0, 0), (0, 5, 0), (1, 5, 0), (5, 0, 0)])
    assert structure.contains(points_mm).tolist() == [True] * 3 + [False] * 3


@pytest.mark.filterwarnings("error")
def test_a_vanishing_coordinate_is_zero():
    bow_tie = np.array([[1e-320, 0], [10, 10], [10, 0], [1e-320, 10]])
    structure = Structure.from_contours("Bow tie", [np.column_stack([bow_tie, [z] * 4]) for z in (0, 2)])
    assert structure.bounds_mm[0, 0] == 0
    assert structure.volume_cc == pytest.approx(0.2)
