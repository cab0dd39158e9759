"""A form made from an `Inputs` class. It keeps what was typed, and ties each problem to its field."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from starlette.datastructures import ImmutableMultiDict

from app.clinic.links.link import LinkError
from app.errors import ConflictError, ForedoseError, InputError
from app.formats.numbers import parse_number
from app.toolkit.contract.inputs import Inputs, InvalidFields, problems_of, validate

S = TypeVar("S", bound=Inputs)


@dataclass(frozen=True)
class Spec:
    """What a field is, whatever has been typed into it."""

    name: str
    label: str
    hint: str
    unit: str
    type: str  # JSON Schema's, or "date" or "password"; of the items, where there are `several`
    several: bool
    required: bool
    optional: bool  # it may be left without any value
    lines: int
    choices: Mapping[str, Any]  # the values, by the form's text for them
    labels: Mapping[str, str]
    default: Sequence[str]


def without_null(described: dict[str, Any]) -> dict[str, Any]:
    """A field's JSON Schema, with the type and limits of an optional one brought to the top."""
    return described | next((each for each in described.get("anyOf", ()) if each.get("type") != "null"), {})


@cache
def specs_of(schema: type[Inputs]) -> dict[str, Spec]:
    whole = schema.model_json_schema()
    specs = {}
    for name, described in whole.get("properties", {}).items():
        merged = without_null(described)
        item = merged.get("items") or merged
        values = item.get("enum") or ([item["const"]] if "const" in item else [])
        labels, field = merged.get("x-labels", {}), schema.model_fields[name]
        specs[name] = Spec(
            name=name,
            label=merged.get("title", name),
            hint=merged.get("description", ""),
            unit=merged.get("x-unit", ""),
            type=item["format"] if item.get("format") in ("date", "password") else item.get("type", "string"),
            several=merged.get("type") == "array",
            required=field.is_required(),
            optional=field.default is None,
            lines=merged.get("x-lines", 1),
            choices={_text(value): value for value in values},
            labels={_text(value): labels.get(str(value), str(value)) for value in values},
            default=tuple(_texts(merged.get("default"))),
        )
    return specs


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _texts(value: Any) -> list[str]:
    return [_text(one) for one in (value if isinstance(value, list | tuple) else [value]) if one is not None]


@dataclass(frozen=True)
class Field:
    spec: Spec
    id: str
    texts: Sequence[str]
    error: str

    @property
    def text(self) -> str:
        if self.spec.type == "password":
            return ""
        return "\n".join(self.texts) if self.spec.several else self.texts[-1] if self.texts else ""


class Form(Generic[S]):
    """The fields of a schema, with what was typed into them and the problems found in it.

    A field that `values` lacks starts from `initial`, or else its default. `prefix` keeps forms' IDs apart.
    """

    def __init__(
        self,
        schema: type[S],
        values: Mapping[str, Any] | None = None,
        prefix: str = "",
        initial: Mapping[str, Any] | None = None,
    ) -> None:
        self.schema, self.prefix = schema, prefix
        self.specs = specs_of(schema)
        self.problems: list[ForedoseError] = []
        self.texts: dict[str, list[str]] = {}
        for name, spec in self.specs.items():
            if isinstance(values, ImmutableMultiDict) and name in values:
                self.texts[name] = [each for each in values.getlist(name) if isinstance(each, str)]
            else:
                self.set(name, (values or {}).get(name, (initial or {}).get(name, spec.default)))

    def set(self, name: str, value: Any) -> None:
        self.texts[name] = _texts(value)

    def touched(self, names: Sequence[str]) -> bool:
        """Whether any of these fields has a problem, or differs from its default."""
        fields = [self[name] for name in names]
        return any(f.error or f.text not in ("", "\n".join(f.spec.default)) for f in fields)

    def __getitem__(self, name: str) -> Field:
        error = " ".join(str(problem) for problem in self.problems if problem.field == name)
        return Field(self.specs[name], self.prefix + name, self.texts[name], error)

    def values(self) -> dict[str, Any]:
        """What was typed, as numbers and choices. An empty box is None."""
        return self._read([])

    def _read(self, problems: list[ForedoseError]) -> dict[str, Any]:
        values = {}
        for name, spec in self.specs.items():
            try:
                values[name] = _value(spec, self.texts[name])
            except InputError as error:
                problems.append(InputError(f"{spec.label}: {error.cause}", error.remedy, field=name))
        return values

    def parse(self) -> S:
        """The validated inputs. It raises with every problem at once."""
        problems: list[ForedoseError] = []
        values = self._read(problems)
        try:
            parsed = validate(self.schema, values)
        except InputError as error:
            # An unreadable field looks missing to the schema, and to its checks across fields.
            unreadable = {problem.field for problem in problems}
            if not problems or isinstance(error, InvalidFields):
                problems += [problem for problem in problems_of(error) if problem.field not in unreadable]
        if problems:
            order = {name: place for place, name in enumerate(self.specs)}
            raise InvalidFields(sorted(problems, key=lambda problem: order.get(problem.field or "", -1)))
        return parsed

    @contextmanager
    def catching(self) -> Iterator[None]:
        """What the user can correct, or a hospital system's failure, ends the block and is kept to show."""
        try:
            yield
        except (InputError, ConflictError, LinkError) as error:
            self.problems += problems_of(error)

    @property
    def status(self) -> int:
        if any(isinstance(problem, LinkError) for problem in self.problems):
            return 503
        return 422 if self.problems else 200


def _value(spec: Spec, texts: Sequence[str]) -> Any:
    numeric = spec.type in ("number", "integer")

    def one(text: str) -> Any:
        if text in spec.choices:
            return spec.choices[text]
        return parse_number(text) if numeric and not spec.choices else text.replace("\r\n", "\n")

    if not spec.several:
        if texts and texts[-1].strip():
            return one(texts[-1])
        # Clearing a box of text means no text, and not the default again.
        return "" if texts and spec.type == "string" and not (spec.required or spec.optional) else None
    if numeric and not spec.choices:
        texts = _pasted_numbers(" ".join(texts))
    else:
        texts = [line for text in texts for line in text.splitlines()]
    given = [one(text) for text in texts if text.strip()]
    return given if given or (texts and not spec.optional) else None


def _pasted_numbers(text: str) -> list[str]:
    """Cells from a spreadsheet, or a typed list. A lone comma inside a number is its decimal mark."""
    numbers: list[str] = []
    for word in re.split(r"[\s;]+", text):
        word = word.strip(",[]")
        numbers += word.split(",") if "." in word or word.count(",") > 1 else [word]
    return [number for number in numbers if number]
