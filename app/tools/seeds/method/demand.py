"""How many seeds an implant may need, and so the risk and the leftovers of an order."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

from scipy.special import stdtr, stdtrit

from app.tools.seeds import paper
from app.tools.seeds.schemas import Abacus

_NORMAL = NormalDist()


@dataclass(frozen=True)
class Demand:
    """The distribution of the number of seeds that an implant needs."""

    expected_seeds: float
    sd_seeds: float
    scores: tuple[float, ...] = ()  # a cohort's held-out errors over their SD, ascending
    skewness: float = 0
    least_order: int = 1
    degrees_of_freedom: int | None = None  # of Student's t, where a few implants gave the SD

    @classmethod
    def of(cls, abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> Self:
        """The demand at a volume. A table's spread is only assumed, so its own order is a floor."""
        return cls(
            paper.expected_seeds(abacus, volume_cc, strength_u),
            sd_seeds(abacus, volume_cc, strength_u),
            abacus.scores,
            abacus.skewness,
            1 if abacus.fitted else paper.margin_order(abacus, volume_cc, strength_u),
            abacus.degrees_of_freedom,
        )

    @property
    def lowest_risk(self) -> float:
        """The least risk that a cohort of n can vouch for: 1/(n + 1)."""
        return 1 / (len(self.scores) + 1) if self.scores else 0

    def risk(self, order: int) -> float:
        """The chance of needing more than `order` seeds.

        With scores it is the larger of two estimates. The conformal one holds for errors of any shape,
        but rests on the few largest; the smooth one is steadier when a cohort happens to have mild ones.
        """
        return max(self._smooth_risk(order), self._conformal_risk(order))

    def recommended_order(self, accepted_risk: float) -> int:
        """The smallest order within the risk, or as near to it as the cohort can vouch for."""
        reachable = max(accepted_risk, self.lowest_risk) + 1e-12

        def suffices(order: int) -> bool:
            return self._smooth_risk(order) <= accepted_risk and self._conformal_risk(order) <= reachable

        ample = math.ceil(self.expected_seeds + self.sd_seeds * max((12, *self.scores[-1:]))) + 1
        return max(bisect_left(range(ample), True, key=suffices), self.least_order)

    def leftovers(self, order: int) -> float:
        """The mean number of unused seeds, which is none for an implant that runs short."""
        spare = order - self.expected_seeds
        if self.scores:
            return sum(max(spare - self.sd_seeds * score, 0) for score in self.scores) / len(self.scores)
        z = spare / self.sd_seeds
        return spare * _NORMAL.cdf(z) + self.sd_seeds * _NORMAL.pdf(z)

    def likely_range(self) -> tuple[float, float]:
        """The central 90% interval of the seeds needed."""
        high = float(stdtrit(self.degrees_of_freedom, 0.95)) if self.degrees_of_freedom else 1.6449
        low = -high
        if self.scores:
            beyond = (len(self.scores) + 1) // 20
            low, high = self.scores[beyond - 1], self.scores[-beyond]
        return max(self.expected_seeds + low * self.sd_seeds, 0), self.expected_seeds + high * self.sd_seeds

    def _smooth_risk(self, order: int) -> float:
        z = (order + 0.5 - self.expected_seeds) / self.sd_seeds
        if self.degrees_of_freedom:
            return float(stdtr(self.degrees_of_freedom, -z))
        if self.skewness:
            # Wilson and Hilferty's cube root makes a gamma variable of this skewness normal.
            z = 6 / self.skewness * (math.cbrt(1 + self.skewness * z / 2) - 1) + self.skewness / 6
        return _NORMAL.cdf(-z)

    def _conformal_risk(self, order: int) -> float:
        if not self.scores:
            return 0
        # The scores come from whole seeds, so running short is needing order + 1.
        score = (order + 1 - self.expected_seeds) / self.sd_seeds
        as_large = len(self.scores) - bisect_left(self.scores, score - 1e-6)
        return (as_large + 1) / (len(self.scores) + 1)


def sd_seeds(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> float:
    """The SD of the seeds needed. It is a spread of total strength, so it is more of weaker seeds."""
    within_cc = min(max(volume_cc, abacus.rows[0].volume_cc), abacus.rows[-1].volume_cc)
    spread = paper.interpolate(abacus, within_cc, lambda row: row.sd_seeds)
    return spread * paper.per_seed_u(abacus, volume_cc) / paper.per_seed_u(abacus, volume_cc, strength_u)


def published_order(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> int | None:
    """A table's own order or, beside a fitted model, the paper's, unless the paper is known not to apply.

    It is for seeds of the model's strength, unless another is given.
    """
    strength_u = strength_u or paper.seed_strength_u(abacus, volume_cc)
    if abacus.margin_pct is not None:
        return paper.margin_order(abacus, volume_cc, strength_u)
    if paper.PUBLISHED.covers(volume_cc) and abacus.prescription_gy in (None, paper.PRESCRIPTION_GY):
        return paper.margin_order(paper.PUBLISHED, volume_cc, strength_u)
    return None
