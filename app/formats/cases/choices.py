"""Choosing one of a case's structure sets, plans or doses by what the user typed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from app.errors import AmbiguousError, InputError

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Option(Generic[T]):
    """`key` names it for good and `label` to a reader. Any of `other_names` may be typed too."""

    key: str
    label: str
    file: str
    other_names: tuple[str, ...]
    value: T


def distinct(options: Sequence[Option[T]]) -> list[Option[T]]:
    """The options with unique keys and labels. Where those repeat, as in edited copies, the file tells."""
    keys, labels = Counter(option.key for option in options), Counter(option.label for option in options)
    return [
        replace(
            each,
            key=each.key if each.key and keys[each.key] == 1 else each.file,
            label=each.label if labels[each.label] == 1 else f"{each.label} ({each.file})",
            other_names=(each.key, each.label, each.file, each.file.rpartition("/")[2], *each.other_names),
        )
        for each in options
    ]


def matching(options: Sequence[Option[T]], choice: str) -> list[Option[T]]:
    """The options with exactly this key or label or, failing those, with this name in any letter case."""
    typed = choice.strip().casefold()
    return [option for option in options if choice in (option.key, option.label)] or [
        option for option in options if typed in map(str.casefold, option.other_names)
    ]


def choose(what: str, options: Sequence[Option[T]], choice: str | None, field: str | None = None) -> T:
    """The one option that `choice` names, or the only one; otherwise an error that lists them."""
    found = matching(options, choice) if choice else options
    if len(found) == 1:
        return found[0].value
    listed = ", ".join(f"“{option.label}”" for option in found or options)
    if found:
        raise AmbiguousError(f"There are {len(found)} {what}s.", f"Choose one of: {listed}.", field=field)
    remedy = f"Choose one of: {listed}." if options else f"Add the {what} to the files."
    raise InputError(f"There is no {what} “{choice}”.", remedy, field=field)
