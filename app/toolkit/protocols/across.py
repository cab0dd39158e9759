"""One protocol's goals across many plans."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

import numpy as np

from app.toolkit.contract.frozen import Frozen
from app.toolkit.protocols.display import worst_first
from app.toolkit.protocols.judging import GoalResult

G = TypeVar("G", bound=GoalResult)


def goal_columns(goals: Iterable[G]) -> dict[str, G]:
    """A plan's goals under headings that are the same for every plan, whatever its structures are called.

    Where a goal is for several targets, the worst of them stands for it.
    """
    alike = defaultdict(list)
    for goal in goals:
        converted = " EQD2" if "EQD2" in goal.unit and "EQD2" not in goal.metric else ""
        side = "" if goal.sign in "≤<" else " (lower limit)"
        alike[f"{goal.protocol_structure} {goal.metric}{converted}{side}"].append(goal)
    return {
        heading: worst_first(sorted(found, key=lambda g: g.margin or 0))[0]
        for heading, found in alike.items()
    }


def goal_titles(headings: Iterable[str]) -> list[str]:
    """A table's columns for these goals: each one's value, and its status."""
    return [title for heading in headings for title in (heading, f"{heading} status")]


def goal_cells(goals: Mapping[str, GoalResult], headings: Iterable[str]) -> Iterator[object]:
    for goal in map(goals.get, headings):
        yield from (goal.value, goal.status) if goal else ("", "")


@dataclass(frozen=True)
class SavedCheck:
    """One plan's judged goals, from a record."""

    record_id: str
    patient_id: str
    plan: str
    saved_at: datetime
    version: int  # of the protocol
    simulated: bool
    goals: Mapping[str, GoalResult]  # as `goal_columns` gives them


class Distribution(Frozen):
    """One goal's values over the plans in which it was judged."""

    goal: str
    unit: str
    counts: dict[str, int]  # of plans, by status
    quartiles: tuple[float, ...]  # the least value, the three quartiles and the greatest; or none
    this_plan: float | None = None
    better_than_pct: float | None = None  # of the other plans, with ties counting half


def distributions(checks: Sequence[SavedCheck], this: SavedCheck | None) -> list[Distribution]:
    """Each goal's distribution, and where one plan lies in it."""
    headings = dict.fromkeys(heading for check in (*filter(None, [this]), *checks) for heading in check.goals)
    return [_distribution(heading, checks, this) for heading in headings]


def judged_value(check: SavedCheck, heading: str) -> float | None:
    goal = check.goals.get(heading)
    return goal.value if goal and goal.status != "not_evaluable" else None


def _distribution(heading: str, checks: Sequence[SavedCheck], this: SavedCheck | None) -> Distribution:
    goals = [check.goals[heading] for check in checks if heading in check.goals]
    values = {each.record_id: value for each in checks if (value := judged_value(each, heading)) is not None}
    own = judged_value(this, heading) if this else None
    example = this.goals[heading] if this and heading in this.goals else goals[0]
    others = np.array([value for key, value in values.items() if this and key != this.record_id])
    better_pct = None
    if own is not None and others.size:
        worse = others > own if example.sign in "≤<" else others < own
        better_pct = 100 * float(np.mean(worse + (others == own) / 2))
    return Distribution(
        goal=heading,
        unit=example.unit,
        counts=Counter(goal.status for goal in goals),
        quartiles=tuple(np.quantile([*values.values()], [0, 0.25, 0.5, 0.75, 1]).tolist()) if values else (),
        this_plan=own,
        better_than_pct=better_pct,
    )
