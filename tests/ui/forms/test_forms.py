from datetime import date
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import FormData

from app.toolkit.contract.inputs import Inputs, InvalidFields, entry
from app.ui.forms.form import Form


class Sample(Inputs):
    volume_cc: float = entry("Volume", unit="cc", gt=0)
    count: int = entry("Count", 5)
    variant: Literal[1, 2] = entry("Variant", 2, labels={1: "One", 2: "Two"})
    present: bool = entry("Present", True)
    day: date | None = entry("Day", None)
    rings: tuple[float, ...] | None = entry("Rings", None)
    note: str = entry("Note", "Usual", lines=2)


def parse(*pairs, **values):
    return Form(Sample, FormData([*({"volume_cc": "1"} | values).items(), *pairs])).parse()


@pytest.mark.parametrize(
    ("typed", "value"), [("42,5", 42.5), (" 42.5 ", 42.5), ("0,125", 0.125), ("1e2", 100)]
)
def test_numbers_are_read_as_people_type_them(typed, value):
    assert parse(volume_cc=typed).volume_cc == value


@pytest.mark.parametrize("typed", ["", "-1", "nan", "inf", "1,234", "4 2", "12cc5"])
def test_a_bad_number_is_refused_by_its_label(typed):
    with pytest.raises(InvalidFields, match=r"^Volume") as raised:
        parse(volume_cc=typed)
    assert [problem.field for problem in raised.value.problems] == ["volume_cc"]


def test_every_problem_is_reported_in_order_and_what_was_typed_is_kept():
    form = Form(Sample, FormData({"volume_cc": "-3", "count": "many", "day": "soon"}))
    with form.catching():
        form.parse()
    assert [problem.field for problem in form.problems] == ["volume_cc", "count", "day"]
    assert form["volume_cc"].error.startswith("Volume must be more than 0 cc.")
    assert (form["count"].text, form.status) == ("many", 422)


@pytest.mark.parametrize(
    "typed", ["0.1,0.25,3", "0,1\t0,25\t3", "0,1; 0,25; 3", "0.1\r\n0.25\r\n3\r\n", "[0.1, 0.25, 3]"]
)
def test_a_list_of_numbers_can_be_pasted(typed):
    assert parse(rings=typed).rings == (0.1, 0.25, 3)


def test_boxes_choices_and_cleared_text():
    assert parse(("present", "false")).present is False
    assert parse(("present", "false"), ("present", "true")).present is True
    assert (parse(variant="1").variant, parse(note="").note, parse().note) == (1, "", "Usual")


@given(
    st.floats(1e-6, 1e6),
    st.booleans(),
    st.none() | st.lists(st.just(0.0) | st.floats(1e-9, 1), min_size=1).map(tuple),
)
def test_a_form_gives_back_the_values_that_it_was_opened_with(volume_cc, present, rings):
    values = Sample(volume_cc=volume_cc, present=present, rings=rings)
    shown = Form(Sample, values.model_dump(mode="json"))
    assert Form(Sample, FormData({name: shown[name].text for name in shown.specs})).parse() == values
