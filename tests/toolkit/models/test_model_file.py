import json
import pickle

import pytest

from app.errors import InputError, LimitError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.models.arrays import Array
from app.toolkit.models.model_file import MAX_MODEL_BYTES, ModelKind, load_model


class Line(Frozen):
    slope: float
    weights: Array


KIND = ModelKind("line", Line, lambda line, inputs: {"y": line.slope * inputs["x"]}, lambda _: ())
MODEL = KIND.build(Line(slope=2, weights=Array.of([[1, 2]])), [{"x": 3}], name="Test")


def edited(**changes):
    return json.dumps(MODEL.model_dump(mode="json") | changes).encode()


def with_parameters(**changes):
    return edited(parameters=MODEL.parameters.model_dump() | changes)


def test_a_model_is_the_same_after_its_file_another_layout_and_a_pickle():
    assert MODEL.checks[0].outputs == {"y": 6}
    indented = json.dumps(json.loads(MODEL.to_bytes()), indent=2, sort_keys=True).encode("utf-8-sig")
    for copy in (
        load_model(MODEL.to_bytes(), [KIND]),
        load_model(indented, [KIND]),
        pickle.loads(pickle.dumps(MODEL)),
    ):
        assert copy.sha256() == MODEL.sha256()
        assert copy.parameters.weights.values().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pickle.dumps({}), "pickle"),
        (MODEL.to_bytes()[:-5], "whole JSON object"),
        (b"[" * 100_000, "whole JSON object"),
        (edited(format_version=2), "format version is 2"),
        (edited(kind="other"), "kind “other”"),
        (edited(checks=[]), "checks"),
        (edited(checks=[{"inputs": {"x": 3}, "outputs": {"y": 60}, "tolerance": 100}]), "tolerance"),
        (edited(checks=[{"inputs": {}, "outputs": {"y": 6}}]), "can't run its check case 1"),
        (with_parameters(slope=2.01), "y is 6.03, not 6"),
        (with_parameters(slope=float("nan")), "NaN"),
        (with_parameters(slope=1).replace(b'"slope": 1', b'"slope": 1e999'), "too large"),
        (with_parameters(weights=Array.of([1.0]).model_dump() | {"shape": [2]}), "match its shape"),
        (with_parameters(weights={"shape": [1], "dtype": "<f4", "data": "AADAfw=="}), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=f"^model.json: .*{cause}"):
        load_model(data, [KIND], "model.json")


def test_an_oversized_file_is_refused_unread():
    with pytest.raises(LimitError):
        load_model(bytes(MAX_MODEL_BYTES + 1), [KIND])
