"""Student's t distribution in closed form, since importing SciPy takes several times a whole command's time.

With no degrees of freedom given, it is the normal distribution.
"""

import math
from functools import lru_cache


def t_cdf(t: float, df: int | None) -> float:
    """For whole degrees of freedom, the integral is a finite series in the cosine of atan(t / √df)."""
    if df is None:
        return math.erfc(-t / math.sqrt(2)) / 2
    angle = math.atan(t / math.sqrt(df))
    cosine, odd = math.cos(angle), df % 2
    term, series = cosine if odd else 1.0, 0.0
    for power in range(odd, df - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    central = math.sin(angle) * series
    if odd:
        central = (angle + central) * 2 / math.pi
    return min(max((1 + central) / 2, 0.0), 1.0)


@lru_cache(maxsize=256)
def t_975(df: int | None) -> float:
    """The multiple of the SD that bounds a two-sided 95% interval."""
    low, high = 1.9, 12.8  # it runs from 1.96 to 12.71, at one degree of freedom
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if t_cdf(middle, df) < 0.975 else (low, middle)
    return high
