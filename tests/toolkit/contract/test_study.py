import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import AmbiguousError
from app.toolkit.contract.study import respellings


@given(st.sets(st.integers(1, 99_999), max_size=20), st.sampled_from(["{}", "{}.0"]))
def test_ids_that_a_spreadsheet_read_as_numbers_are_known_either_way(numbers, saved_as):
    padded = {saved_as.format(number): f"{number:06d}" for number in numbers}
    assert respellings(padded, padded.values()) == padded
    assert respellings(padded.values(), padded) == {full: bare for bare, full in padded.items()}


@pytest.mark.parametrize(
    ("ids", "known", "found"),
    [
        (["007", "7"], ["007"], {"007": "007"}),
        (["07"], ["007"], {}),
        (["p7", "P07", ""], ["P7", ""], {"p7": "P7"}),
    ],
)
def test_other_ids_stay_apart(ids, known, found):
    assert respellings(ids, known) == found


def test_an_id_that_could_be_either_of_two_is_asked_about():
    with pytest.raises(AmbiguousError):
        respellings(["7"], ["07", "007"])
