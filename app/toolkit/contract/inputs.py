"""What a user enters. A field's title, unit and hint label it in forms, the API's reference and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

from app.errors import ForedoseError, InputError
from app.toolkit.contract.frozen import Frozen


class Inputs(Frozen):
    """The base of what a user enters. A validator that compares fields raises InputError, naming one."""

    # FastAPI takes these as request bodies, and warns at the first request if one is not yet built.
    model_config = ConfigDict(str_strip_whitespace=True, defer_build=False)

    @field_validator("*", mode="before")
    @classmethod
    def _storable(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, str) and "\0" in value:  # PostgreSQL's text can't hold it
            raise ValueError("it holds a NUL character")
        # pydantic would read JSON's `true` as the number 1.
        if isinstance(value, bool):
            annotation = cls.model_fields[str(info.field_name)].annotation
            if bool not in (annotation, *get_args(annotation)):
                raise ValueError("it can't be true or false")
        return value


M = TypeVar("M", bound=BaseModel)
# A form never shows it again, and its spaces count.
Secret = Annotated[
    str, StringConstraints(strip_whitespace=False), WithJsonSchema({"type": "string", "format": "password"})
]


def entry(
    title: str,
    default: Any = ...,
    *,
    unit: str = "",
    hint: str = "",
    labels: Mapping[Any, str] | None = None,
    lines: int = 1,
    **limits: Any,
) -> Any:
    """A field. `labels` name the values of a Literal, and more than one of `lines` makes a text area."""
    extra: dict[str, Any] = {
        "x-unit": unit,
        "x-labels": {str(value): label for value, label in (labels or {}).items()},
        "x-lines": lines if lines > 1 else 0,
    }
    return Field(
        default,
        title=title,
        description=hint or None,
        json_schema_extra={key: value for key, value in extra.items() if value},
        **limits,
    )


def detail(schema: type[BaseModel], field: str, key: str, default: Any = "") -> Any:
    """What `entry` was given as a field's "unit", "labels" or "lines"."""
    extra = schema.model_fields[field].json_schema_extra
    return extra.get(f"x-{key}", default) if isinstance(extra, dict) else default


@dataclass(frozen=True)
class Spec:
    """What a field is, whether it is read from a form, a command's option or a table's cell."""

    name: str
    label: str
    hint: str
    unit: str
    type: str  # JSON Schema's, or "date" or "password"; of the items, where there are `several`
    several: bool
    required: bool
    optional: bool  # it may be left without any value
    lines: int
    choices: Mapping[str, Any]  # the values, by their text
    labels: Mapping[str, str]
    default: Sequence[str]

    @property
    def is_number(self) -> bool:
        """Whether it takes any number, and not one of some fixed choices."""
        return self.type in ("number", "integer") and not self.choices

    def choice(self, text: str) -> Any:
        """The choice that has this value or label, in any case. Other text is returned as it is."""
        for key, choice in self.choices.items():
            if text.casefold() in (key.casefold(), self.labels[key].casefold()):
                return choice
        return text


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
            default=tuple(texts_of(merged.get("default"))),
        )
    return specs


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def texts_of(value: Any) -> list[str]:
    return [_text(one) for one in (value if isinstance(value, list | tuple) else [value]) if one is not None]


class InvalidFields(InputError):
    """Several fields are wrong at once."""

    def __init__(self, problems: Sequence[ForedoseError]) -> None:
        first = problems[0]
        super().__init__(first.cause, first.remedy, field=first.field, file=first.file)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return " ".join(str(problem) for problem in self.problems)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems,)


def problems_of(error: ForedoseError) -> Sequence[ForedoseError]:
    return error.problems if isinstance(error, InvalidFields) else (error,)


_NOT_A_NUMBER = ("is not a number", "Enter a number, such as 12.5.")
_NOT_WHOLE = ("is not a whole number", "Enter a whole number.")
_NOT_A_DATE = ("is not a date", "Enter it as year-month-day, such as 2027-03-31.")
_CHECK = "Check the value and its unit."
_WORDING = {
    "missing": ("is missing", "Enter it."),
    "string_too_short": ("is too short", "Use at least {min_length} characters."),
    "string_too_long": ("is too long", "Use at most {max_length} characters."),
    "too_short": ("must have at least {min_length} values", "Add more."),
    "too_long": ("has too many values", "Give at most {max_length}."),
    "extra_forbidden": ("is not a known field", "Check its spelling, or leave it out."),
    "greater_than": ("must be more than {gt}{unit}", _CHECK),
    "greater_than_equal": ("must be at least {ge}{unit}", _CHECK),
    "less_than": ("must be less than {lt}{unit}", _CHECK),
    "less_than_equal": ("must be at most {le}{unit}", _CHECK),
    "literal_error": ("is not one of the choices", "Choose {expected}."),
    "finite_number": _NOT_A_NUMBER,
    "float_parsing": _NOT_A_NUMBER,
    "float_type": _NOT_A_NUMBER,
    "int_parsing": _NOT_WHOLE,
    "int_from_float": _NOT_WHOLE,
    "int_type": _NOT_WHOLE,
    "date_from_datetime_parsing": _NOT_A_DATE,
    "date_parsing": _NOT_A_DATE,
}


def explain(error: Mapping[str, Any], schema: type[BaseModel] | None = None) -> InputError:
    """One of pydantic's errors, in the user's words. It never repeats the value, which may name a patient."""
    field, *within = error["loc"] or ("",)
    if error["type"] == "json_invalid":
        return InputError("The request is not valid JSON.", "Check its quotes, commas and brackets.")
    title, unit = str(field) or "The input", ""
    if schema and field in schema.model_fields:
        title, unit = schema.model_fields[field].title or title, detail(schema, field, "unit")
    if within:
        title += (
            f" ({', '.join(f'value {part + 1}' if isinstance(part, int) else str(part) for part in within)})"
        )
    values = {key: f"{v:g}" if isinstance(v, float) else v for key, v in error.get("ctx", {}).items()}
    if error["type"] == "missing" and schema and detail(schema, field, "labels"):
        cause, remedy = "is missing", "Choose it."
        if get_origin(schema.model_fields[field].annotation) is tuple:
            cause, remedy = "can't be empty", "Choose at least one."
    elif error["type"] in ("too_short", "string_too_short") and values["min_length"] == 1:
        cause = "can't be empty"
        remedy = "Give at least one." if error["type"] == "too_short" else "Enter it."
    elif error["type"] in _WORDING:
        cause, remedy = (
            text.format(unit=f" {unit}" if unit else "", **values) for text in _WORDING[error["type"]]
        )
    else:
        cause, remedy = f"is not valid: {str(values.get('error', error['msg'])).rstrip('.')}", "Correct it."
    return InputError(f"{title} {cause}.", remedy, field=str(field) or None)


def validate(schema: type[M], values: Mapping[str, Any]) -> M:
    """Check `values` against `schema`. A value of None counts as not given."""
    try:
        return schema.model_validate({name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        raise InvalidFields([explain(each, schema) for each in error.errors()]) from None
