"""How judged goals read: the findings in words, their table, and their marks on a DVH."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from app.dosimetry.metrics import parse_metric
from app.dosimetry.protocols.goals import status_of
from app.toolkit.display.charts import Ink, Mark
from app.toolkit.display.numbers import ABSENT, counted, fixed, formatted
from app.toolkit.protocols.judging import GoalResult

G = TypeVar("G", bound=GoalResult)

STATUS_WORDS = {
    "not_met": "✕ Not met",
    "not_evaluable": "? Not evaluable",
    "variation": "△ Variation",
    "met": "✓ Met",
}
_MOST_NAMED = 4


def decimals_of(goal: GoalResult) -> int:
    """Enough decimals for a goal's value to read on its own side of each limit: 15.04 beside “≤ 15”."""
    value = goal.value or 0
    is_dose = goal.unit.startswith("Gy")
    decimals = 2 if not goal.unit or (0 < value < 0.995) else 0 if value >= 100 and not is_dose else 1
    if goal.limit is None:
        return decimals
    limits = goal.sign, goal.limit, goal.variation
    while decimals < 7 and status_of(round(value, decimals), *limits) != status_of(value, *limits):
        decimals += 1
    return decimals


def value_words(goal: GoalResult, with_unit: bool = True) -> str:
    if goal.value is None:
        return ABSENT
    number = fixed(goal.value, decimals_of(goal))
    return _with_unit(number, goal.unit) if with_unit else number


def _with_unit(number: str, unit: str) -> str:
    return f"{number}{'' if unit == '%' else ' '}{unit}".strip()


def margin_words(goal: GoalResult) -> str:
    return formatted(goal.margin, f"+.{decimals_of(goal)}f")


def status_words(goal: GoalResult) -> str:
    return "Absent (optional)" if goal.is_excused else STATUS_WORDS[goal.status]


def worst_first(goals: Iterable[G]) -> list[G]:
    """Missed goals by how far they are missed, then the others by status, each in the protocol's order."""

    def rank(goal: GoalResult) -> tuple[bool, int, float]:
        shortfall = min(goal.margin or 0, 0) / (goal.limit or 1)
        return goal.is_excused, list(STATUS_WORDS).index(goal.status), shortfall

    return sorted(goals, key=rank)


def missed_words(goals: Sequence[GoalResult]) -> str:
    """“misses a goal: …”, for the worst of the missed goals; nothing if none is."""
    missed = [goal for goal in worst_first(goals) if goal.status == "not_met"]
    which = "a goal" if len(missed) == 1 else f"{len(missed)} goals, the worst"
    return f"misses {which}: {missed[0].label}, at {value_words(missed[0])}" if missed else ""


def variation_words(goals: Sequence[GoalResult]) -> str:
    varied = [goal for goal in worst_first(goals) if goal.status == "variation"]
    which = "a goal" if len(varied) == 1 else f"{len(varied)} goals, the furthest"
    if not varied:
        return ""
    return f"needs the acceptable variation for {which}: {varied[0].label}, at {value_words(varied[0])}"


def structure_words(goals: Iterable[GoalResult]) -> str:
    names = list(dict.fromkeys(goal.structure for goal in goals))
    if len(names) <= _MOST_NAMED:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_NAMED - 1])} and {len(names) - _MOST_NAMED + 1} more"


def unevaluable_words(goals: Sequence[GoalResult]) -> Iterator[str]:
    """A sentence on the goals that can't be evaluated, and one on those of absent optional structures."""
    unknown = [goal for goal in goals if goal.status == "not_evaluable"]
    if needed := [goal for goal in unknown if not goal.is_excused]:
        are = "is" if len(needed) == 1 else "are"
        yield f"{counted(len(needed), 'goal')} {are} not evaluable ({structure_words(needed)})."
    if excused := [goal for goal in unknown if goal.is_excused]:
        are = "is" if len(excused) == 1 else "are"
        were = "was" if len({goal.structure for goal in excused}) == 1 else "were"
        absent = f"{structure_words(excused)} (optional) {were} not found"
        yield f"{absent}, so {counted(len(excused), 'goal')} {are} not evaluable."


def tally_words(goals: Sequence[GoalResult]) -> str:
    """The counts other than those met: “1 not met, 2 not evaluable”."""
    counts = Counter[str](goal.status for goal in goals)
    words = {"not_met": "not met", "variation": "within variation", "not_evaluable": "not evaluable"}
    return ", ".join(f"{counts[status]} {text}" for status, text in words.items() if counts[status])


def reasons_note(goals: Iterable[GoalResult]) -> str:
    """Why goals aren't evaluable, each reason once. An absent optional structure needs none."""
    return " ".join(dict.fromkeys(goal.withheld for goal in goals if goal.withheld and not goal.is_excused))


def goal_marks(goals: Iterable[GoalResult], volume_cc: float | None, ink: Ink) -> Iterator[Mark]:
    """A triangle at each limit of one structure. It points to the side on which the curve should pass."""
    for goal in goals:
        if point := _point(goal, volume_cc):
            is_below = (goal.sign in "≤<") != goal.metric.startswith("CV")
            shape: Literal["down", "up"] = "down" if is_below else "up"
            yield Mark(x=point[0], y=point[1], shape=shape, ink=ink, filled=goal.status == "met")


def _point(goal: GoalResult, volume_cc: float | None) -> tuple[float, float] | None:
    """Where a goal's limit lies on its structure's DVH, as Gy and % of the volume, if it is a point there."""
    metric = parse_metric(goal.metric)
    if goal.limit is None or not metric.lies_on_dvh:
        return None
    if metric.is_dose:
        dose, dose_unit = goal.limit, metric.unit
        volume = {"Max": 0, "Median": 50, "Min": 100}.get(metric.kind, metric.amount)
        volume_unit = metric.amount_unit or "%"
    else:
        dose, dose_unit, volume, volume_unit = metric.amount, metric.amount_unit, goal.limit, metric.unit
    gy_per = {"Gy": 1, "cGy": 0.01, "%": (goal.prescription_gy or 0) / 100}[dose_unit]
    whole = 100 if volume_unit == "%" else volume_cc
    if not gy_per or not whole or volume > whole:
        return None
    pct = 100 * volume / whole
    return round(dose * gy_per, 3), round(100 - pct if metric.kind in ("CV", "DC") else pct, 3)
