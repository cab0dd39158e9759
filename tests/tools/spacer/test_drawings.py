"""The pictures are read as a person would read them: by position on the drawn scales."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.tools.spacer.display.nomogram import nomogram_drawing
from app.tools.spacer.method.equations import Equation, SpacerParameters, Variant
from app.tools.spacer.model import published_model
from app.tools.spacer.paper import PREDICTORS

PARAMETERS = published_model().parameters


def shapes(drawing, kind):
    return [shape for shape in drawing.shapes if shape.shape == kind]


def line_through(scale):
    """Slope and offset from a ruler's printed numbers to position."""
    return np.polyfit(
        [float(text.replace("−", "-")) for _, text in scale.ticks], [x for x, _ in scale.ticks], 1
    )


def position(scale, value):
    return np.polyval(line_through(scale), value)


def reading(scale, x):
    slope, offset = line_through(scale)
    return (x - offset) / slope


def read_with_a_ruler(drawing, values):
    points, *rulers, total, outcome = shapes(drawing, "scale")
    earned = sum(reading(points, position(ruler, value)) for ruler, value in zip(rulers, values, strict=True))
    return reading(outcome, position(total, earned))


@given(st.floats(0.2, 10.4), st.floats(19.6, 257.7), st.floats(35.5, 149.7), st.floats(1.71, 2.63))
def test_blank_nomograms_give_the_papers_equations(x, c, rectum_cc, d):
    for number, quantity, values, expected in (
        (2, "pre_rv55_pct", (x, c), 0.67 + 1.37 * x + 0.009 * c),
        (2, "delta_rv55_pct", (x,), 0.73 + 1.10 * x),
        (1, "delta_rv55_pct", (x, rectum_cc, d), -4.26 + 1.25 * x + 0.23 * 10 * d - 0.0077 * rectum_cc),
    ):
        drawing = nomogram_drawing(PARAMETERS, number, quantity, 3)
        assert read_with_a_ruler(drawing, values) == pytest.approx(expected, abs=0.02)


def test_the_inverse_cube_is_ruled_in_centimetres():
    points, overlap, _, distance, *_ = shapes(nomogram_drawing(PARAMETERS, 1, "pre_rv55_pct", 3), "scale")
    pct_per_point = 1.19 / (reading(points, position(overlap, 1)) - reading(points, position(overlap, 0)))
    (left, far), (right, near) = min(distance.ticks), max(distance.ticks)
    drawn_pct = (reading(points, right) - reading(points, left)) * pct_per_point
    assert drawn_pct == pytest.approx(13.88 * (float(near) ** -3 - float(far) ** -3), abs=0.01)


@given(st.floats(1, 1000), st.floats(1, 1000), st.floats(1e-4, 1), st.floats(0.5, 8), st.sampled_from([1, 2]))
def test_any_patient_is_marked_on_the_page_and_within_bounds(assess, rectum_cc, ctv_cc, share, d, variant):
    answer = assess(rectum_cc, ctv_cc, share * rectum_cc, distance_cm=d, variant=variant)
    for interval in (answer.result.pre_rv55_pct, answer.result.delta_rv55_pct):
        assert 0 <= interval.low <= interval.value <= interval.high <= 100
    for drawing in answer.present().sections[1].blocks:
        assert all(0 <= dot.x <= drawing.width for dot in shapes(drawing, "dot"))


@pytest.mark.parametrize("volumes_cc", [(79.2, 39.9, 2.4), (30, 90, 5)])
def test_the_patients_marks_read_as_their_values(assess, volumes_cc):
    answer = assess(*volumes_cc)
    drawing = answer.present().sections[1].blocks[0]
    marked = {dot.y: dot.x for dot in shapes(drawing, "dot")}
    _, overlap, ctv, _, outcome = shapes(drawing, "scale")
    assert reading(overlap, marked[overlap.y]) == pytest.approx(100 * volumes_cc[2] / volumes_cc[0], abs=0.01)
    assert reading(ctv, marked[ctv.y]) == pytest.approx(100 * volumes_cc[1] / volumes_cc[0], abs=1)
    assert reading(outcome, marked[outcome.y]) == pytest.approx(answer.result.pre_rv55_pct.value, abs=0.01)


@given(
    st.dictionaries(
        st.sampled_from(list(PREDICTORS)),
        st.floats(-50, 50).filter(lambda beta: abs(beta) > 1e-3),
        min_size=1,
    ),
    st.floats(-200, 200),
)
def test_any_equation_gets_a_ruler_for_each_predictor_with_numbers_apart(coefficients, intercept):
    equation = Equation(intercept=intercept, coefficients=coefficients, residual_sd=1)
    parameters = SpacerParameters(
        model_1=Variant(pre_rv55_pct=equation, delta_rv55_pct=equation),
        treatment=PARAMETERS.treatment,
        fitted_ranges=PARAMETERS.fitted_ranges
        | {"overlap_cc": (0, 5), "ctv_cc": (24, 92), "wall_cc": (20, 58)},
    )
    scales = shapes(nomogram_drawing(parameters, 1, "pre_rv55_pct", 3), "scale")
    assert len(scales) == len(coefficients) + 3
    for scale in scales:
        assert scale.ticks and (np.diff(sorted(x for x, _ in scale.ticks)) >= 25.9).all()


@pytest.mark.parametrize(
    ("overlap_cc", "last_lines", "arrows"),
    [
        (1, ["This patient: 2.4%", "The dose is already low"], ["No"]),
        (2, ["This patient: 3.8%", "This patient: 2.9", "The reduction is too small"], ["Yes", "No"]),
        (4, ["This patient: 6.5%", "This patient: 5.1", "Aim for 1.4%"], ["Yes", "Yes"]),
    ],
)
def test_the_flowchart_lights_only_this_patients_path(assess, overlap_cc, last_lines, arrows):
    drawing = assess(100, 40, overlap_cc).present().sections[0].blocks[0]
    assert [box.text[-1] for box in shapes(drawing, "box") if box.lit] == last_lines
    assert [label.text for label in shapes(drawing, "label") if label.bold] == arrows
