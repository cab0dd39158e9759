"""What looks wrong in a protocol that can be read: it is put to its author before it is used."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches

from app.dosimetry.protocols.derived import operands, steps_of
from app.dosimetry.protocols.goals import Goal
from app.formats.names import standard_name
from app.formats.vocabulary import ORGANS, ORGANS_WITH_SIDES
from app.toolkit.protocols.prescriptions import is_target

_STANDARD = (*ORGANS, *(f"{organ}_{side}" for organ in ORGANS_WITH_SIDES for side in "LR"))
_MOST_USUAL_GY = 100  # only brachytherapy gives more
_UPPER_ONLY = ("Max", "CI_RTOG", "R50%", "GI", "D2cm", "HI", "HI_RTOG", "NTCP")


def questions(goals: Sequence[Goal], known: Iterable[str] = ()) -> list[str]:
    """Each doubt about some goals. `known` are the names that the clinic has accepted besides TG-263's."""
    if not goals:
        return ["The protocol has no goals, so it can't check anything."]
    accepted = {name.casefold() for name in known}
    unknown = dict.fromkeys(name for goal in goals for name in _unknown(goal.structure, accepted))
    return [*map(_unknown_words, unknown), *doubtful_limits(goals)]


def doubtful_limits(goals: Sequence[Goal]) -> Iterator[str]:
    """Each sign that looks reversed, value that looks like another unit, and goal that stands twice."""
    for goal in goals:
        if _expects_upper(goal) == (not goal.is_upper):
            usual = "a lower" if goal.is_upper else "an upper"
            yield f"{goal.structure} {goal}: is the sign reversed? This metric usually has {usual} limit."
        elif goal.metric.unit == "%" and not goal.is_upper and 0 < goal.limits[0].value <= 1:
            yield f"{goal.structure} {goal}: the limit is in %, but looks like a fraction."
        elif _highest_gy(goal) > _MOST_USUAL_GY:
            yield f"{goal.structure} {goal}: the dose is in Gy, but looks like cGy."
    alike = Counter((goal.structure, str(goal.metric), goal.is_upper, goal.whom) for goal in goals)
    for (structure, metric, _, _), count in alike.items():
        if count > 1:
            yield f"{structure} {metric} has {count} limits for the same patients."


def _highest_gy(goal: Goal) -> float:
    """The physical dose in Gy that a goal states, in its metric or as its limit; or else 0."""
    metric = goal.metric
    stated = (metric.amount, metric.amount_unit), (goal.limits[0].value, metric.unit)
    return 0 if metric.conversion else max((value for value, unit in stated if unit == "Gy"), default=0)


def _unknown(structure: str, accepted: Collection[str]) -> Iterator[str]:
    if standard_name(structure) or structure.casefold() in accepted:
        return
    parts = operands(structure)
    yield from (name for part in parts for name in _unknown(part, accepted)) if parts else [structure]


def _unknown_words(name: str) -> str:
    by_case = {standard.casefold(): standard for standard in _STANDARD}
    close = [by_case[each] for each in get_close_matches(name.casefold(), by_case, 1, 0.75)]
    hint = f"Is it {close[0]}?" if close else "It will be found only under that spelling."
    return f"“{name}” is not a structure that Foredose or this clinic knows. {hint}"


def _expects_upper(goal: Goal) -> bool | None:
    """Whether such a goal is usually an upper limit; None where both kinds are in use."""
    metric, steps = goal.metric, steps_of(goal.structure)
    if metric.kind == "Volume":
        return None
    if metric.kind in _UPPER_ONLY or metric.kind == "CI_Paddick":
        # RTOG's conformity index, and a stereotactic target's maximum, have a limit on each side.
        is_two_sided = metric.kind == "CI_RTOG" or (metric.kind == "Max" and is_target(goal.structure))
        return None if is_two_sided else metric.kind != "CI_Paddick"
    if is_target(goal.structure) or (steps and is_target(str(steps[0].operand))):
        is_coverage = (
            metric.kind == "Min"
            or (metric.kind == "D" and metric.amount_unit == "%" and metric.amount >= 90)
            or (metric.kind == "V" and metric.amount_unit == "%" and metric.amount <= 100)
        )
        return False if is_coverage else None
    if standard_name(goal.structure) in ("Prostate", "ProstateBed", "SeminalVes"):
        return None
    return metric.kind != "CV"
