"""Which of a patient's structure sets is the planning scan, and which are repeat scans."""

import re
from collections.abc import Callable, Collection, Iterator
from datetime import date

from app.formats.cases.case import Case, StructureSet
from app.formats.cases.scans import group_by_scan, is_derived
from app.notices import Notice, report

_NAMED_AS_PLANNING = re.compile(r"(?i)(?<![a-z])(plan|pct|sim)")
LONGEST_COURSE_DAYS = 120


def drawn_sets(case: Case) -> list[StructureSet]:
    """The structure sets, oldest first, without any exported estimate that was saved beside them."""
    return [each for each in case.structure_sets if not is_derived(each)] or case.structure_sets


def label_of(case: Case, structure_set: StructureSet) -> str:
    """Its label, with its file's name where another set has that label too."""
    shared = sum(each.label == structure_set.label for each in case.structure_sets) > 1
    return f"{structure_set.label} ({structure_set.source.name})" if shared else structure_set.label


def planning_scan(case: Case) -> StructureSet:
    """The plan's own structure set, or else the earliest scan's. Other files and names break a tie."""
    contenders = _contenders(case)
    signs: tuple[Callable[[StructureSet], object], ...] = (
        lambda each: any(dose.frame_of_reference in each.frames for dose in case.doses),
        lambda each: _NAMED_AS_PLANNING.search(each.label),
        lambda each: _NAMED_AS_PLANNING.search(each.source.name.rpartition("/")[2]),
        lambda each: any(fixed.frame_of_reference in each.frames for fixed in case.registrations),
        lambda each: each.date,
    )
    for sign in signs:
        contenders = list(filter(sign, contenders)) or contenders
    return min(contenders, key=lambda each: (_by_number(each.label), _by_number(each.source.name)))


def repeat_scans(
    case: Case, planning: StructureSet, left_out: Collection[StructureSet], every_set: bool
) -> Iterator[StructureSet]:
    """The latest structure set of each other scan. A set that corrects another is no repeat scan."""
    sets = [each for each in drawn_sets(case) if each not in left_out]
    for versions in [[each] for each in sets] if every_set else group_by_scan(sets):
        used = planning if planning in versions else _latest(versions)
        how = "choose it as the planning scan" if used is planning else "leave out the other"
        for other in (each for each in versions if each is not used):
            message = (
                f"“{label_of(case, other)}” was drawn on the same scan as “{label_of(case, used)}”, so it is "
                f"no repeat scan and is left out. To use it instead, {how}."
            )
            report(Notice(code="same_scan", message=message))
        if used is not planning:
            yield used


def planning_notices(case: Case, planning: StructureSet) -> Iterator[Notice]:
    """A caution where the files contradict the choice of planning scan, or can't confirm it."""
    planned, taken = _planned_on(case), f"“{label_of(case, planning)}” is taken as the planning scan"
    fixed_frames = {registration.frame_of_reference for registration in case.registrations}
    if planned and planning not in planned:
        message = (
            f"{taken}, but the plan was made on “{label_of(case, planned[0])}”. Check that you intend this."
        )
        yield Notice(code="planned_elsewhere", message=message)
    elif not planned and fixed_frames and not any(each.frames & fixed_frames for each in case.structure_sets):
        message = f"{taken}, but the scans are registered to one that is missing. Add its structure set."
        yield Notice(code="planned_elsewhere", message=message)
    elif not planned and len(_contenders(case)) > 1 and planning is planning_scan(case):
        message = f"{taken}, but the dates don't show that it is the earliest. If it isn't, choose another."
        yield Notice(code="undated_scans", message=message)


def continues(earlier: Case, new: Case) -> bool:
    """Whether new files are only further scans of the course that an earlier case of the patient holds."""
    if new.plans or new.doses or not earlier.structure_sets:
        return False
    planning = planning_scan(earlier)
    is_among_them = planning.source.sha256 in {source.sha256 for source in new.sources}
    return not is_among_them and all(of_one_course(planning, each) for each in new.structure_sets)


def of_one_course(one: StructureSet, other: StructureSet) -> bool:
    """Whether two scans are close enough in time for one course of treatment, or are undated."""
    dates = [date.fromisoformat(each.study_date or each.date) for each in (one, other) if each.date]
    return len(dates) < 2 or abs(dates[1] - dates[0]).days <= LONGEST_COURSE_DAYS


def _contenders(case: Case) -> list[StructureSet]:
    """The sets that no other precedes: among those that were planned on, or else each scan's latest."""
    scans = group_by_scan(_planned_on(case) or drawn_sets(case))
    firsts = [each[0] for each in scans]
    earliest = [each for each in scans if not any(_is_before(first, each[0]) for first in firsts)]
    return [_latest(versions) for versions in earliest or scans]


def _latest(versions: list[StructureSet]) -> StructureSet:
    return max(versions, key=lambda each: (each.order[:-2], each.source.name))


def _is_before(one: StructureSet, other: StructureSet) -> bool:
    """Whether one scan precedes the other, by the dates and times that both state."""
    stated = [(a, b) for a, b in zip(one.order[:-2], other.order[:-2], strict=True) if a and b]
    return bool(one.date and other.date) and [a for a, _ in stated] < [b for _, b in stated]


def _planned_on(case: Case) -> list[StructureSet]:
    uids = {uid for plan in case.plans for uid in plan.structure_set_uids}
    uids |= {uid for dose in case.doses for uid in dose.structure_set_uids}
    return [each for each in case.structure_sets if each.uid in uids]


def _by_number(text: str) -> str:
    """A key that sorts "CT 2" before "CT 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), text.casefold())
