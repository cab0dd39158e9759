"""A study's pairs as arrays, group by group."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.tools.compare.method.distribution import Values, has_percent, percent_difference
from app.tools.compare.method.patient_level import FEWEST_PATIENTS, MeanDifference, patient_means
from app.tools.compare.schemas import Pair, PairedRows

_ROUNDING = 1e-13  # a spreadsheet's 0.1 + 0.2 beside 0.3 is no difference, however consistent


@dataclass(frozen=True)
class Differences:
    """B − A on one scale, row by row. Patients are numbered in the order in which they were added."""

    values: Values
    patients: NDArray[np.intp]
    unit: str

    @cached_property
    def means(self) -> Values:
        return patient_means(self.values, self.patients)

    @cached_property
    def summary(self) -> MeanDifference | None:
        return MeanDifference.of(self.means) if len(self.means) >= FEWEST_PATIENTS else None


@dataclass(frozen=True)
class Group:
    key: tuple[str, ...]
    a: Values
    b: Values
    has_percent: NDArray[np.bool_]
    own: Differences
    percent: Differences  # without the rows whose B is zero
    rows_left_out: int

    @classmethod
    def of(cls, key: tuple[str, ...], pairs: list[Pair], rows_left_out: int = 0) -> "Group":
        a, b = np.array([pair.a for pair in pairs], float), np.array([pair.b for pair in pairs], float)
        if (np.abs(b - a) <= _ROUNDING * np.abs(a)).all():
            b = a
        numbers: dict[str | int, int] = {}
        patients = np.array(
            [
                numbers.setdefault(pair.patient.casefold() or row, len(numbers))
                for row, pair in enumerate(pairs)
            ],
            dtype=np.intp,
        )
        kept = has_percent(b)
        own = Differences(b - a, patients, next((pair.unit for pair in pairs if pair.unit), ""))
        percent = Differences(percent_difference(a[kept], b[kept]), patients[kept], "%")
        return cls(key, a, b, kept, own, percent, rows_left_out)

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


def split(rows: PairedRows) -> list[Group]:
    members: dict[tuple[str, ...], list[Pair]] = {key: [] for key in rows.group_keys()}
    for pair in rows.pairs:
        members[pair.group].append(pair)
    lost = Counter(each.group for each in rows.left_out)
    return [Group.of(key, pairs, lost[key]) for key, pairs in members.items()]
