"""A form made from an `Inputs` class. It keeps what was typed, and ties each problem to its field."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from starlette.datastructures import ImmutableMultiDict

from app.clinic.links.link import LinkError
from app.errors import ConflictError, ForedoseError, InputError
from app.formats.numbers import parse_number
from app.toolkit.contract.inputs import Inputs, InvalidFields, Spec, problems_of, specs_of, texts_of, validate

S = TypeVar("S", bound=Inputs)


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
        self.texts[name] = texts_of(value)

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
    def one(text: str) -> Any:
        if text in spec.choices:
            return spec.choices[text]
        return parse_number(text) if spec.is_number else text.replace("\r\n", "\n")

    if not spec.several:
        if texts and texts[-1].strip():
            return one(texts[-1])
        # Clearing a box of text means no text, and not the default again.
        return "" if texts and spec.type == "string" and not (spec.required or spec.optional) else None
    if spec.is_number:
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
