"""A command's options, made from the `Inputs` that its page and its API route take."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer

from app.formats.alias_files import read_aliases
from app.formats.numbers import parse_number
from app.formats.sources import Source
from app.toolkit.contract.inputs import Inputs, Spec, specs_of, validate
from app.toolkit.contract.mapping import CaseInputs

_METAVARS = {"number": "NUMBER", "integer": "NUMBER", "date": "YYYY-MM-DD"}
_ALIASES_HELP = "The clinic's own structure names: a table of each name and its standard name."
# `--aliases FILE`, which every command that matches structures by name has.
_ALIASES = inspect.Parameter(
    "aliases",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[Path | None, typer.Option("--aliases", metavar="FILE", help=_ALIASES_HELP)],
)
_given_aliases: ContextVar[Mapping[str, str]] = ContextVar("aliases", default=MappingProxyType({}))


def given_aliases() -> dict[str, str]:
    """The aliases that the running command was given."""
    return dict(_given_aliases.get())


@dataclass(frozen=True)
class Options:
    """Adjusts the options of one parameter: `inputs: Annotated[OrderInputs, Options(without=["plan"])]`."""

    without: Collection[str] = ()  # fields that get no option
    flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # in place of --the-field-name
    names_structures: bool = False  # as `CaseInputs` do


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each `Inputs` parameter of a command with an option for each of its fields.

    The command receives them validated. Classes that have a field of the same name share its option.
    A command that reads cases also gets `--aliases`.
    """
    hints = get_type_hints(command, include_extras=True)
    expanded: dict[str, tuple[type[Inputs], list[str]]] = {}
    parameters: dict[str, inspect.Parameter] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        schema, *marks = get_args(hints[name]) if get_origin(hints[name]) is Annotated else (hints[name],)
        if isinstance(schema, type) and issubclass(schema, Inputs):
            options = marks[0] if marks else Options()
            fields = [each for each in schema.model_fields if each not in options.without]
            expanded[name] = schema, fields
            parameters |= {each: _option(schema, each, options) for each in fields if each not in parameters}
            if issubclass(schema, CaseInputs) or options.names_structures:
                parameters["aliases"] = _ALIASES
        else:
            parameters[name] = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        arguments = {name: given.get(name) for name in inspect.signature(command).parameters}
        for name, (schema, fields) in expanded.items():
            specs = specs_of(schema)
            arguments[name] = validate(schema, {each: _value(specs[each], given[each]) for each in fields})
        path = given.get("aliases")
        token = _given_aliases.set(read_aliases(Source.from_path(path)) if path else {})
        try:
            command(**arguments)
        finally:
            _given_aliases.reset(token)

    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def _help(schema: type[Inputs], spec: Spec) -> str:
    """What the page says of a field: its title, unit, hint, choices and default."""
    name, info = spec.name, schema.model_fields[spec.name]
    hint = spec.hint.replace("Left empty", "If omitted").replace("Leave it empty", "Omit it")
    title = info.title or name
    if title.lower() == name and not (hint or spec.several or spec.choices):  # it would only repeat the name
        if spec.type == "integer":
            title = f"The number of {name}"
        elif spec.type == "string" and issubclass(schema, CaseInputs):
            title += " structure, if its name isn't recognised"
    sentences = [f"{title}, in {spec.unit}." if spec.unit else f"{title}.", hint]
    meanings = [
        f"{value} = {label}" for value, label in spec.labels.items() if label.lower() != value.lower()
    ]
    if meanings:
        sentences.append(f"{'; '.join(meanings).rstrip('.')}.")
    if spec.several:
        sentences.append("Repeat it for more.")
    if spec.required:
        sentences.append("Required.")
    elif info.default is True:
        sentences.append("On by default.")
    elif info.default not in (None, "", ()) and info.default is not False and len(str(info.default)) < 30:
        sentences.append(f"Default: {str(info.default).removesuffix('.0')}.")
    return " ".join(filter(None, sentences))


def _option(schema: type[Inputs], name: str, options: Options) -> inspect.Parameter:
    """A field's option. Values arrive as text, so that a mistake gets the message that the page gives."""
    spec = specs_of(schema)[name]
    metavar = "|".join(spec.choices) or _METAVARS.get(spec.type, "TEXT")
    option = typer.Option(*options.flags.get(name, ()), help=_help(schema, spec), metavar=metavar)
    taken: Any = bool if spec.type == "boolean" else list[str] if spec.several else str
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[taken | None, option]
    )


def _value(spec: Spec, given: Any) -> Any:
    if isinstance(given, list):
        return [_value(spec, each) for each in given] or None
    if not isinstance(given, str):
        return given
    return parse_number(given, field=spec.name) if spec.is_number else spec.choice(given)
