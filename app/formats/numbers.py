"""Numbers as people type them: a decimal point or comma, with or without grouped thousands."""

import re
from collections.abc import Iterable
from functools import lru_cache

from app.errors import AmbiguousError, InputError

LARGEST = 1e50  # far past any measurement, and no product or quotient of such numbers overflows
_SIGNS = str.maketrans("−–－＋．，０１２３４５６７８９\xa0\u202f\u2009’", "---+.,0123456789   '")


class Exact(str):
    """The text of a value that was stored as a number, so its point is surely a decimal point."""


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{other} '])\d{{3}}(?:(?P=group)\d{{3}})*"
    digits = rf"(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+]?(?:{digits})(?:[eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


@lru_cache(maxsize=1024)
def read_with(text: str, mark: str) -> float | None:
    """The number, if `text` is one when `mark` is the decimal mark."""
    text = text.strip() if text.isascii() else text.translate(_SIGNS).strip()
    if not _PATTERNS[mark].fullmatch(text):
        return None
    value = float(text.translate(_TO_PLAIN[mark]))
    return None if abs(value) > LARGEST else value if abs(value) > 1 / LARGEST else 0.0


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The marks that some of the texts can only be read with. `1,234` and `12` say nothing."""
    marks = set()
    for text in texts:
        if "," in text or "." in text:
            fitting = [mark for mark in _PATTERNS if read_with(text, mark) is not None]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks


def parse_number(text: str, *, field: str | None = None) -> float:
    """One typed value. A point is always a decimal point; `1,234` is refused, since it has two readings."""
    with_point, with_comma = read_with(text, "."), read_with(text, ",")
    if with_point is not None and with_comma is not None and "," in text:
        raise ambiguous_number(text, field=field)
    value = with_comma if with_point is None else with_point
    if value is None:
        cause = f"“{text.strip()[:40]}” is not a number." if text.strip() else "No number was given."
        raise InputError(cause, "Enter digits only, such as 42.5 or 42,5.", field=field)
    return value


def ambiguous_number(text: str, *, field: str | None = None) -> AmbiguousError:
    small, large = sorted(read_with(text, mark) or 0.0 for mark in _PATTERNS)
    return AmbiguousError(
        f"“{text.strip()}” could be {small:.10g} or {large:.10g}.",
        "Write it without a thousands separator, and with more or fewer than three decimals.",
        field=field,
    )
