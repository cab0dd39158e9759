"""A command's options, made from the `Inputs` that its page and its API route take."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import typer

from app.formats.numbers import parse_number
from app.toolkit.commands import aliases
from app.toolkit.contract.inputs import Inputs, detail, validate
from app.toolkit.contract.mapping import CaseInputs

_METAVARS = {float: "NUMBER", int: "NUMBER", date: "YYYY-MM-DD"}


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
                parameters["aliases"] = aliases.PARAMETER
        else:
            parameters[name] = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        arguments = {name: given.get(name) for name in inspect.signature(command).parameters}
        for name, (schema, fields) in expanded.items():
            arguments[name] = validate(schema, {each: _value(schema, each, given[each]) for each in fields})
        with aliases.using_aliases(given.get("aliases")):
            command(**arguments)

    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def _types(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows, with `tuple` for a list of them."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is tuple:
        yield tuple
    if origin in (Union, UnionType, tuple, Annotated):
        for each in inner if origin in (Union, UnionType) else inner[:1]:
            yield from _types(each)
    elif annotation is not NoneType:
        yield annotation


def _choices(schema: type[Inputs], name: str) -> dict[str, Any]:
    types = _types(schema.model_fields[name].annotation)
    return {str(choice): choice for each in types if get_origin(each) is Literal for choice in get_args(each)}


def _help(schema: type[Inputs], name: str) -> str:
    """What the page says of a field, without a title that would only repeat the option's name."""
    info = schema.model_fields[name]
    types = list(_types(info.annotation))
    title, unit = info.title or name, detail(schema, name, "unit")
    labels = detail(schema, name, "labels", {})
    sentences = [info.description] if info.description else []
    if bool not in types:
        sentences += [f"{value}: {label.rstrip('.')}." for value, label in labels.items() if value != label]
    if not sentences and types == [int] and not unit:
        sentences.append(f"The number of {title.lower()}.")
    if not sentences and issubclass(schema, CaseInputs) and types == [str]:
        sentences.append("The structure's name, if it isn't recognised.")
    if unit:
        sentences.insert(0, f"{title}, in {unit}.")
    elif not sentences or title.casefold().rstrip("s") != name.replace("_", " ").rstrip("s"):
        sentences.insert(0, f"{title}.")
    if tuple in types:
        sentences.append("Repeat it for more.")
    if info.is_required():
        sentences.append("Required.")
    elif info.default not in (None, "", ()) and bool not in types and len(str(info.default)) < 30:
        sentences.append(f"Default: {info.default}.")
    return " ".join(sentences)


def _option(schema: type[Inputs], name: str, options: Options) -> inspect.Parameter:
    """Values arrive as text, so that a mistake gets the message that the page would give."""
    types = list(_types(schema.model_fields[name].annotation))
    option = typer.Option(
        *options.flags.get(name, ()),
        help=_help(schema, name),
        metavar="" if bool in types else "|".join(_choices(schema, name)) or _METAVARS.get(types[-1], "TEXT"),
        show_default=False,
    )
    taken: Any = bool if bool in types else list[str] if tuple in types else str
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[taken | None, option]
    )


def _value(schema: type[Inputs], name: str, given: Any) -> Any:
    if isinstance(given, list):
        return [_value(schema, name, each) for each in given] or None
    if not isinstance(given, str):
        return given
    if {float, int} & set(_types(schema.model_fields[name].annotation)):
        return parse_number(given, field=name)
    choices = {text.casefold(): choice for text, choice in _choices(schema, name).items()}
    return choices.get(given.casefold(), given)
