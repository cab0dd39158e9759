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
from app.formats.tables.headings import known_unit

MOST_GOALS = 200
_LONGEST_LINE, _LONGEST_NAME = 2000, 200
_EXAMPLE = "Write it like “Duodenum: D0.5cc[Gy] <= 30 / 32”, where 32 is the acceptable variation."
_SIGNS = {
    **dict.fromkeys(("<=", "=<", "< =", "≤", "⩽", "≦", "at most", "no more than"), "≤"),
    **dict.fromkeys((">=", "=>", "> =", "≥", "⩾", "≧", "at least", "no less than"), "≥"),
    **dict.fromkeys(("<", "＜", "less than"), "<"),
    **dict.fromkeys((">", "＞", "more than", "greater than"), ">"),
    **dict.fromkeys(("==", "="), "="),
}
SIGN = re.compile(rf"(?:{'|'.join(_SIGNS)})(?![^\[(]*[\])])", re.IGNORECASE)  # not the = of (α/β=3)
_SAVED_AS_ANSI = "Write <= or >=. Excel's plain CSV turns ≤ and ≥ into ? or =, and its XLSX keeps them."
_MOST_PLAUSIBLE = {"Gy": 300, "cGy": 30_000, "cc": 100_000, "%": 300}

_LINE = re.compile(
    r"(?P<whom>[^#].*?):(?P<metric>(?:[^:<>≤≥=\[(]|\[[^\]:]*\]|\([^):]*\))+?)"
    rf"(?P<sign>{'|'.join(_SIGNS)})(?P<limits>[^#]+)(?:#(?P<source>.*))?",
    re.IGNORECASE,
)
# RayStation's wording: “At most 4500 cGy dose at 0.03 cm³ volume”, or “At least 50 Gy average dose”.
_SENTENCE = re.compile(
    r"^(?P<whom>[^#:]+): ?(?P<sign>at most|at least) (?P<limit>[\d.,]+ ?\S+) "
    r"(?:(?P<kind>dose|volume) at (?P<amount>[\d.,]+ ?\S+) (?:volume|dose)|average dose)",
    re.IGNORECASE,
)
# How publications write a metric, and how TG-263 does.
_SPELLINGS = {
    r"^d?max ?\(?([\d.,]+ ?cc)\)?": r"D\1",
    r"^(mean|median|max|min)(?:imum)?\.? (?:point )?dose": r"\1",
    r"^average dose": "Mean",
}
_OF_PRESCRIPTION = re.compile(
    r"(?<=%) ?(?:of )?(?:the )?(?:rx|prescription|prescribed dose)\b", re.IGNORECASE
)
_AMOUNT = r"([\d.,]+(?: \d{3}[\d.,]*|e[-+]?\d+)?) ?(%|cm\^?3|cm³|(?!at\b)[a-z]+)?"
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
    """The goal in one line, whose spaces are single."""
    if len(line) > _LONGEST_LINE:
        raise InputError(f"It is longer than {_LONGEST_LINE} characters.", "Shorten it.")
    if "\0" in line:
        raise InputError("It holds a NUL character.", "Type it again.")
    if ":" not in line.lstrip(": "):
        raise InputError("It must begin with the structure and a colon.", _EXAMPLE)
    found = _LINE.fullmatch(_SENTENCE.sub(_as_goal, line))
    if not found and re.search(r"(?:\?|â‰.) ?\d", line):
        raise InputError("Its sign was lost when the file was saved.", _SAVED_AS_ANSI)
    if not found:
        raise InputError("After the colon it needs a metric, <= or >=, and a limit.", _EXAMPLE)
    if SIGN.search(found["limits"]):
        raise InputError("It has more than one sign.", "Write each goal on its own line, with one sign.")
    rows = [_LIMIT.fullmatch(_OF_PRESCRIPTION.sub("", text).strip()) for text in found["limits"].split(";")]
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


def _as_goal(sentence: re.Match[str]) -> str:
    metric = f"{sentence['kind'][0]}{sentence['amount']}" if sentence["kind"] else "Mean"
    return f"{sentence['whom']}: {metric} {sentence['sign']} {sentence['limit']}"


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
    text = _OF_PRESCRIPTION.sub("", text).strip()
    for spelling, standard in _SPELLINGS.items():
        text = re.sub(spelling, standard, text, flags=re.IGNORECASE)
    metric = parse_metric(text)
    for unit in sorted(units):
        with suppress(InputError):
            metric = parse_metric(f"{text}[{unit}]")
    for unit in units:
        if (known_unit(unit) or unit) != metric.unit:
            cause = f"{metric} is in {metric.unit or 'no unit'}, but its limit is in {unit[:20]}."
            raise InputError(cause, "Use the same unit for both.")
    return metric


def _sign(text: str, metric: Metric, limit: float) -> str:
    """The sign. An equality has a meaning only for the whole of a volume, or none of it."""
    sign = _SIGNS[text.casefold()]
    if sign != "=":
        return sign
    if metric.kind in ("V", "CV") and (limit == 0 or (metric.unit, limit) == ("%", 100)):
        return "≥" if limit else "≤"
    raise InputError("A limit needs <= or >=, since no plan hits a value exactly.", _SAVED_AS_ANSI)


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


def goal_line(goal: Goal) -> str:
    """The text that `parse_goal` reads back as this goal."""
    whom = ", ".join(filter(None, (goal.structure, goal.whom, "optional" * goal.optional)))
    limits = "; ".join(
        f"{limit} at {limit.at:.7g} {goal.depends_on}" if goal.depends_on else str(limit)
        for limit in goal.limits
    )
    source = f" # {goal.source}" if goal.source else ""
    sign = {"≤": "<=", "≥": ">="}.get(goal.sign, goal.sign)
    return f"{whom}: {goal.metric} {sign} {limits}{source}"
