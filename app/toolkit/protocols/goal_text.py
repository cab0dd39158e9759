"""Goals as lines of text, such as `Duodenum, 5 fractions, optional: D0.5cc[Gy] <= 30 / 32  # its source`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from app.dosimetry.metrics import Metric, parse_metric
from app.dosimetry.protocols.goals import NO_CIRRHOSIS, Goal, Limit, meets
from app.errors import InputError
from app.formats.numbers import parse_number

MOST_GOALS = 200
_LONGEST_LINE, _LONGEST_NAME = 2000, 200
_EXAMPLE = "Write it like “Duodenum: D0.5cc[Gy] <= 30 / 32”, where 32 is the acceptable variation."
_SIGNS = {"<=": "≤", "=<": "≤", ">=": "≥", "=>": "≥", "==": "="}
_MOST_PLAUSIBLE = {"Gy": 300, "cGy": 30_000, "cc": 100_000, "%": 300}

_LINE = re.compile(
    r"(?P<whom>[^#].*?):(?P<metric>(?:[^:<>≤≥=\[(]|\[[^\]:]*\]|\([^):]*\))+)"
    r"(?P<sign><=|=<|>=|=>|==|[<>≤≥=])(?P<limits>[^#]+)(?:#(?P<source>.*))?"
)
_AMOUNT = r"([\d.,]+) ?(%|cm3|cm³|(?!at\b)[a-z]+)?"
_LIMIT = re.compile(rf"{_AMOUNT}(?: ?/ ?{_AMOUNT})?(?: ?(?:at|@) ?([\d.,]+) ?(gy|cc))?", re.IGNORECASE)
_CLASSES = r"(?:no cirrhosis|child[-– ]?pugh [abc](?: ?(?:,|/|or|and) ?[abc]\b)*)"
_CONDITION = re.compile(
    rf" ?[,;] ?(?:(?P<fractions>[1-9]\d?) ?(?:fractions?|fx)|(?P<optional>optional)"
    rf"|(?P<classes>{_CLASSES}(?: ?(?:,|or) ?{_CLASSES})?)) ?$",
    re.IGNORECASE,
)


def parse_goals(lines: Iterable[str], field: str = "goals") -> tuple[Goal, ...]:
    """The goals in some lines of text, past blank ones and those that begin with #."""
    goals = []
    for number, line in enumerate((each for text in lines for each in text.splitlines() or [""]), 1):
        line = " ".join(line.replace("\ufeff", "").split())
        if not line or line.startswith("#"):
            continue
        try:
            goals.append(parse_goal(line))
        except InputError as error:
            raise InputError(f"Goals, line {number}: {error.cause}", error.remedy, field=field) from None
        if len(goals) > MOST_GOALS:
            cause = f"There are more than {MOST_GOALS} goals."
            raise InputError(cause, "Remove those not in use.", field=field)
    return tuple(goals)


@lru_cache(maxsize=4096)
def parse_goal(line: str) -> Goal:
    if len(line) > _LONGEST_LINE:
        raise InputError(f"It is longer than {_LONGEST_LINE} characters.", "Shorten it.")
    if "\0" in line:
        raise InputError("It holds a NUL character.", "Type it again.")
    if ":" not in line.lstrip(": "):
        raise InputError("It must begin with the structure and a colon.", _EXAMPLE)
    found = _LINE.fullmatch(line)
    if not found:
        raise InputError("After the colon it needs a metric, <= or >=, and a limit.", _EXAMPLE)
    rows = [_LIMIT.fullmatch(text.strip()) for text in found["limits"].split(";")]
    if not all(rows):
        raise InputError(f"“{found['limits'].strip()[:40]}” can't be read as a limit.", _EXAMPLE)
    cells = [row.groups() for row in rows if row]
    metric = _metric(found["metric"], {unit for row in cells for unit in (row[1], row[3]) if unit})
    limits = [Limit(*(parse_number(text) if text else None for text in row[0:5:2])) for row in cells]  # type: ignore[arg-type]
    goal = Goal(
        metric=metric,
        sign=_sign(found["sign"], metric, limits[0].value),
        limits=tuple(sorted(limits, key=lambda limit: limit.at or 0)),
        depends_on=_depends_on(limits, {(row[5] or "").lower() for row in cells}),
        source=(found["source"] or "").strip(),
        **_whom(found["whom"]),
    )
    for limit in limits:
        _require_plausible(goal, limit)
    return goal


def _whom(text: str) -> dict[str, Any]:
    """The structure, and the conditions that follow it."""
    whom: dict[str, Any] = {}
    while found := _CONDITION.search(text):
        text = text[: found.start()]
        if found["fractions"]:
            whom["fractions"] = int(found["fractions"])
        elif found["optional"]:
            whom["optional"] = True
        else:
            words = found["classes"].upper()
            classes = re.findall(r"\b[ABC]\b", words) + [NO_CIRRHOSIS] * ("CIRRHOSIS" in words)
            whom["liver_function"] = whom.get("liver_function", frozenset()) | set(classes)
    if not 0 < len(text.strip()) <= _LONGEST_NAME:
        raise InputError(f"It needs a structure's name, of at most {_LONGEST_NAME} characters.", _EXAMPLE)
    return whom | {"structure": text.strip()}


def _metric(text: str, units: set[str]) -> Metric:
    """The metric, which takes the limit's unit where it states none: `V30Gy <= 30 cc`."""
    metric = parse_metric(text)
    for unit in sorted(units):
        with suppress(InputError):
            metric = parse_metric(f"{text}[{unit}]")
    for unit in units:
        if {"ml": "cc", "cm3": "cc", "cm³": "cc"}.get(unit.lower(), unit.lower()) != metric.unit.lower():
            cause = f"{metric} is in {metric.unit or 'no unit'}, but its limit is in {unit[:20]}."
            raise InputError(cause, "Use the same unit for both.")
    return metric


def _sign(text: str, metric: Metric, limit: float) -> str:
    """The sign. An equality has a meaning only for the whole of a volume, or none of it."""
    sign = _SIGNS.get(text, text)
    if sign != "=":
        return sign
    if metric.kind in ("V", "CV") and (limit == 0 or (metric.unit, limit) == ("%", 100)):
        return "≥" if limit else "≤"
    raise InputError("A limit needs <= or >=, since no plan hits a value exactly.", _EXAMPLE)


def _depends_on(limits: list[Limit], units: set[str]) -> str:
    if len(units) > 1 or len({limit.at for limit in limits}) < len(limits):
        raise InputError(
            "Each of several limits needs its own prescription, or its own target volume.",
            "Write them like “<= 13 at 50 Gy; 15 at 45 Gy” or “<= 5.9 / 7.5 at 1.8 cc; 5.5 / 6.5 at 3.8 cc”.",
        )
    return units.pop().replace("gy", "Gy")


def _require_plausible(goal: Goal, limit: Limit) -> None:
    metric = goal.metric
    most = 100 if metric.unit == "%" and not metric.is_dose else _MOST_PLAUSIBLE.get(metric.unit, 100)
    largest = max(limit.value, limit.variation or 0)
    if largest > most * (10 if metric.conversion and metric.is_dose else 1):
        amount = f"{largest:g} {metric.unit}".strip()
        raise InputError(f"{amount} is not a plausible limit for {metric}.", "Check the value and its unit.")
    if limit.variation is not None and not meets(limit.value, "≤" if goal.is_upper else "≥", limit.variation):
        cause = f"The acceptable variation, {limit.variation:g}, is stricter than the goal, {limit.value:g}."
        raise InputError(cause, "Put the goal first, and check the sign.")


def ascii_sign(goal: Goal) -> str:
    return {"≤": "<=", "≥": ">="}.get(goal.sign, goal.sign)


def goal_line(goal: Goal) -> str:
    """The text that `parse_goal` reads back as this goal."""
    whom = ", ".join(filter(None, (goal.structure, goal.whom, "optional" * goal.optional)))
    limits = "; ".join(
        f"{limit} at {limit.at:.7g} {goal.depends_on}" if goal.depends_on else str(limit)
        for limit in goal.limits
    )
    source = f" # {goal.source}" if goal.source else ""
    return f"{whom}: {goal.metric} {ascii_sign(goal)} {limits}{source}"
