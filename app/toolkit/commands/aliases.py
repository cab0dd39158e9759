"""The option `--aliases FILE`, which every command that matches structures by name has."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import Annotated

import typer

from app.formats.alias_files import read_aliases
from app.formats.sources import Source

_HELP = "The clinic's own structure names: a table of each name and its standard name."
PARAMETER = inspect.Parameter(
    "aliases",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[Path | None, typer.Option("--aliases", metavar="FILE", help=_HELP)],
)

_given: ContextVar[Mapping[str, str]] = ContextVar("aliases", default=MappingProxyType({}))


@contextmanager
def using_aliases(path: Path | None) -> Iterator[None]:
    """Make a file's aliases those of the command that runs inside the block."""
    token = _given.set(read_aliases(Source.from_path(path)) if path else {})
    try:
        yield
    finally:
        _given.reset(token)


def given_aliases() -> dict[str, str]:
    """The aliases that the running command was given."""
    return dict(_given.get())
