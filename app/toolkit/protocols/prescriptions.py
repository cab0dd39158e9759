"""Each target's own prescription: as it was typed, as its name states it, or else the plan's."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from app.errors import InputError
from app.formats.names import standard_name
from app.formats.numbers import parse_number
from app.formats.vocabulary import TARGET_CLASSES
from app.notices import Notice, report

_MOST_GY = 300
_SAME_LEVEL = 0.05
_NAMED_DOSE = re.compile(
    r"(?<![\d.,x×+])(?P<number>\d{1,5}(?:[.,p]\d{1,2})?)(?![\d.,])[ _]?(?P<unit>c?gy)?"
    r"(?![ _]?(?:[cm]m|%|f[xr]|[x×]\d|gy))",
    re.IGNORECASE,
)


def is_target(name: str) -> bool:
    return standard_name(name) in TARGET_CLASSES


def parse_targets(lines: Iterable[str], field: str) -> dict[str, float]:
    """The prescriptions in lines such as `PTV_Low=56`, in Gy by the target's name."""
    doses_gy = {}
    for line in lines:
        name, _, dose = line.rpartition("=")
        if not name.strip():
            cause = f"“{line[:60]}” is not a target with its prescription."
            raise InputError(cause, "Write it like PTV_Low=56, in Gy.", field=field)
        gy = parse_number(dose.lower().strip().removesuffix("gy"), field=field)
        if not 0 < gy <= _MOST_GY:
            cause = f"A prescription of {gy:g} Gy is not plausible."
            raise InputError(cause, "Enter the dose of the whole course, in Gy.", field=field)
        doses_gy[name.strip()] = gy
    return doses_gy


def named_dose_gy(name: str) -> float | None:
    """The one dose in a target's name, as in PTV_3000 (cGy, by TG-263), PTV_54 and PTV 36.25Gy."""
    doses_gy = set()
    for found in _NAMED_DOSE.finditer(name.partition("^")[0].partition(" (ROI ")[0]):
        number, unit = float(re.sub("[,pP]", ".", found["number"])), (found["unit"] or "").lower()
        if unit == "cgy" or (not unit and 1000 <= number < 10_000 and number % 5 == 0):
            doses_gy.add(number / 100)
        elif unit or 20 <= number <= 90:
            doses_gy.add(number)
    gy = doses_gy.pop() if len(doses_gy) == 1 else None
    return gy if gy and gy <= _MOST_GY else None


def own_prescriptions(
    names: Sequence[str], plan_gy: float | None, stated: Mapping[str, float]
) -> dict[str, float]:
    """The targets that have a prescription of their own. `stated` ones overrule what names say.

    Where every PTV is named for another dose than the plan's, the names are taken to be out of date.
    """
    targets = [name for name in names if is_target(name) and name not in stated]
    by_name = {name: gy for name in targets if (gy := named_dose_gy(name))}
    if not plan_gy or not by_name:
        return by_name | dict(stated)
    ptvs = [name for name in names if standard_name(name) == "PTV"] or targets
    levels_gy = [stated.get(name) or by_name.get(name, plan_gy) for name in ptvs]
    if any(math.isclose(gy, plan_gy, rel_tol=_SAME_LEVEL) for gy in levels_gy):
        return by_name | dict(stated)
    named = ", ".join(f"“{name}” for {gy:g} Gy" for name, gy in by_name.items())
    message = f"The prescription is {plan_gy:g} Gy, but the targets are named otherwise: {named}."
    report(Notice(code="target_named_otherwise", message=f"{message} They are judged at {plan_gy:g} Gy."))
    return dict(stated)
