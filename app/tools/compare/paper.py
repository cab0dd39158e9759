"""The published method, in the paper's order.

Chaikh, Bresciani, Balosso. The bootstrap method to improve statistical analysis of dosimetric data for
radiotherapy outcomes. Int J Cancer Ther Oncol 2017;5(1):512.

`a` is the paper's plan 1 (Modified Batho) and `b` its plan 2 (AAA, the new method), with one value for each
beam of one cancer site. The four steps are those of its Figure 1. Like the paper, they take the beams as
independent; Foredose's verdict doesn't (method/patient_level.py). `percent` is the beams' differences by
Equation 1, and `differences` is b − a. "Ours" marks what the paper leaves open or doesn't have. A statistic
is None where the values are too few, or all equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it loads `stats`, which is slow, on first use
from numpy.typing import NDArray

from app.tools.compare.method.signed_rank import encode, signed_rank_p

Values = NDArray[np.float64]

ALPHA = 0.05  # the significance threshold of Figure 6; intervals are of 95%
RESAMPLES = 1000  # "for every sample size, m, 1000 random bootstrapped samples were drawn"
SMALLEST_SIZE = 5  # "varying the beam number from a minimum of 5 to mj"

# Ours: limits for data sets far larger than the 38 beams of Figure 4.
EVERY_SIZE_TO = 60  # every sample size m is tried up to this
LARGEST_SIZE = 1000  # the largest m
SHAPIRO_MOST = 5000  # the most values for which Shapiro-Wilk's p-value is accurate


# Step 1. "Assessment of dose difference and statistical analysis": Tables 2 and 3, and Figure 3.


def percent_difference(a: Values, b: Values) -> Values:
    """Equation 1: ΔDose % = (D_AAA − D_MB) × 100 / D_AAA."""
    return 100 * (b - a) / b


def limits_of_agreement(percent: Values) -> tuple[float, float]:
    """Equation 2 and Table 2: µ ± 1.96 σ, with the sample's standard deviation.

    The paper calls this the 95% confidence interval, but it bounds single differences and not their mean.
    Where it later speaks of the interval from "equation 1", it means this one.
    """
    mean, sd = float(percent.mean()), float(percent.std(ddof=1))
    return mean - 1.96 * sd, mean + 1.96 * sd


def wilcoxon_p(differences: Values) -> float | None:
    """Table 2's p-value: Wilcoxon's two-sided signed-rank test. Ours: it is of b − a, not of percentages.

    As in R (reference 10), zeros are dropped and ties take mid-ranks. The p-value is exact, but with ties,
    zeros or 50 pairs or more it is the normal approximation, corrected for ties and continuity. `encode`
    reduces each difference to its sign and the order of its size, which is all that the test uses.
    """
    return float(signed_rank_p(encode(differences)[None])[0]) if differences.any() else None


def spearman_r(a: Values, b: Values) -> float | None:
    """Table 2's r-value: Spearman's rank correlation of the two plans' values."""
    return float(scipy.stats.spearmanr(a, b).statistic) if len(a) >= 3 and np.ptp(a) and np.ptp(b) else None


def shapiro_wilk(percent: Values) -> tuple[float, float] | None:
    """Table 3's W-statistic and p-value. Below p = 0.05 the differences are not normal."""
    if not 3 <= len(percent) <= SHAPIRO_MOST or is_constant(percent):
        return None
    w, p = scipy.stats.shapiro(percent / np.ptp(percent))  # SciPy takes a range under 1e-19 for none
    return float(w), float(p)


def skewness(percent: Values) -> float | None:
    """Table 3's skewness. Ours: the estimator, which is Fisher-Pearson's adjusted for sample size."""
    return None if len(percent) < 3 or is_constant(percent) else float(scipy.stats.skew(percent, bias=False))


def expected_z_scores(count: int) -> Values:
    """Figure 3's z-scores, against which the ordered differences are plotted. Ours: Blom's formula."""
    return scipy.special.ndtri((np.arange(1, count + 1) - 0.375) / (count + 0.25))


def is_constant(values: Values) -> bool:
    """Whether values are equal but for the rounding of floats, and so have no shape to test."""
    return bool(np.ptp(values) <= 1e-10 * np.abs(values).max())


# Step 2. "Data expansion to estimate the 95% confidence interval": Figures 2 and 4, and Table 4.


def sample_sizes(beams: int) -> list[int]:
    """The sample size of each round of Figure 2: m = 5, 6, … mj, where mj is the number of `beams`.

    Ours: past 60, each size is 10% larger than the last, and the sizes stop at 1,000.
    """
    sizes = list(range(SMALLEST_SIZE, min(beams, EVERY_SIZE_TO) + 1))
    while sizes and sizes[-1] < min(beams, LARGEST_SIZE):
        sizes.append(min(round(sizes[-1] * 1.1), beams, LARGEST_SIZE))
    return sizes


def draw(count: int, size: int, seed: int) -> NDArray[np.int32]:
    """The indices of 1,000 samples of `size` out of `count`, with replacement, as (sample, draw).

    Ours: round m takes the first m draws of each sample, where the paper draws afresh. Each round has the
    same distribution either way, and the curves over m are smoother.
    """
    return np.random.default_rng(seed).integers(count, size=(size, RESAMPLES), dtype=np.int32).T


def bootstrap_means(percent: Values, sizes: Sequence[int], seed: int) -> Values:
    """Figure 4's distributions: the mean difference in each sample of each size, as (size, sample)."""
    drawn = percent[draw(len(percent), max(sizes), seed)]
    return np.array([drawn[:, :size].mean(axis=1) for size in sizes])


def percentile_interval(estimates: Values) -> Values:
    """Table 4's 95% interval. Ours: it is the 2.5th to 97.5th percentile of the samples (the last axis)."""
    return np.quantile(estimates, [ALPHA / 2, 1 - ALPHA / 2], axis=-1)


def interval_of_mean(percent: Values, seed: int) -> tuple[float, float]:
    """The bootstrap 95% interval of the mean difference, from samples of all mj beams: Table 4's last column.

    Ours: past 1,000 beams, samples of 1,000 are drawn and the interval is narrowed by √(1000/mj).
    """
    size, mean = min(len(percent), LARGEST_SIZE), percent.mean()
    ends = percentile_interval(bootstrap_means(percent, [size], seed)[0])
    low, high = mean + (ends - mean) * np.sqrt(size / len(percent))
    return float(low), float(high)


# Step 3. "Analysis of residual fluctuations": Figure 5 and Table 5.


def beams_of_first(count: int, percent: Values, patients: NDArray[np.intp]) -> Values:
    """The differences of the first `count` patients' beams. `patients` holds each beam's patient number."""
    return percent[patients <= np.unique(patients)[count - 1]]


def interval_with(count: int, percent: Values, patients: NDArray[np.intp], seed: int) -> tuple[float, float]:
    """A column of Table 5: step 2's interval with n = `count` patients. It should settle as n grows."""
    return interval_of_mean(beams_of_first(count, percent, patients), seed)


# Step 4. "Estimate the minimal number of cases to validate a significant difference": Figure 6.


@dataclass(frozen=True)
class PValueCurve:
    """One site's curve in Figure 6."""

    sizes: list[int]
    mean_p: list[float]
    power: list[float]  # the share of samples with p below 0.05, which the paper doesn't show

    @property
    def sufficient_size(self) -> int | None:
        """The minimal number of beams: the smallest m from which the mean p-value stays below 0.05.

        Ours: "stays", since the paper reads the size off Figure 6. None if the largest m isn't significant.
        """
        failing = [index for index, p in enumerate(self.mean_p) if p >= ALPHA]
        start = failing[-1] + 1 if failing else 0
        return self.sizes[start] if start < len(self.sizes) else None


def p_value_curve(differences: Values, seed: int) -> PValueCurve:
    """Figure 6's curve: for every m, the mean of Wilcoxon's p-value over the 1,000 samples of b − a."""
    sizes = sample_sizes(len(differences))
    drawn = np.ascontiguousarray(encode(differences)[draw(len(differences), max(sizes, default=0), seed)])
    p = [signed_rank_p(drawn[:, :size]) for size in sizes]
    mean_p, power = [float(each.mean()) for each in p], [float((each < ALPHA).mean()) for each in p]
    return PValueCurve(sizes, mean_p, power)


# "Assessing the radiotherapy outcomes using bootstrap analysis": Figure 7.
# The paper proposes to re-estimate LKB and EUD parameters in bootstrap samples of patients' DVHs, and gives
# no equation or result. method/lkb_fit.py does it, with `draw` and `percentile_interval`.
