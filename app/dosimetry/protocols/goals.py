"""A dose goal: a limit on one metric of a structure, with its acceptable variation."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.dosimetry.metrics import Metric, MetricUnavailable

Status = Literal["met", "variation", "not_met", "not_evaluable"]
NO_CIRRHOSIS = "none"
LIVER_FUNCTIONS = {NO_CIRRHOSIS: "No cirrhosis"} | {grade: f"Child-Pugh {grade}" for grade in "ABC"}
# A dose grid stores about seven digits, so a plateau of 30 Gy can read 30.00001.
_SAME_VALUE = 1e-6
_SAME_PRESCRIPTION = 0.01


def meets(value: float, sign: str, limit: float) -> bool:
    """Whether a value is on the allowed side of a limit."""
    if math.isclose(value, limit, rel_tol=_SAME_VALUE, abs_tol=1e-9):
        return sign in "≤≥"
    return (value < limit) == (sign in "≤<")


def status_of(value: float, sign: str, limit: float, variation: float | None) -> Status:
    if meets(value, sign, limit):
        return "met"
    return "variation" if variation is not None and meets(value, sign, variation) else "not_met"


def liver_function_words(classes: frozenset[str] | tuple[str, ...]) -> str:
    """The classes as they read in a sentence: “no cirrhosis or Child-Pugh A or B”."""
    grades = " or ".join(sorted(set(classes) - {NO_CIRRHOSIS}))
    parts = ["no cirrhosis"] * (NO_CIRRHOSIS in classes) + [f"Child-Pugh {grades}"] * bool(grades)
    return " or ".join(parts)


@dataclass(frozen=True)
class Limit:
    """A limit and its acceptable variation. In a table of limits, `at` is the row's dose or volume."""

    value: float
    variation: float | None = None
    at: float | None = None

    def __str__(self) -> str:
        return " / ".join(f"{each:.7g}" for each in (self.value, self.variation) if each is not None)


@dataclass(frozen=True)
class Goal:
    """A limit on one metric of a structure, and the patients whom it covers.

    Where `depends_on` is "Gy" (the prescription) or "cc" (the target's volume), `limits` is a table in
    ascending order, and `at` gives the goal for one plan.
    """

    structure: str  # as it was written: a name, or an expression such as "SpinalCord + 5 mm"
    metric: Metric
    sign: str  # ≤, <, ≥ or >
    limits: tuple[Limit, ...]
    depends_on: str = ""
    fractions: int | None = None
    liver_function: frozenset[str] = frozenset()  # empty where it has no bearing
    optional: bool = False  # the structure need not be contoured
    source: str = ""

    def __str__(self) -> str:
        if self.depends_on:
            by = "the prescription" if self.depends_on == "Gy" else "the target's volume"
            return f"{self.metric} {self.sign} a limit by {by}"
        return f"{self.metric} {self.sign} {self.limit}"

    @property
    def limit(self) -> Limit:
        assert not self.depends_on, "`at` settles a table of limits"
        return self.limits[0]

    @property
    def is_upper(self) -> bool:
        return self.sign in "≤<"

    @property
    def whom(self) -> str:
        """The patients whom it covers, in words."""
        count = f"{self.fractions} fraction{'s' * (self.fractions != 1)}" if self.fractions else ""
        return ", ".join(filter(None, (count, liver_function_words(self.liver_function))))

    def covers(self, fractions: int | None, liver_function: str | None) -> bool:
        fits_liver = not self.liver_function or liver_function in self.liver_function
        return fits_liver and self.fractions in (None, fractions)

    def may_cover(self, fractions: int | None, liver_function: str | None) -> bool:
        """Whether it covers a patient, or could once the fractions and the liver function are known."""
        return self.covers(
            fractions or self.fractions, liver_function or min(self.liver_function, default=None)
        )

    def is_met_by(self, value: float) -> bool:
        return meets(value, self.sign, self.limit.value)

    def status(self, value: float) -> Status:
        return status_of(value, self.sign, self.limit.value, self.limit.variation)

    def at(self, prescription_gy: float | None, target_cc: float | None = None) -> Self:
        """The goal with the one limit for this plan. A table is never extended past its ends."""
        if not self.depends_on:
            return self
        by_dose = self.depends_on == "Gy"
        place, what = (prescription_gy, "prescription") if by_dose else (target_cc, "target's volume")
        if place is None:
            remedy = "Give the prescription." if by_dose else "Choose one target, with a known volume."
            raise MetricUnavailable(f"The limit depends on the {what}, which is not known.", remedy)
        places = np.array([limit.at for limit in self.limits], float)
        nearest = places[np.abs(places - place).argmin()]
        if math.isclose(place, nearest, rel_tol=_SAME_PRESCRIPTION if by_dose else _SAME_VALUE):
            place = float(nearest)
        if not places[0] <= place <= places[-1]:
            span = f"{places[0]:g} to {places[-1]:g} {self.depends_on}"
            cause = f"The limits are for {span}, and the {what} is {place:.4g} {self.depends_on}."
            raise MetricUnavailable(cause, "Judge it by hand, or extend the protocol.")
        below = self.limits[int(places.searchsorted(place, "right")) - 1]
        above = self.limits[int(places.searchsorted(place))]

        def between(low: float, high: float) -> float:
            if by_dose:  # A protocol's table isn't interpolated between two listed prescriptions.
                return min(low, high) if self.is_upper else max(low, high)
            return float(f"{np.interp(place, [below.at or 0, above.at or 0], [low, high]):.4g}")

        variation = None
        if below.variation is not None and above.variation is not None:
            variation = between(below.variation, above.variation)
        return replace(self, limits=(Limit(between(below.value, above.value), variation),), depends_on="")
