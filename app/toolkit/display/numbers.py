"""How numbers read, in every tool: with a true minus sign, and a dash where there is no value."""

import math
from collections.abc import Callable

ABSENT = "–"


def formatted(value: float | None, spec: str = ".4g") -> str:
    """A number in one of Python's float formats. A value that rounds to zero has no minus sign."""
    if value is None:
        return ABSENT
    sign, spec = ("+", spec[1:]) if spec.startswith("+") else ("", spec)
    return format(value, f"{sign}z{spec}").replace("-", "−")


def fixed(value: float | None, decimals: int = 1) -> str:
    return formatted(value, f".{decimals}f")


def significant(value: float | None, signed: bool = False) -> str:
    """Three significant figures, and every digit before the decimal point."""
    if not value:
        return formatted(value)
    sign = "+" if signed else ""
    if 1e-4 <= abs(value) < 1e7:
        return formatted(value, f"{sign},.{max(0, 2 - math.floor(math.log10(abs(value))))}f")
    return formatted(value, f"{sign}.1e")


def beside_limit(value: float, passes: Callable[[float], bool], decimals: int = 1) -> str:
    """A value with enough decimals to read on its own side of a limit: 15.04, not 15.0, beside “≤ 15”."""
    while decimals < 9 and passes(round(value, decimals)) != passes(value):
        decimals += 1
    return fixed(value, decimals)


def p_value(p: float | None) -> str:
    return "<0.0001" if p is not None and p < 1e-4 else fixed(p, 4 if p is not None and p < 0.1 else 2)


def counted(count: int, noun: str) -> str:
    """A count with its noun: “1 seed”, “76 seeds”."""
    return f"{count:,} {noun}{'' if abs(count) == 1 else 's'}"


def chance_words(chance: float) -> str:
    """A probability as a percentage, never 0% or 100%, since no model is certain."""
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
