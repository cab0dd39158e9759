"""One group's pairs as arrays, with their differences in percent and in their own unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.tools.compare.method.patient_level import FEWEST_PATIENTS, MeanDifference
from app.tools.compare.paper import Values, percent_difference

_ZERO = 1e-30  # anything smaller is zero but for rounding, and dividing by it would overflow
_ROUNDING = 1e-13  # a spreadsheet's 0.1 + 0.2 beside 0.3 is no difference, however consistent


@dataclass(frozen=True)
class Differences:
    """B − A on one scale, row by row. Patients are numbered in the order in which they were added."""

    values: Values
    patients: NDArray[np.intp]
    unit: str

    @cached_property
    def means(self) -> Values:
        """Each patient's mean difference. A patient counts once, however many rows they have."""
        counts = np.bincount(self.patients)
        return np.bincount(self.patients, self.values)[counts > 0] / counts[counts > 0]

    @cached_property
    def summary(self) -> MeanDifference | None:
        return MeanDifference.of(self.means) if len(self.means) >= FEWEST_PATIENTS else None


@dataclass(frozen=True)
class Group:
    a: Values
    b: Values
    has_percent: NDArray[np.bool_]
    own: Differences
    percent: Differences  # without the rows whose B is zero

    @classmethod
    def of(cls, a: Values, b: Values, patient_keys: Sequence[str], unit: str) -> "Group":
        """A pair with an empty key counts as a patient of its own."""
        if (np.abs(b - a) <= _ROUNDING * np.abs(a)).all():
            b = a
        numbers: dict[str | int, int] = {}
        keys = (key or row for row, key in enumerate(patient_keys))
        patients = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
        kept = np.abs(b) > _ZERO
        percent = Differences(percent_difference(a[kept], b[kept]), patients[kept], "%")
        return cls(a, b, kept, Differences(b - a, patients, unit), percent)

    @cached_property
    def in_percent(self) -> bool:
        """Whether percentages can carry the verdict.

        They can't where a change to zero would be missed, where a negative B turns their sign, or where
        zeros leave too few patients.
        """
        if self.a[~self.has_percent].any() or (self.b < 0).any():
            return False
        return len(self.percent.means) >= min(FEWEST_PATIENTS, len(self.own.means))

    @property
    def judged(self) -> Differences:
        return self.percent if self.in_percent else self.own

    @property
    def p(self) -> float | None:
        """The p-value over patients, or None if there are too few of them or no difference to test."""
        return self.judged.summary.p if self.judged.summary and self.own.values.any() else None
