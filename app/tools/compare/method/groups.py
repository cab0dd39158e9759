"""One group's pairs as arrays, with their differences in percent and in their own unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.formats.patient import patient_key
from app.toolkit.contract.frozen import Frozen
from app.tools.compare.method.endpoints import Margin, own_unit
from app.tools.compare.method.patient_level import FEWEST_PATIENTS, MeanDifference
from app.tools.compare.paper import Values, percent_difference

_ZERO = 1e-30  # anything smaller is zero but for rounding, and dividing by it would overflow
_ROUNDING = 1e-13  # a spreadsheet's 0.1 + 0.2 beside 0.3 is no difference, however consistent


class Estimate(Frozen):
    """A mean with its 95% interval. What the data can't give is None, and a notice says why."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, value: float, low: float, high: float) -> Self:
        return cls(value=value, low=low, high=high)


class WorstPatient(Frozen):
    """The patient whose mean difference is largest in size. A pair with no ID is named by its place."""

    patient: str
    difference: float  # on the group's `basis`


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

    @property
    def estimate(self) -> Estimate:
        if self.summary:
            return Estimate.of(self.summary.mean, *self.summary.interval)
        return Estimate(value=float(self.means.mean()) if len(self.means) else None)


@dataclass(frozen=True)
class Group:
    a: Values
    b: Values
    ids: Sequence[str]  # each pair's patient
    has_percent: NDArray[np.bool_]
    own: Differences
    percent: Differences  # without the rows whose B is zero
    stated_margin: Margin | None = None

    @classmethod
    def of(cls, a: Values, b: Values, ids: Sequence[str], unit: str, margin: Margin | None = None) -> Self:
        """A pair with an empty ID counts as a patient of its own."""
        if (np.abs(b - a) <= _ROUNDING * np.abs(a)).all():
            b = a
        numbers: dict[str | int, int] = {}
        key_of = {each: patient_key(each) for each in set(ids)}
        keys = (key_of[each] or row for row, each in enumerate(ids))
        patients = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
        kept = np.abs(b) > _ZERO
        percent = Differences(percent_difference(a[kept], b[kept]), patients[kept], "%")
        return cls(a, b, ids, kept, Differences(b - a, patients, unit), percent, margin)

    @cached_property
    def has_percentages(self) -> bool:
        """Whether percentages can carry the verdict.

        They can't where a change to zero would be missed, where a negative B turns their sign, or where
        zeros leave too few patients.
        """
        if self.a[~self.has_percent].any() or (self.b < 0).any():
            return False
        return len(self.percent.means) >= min(FEWEST_PATIENTS, len(self.own.means))

    @property
    def margin(self) -> Margin | None:
        """The margin that it is judged against. One in percent needs percentages."""
        stated = self.stated_margin
        return stated if stated and (self.has_percentages or not stated.is_percent) else None

    @property
    def in_percent(self) -> bool:
        """Whether the verdict rests on percentages, as it does unless the margin is in the values' unit."""
        return self.has_percentages and (self.margin is None or self.margin.is_percent)

    @property
    def unit(self) -> str:
        """The unit of the judged differences. A margin supplies one that the table doesn't state."""
        return "%" if self.in_percent else self.own_unit

    @property
    def own_unit(self) -> str:
        return self.margin.unit if self.margin and not self.margin.is_percent else own_unit(self.own.unit)

    def worst(self) -> WorstPatient | None:
        """The patient who differs most, if any differs."""
        means = self.judged.means
        if not means.any():
            return None
        index = np.abs(means).argmax()
        patient = np.unique(self.judged.patients)[index]
        row = int(np.argmax(self.own.patients == patient))
        return WorstPatient(patient=self.ids[row] or f"Pair {row + 1}", difference=float(means[index]))

    def patients_past_margin(self) -> int | None:
        """How many patients' mean differences are larger than the margin, rounding apart."""
        if self.margin is None:
            return None
        return int((np.abs(self.judged.means) > self.margin.value * (1 + 1e-9)).sum())

    @property
    def judged(self) -> Differences:
        return self.percent if self.in_percent else self.own

    @property
    def p(self) -> float | None:
        """The p-value over patients, or None if there are too few of them or no difference to test."""
        return self.judged.summary.p if self.judged.summary and self.own.values.any() else None
