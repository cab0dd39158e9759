"""A model as validated JSON, which must reproduce its own check cases whenever it is loaded."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import Field, JsonValue, ValidationError

from app.errors import ForedoseError, InputError, LimitError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.display.presentation import Section

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 32 * 2**20
_LARGEST = 1e100  # so that sums, squares and a chart's axes stay finite

P = TypeVar("P", bound=Frozen)
Origin = Literal["published", "local", "simulated"]
_GET_AGAIN = "Use a file as Foredose trained or downloaded it, or see the model format in the manual."


class Check(Frozen):
    """A check case: inputs, and the outputs that the model must give for them."""

    inputs: dict[str, JsonValue]
    outputs: dict[str, float] = Field(min_length=1)
    tolerance: float = Field(1e-6, gt=0, le=0.06)  # wide enough for a value printed to one decimal


class ModelFile(Frozen, Generic[P]):
    """A model with its origin, validation and check cases. It names no patient.

    `parameters` also hold the covariance or the conformal scores.
    """

    format_version: Literal[1] = 1
    kind: str
    name: str = Field(max_length=200, pattern=r"\S")
    origin: Origin
    source: str = Field("", max_length=2000)  # the citation, or who fitted it
    patients: int | None = Field(None, ge=1)
    parameters: P
    input_ranges: dict[str, tuple[float, float]] = {}
    conditions: dict[str, str] = {}  # in words, for the card: {"Regimen": "60 Gy in 20"}
    validation: dict[str, JsonValue] = {}  # what `train --json` prints
    report: tuple[Section, ...] = ()  # the validation's tables and plots
    checks: tuple[Check, ...] = Field(min_length=1, max_length=50)

    def __reduce__(self) -> tuple[Any, ...]:
        # A batch sends the model to its workers, and pickle can't find a class that was made at run time.
        return _rebuild, (dict(self),)

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    def sha256(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()


def _rebuild(fields: dict[str, Any]) -> ModelFile[Any]:
    schema: Any = ModelFile.__class_getitem__(type(fields["parameters"]))
    return schema.model_construct(**fields)


class ModelDescription(Inputs):
    """What a model's maker says of its cohort. Training options and typed-in models extend this."""

    name: str | None = entry("Model's name", None, min_length=1, max_length=200)
    hospital: str = entry("Hospital", "", hint="Where the cohort was treated.", max_length=200)
    technique: str = entry("Technique", "", hint="How it was planned or implanted.", max_length=300)
    contouring: str = entry("Contouring rules", "", hint="The guideline and imaging used.", max_length=500)

    def added_to(self, model: ModelFile[P]) -> ModelFile[P]:
        """The model, with what is stated here among its conditions."""
        stated = {"Technique": self.technique, "Contouring rules": self.contouring, "Hospital": self.hospital}
        conditions = model.conditions | {label: text for label, text in stated.items() if text}
        return model.model_copy(update={"conditions": conditions})


@dataclass(frozen=True)
class ManualEntry:
    """A form for a model that was fitted elsewhere, such as in R or a spreadsheet."""

    title: str
    inputs: type[Inputs]
    build: Callable[[Any], ModelFile[Any]]


@dataclass(frozen=True)
class ModelKind(Generic[P]):
    """What a tool says about its models, so that they can be built, checked and shown."""

    name: str  # the tool's
    parameters: type[P]
    predict: Callable[[P, Mapping[str, Any]], Mapping[str, float]]  # what the check cases go through
    describe: Callable[[ModelFile[P]], Sequence[Section]]  # the card: equations, derivations, limits
    published: Callable[[], ModelFile[P]] | None = None
    slot: Callable[[P], str] = lambda _: ""  # in words; one version is active in each
    manual_entry: ManualEntry | None = None
    # What it is for, by label. The card and the review lead with this.
    purpose: Callable[[ModelFile[P]], Mapping[str, str]] = lambda model: model.conditions
    # For a kind whose file may state no prescription, and then has the slot "": the model with one, in Gy.
    with_prescription: Callable[[ModelFile[P], float], ModelFile[P]] | None = None
    # For a kind that predicts organs' DVHs: the model as an `OrganModel`, which any tool can use.
    for_organs: Callable[[ModelFile[P]], Any] | None = None

    @property
    def schema(self) -> type[ModelFile[P]]:
        return ModelFile[self.parameters]  # type: ignore[name-defined]

    def build(self, parameters: P, check_inputs: Iterable[Mapping[str, Any]], **fields: Any) -> ModelFile[P]:
        """A new model, whose check cases are its own answers to `check_inputs`."""
        checks = []
        for inputs in check_inputs:
            outputs = dict(self.predict(parameters, inputs))
            # Another machine's arithmetic differs in the last digits.
            tolerance = min(1e-6 * max(1, *map(abs, outputs.values())), 0.01)
            checks.append(Check(inputs=dict(inputs), outputs=outputs, tolerance=tolerance))
        fields.setdefault("origin", "local")
        return self.schema(kind=self.name, parameters=parameters, checks=tuple(checks), **fields)

    def verify(self, model: ModelFile[P], file: str | None = None) -> None:
        for number, check in enumerate(model.checks, 1):
            try:
                obtained = self.predict(model.parameters, check.inputs)
                pairs = [(name, expected, obtained[name]) for name, expected in check.outputs.items()]
            except (ForedoseError, LookupError, ValueError, TypeError, ArithmeticError) as error:
                cause = f"The model can't run its check case {number} ({error})."
                raise InputError(cause, _GET_AGAIN, file=file) from None
            for name, expected, value in pairs:
                if not abs(value - expected) <= check.tolerance:
                    cause = f"The model fails its check case {number}: {name} is {value:g}, not {expected:g}."
                    raise InputError(cause, _GET_AGAIN, file=file)


def load_model(data: bytes, kinds: Iterable[ModelKind[Any]], file: str | None = None) -> ModelFile[Any]:
    """Read a model file of one of `kinds`, or say why it is refused."""
    content = _parse(data, file)
    if content.get("format_version") != FORMAT_VERSION:
        cause = f"The model's format version is {content.get('format_version', 'missing')!s:.20}."
        raise InputError(cause, f"This release reads version {FORMAT_VERSION}.", file=file)
    by_name = {kind.name: kind for kind in kinds}
    kind = by_name.get(str(content.get("kind")))
    if kind is None:
        cause = f"The model is of the kind “{content.get('kind')!s:.40}”."
        raise InputError(cause, f"Give a {' or '.join(by_name)} model.", file=file)
    try:
        model = kind.schema.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"The model is not valid at {'.'.join(map(str, first['loc']))}: {first['msg'].rstrip('.')}."
        raise InputError(cause, _GET_AGAIN, file=file) from None
    kind.verify(model, file)
    return model


def _parse(data: bytes, file: str | None) -> dict[str, Any]:
    if len(data) > MAX_MODEL_BYTES:
        raise LimitError(f"The model file is larger than {MAX_MODEL_BYTES >> 20} MB.", _GET_AGAIN, file=file)
    if data.startswith(b"\x80"):
        raise InputError("This is a pickle, which can run code, and is never loaded.", _GET_AGAIN, file=file)

    def refuse(constant: str) -> None:
        raise InputError(f"The model holds {constant} in place of a number.", _GET_AGAIN, file=file)

    def number(text: str) -> float:
        if abs(value := float(text)) > _LARGEST:
            refuse("a value too large to compute with")
        return value

    def whole(text: str) -> int:
        number(text)
        return int(text)

    try:
        content = json.loads(data, parse_constant=refuse, parse_float=number, parse_int=whole)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise InputError("This is not a model file: it isn't a whole JSON object.", _GET_AGAIN, file=file)
    try:  # JSON can spell what can't be stored: a null character, or half of another
        storable = b"\\u0000" not in json.dumps(content, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        storable = False
    if not storable:
        raise InputError("The model's text holds an invalid character.", _GET_AGAIN, file=file)
    return content
