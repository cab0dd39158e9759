"""The clinic's dose goals: how they are written, whom they cover, and how a curve is held to them."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from app.dosimetry.metrics import Metric, parse_metric
from app.errors import InputError
from app.formats.numbers import parse_number
from app.tools.liver.method.structures import organ_of

DEFAULT_GOALS = (
    "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15  # Zhang et al. 2024\n"
    "Liver, 5 fractions, Child-Pugh A: CV15Gy[cc] >= 700  # QUANTEC"
)
MOST_GOALS = 200

_WHOM = re.compile(
    r"(?P<organ>[^,;]+?) ?[,;] ?(?P<fractions>[1-9]\d?) ?(?:fractions?|fx)"
    r"(?: ?[,;] ?child[-– ]?pugh (?P<classes>[abc](?: ?(?:,|/|or|and) ?[abc])*))?",
    re.IGNORECASE,
)
_WHAT = re.compile(r"(?P<metric>[^<>≤≥=]+)(?P<sign><=?|>=?|≤|≥) ?(?P<limit>[\d.,]+) ?(?P<unit>\S*)")
_EXAMPLE = "Write it like “Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15”."


@dataclass(frozen=True)
class Goal:
    organ: str
    fractions: int
    child_pugh: frozenset[str]  # empty for an organ that it doesn't bear on
    metric: Metric
    sign: str  # ≤, <, ≥ or >
    limit: float
    source: str

    def __str__(self) -> str:
        return f"{self.metric} {self.sign} {self.limit:g}"

    @property
    def whom(self) -> str:
        classes = f", Child-Pugh {' or '.join(sorted(self.child_pugh))}" if self.child_pugh else ""
        return f"{self.fractions} fractions{classes}"

    def covers(self, fractions: int | None, child_pugh: str | None) -> bool:
        return fractions == self.fractions and (not self.child_pugh or child_pugh in self.child_pugh)

    def is_met_by(self, value: float) -> bool:
        if math.isclose(value, self.limit):
            return self.sign in "≤≥"
        return (value < self.limit) == (self.sign in "≤<")


@lru_cache(maxsize=16)
def parse_goals(text: str) -> tuple[Goal, ...]:
    """One goal a line. What follows a # is its source."""
    goals = []
    for number, line in enumerate(text.splitlines(), 1):
        goal, _, source = " ".join(line.split()).partition("#")
        if goal:
            try:
                goals.append(_parse(goal.strip(), source.strip()))
            except InputError as error:
                raise InputError(
                    f"Goals, line {number}: {error.cause}", error.remedy, field="goals"
                ) from None
    if len(goals) > MOST_GOALS:
        raise InputError(
            f"There are more than {MOST_GOALS} goals.", "Remove those not in use.", field="goals"
        )
    return tuple(goals)


def _parse(line: str, source: str) -> Goal:
    before, _, after = line.rpartition(":")
    whom, what = _WHOM.fullmatch(before.strip()), _WHAT.fullmatch(after.strip())
    if not whom:
        raise InputError("It must begin with the organ and the number of fractions that it covers.", _EXAMPLE)
    if not what:
        raise InputError("After the colon it needs a metric, <= or >=, and a limit.", _EXAMPLE)
    organ, metric, limit = organ_of(whom["organ"]), parse_metric(what["metric"]), parse_number(what["limit"])
    if organ == "Liver" and not whom["classes"]:
        raise InputError("A liver goal must say which Child-Pugh classes it covers.", _EXAMPLE)
    if what["unit"] and what["unit"].casefold() != metric.unit.casefold():
        cause = f"{metric} is in {metric.unit}, but its limit is in {what['unit'][:20]}."
        raise InputError(cause, "Use the same unit for both.")
    if limit > {"Gy": 300, "%": 100 if not metric.is_dose else 300}.get(metric.unit, 30_000):
        raise InputError(
            f"{limit:g} {metric.unit} is not a plausible limit.", "Check the value and its unit."
        )
    classes = frozenset(re.sub("OR|AND|[ ,/]", "", (whom["classes"] or "").upper()))
    sign = {"<=": "≤", ">=": "≥"}.get(what["sign"], what["sign"])
    return Goal(organ, int(whom["fractions"]), classes, metric, sign, limit, source)


def goals_for(organ: str, text: str) -> list[Goal]:
    return [goal for goal in parse_goals(text) if goal.organ.casefold() == organ.casefold()]
