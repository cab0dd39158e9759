import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.formats.patient import patient_key


@pytest.mark.parametrize(
    "typed",
    [
        "rt-é 42",
        " RT-É 42\t",
        "RT-E\u0301 42",  # the accent as a character of its own
        "\ufeffRT-É\u200b 42\u200e",  # a byte-order mark, a zero-width space and a direction mark
        "RT-É\u00a042\x00",  # a no-break space, and DICOM's padding
        "\uff32\uff34-É \uff14\uff12\ufe0f",  # full-width forms, and a variation selector
    ],
)
def test_an_id_is_the_same_however_it_was_typed_or_pasted(typed):
    assert patient_key(typed) == patient_key("RT-É 42")


@pytest.mark.parametrize("other", ["RT-É 042", "RTÉ 42", "RT-E 42", "RT-É42", "RT-É 421"])
def test_zeros_punctuation_and_accents_tell_ids_apart(other):
    assert patient_key(other) != patient_key("RT-É 42")


@given(st.text())
def test_a_key_is_its_own_key(text):
    assert patient_key(patient_key(text)) == patient_key(text)
