"""The clinic's dose goals: how they are written, whom they cover, and how a curve is held to them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import Metric, evaluate, parse_metric
from app.errors import InputError
from app.formats.numbers import parse_number
from app.tools.liver.method.curves import LEVELS_PCT, Floats
from app.tools.liver.model import Forecast, organ_of

DEFAULT_GOALS = (
    "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15  # Zhang et al. 2024\n"
    "Liver, 5 fractions, Child-Pugh A: CV15Gy[cc] >= 700  # QUANTEC"
)
MOST_GOALS = 200
PRESCRIPTION_STEP_GY = 0.5
_MOST_CURVES = 200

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


def as_dvh(curve: Floats, prescription_gy: float, organ_cc: float | None) -> Dvh:
    """The mean is the one that was predicted, which is better known than the area under the curve."""
    doses_gy = curve * prescription_gy
    dvh = Dvh.from_cumulative(doses_gy[:-1], np.array(LEVELS_PCT) / 100, organ_cc)
    return replace(dvh, covered_mean_gy=float(doses_gy[-1]))


def possible_dvhs(forecast: Forecast, prescription_gy: float, organ_cc: float | None) -> list[Dvh]:
    curves = forecast.predictor.band.possible_curves(forecast.expected)
    thinned = curves[np.argsort(curves[:, -1])][:: math.ceil(len(curves) / _MOST_CURVES)]
    return [as_dvh(curve, prescription_gy, organ_cc) for curve in thinned]


def chance(goal: Goal, possible: Sequence[Dvh], prescription_gy: float) -> float:
    """The share of the possible curves that meet it. No cohort makes that quite 0 or 1."""
    met = sum(goal.is_met_by(evaluate(dvh, goal.metric, prescription_gy)) for dvh in possible)
    return (met + 0.5) / (len(possible) + 1)


def highest_prescription_gy(
    goals: Sequence[Goal], forecast: Forecast, organ_cc: float | None, range_gy: tuple[float, float]
) -> float | None:
    """The highest in the range at which both edges of the band, and so the worse one, meet every goal."""
    lowest, highest = range_gy
    steps = range(
        math.floor(highest / PRESCRIPTION_STEP_GY), math.ceil(lowest / PRESCRIPTION_STEP_GY) - 1, -1
    )
    for gy in (highest, *(step * PRESCRIPTION_STEP_GY for step in steps), lowest):
        edges = (as_dvh(edge, gy, organ_cc) for edge in (forecast.high, forecast.low))
        if all(goal.is_met_by(evaluate(dvh, goal.metric, gy)) for dvh in edges for goal in goals):
            return gy
    return None
