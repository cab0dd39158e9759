"""One protocol's goals across many plans."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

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
        alike[f"{goal.protocol_structure} {goal.metric}{converted} {goal.sign}"].append(goal)
    return {
        heading: worst_first(sorted(found, key=lambda g: g.margin or 0))[0]
        for heading, found in alike.items()
    }
