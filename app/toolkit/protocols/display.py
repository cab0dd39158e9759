"""How judged goals read: the goals and the findings in words, and their marks on a DVH."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from app.dosimetry.metrics import parse_metric
from app.dosimetry.protocols.goals import status_of
from app.toolkit.display.charts import Ink, Mark
from app.toolkit.display.numbers import ABSENT, counted, fixed, formatted
from app.toolkit.display.presentation import KeyNumber
from app.toolkit.protocols.judging import GoalResult

G = TypeVar("G", bound=GoalResult)

STATUS_WORDS = {
    "not_met": "✕ Not met",
    "not_evaluable": "? Not evaluable",
    "variation": "△ Variation",
    "met": "✓ Met",
}
_COUNT_WORDS = {
    "not_met": "not met",
    "variation": "within variation",
    "not_evaluable": "not evaluable",
    "excused": "more optional and not contoured",
}
_MOST_NAMED = 4
_COLD_VOLUME = "CV is the volume that receives less than that dose."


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


def metric_words(metric: str) -> str:
    """A metric as planners name it, without its unit: “Dmean”, “V20Gy”."""
    name = metric.partition("[")[0]
    name = {"D0%": "Max", "D100%": "Min"}.get(name, name)
    return f"D{name[0].lower()}{name[1:]}" if name.startswith(("Mean", "Max", "Min", "Median")) else name


def with_unit(number: str, unit: str) -> str:
    return f"{number}{'' if unit == '%' else ' '}{unit}".strip()


def goal_words(goal: GoalResult, variation: str = " (acceptable: {})") -> str:
    """A goal for a reader: “Dmean ≤ 13 Gy (acceptable: 15 Gy)”. `variation` formats the last part."""
    if goal.limit is None:
        return goal.goal.replace(goal.metric, metric_words(goal.metric))
    return f"{metric_words(goal.metric)} {_limit_words(goal, variation)}"


def _limit_words(goal: GoalResult, variation: str) -> str:
    limit = f"{goal.sign} {with_unit(f'{goal.limit:.7g}', goal.unit)}"
    if goal.variation is None:
        return limit
    return limit + variation.format(with_unit(f"{goal.variation:.7g}", goal.unit))


def value_words(goal: GoalResult) -> str:
    return ABSENT if goal.value is None else with_unit(fixed(goal.value, decimals_of(goal)), goal.unit)


def margin_words(goal: GoalResult) -> str:
    return formatted(goal.margin, f"+.{decimals_of(goal)}f")


def worst_first(goals: Iterable[G]) -> list[G]:
    """Missed goals by how far they are missed, then the others by status, each in the protocol's order."""

    def rank(goal: GoalResult) -> tuple[bool, int, float]:
        shortfall = min(goal.margin or 0, 0) / (goal.limit or 1)
        return goal.is_excused, list(STATUS_WORDS).index(goal.status), shortfall

    return sorted(goals, key=rank)


def missed_words(goals: Sequence[GoalResult]) -> str:
    """“misses a goal: …”, for the worst of the missed goals; nothing if none is."""
    return _worst_words("misses", [goal for goal in goals if goal.status == "not_met"])


def variation_words(goals: Sequence[GoalResult]) -> str:
    varied = [goal for goal in goals if goal.status == "variation"]
    return _worst_words("needs the acceptable variation for", varied)


def _worst_words(verb: str, goals: Sequence[GoalResult]) -> str:
    if not goals:
        return ""
    worst, which = worst_first(goals)[0], f"{len(goals)} goals. The worst" if goals[1:] else "a goal"
    value = f"{worst.structure} {metric_words(worst.metric)} is {value_words(worst)}"
    return f"{verb} {which}: {value} (goal {_limit_words(worst, '; acceptable: {}')})"


def structure_words(goals: Iterable[GoalResult]) -> str:
    names = list(dict.fromkeys(goal.structure for goal in goals))
    if len(names) <= _MOST_NAMED:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_NAMED - 1])} and {len(names) - _MOST_NAMED + 1} more"


def unevaluable_words(goals: Iterable[GoalResult]) -> str:
    """A sentence on the goals that can't be evaluated, but for those of absent optional structures."""
    needed = [goal for goal in goals if goal.status == "not_evaluable" and not goal.is_excused]
    are = "are" if needed[1:] else "is"
    return (
        f"{counted(len(needed), 'goal')} {are} not evaluable ({structure_words(needed)})." if needed else ""
    )


def absent_words(goals: Iterable[GoalResult]) -> str:
    """A sentence on the optional structures that have goals but no contours, or nothing."""
    names = ", ".join(dict.fromkeys(goal.structure for goal in goals if goal.is_excused))
    return names and f"Optional and not contoured, so not evaluable: {names}."


def tone_of(
    is_failed: bool, is_doubted: bool, goals: Iterable[GoalResult]
) -> Literal["negative", "caution", "neutral", "positive"]:
    """A check's tone. It is positive only where every goal was evaluated, and met."""
    if is_failed or is_doubted:
        return "negative" if is_failed else "caution"
    return "positive" if all(goal.status == "met" for goal in goals) else "neutral"


def goals_met(label: str, goals: Sequence[GoalResult]) -> KeyNumber:
    """How many goals are met, with the other counts. Only absent optional structures are left out."""
    counts = Counter[str]("excused" if goal.is_excused else goal.status for goal in goals)
    if all(goal.status == "not_evaluable" for goal in goals):
        return KeyNumber(label=label, value="Not evaluable")
    note = ", ".join(f"{counts[status]} {text}" for status, text in _COUNT_WORDS.items() if counts[status])
    return KeyNumber(label=label, value=f"{counts['met']} of {len(goals) - counts['excused']}", note=note)


def goals_note(goals: Sequence[GoalResult]) -> str:
    """What goes under a table of goals: why any aren't evaluable, each reason once, and what CV means."""
    reasons = [goal.withheld for goal in goals if not goal.is_excused]
    terms = [_COLD_VOLUME for goal in goals if goal.metric.startswith("CV") and not goal.is_excused]
    return " ".join(filter(None, dict.fromkeys([*reasons, absent_words(goals), *terms])))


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
