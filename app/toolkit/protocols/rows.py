"""Goals as the rows of the editor's table: one for each goal, or for each of a goal's several limits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from app.dosimetry.protocols.goals import Goal
from app.errors import InputError, LimitError
from app.toolkit.protocols.goal_text import SIGN, goal_line, parse_goal

Row = Mapping[str, str]

MOST_ROWS = 500
COLUMNS = {
    "structure": "Structure",
    "metric": "Metric",
    "sign": "Sign",
    "limit": "Limit",
    "variation": "Variation",
    "at": "At",
    "only_for": "Only for",
    "optional": "Optional",
    "note": "Note",
}
YES = ("yes", "y", "true", "x", "1", "optional")
_NO = ("", "no", "n", "false", "0", "required")
_LEAST_VARIATION = 0.2  # of a lower limit


def rows_of(goals: Iterable[Goal]) -> list[dict[str, str]]:
    return [
        {
            "structure": goal.structure,
            "metric": str(goal.metric),
            "sign": goal.sign,
            "limit": f"{limit.value:.7g}",
            "variation": "" if limit.variation is None else f"{limit.variation:.7g}",
            "at": f"{limit.at:.7g} {goal.depends_on}" if goal.depends_on else "",
            "only_for": goal.whom,
            "optional": "yes" if goal.optional else "",
            "note": goal.source,
        }
        for goal in goals
        for limit in goal.limits
    ]


def is_blank(row: Row) -> bool:
    """Whether nothing is typed in a row. The editor's sign is a menu, so it always has a value."""
    return not any(text.strip() for key, text in row.items() if key != "sign")


def lines_of(rows: Iterable[tuple[int, Row]]) -> tuple[str, ...]:
    """The goals in numbered rows, as text. Rows that differ only in their limit and `at` are one goal."""
    goals: dict[object, Goal] = {}
    for number, row in rows:
        if is_blank(row):
            continue
        if number > MOST_ROWS:
            cause = f"The table has more than {MOST_ROWS} rows."
            raise LimitError(cause, "Split the protocol.", field="goals")
        try:
            goal = _goal({key: " ".join(row.get(key, "").split()) for key in COLUMNS})
            key = replace(goal, limits=(), source="") if goal.depends_on else number
            if earlier := goals.get(key):
                goal = parse_goal(goal_line(replace(earlier, limits=earlier.limits + goal.limits)))
        except InputError as error:
            raise InputError(f"Row {number}: {error.cause}", error.remedy, field="goals") from None
        goals[key] = goal
    return tuple(map(goal_line, goals.values()))


def _goal(row: Row) -> Goal:
    optional = row["optional"].casefold()
    if not row["structure"]:
        raise InputError("The structure is missing.", "Enter it on each row.")
    if not row["metric"] and not row["limit"][:1].isalpha():
        raise InputError("The metric is missing.", "Enter one, such as Mean, D0.5cc or V20Gy.")
    if optional not in YES + _NO:
        raise InputError(f"“{optional[:20]}” doesn't say whether it is optional.", "Enter yes or no.")
    whom = ", ".join(filter(None, (row["structure"], row["only_for"], "optional" * (optional in YES))))
    parts = (
        *(f"{whom}:", row["metric"], _sign(row), row["limit"]),
        row["variation"] and f"/ {row['variation'].lstrip('<>≤≥= ')}",
        row["at"] and f"at {row['at']}",
        f"# {row['note']}",
    )
    goal = parse_goal(" ".join(filter(None, parts)))
    if row["only_for"] and goal.structure != row["structure"]:
        cause = f"“{row['only_for'][:60]}” doesn't say whom the goal is for."
        raise InputError(cause, "Write it like “5 fractions, Child-Pugh A or B”, or “no cirrhosis”.")
    limit = goal.limits[0]
    if limit.variation is not None and limit.variation < _LEAST_VARIATION * limit.value:
        cause = (
            f"The variation, {limit.variation:g}, looks like a tolerance about the limit, {limit.value:g}."
        )
        raise InputError(cause, "Enter the lowest acceptable value itself.")
    return goal


def _sign(row: Row) -> str:
    """The row's sign, unless the metric or the limit holds it too."""
    within = SIGN.search(f"{row['metric']} {row['limit']}")
    if not row["limit"] and not within:
        raise InputError("The limit is missing.", "Enter it, or remove the row.")
    if not row["sign"] and not within and "?" not in row["metric"] + row["limit"]:
        raise InputError(
            "The sign is missing.", "Say whether the limit is an upper (<=) or a lower (>=) one."
        )
    return "" if within and within[0] == row["sign"] else row["sign"]
