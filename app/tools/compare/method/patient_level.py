"""What the verdict rests on: Student's t on each patient's mean difference.

One patient's beams share an anatomy, so they are not independent, and a bootstrap of six patients is too
narrow. This interval holds its coverage in both cases.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, nctdtr, ndtr, stdtr, stdtrit

from app.tools.compare.method.distribution import Values, is_constant, mean_and_sd

ALPHA = 0.05
WANTED_POWER = 0.8
FEWEST_PATIENTS = 3
MOST_PATIENTS = 1000  # past this, "how many are needed" has no practical answer
_QUANTILES = 200


def patient_means(values: Values, patients: NDArray[np.intp]) -> Values:
    """In order of the patients' numbers. Each patient counts once, however many rows they have."""
    counts = np.bincount(patients)
    return np.bincount(patients, values)[counts > 0] / counts[counts > 0]


@dataclass(frozen=True)
class MeanDifference:
    """Of at least two patients."""

    patients: int
    mean: float
    sd: float  # 0 when every patient has the same difference

    @classmethod
    def of(cls, means: Values) -> "MeanDifference":
        mean, sd = mean_and_sd(means)
        return cls(len(means), mean, 0.0 if is_constant(means) else sd)

    @property
    def interval(self) -> tuple[float, float]:
        reach = _critical_t(self.patients, ALPHA) * self.sd / math.sqrt(self.patients)
        return self.mean - reach, self.mean + reach

    @property
    def p(self) -> float:
        """With no spread t would claim certainty from three rounded values, so the sign test stands in."""
        if not self.sd:
            return _unanimous_p(self.patients) if self.mean else 1.0
        return float(2 * stdtr(self.patients - 1, -abs(self.mean) / self.sd * math.sqrt(self.patients)))

    def is_within(self, margin: float) -> bool:
        """Two one-sided tests at 2.5% each, so that the verdict agrees with the interval that is shown."""
        low, high = self.interval
        return -margin < low and high < margin and (self.sd > 0 or _unanimous_p(self.patients) < ALPHA)

    def power_to_differ(self, patients: int, alpha: float = ALPHA) -> float:
        """The chance that a study of this size finds a difference, if this mean and SD are the true ones."""
        if not self.sd:
            return float(self.mean != 0 and _unanimous_p(patients) < alpha)
        shift = self.mean / self.sd * math.sqrt(patients)
        return min(1.0, _above_critical(patients, shift, alpha) + _above_critical(patients, -shift, alpha))

    def power_to_agree(self, patients: int, margin: float) -> float:
        """The same for equivalence: the chance that the interval fits, over the SDs that a study may see."""
        if not self.sd:
            return float(abs(self.mean) < margin and _unanimous_p(patients) < ALPHA)
        error, reaches = self.sd / math.sqrt(patients), _reaches(patients)
        fits = ndtr((margin - self.mean) / error - reaches) - ndtr(reaches - (margin + self.mean) / error)
        return float(np.maximum(fits, 0).sum()) / len(reaches)

    def patients_needed(self, power: Callable[[int], float]) -> int | None:
        """The size, above the present one, at which `power` reaches 80%."""
        sizes = range(self.patients + 1, MOST_PATIENTS + 1)
        index = bisect_left(sizes, True, key=lambda size: power(size) >= WANTED_POWER)
        return sizes[index] if index < len(sizes) else None


def _unanimous_p(patients: int) -> float:
    return 0.5 ** (patients - 1)


@lru_cache(maxsize=4096)
def _critical_t(patients: int, alpha: float) -> float:
    return -float(stdtrit(patients - 1, alpha / 2))


@lru_cache(maxsize=1024)
def _reaches(patients: int) -> Values:
    """Equally likely half-widths of the interval, in true standard errors."""
    chi_squared = chdtri(patients - 1, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    return _critical_t(patients, ALPHA) * np.sqrt(chi_squared / (patients - 1))


def _above_critical(patients: int, shift: float, alpha: float) -> float:
    critical = _critical_t(patients, alpha)
    below = float(nctdtr(patients - 1, min(max(shift, -1e3), 1e3), critical))
    # SciPy gives NaN far out in either tail.
    return float(shift > critical) if math.isnan(below) else 1 - below


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values. A group that had no test is not counted, as in R's `p.adjust`."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        highest = max(highest, min(1.0, p * (len(tested) - rank)))
        adjusted[index] = highest
    return adjusted
