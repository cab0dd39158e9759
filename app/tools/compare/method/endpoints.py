"""The margins and primary endpoints that a user types, and the groups that each applies to.

A group is named by any of its values, in any order: `D2%`, `PTV1` or `PTV1 D2%`.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import permutations

from app.dosimetry.metrics import parse_metric
from app.errors import AmbiguousError, InputError
from app.formats.numbers import parse_number
from app.formats.tables.headings import known_unit
from app.toolkit.contract.frozen import Frozen
from app.toolkit.models.units import factor

Key = tuple[str, ...]  # a group's value in each group column

PERCENT = "%"
POINTS = "points"  # the unit of a difference between two percentages
_MARGIN = re.compile(r"(?:(?P<name>.*)[:=])?\s*±?\s*(?P<number>[\d.,]+)\s*(?P<unit>[^\d:=)][^:=)]*)?")
_POINTS = re.compile(r"(percentage )?points?|pp|pts?", re.IGNORECASE)
_EXAMPLES = "Write it like “1 Gy”, “D2%: 1 Gy”, “PTV1 D99%: 3%” or “V20Gy: 2 points”."
_LISTED = 6


class Margin(Frozen):
    """The largest mean difference that wouldn't matter: in percent of B, or in the values' own unit."""

    value: float
    unit: str

    @property
    def is_percent(self) -> bool:
        return self.unit == PERCENT

    def __str__(self) -> str:
        return f"±{self.value:g}{'' if self.is_percent else ' '}{self.unit}".strip()


def own_unit(unit: str) -> str:
    """The unit of B − A. That of two percentages is points, so it isn't taken for a percent difference."""
    return POINTS if unit == PERCENT else unit


class Names:
    """An index of the groups under each way to name them."""

    def __init__(self, keys: Collection[Key]) -> None:
        self.keys = keys
        self.index: dict[str, dict[Key, int]] = {"": dict.fromkeys(keys, 0)}
        for key in keys:
            for spelt in {tuple(map(_plain, key)), tuple(_plain(re.sub(r"\[[^\[]*]$", "", v)) for v in key)}:
                for count in range(1, len(key) + 1):
                    for values in permutations(filter(None, spelt), count):
                        self.index.setdefault(" ".join(values), {})[key] = count

    def groups(self, name: str, field: str) -> dict[Key, int]:
        """The groups of this name, each with the number of its values that the name holds."""
        if found := self.index.get(_plain(name)):
            return found
        known = ", ".join(f"“{' '.join(key)}”" for key in list(self.keys)[:_LISTED] if key)
        remedy = f"Use a value of the group columns, or several, as in {known}."
        raise InputError(
            f"No group is named “{name.strip()}”.", remedy if known else "Group the rows first.", field=field
        )


def _plain(name: str) -> str:
    return " ".join(re.split(r"[\s·,:/]+", name.casefold())).strip()


def primary_groups(typed: Sequence[str], keys: Collection[Key]) -> set[Key]:
    """The groups that the user named as primary endpoints."""
    names = Names(keys if typed else ())
    return {key for name in typed if _plain(name) for key in names.groups(name, "primary")}


def margins_of(
    typed: Sequence[str], default_pct: float | None, units: Mapping[Key, str]
) -> dict[Key, Margin]:
    """The margin of each group that has one, given each group's unit.

    The line that names most of a group's values wins, and any line wins over `default_pct`. Among lines with
    no name, one in the group's own unit wins over one in percent.
    """
    names = Names(units.keys() if typed else ())
    offers: dict[Key, dict[float, dict[Margin, str]]] = {}
    for line in typed:
        name, stated = _parse(line)
        named = names.groups(name, "margins")
        is_chosen = bool(name) or len(units) == 1
        fitted = {key: margin for key in named if (margin := _in_unit(stated, key, units[key], is_chosen))}
        if not fitted:
            cause = f"The margin “{line}” applies to no group: none is known to be in its unit."
            raise InputError(cause, f"Check the unit, or name the metric. {_EXAMPLES}", field="margins")
        for key, margin in fitted.items():
            rank = named[key] or (0 if margin.is_percent else 0.5)
            offers.setdefault(key, {}).setdefault(rank, {})[margin] = line
    margins = dict.fromkeys(units, Margin(value=default_pct, unit=PERCENT)) if default_pct else {}
    for key, ranked in offers.items():
        best = ranked[max(ranked)]
        if len(best) > 1:
            first, second, *_ = best.values()
            group = " ".join(key)
            cause = f"The margins “{first}” and “{second}” both apply to {group or 'the values'}."
            remedy = f"Remove one, or add a line that begins “{group}:”." if len(key) > 1 else "Remove one."
            raise AmbiguousError(cause, remedy, field="margins")
        (margins[key],) = best
    return margins


def _parse(line: str) -> tuple[str, Margin]:
    found = _MARGIN.fullmatch(line.strip())
    if not found or (value := parse_number(found["number"], field="margins")) <= 0:
        raise InputError(f"“{line}” is not a margin above zero.", _EXAMPLES, field="margins")
    unit = (found["unit"] or "").strip()
    unit = POINTS if _POINTS.fullmatch(unit) else known_unit(unit) or unit
    return (found["name"] or "").strip(), Margin(value=value, unit=unit)


def _in_unit(stated: Margin, key: Key, unit: str, is_chosen: bool) -> Margin | None:
    """The margin in a group's unit, or None if it is of another quantity.

    Where the table states no unit, a margin in Gy applies only to dose metrics, and one in another unit only
    to volumes. A group that is no known metric takes a margin only if it was chosen.
    """
    if stated.is_percent:
        return stated
    if not stated.unit:
        return Margin(value=stated.value, unit=own_unit(unit)) if is_chosen else None
    if unit:
        # A dose in EQD2 has the unit "Gy EQD2".
        scale = factor(stated.unit, own_unit(unit)) or factor(stated.unit, own_unit(unit).split()[0])
        return Margin(value=stated.value * scale, unit=own_unit(unit)) if scale else None
    for value in key:
        with suppress(InputError):
            metric = parse_metric(value)
            fits = not metric.is_index and metric.is_dose == bool(factor(stated.unit, "Gy"))
            return stated if fits else None
    return stated if is_chosen else None
