"""The comparison's statistics, against R."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same
from app.toolkit.contract.analysis import Context
from app.tools.compare import paper
from app.tools.compare.service import COMPARISON

# Monitor units of six made-up patients, two beams each.
A = (101, 143, 96, 122, 88, 135, 110, 128, 151, 92, 117, 104)
B = (104.1, 145.2, 100.9, 121.3, 91.6, 141.5, 111.4, 133.8, 153.7, 90.9, 121.2, 111.3)


def _study(a: Sequence[float], b: Sequence[float]) -> Any:
    pairs = [{"a": x, "b": y, "patient": str(n // 2)} for n, (x, y) in enumerate(zip(a, b, strict=True))]
    return result_of(COMPARISON, {"pairs": pairs}, Context()).groups[0]


def _against_r() -> Iterator[Check]:
    found = _study(A, B)
    yield near("Mean difference", 2.788195, found.difference_pct.value, 1e-5, "%")
    yield near("Its 95% t interval over patients, low", 1.022368, found.t_interval.low, 1e-5, "%")
    yield near("Its 95% t interval over patients, high", 4.554023, found.t_interval.high, 1e-5, "%")
    yield near("Student's t over patients, p", 0.009740, found.p, 1e-5)
    yield near("Wilcoxon p, exact", 0.002441, found.wilcoxon_p, 1e-5)
    yield near("Wilcoxon p, with ties (B rounded)", 0.006653, _study(A, [*map(round, B)]).wilcoxon_p, 1e-5)
    yield near("Shapiro-Wilk p", 0.872921, found.shapiro_p, 1e-5)
    yield near("Spearman's r", 0.993007, found.spearman_r, 1e-5)
    yield near("Upper limit of agreement", 7.299943, found.agreement_pct.high, 1e-5, "%")
    yield same("Verdict", "differs", found.verdict)
    yield same("Verdict on the first two patients", "too few", _study(A[:4], B[:4]).verdict.replace("_", " "))


def _bootstrap() -> Iterator[Check]:
    values = np.arange(1.0, 37)
    low, high = paper.interval_of_mean(values, seed=1)
    reach = 1.96 * values.std() / 6
    yield near("95% interval of the mean, low", 18.5 - reach, low, 0.5)
    yield near("95% interval of the mean, high", 18.5 + reach, high, 0.5)


PART = "Comparing plans"
TRIALS = (
    Trial(
        "Six patients, two beams each",
        "The steps of Chaikh et al. 2017, on made-up monitor units. Expected: t.test, wilcox.test, "
        f"shapiro.test and cor in R 4.2.2. A: {', '.join(map(str, A))}. B: {', '.join(map(str, B))}.",
        _against_r,
    ),
    Trial(
        "Bootstrap",
        "1,000 resamples of the numbers 1 to 36. Expected: the normal limit, within about three times the "
        "resampling's own error.",
        _bootstrap,
    ),
)
