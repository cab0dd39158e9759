"""The units that a cohort table's columns come in, and how they convert."""

from app.formats.tables.headings import known_unit

# Each unit's size in the first of its family. The activity's is for iodine-125.
_FAMILIES: tuple[dict[str, float], ...] = (
    {"cc": 1, "mm3": 0.001},
    {"mm": 1, "cm": 10},
    {"Gy": 1, "cGy": 0.01},
    {"%": 1, "fraction": 100},
    {"U": 1, "mCi": 1.27},
)


def alternatives(unit: str) -> dict[str, float]:
    """Every unit that converts into `unit`, with the factor that does it."""
    unit = known_unit(unit) or unit
    family = next((family for family in _FAMILIES if unit in family), {unit: 1})
    return {other: size / family[unit] for other, size in family.items()}


def factor(given: str, wanted: str) -> float | None:
    """What a value in `given` is multiplied by to be in `wanted`, or None if they don't convert."""
    if given.casefold().rstrip("s") == wanted.casefold().rstrip("s"):
        return 1
    return alternatives(wanted).get(known_unit(given) or given)
