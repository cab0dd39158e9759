from hypothesis import given
from hypothesis import strategies as st

from app.toolkit.display.numbers import beside_limit, fixed, significant
from app.toolkit.models.ranges import outside_range


def test_numbers_have_a_true_minus_sign_and_zero_has_none():
    assert [fixed(-1.26), fixed(-0.01), fixed(None)] == ["−1.3", "0.0", "–"]
    assert [significant(2.3456, signed=True), significant(12345.6), significant(0)] == [
        "+2.35",
        "12,346",
        "0",
    ]


@given(st.integers(14_000_000, 16_000_000).map(lambda n: n / 1e6))
def test_a_value_reads_on_its_own_side_of_a_limit(value):
    assert (float(beside_limit(value, lambda each: each <= 15)) <= 15) == (value <= 15)


def test_a_value_just_outside_a_range_does_not_read_as_its_end():
    assert outside_range("Volume", 65, (20, 65), "cc") is None
    assert outside_range("Volume", 70, (20, 65), "cc", slack=0.1) is None
    assert outside_range("Volume", 65.02, (20, 65), "cc").startswith(
        "Volume is 65.02 cc, outside the 20 to 65 cc"
    )
