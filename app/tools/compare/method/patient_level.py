"""The verdict, from Student's t on each patient's mean difference.

One patient's beams share an anatomy, so they are not independent, and a bootstrap of six patients is too
narrow. This interval holds its coverage in both cases. On skewed differences Student's interval falls short
on the side of the long tail, so that side is lengthened.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np
from scipy.special import betaincinv, chdtri, ndtr, stdtr, stdtrit

from app.tools.compare.paper import ALPHA, Values, is_constant, skewness

Verdict = Literal["differs", "equivalent", "identical", "too_few"]
Tolerance = Literal["within", "exceeded", "undecided"]

WANTED_POWER = 0.8
FEWEST_PATIENTS = 3
MOST_PATIENTS = 1000  # past this, "how many are needed" has no practical answer
_SD_QUANTILES, _SKEWNESS_QUANTILES = 100, 24  # power is averaged over so many of each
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
        """The 95% interval that verdicts rest on: Student's, lengthened on the skewed side."""
        below, above = _reaches(self.patients, self.skewness) * self.sd / math.sqrt(self.patients)
        return self.mean - float(below), self.mean + float(above)

    @cached_property
    def p(self) -> float:
        """The two-sided p-value. With no spread t would claim certainty, so the sign test stands in."""
        if not self.sd:
            return _unanimous_p(self.patients) if self.mean else 1.0
        return float(2 * stdtr(self.patients - 1, -abs(self.mean) / self.sd * math.sqrt(self.patients)))

    def tolerance(self, margin: float) -> Tolerance:
        """Where the interval lies against ±margin. With no spread, it takes the sign test to decide."""
        low, high = self.interval
        if not self.sd and _unanimous_p(self.patients) >= ALPHA:
            return "undecided"
        if -margin < low and high < margin:
            return "within"
        return "exceeded" if low > margin or high < -margin else "undecided"

    def power_to_differ(self, patients: int, alpha: float = ALPHA) -> float:
        """The chance that a study of this size has p below `alpha` and an `interval` that excludes zero.

        Both powers take the differences as normal, with this mean and SD.
        """
        if not self.sd:
            return float(self.mean != 0 and _unanimous_p(patients) < alpha)
        sds, reaches = _likely_samples(patients)
        below, above = sds * np.maximum(reaches, _critical_t(patients, alpha))
        shift = self.mean / self.sd * math.sqrt(patients)
        return float((ndtr(shift - below) + ndtr(-shift - above)).mean())

    def power_to_agree(self, patients: int, margin: float) -> float:
        """The chance that a study of this size has an `interval` within ±margin."""
        if not self.sd:
            return float(abs(self.mean) < margin and _unanimous_p(patients) < ALPHA)
        sds, reaches = _likely_samples(patients)
        below, above = sds * reaches
        error = self.sd / math.sqrt(patients)
        fits = ndtr((margin - self.mean) / error - above) - ndtr(below - (margin + self.mean) / error)
        return float(np.maximum(fits, 0).mean())

    def patients_needed(self, power: Callable[[int], float]) -> int | None:
        """The size, above the present one, at which `power` reaches 80%."""
        sizes = range(self.patients + 1, MOST_PATIENTS + 1)
        index = bisect_left(sizes, True, key=lambda size: power(size) >= WANTED_POWER)
        return sizes[index] if index < len(sizes) else None


def _critical_t(patients: int, alpha: float = ALPHA) -> float:
    return -float(stdtrit(patients - 1, alpha / 2))


def _reaches(patients: int, skewness: float | Values) -> Values:
    """How far the interval reaches below the mean and above it, in standard errors.

    That is Student's t, plus a multiple of the Cornish-Fisher term on the skewed side.
    """
    t = _critical_t(patients)
    gain = min(max(_FULLY_SEEN_PATIENTS / patients, 1), _MOST_GAIN)
    term = np.maximum(np.abs(skewness) - _IGNORED_SKEWNESS, 0) * (2 * t * t + 1) / (6 * math.sqrt(patients))
    longest = t * max(_LONGEST_REACH, _LONGEST_REACH_OF_ONE / patients)
    long_side = np.minimum(t + gain * term, longest)
    return np.where(np.array([skewness < 0, skewness > 0]), long_side, t)


@cache
def _likely_samples(patients: int) -> tuple[Values, Values]:
    """Equally likely SDs of a standard normal sample, as a column, and its intervals' `_reaches`, as rows.

    Such a sample's mean, SD and skewness are independent, so power is an average over the last two. Skewness
    is taken from the beta distribution with its exact range, ±√n, and its exact variance.
    """
    n = patients
    sds = np.sqrt(chdtri(n - 1, (np.arange(_SD_QUANTILES) + 0.5) / _SD_QUANTILES) / (n - 1))
    variance = 6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3))
    shape = (n / variance - 1) / 2
    shares = betaincinv(shape, shape, (np.arange(_SKEWNESS_QUANTILES) + 0.5) / _SKEWNESS_QUANTILES)
    return sds[:, None], _reaches(n, math.sqrt(n) * (2 * shares[None] - 1))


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
    too_skewed: bool = False  # Student's interval would give a verdict, and the lengthened one doesn't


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
