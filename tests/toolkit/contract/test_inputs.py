from typing import Literal

import pytest

from app.errors import InputError
from app.toolkit.contract.inputs import Inputs, entry, validate


class Asked(Inputs):
    roles: tuple[Literal["admin"], ...] = entry("Roles", labels={"admin": "Admin"}, min_length=1)
    name: str = entry("Name", "Any", min_length=1)
    axes: tuple[float, ...] = entry("Axes", (1, 2, 3), min_length=3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "Roles can't be empty. Choose at least one."),
        ({"roles": []}, "Roles can't be empty. Give at least one."),
        ({"roles": ["admin"], "name": " "}, "Name can't be empty. Enter it."),
        ({"roles": ["admin"], "axes": [1]}, "Axes must have at least 3 values. Add more."),
    ],
)
def test_an_empty_or_short_field_is_named_in_plain_words(values, message):
    with pytest.raises(InputError) as raised:
        validate(Asked, values)
    assert str(raised.value) == message
