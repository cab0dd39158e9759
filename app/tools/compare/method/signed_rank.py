"""Wilcoxon's signed-rank test, two-sided, by the rules of R's `wilcox.test`, for many samples at once.

Zeros are dropped and ties get mid-ranks. The p-value is exact below 50 pairs with no tie and no zero, and
otherwise from the normal approximation with tie and continuity corrections.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

EXACT_BELOW = 50
FEWEST_PAIRS = 6  # with five, the smallest exact p-value is 2/32


def encode(differences: NDArray[np.float64]) -> NDArray[np.int32]:
    """All that the test uses of each difference: twice the order of its size, plus 1 if it is positive.

    A zero is 0. Resampling these small integers saves ranking floats again in every resample.
    """
    order = np.unique(np.abs(differences), return_inverse=True)[1] + 1
    return np.where(differences == 0, 0, 2 * order + (differences > 0)).astype(np.int32)


def signed_rank_p(codes: NDArray[np.int32]) -> NDArray[np.float64]:
    """The p-value of each row of encoded differences. A row of zeros holds no evidence, and gets 1."""
    codes = np.sort(codes, axis=1)
    size = codes.shape[1]
    place = np.arange(size, dtype=np.int32)
    nonzero = codes > 0
    count = nonzero.sum(axis=1)

    # The first and last place of each run of equal sizes give its mid-rank and its length.
    edge = np.ones((len(codes), size + 1), dtype=bool)
    edge[:, 1:-1] = (codes[:, 1:] ^ codes[:, :-1]) > 1
    first = np.maximum.accumulate(place * edge[:, :-1], axis=1)
    last = size - 1 - np.maximum.accumulate(place * edge[:, :0:-1], axis=1)[:, ::-1]
    positive = codes & 1
    v = ((first + last) * positive).sum(axis=1) / 2 + (1 - (size - count)) * positive.sum(axis=1)
    run = (last - first + 1).astype(np.float64)
    ties = ((run * run - 1) * nonzero).sum(axis=1)  # Σ(t³ − t) over the runs

    n = count.astype(np.float64)
    variance = n * (n + 1) * (2 * n + 1) / 24 - ties / 48
    distance = np.maximum(np.abs(v - n * (n + 1) / 4) - 0.5, 0)
    p = 2 * ndtr(-distance / np.sqrt(np.where(count > 0, variance, 1)))
    if size < EXACT_BELOW:
        exact = (count == size) & (ties == 0)
        p[exact] = _exact_p(size)[v[exact].astype(np.intp)]
    return p


@cache
def _exact_p(size: int) -> NDArray[np.float64]:
    """The exact p-value of each rank sum. Each rank is in the sum or out of it, with equal chance."""
    chance = np.zeros(size * (size + 1) // 2 + 1)
    chance[0] = 1
    for rank in range(1, size + 1):
        chance[rank:] += chance[:-rank].copy()
    below = np.cumsum(chance) / 2.0**size
    return np.minimum(1, 2 * np.minimum(below, below[::-1]))
