"""Dose goals: how they are written, whom they cover, and how a plan's DVHs are judged against them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from app.dosimetry.metrics import Metric, parse_metric
from app.errors import InputError
from app.formats.names import candidates
from app.formats.numbers import parse_number
from app.formats.vocabulary import TARGET_CLASSES
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.results import Interval
from app.tools.liver.method.structures import organ_of
from app.tools.liver.paper import FRACTIONS, MEAN_LIMIT_GY

DEFAULT_GOALS = (
    f"Liver, {FRACTIONS} fractions, Child-Pugh A: Mean[Gy] <= {MEAN_LIMIT_GY}  # Zhang et al. 2024\n"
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


def meets(value: float, sign: str, limit: float) -> bool:
    """Whether a value is on the allowed side of a limit."""
    if math.isclose(value, limit):
        return sign in "≤≥"
    return (value < limit) == (sign in "≤<")


class GoalResult(Frozen):
    """A goal beside its predicted and planned values. `met` is None where it can't be judged."""

    goal: str
    structure: str = ""
    sign: str = ""
    limit: float = 0
    unit: str
    source: str = ""
    predicted: Interval | None = None
    chance: float | None = None
    planned: float | None = None
    met: bool | None = None
    withheld: str = ""  # why a figure is missing


@dataclass(frozen=True)
class Goal:
    """A limit on one DVH metric of a structure, and the patients that it covers."""

    structure: str  # as it was written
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

    def awaits(self, fractions: int | None, child_pugh: str | None) -> bool:
        """Whether it may cover a patient, whose fractions or liver function weren't given."""
        assumed = fractions or self.fractions, child_pugh or min(self.child_pugh, default=None)
        return self.covers(*assumed) and not self.covers(fractions, child_pugh)

    def covers(self, fractions: int | None, child_pugh: str | None) -> bool:
        return fractions == self.fractions and (not self.child_pugh or child_pugh in self.child_pugh)

    def is_for(self, organ: str) -> bool:
        return organ_of(self.structure).casefold() == organ.casefold()

    def is_met_by(self, value: float) -> bool:
        return meets(value, self.sign, self.limit)

    def unjudged(self, structure: str) -> GoalResult:
        """Its line of a result, with no value yet."""
        stated = {"sign": self.sign, "limit": self.limit, "unit": self.metric.unit, "source": self.source}
        return GoalResult(goal=str(self), structure=structure, **stated)

    def judged(self, structure: str, measure: Callable[[Metric], float]) -> GoalResult:
        """Its line of a result. A value that `measure` can't give is never met, and the reason is kept."""
        try:
            value = measure(self.metric)
        except InputError as error:
            return self.unjudged(structure).model_copy(update={"withheld": error.cause})
        return self.unjudged(structure).model_copy(update={"planned": value, "met": self.is_met_by(value)})

    def structures_among(self, names: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
        """The structures that it applies to. Where several fit its name, each of them has to meet it."""
        written, standard = self.structure, organ_of(self.structure)
        # "Cord" is the spinal cord by any name, but "PTV_3000" is not every PTV.
        wanted = written if standard in TARGET_CLASSES or "-" in written else standard
        return candidates(names, wanted, {**aliases, written: wanted})


@lru_cache(maxsize=16)
def parse_goals(text: str) -> tuple[Goal, ...]:
    """The goals in a text, one a line. What follows a # is a goal's source."""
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
    structure, metric, limit = (
        whom["organ"].lstrip("\ufeff"),
        parse_metric(what["metric"]),
        parse_number(what["limit"]),
    )
    if organ_of(structure) == "Liver" and not whom["classes"]:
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
    return Goal(structure, int(whom["fractions"]), classes, metric, sign, limit, source)
