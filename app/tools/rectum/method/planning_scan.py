"""Which of a patient's structure sets is the planning scan, where the user doesn't say."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from app.notices import Notice
from app.tools.rectum.schemas import MEAN_NAME

if TYPE_CHECKING:
    from app.formats.cases.case import Case, StructureSet

_NAMED_AS_PLANNING = re.compile(r"(?i)(?<![a-z])(plan|pct|sim)")


def is_export(structure_set: "StructureSet") -> bool:
    """An earlier estimate, saved beside the scans."""
    return MEAN_NAME in structure_set.names and len(structure_set.names) <= 2


def label_of(case: "Case", structure_set: "StructureSet") -> str:
    """Some planning systems give every structure set one label, and then only its file tells it apart."""
    shared = sum(each.label == structure_set.label for each in case.structure_sets) > 1
    return f"{structure_set.label} ({structure_set.source.name})" if shared else structure_set.label


def planning_scan(case: "Case") -> "StructureSet":
    """The earliest. Where the dates leave several, the other files and then the names decide."""
    contenders = _may_be_earliest(case)
    signs: tuple[Callable[[StructureSet], object], ...] = (
        lambda each: each in _planned_on(case),
        lambda each: any(dose.frame_of_reference in each.frames for dose in case.doses),
        lambda each: _NAMED_AS_PLANNING.search(each.label),
        lambda each: _NAMED_AS_PLANNING.search(each.source.name.rpartition("/")[2]),
        lambda each: any(fixed.frame_of_reference in each.frames for fixed in case.registrations),
        lambda each: each.date,
    )
    for sign in signs:
        if len(contenders) > 1:
            contenders = list(filter(sign, contenders)) or contenders
    return min(contenders, key=lambda each: (_by_number(each.label), _by_number(each.source.name)))


def planning_notices(case: "Case", planning: "StructureSet") -> Iterator[Notice]:
    if not any(each is not planning and not is_export(each) for each in case.structure_sets):
        return
    planned, contenders = _planned_on(case), _may_be_earliest(case)
    taken = f"“{label_of(case, planning)}” is taken as the planning scan"
    if planned and planning not in planned:
        other = label_of(case, planned[0])
        message = f"{taken}, but the plan was made on “{other}”. Check that this is meant."
        yield Notice(code="planned_elsewhere", message=message)
    elif not planned and len(contenders) > 1 and planning is planning_scan(case):
        message = f"{taken}, but the dates don't show that it is the earliest. If it isn't, choose another."
        yield Notice(code="undated_scans", message=message)


def _may_be_earliest(case: "Case") -> list["StructureSet"]:
    scans = [each for each in case.structure_sets if not is_export(each)] or case.structure_sets
    return [each for each in scans if not any(_is_before(other, each) for other in scans)] or scans


def _is_before(one: "StructureSet", other: "StructureSet") -> bool:
    """By the dates and times that both state. A time says nothing without its date."""
    stated = [(a, b) for a, b in zip(one.order[:-2], other.order[:-2], strict=True) if a and b]
    return bool(one.date and other.date) and [a for a, _ in stated] < [b for _, b in stated]


def _planned_on(case: "Case") -> list["StructureSet"]:
    uids = {uid for plan in case.plans for uid in plan.structure_set_uids}
    return [each for each in case.structure_sets if each.uid in uids]


def _by_number(text: str) -> str:
    """Sorts "CT 2" before "CT 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), text.casefold())
