"""The verdict, from Student's t on each patient's mean difference.

One patient's beams share an anatomy, so they are not independent, and a bootstrap of six patients is too
narrow. This interval holds its coverage in both cases. On skewed differences Student's interval falls short
on the side of the long tail, so that side is lengthened.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy import stats
from scipy.special import chdtri, ndtr, stdtrit

from app.tools.compare.paper import ALPHA, Values, is_constant, skewness

Verdict = Literal["differs", "equivalent", "identical", "too_few"]
Tolerance = Literal["within", "exceeded", "undecided"]

WANTED_POWER = 0.8
FEWEST_PATIENTS = 3
MOST_PATIENTS = 1000  # past this, "how many are needed" has no practical answer
_QUANTILES = 200
# Set by simulation, for 93 to 97% coverage from normal to exponential differences.
_IGNORED_SKEWNESS = 0.3
_FULLY_SEEN_PATIENTS = 36  # smaller samples show only a part of their population's skewness
_MOST_GAIN = 6
# The skewed side is at most this many half-widths of Student's interval, or this over the patients if more.
_LONGEST_REACH, _LONGEST_REACH_OF_ONE = 1.75, 15


@dataclass(frozen=True)
class MeanDifference:
    """The mean and standard deviation of at least two patients' differences."""

    patients: int
    mean: float
    sd: float  # 0 when every patient has the same difference
    skewness: float = 0

    @classmethod
    def of(cls, means: Values) -> "MeanDifference":
        sd = 0.0 if is_constant(means) else float(means.std(ddof=1))
        return cls(len(means), float(means.mean()), sd, skewness(means) or 0)

    @cached_property
    def t_interval(self) -> tuple[float, float]:
        """Student's 95% interval."""
        reach = _critical_t(self.patients) * self.sd / math.sqrt(self.patients)
        return self.mean - reach, self.mean + reach

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Student's interval, lengthened on the skewed side by a multiple of the Cornish-Fisher term."""
        t, root = _critical_t(self.patients), math.sqrt(self.patients)
        gain = min(max(_FULLY_SEEN_PATIENTS / self.patients, 1), _MOST_GAIN)
        term = max(abs(self.skewness) - _IGNORED_SKEWNESS, 0) * (2 * t * t + 1) / (6 * root)
        longest = max(_LONGEST_REACH, _LONGEST_REACH_OF_ONE / self.patients)
        extra = min(gain * term, (longest - 1) * t) * self.sd / root
        low, high = self.t_interval
        return (low, high + extra) if self.skewness > 0 else (low - extra, high)

    @cached_property
    def p(self) -> float:
        """The two-sided p-value. With no spread t would claim certainty, so the sign test stands in."""
        if not self.sd:
            return _unanimous_p(self.patients) if self.mean else 1.0
        return float(2 * stats.t.sf(abs(self.mean) / self.sd * math.sqrt(self.patients), self.patients - 1))

    def tolerance(self, margin: float) -> Tolerance:
        """Where the interval lies against ±margin. With no spread, it takes the sign test to decide."""
        low, high = self.interval
        if not self.sd and _unanimous_p(self.patients) >= ALPHA:
            return "undecided"
        if -margin < low and high < margin:
            return "within"
        return "exceeded" if low > margin or high < -margin else "undecided"

    def power_to_differ(self, patients: int, alpha: float = ALPHA) -> float:
        """The chance that a study of this size finds a difference, if this mean and SD are the true ones."""
        if not self.sd:
            return float(self.mean != 0 and _unanimous_p(patients) < alpha)
        shift = min(abs(self.mean) / self.sd * math.sqrt(patients), 1e3)  # SciPy gives NaN far past this
        tails = stats.nct.sf(_critical_t(patients, alpha), patients - 1, [shift, -shift])
        return min(1.0, float(tails.sum()))

    def power_to_agree(self, patients: int, margin: float) -> float:
        """The chance that such a study's t interval lies within ±margin, over the SDs that it may see."""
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
    tolerance: Tolerance | None = None
    patients_needed: int | None = None
    aim: Verdict | None = None
    too_skewed: bool = (
        False  # Student's t would give a verdict, which the lengthened interval doesn't support
    )


def decide(
    summary: MeanDifference | None, holm_p: float | None, margin: float | None, tested: int
) -> Decision:
    """Judge one of `tested` groups. It has no `holm_p` if it has no summary, or no difference at all."""
    if summary is None:
        return Decision("too_few", tolerance="undecided" if margin else None)
    if holm_p is None:
        return Decision("identical", tolerance="within" if margin else None)
    tolerance = summary.tolerance(margin) if margin else None
    decision = partial(Decision, holm_p=holm_p, tolerance=tolerance)
    low, high = summary.interval
    if tolerance == "within":
        return decision("equivalent")
    if holm_p < ALPHA and not low < 0 < high:
        return decision("differs")
    if holm_p < ALPHA or (margin and replace(summary, skewness=0).tolerance(margin) == "within"):
        return decision("too_few", too_skewed=True)
    # Holm's strictest step, since where this group will rank in a larger study is unknown.
    aims: dict[Verdict, Callable[[int], float]] = {
        "differs": partial(summary.power_to_differ, alpha=ALPHA / tested)
    }
    if margin:
        aims["equivalent"] = partial(summary.power_to_agree, margin=margin)
    reachable = [(needed, aim) for aim, power in aims.items() if (needed := summary.patients_needed(power))]
    patients_needed, wanted = min(reachable, default=(None, None))
    return decision("too_few", patients_needed=patients_needed, aim=wanted)
