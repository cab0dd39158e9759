"""The units that a cohort table's columns come in, and how they convert."""

import re
import unicodedata

# Each unit's size in the first of its family. The activity's is for iodine-125.
_FAMILIES: tuple[dict[str, float], ...] = (
    {"cc": 1, "mm³": 0.001, "L": 1000},
    {"mm": 1, "cm": 10},
    {"cm²": 1, "mm²": 0.01},
    {"Gy": 1, "cGy": 0.01},
    {"%": 1, "fraction": 100},
    {"U": 1, "mCi": 1.27},
)


def _plain(text: str) -> str:
    return re.sub(r"[\s^.]", "", unicodedata.normalize("NFKC", text)).casefold()


_SPELLINGS = {_plain(unit): unit for family in _FAMILIES for unit in family} | {
    "cm3": "cc",
    "ccm": "cc",
    "ml": "cc",
    "pct": "%",
    "percent": "%",
    "gray": "Gy",
}


def known_unit(text: str) -> str | None:
    """The usual spelling, if `text` is a unit of some family."""
    return _SPELLINGS.get(_plain(text))


def alternatives(unit: str) -> dict[str, float]:
    """Every unit that converts into `unit`, with the factor that does it."""
    unit = known_unit(unit) or unit
    family = next((family for family in _FAMILIES if unit in family), {unit: 1})
    return {other: size / family[unit] for other, size in family.items()}


def factor(given: str, wanted: str) -> float | None:
    """What a value in `given` is multiplied by to be in `wanted`, or None if they don't convert."""
    if _plain(given).rstrip("s") == _plain(wanted).rstrip("s"):
        return 1
    return alternatives(wanted).get(known_unit(given) or given)
