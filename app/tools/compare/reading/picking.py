"""Picking one of a case's plans by a word, and one of its structures by name."""

import re
from collections.abc import Callable, Mapping

from app.errors import AmbiguousError, InputError
from app.formats.cases.plan_dvhs import CasePlan
from app.formats.names import candidates


def pick(plans: list[CasePlan], text: str) -> CasePlan:
    """The plan that `text` names: by its label, or by a word in its label, file name or folder."""
    typed = text.strip().casefold()
    word = re.compile(rf"(?<![^\W_]){re.escape(typed)}(?![^\W_])")
    tests: list[Callable[[CasePlan], object]] = [
        lambda plan: plan.label == text,
        lambda plan: typed in (plan.label.casefold(), plan.name.casefold()),
        lambda plan: any(f"/{file.casefold()}".endswith(f"/{typed}") for file in plan.files),
        lambda plan: word.search(plan.name.casefold()),
        lambda plan: any(word.search(file.casefold()) for file in plan.files),
    ]
    narrowed, matched = plans, False
    for test in tests:
        if fitting := [plan for plan in narrowed if test(plan)]:
            narrowed, matched = fitting, True
            if len(fitting) == 1:
                return fitting[0]
    if matched:
        raise AmbiguousError(f"“{text}” fits {len(narrowed)} plans.", f"Choose one of: {listed(narrowed)}.")
    remedy = f"Choose one of: {listed(plans)}." if plans else "Add its RTPLAN, RTDOSE or DVH export."
    raise InputError(f"No plan is named “{text}”.", remedy)


def listed(plans: list[CasePlan]) -> str:
    return ", ".join(f"“{plan.label}”" for plan in plans[:20])


def find_structure(plan: CasePlan, wanted: str, aliases: Mapping[str, str]) -> str:
    """The structure that has this name, or else this TG-263 name."""
    if not plan.structures:
        remedy = "Add its RTDOSE and RTSTRUCT, or its DVH export."
        raise InputError(f"The plan “{plan.label}” has no DVHs.", remedy)
    found = (
        [name for name in plan.structures if name == wanted]
        or [name for name in plan.structures if name.casefold() == wanted.casefold()]
        or candidates(plan.structures, wanted, aliases)
    )
    if len(found) > 1:
        raise AmbiguousError(f"“{wanted}” could be {' or '.join(found)}.", "Name the one that you mean.")
    if not found:
        remedy = f"It has: {', '.join(plan.structures[:20])}{'…' if len(plan.structures) > 20 else '.'}"
        raise InputError(f"The plan “{plan.label}” has no DVH for “{wanted}”.", remedy)
    return found[0]
