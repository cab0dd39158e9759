"""The verdict, from Student's t on each patient's mean difference.

One patient's beams share an anatomy, so they are not independent, and a bootstrap of six patients is too
narrow. This interval holds its coverage in both cases.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy import stats
from scipy.special import chdtri, ndtr, stdtrit

from app.tools.compare.paper import ALPHA, Values, is_constant

Verdict = Literal["differs", "equivalent", "identical", "too_few"]

WANTED_POWER = 0.8
FEWEST_PATIENTS = 3
MOST_PATIENTS = 1000  # past this, "how many are needed" has no practical answer
_QUANTILES = 200


@dataclass(frozen=True)
class MeanDifference:
    """The mean and standard deviation of at least two patients' differences."""

    patients: int
    mean: float
    sd: float  # 0 when every patient has the same difference

    @classmethod
    def of(cls, means: Values) -> "MeanDifference":
        return cls(len(means), float(means.mean()), 0.0 if is_constant(means) else float(means.std(ddof=1)))

    @cached_property
    def interval(self) -> tuple[float, float]:
        reach = _critical_t(self.patients) * self.sd / math.sqrt(self.patients)
        return self.mean - reach, self.mean + reach

    @cached_property
    def p(self) -> float:
        """The two-sided p-value. With no spread t would claim certainty, so the sign test stands in."""
        if not self.sd:
            return _unanimous_p(self.patients) if self.mean else 1.0
        return float(2 * stats.t.sf(abs(self.mean) / self.sd * math.sqrt(self.patients), self.patients - 1))

    def is_within(self, margin: float) -> bool:
        """Whether the interval lies within ±margin, which is two one-sided tests at 2.5% each."""
        low, high = self.interval
        return -margin < low and high < margin and (self.sd > 0 or _unanimous_p(self.patients) < ALPHA)

    def power_to_differ(self, patients: int, alpha: float = ALPHA) -> float:
        """The chance that a study of this size finds a difference, if this mean and SD are the true ones."""
        if not self.sd:
            return float(self.mean != 0 and _unanimous_p(patients) < alpha)
        shift = min(abs(self.mean) / self.sd * math.sqrt(patients), 1e3)  # SciPy gives NaN far past this
        tails = stats.nct.sf(_critical_t(patients, alpha), patients - 1, [shift, -shift])
        return min(1.0, float(tails.sum()))

    def power_to_agree(self, patients: int, margin: float) -> float:
        """The chance that such a study's interval lies within ±margin, over the SDs that it may see."""
        if not self.sd:
            return float(abs(self.mean) < margin and _unanimous_p(patients) < ALPHA)
        # Equally likely half-widths of the interval, in true standard errors.
        variances = chdtri(patients - 1, (np.arange(_QUANTILES) + 0.5) / _QUANTILES) / (patients - 1)
        reaches = _critical_t(patients) * np.sqrt(variances)
        error = self.sd / math.sqrt(patients)
        fits = ndtr((margin - self.mean) / error - reaches) - ndtr(reaches - (margin + self.mean) / error)
        return float(np.maximum(fits, 0).mean())

    def patients_needed(self, power: Callable[[int], float]) -> int | None:
        """The size, above the present one, at which `power` reaches 80%."""
        sizes = range(self.patients + 1, MOST_PATIENTS + 1)
        index = bisect_left(sizes, True, key=lambda size: power(size) >= WANTED_POWER)
        return sizes[index] if index < len(sizes) else None


def _critical_t(patients: int, alpha: float = ALPHA) -> float:
    return -float(stdtrit(patients - 1, alpha / 2))


def _unanimous_p(patients: int) -> float:
    """The sign test's p-value when every patient's difference has the same sign."""
    return 0.5 ** (patients - 1)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values. A group that had no test is not counted, as in R's `p.adjust`."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        highest = max(highest, min(1.0, p * (len(tested) - rank)))
        adjusted[index] = highest
    return adjusted


@dataclass(frozen=True)
class Decision:
    """One group's verdict and, if it has too few patients, how many in all would give which verdict."""

    verdict: Verdict
    holm_p: float | None = None
    patients_needed: int | None = None
    aim: Verdict | None = None


def decide(
    summary: MeanDifference | None, holm_p: float | None, margin: float | None, tested: int
) -> Decision:
    """Judge one of `tested` groups. It has no `holm_p` if it has no summary, or no difference at all."""
    if summary is None or holm_p is None:
        return Decision("identical" if summary else "too_few")
    if margin and summary.is_within(margin):
        return Decision("equivalent", holm_p)
    if holm_p < ALPHA:
        return Decision("differs", holm_p)
    # Holm's strictest step, since where this group will rank in a larger study is unknown.
    aims: dict[Verdict, Callable[[int], float]] = {
        "differs": partial(summary.power_to_differ, alpha=ALPHA / tested)
    }
    if margin:
        aims["equivalent"] = partial(summary.power_to_agree, margin=margin)
    reachable = [(needed, aim) for aim, power in aims.items() if (needed := summary.patients_needed(power))]
    return Decision("too_few", holm_p, *min(reachable, default=(None, None)))
