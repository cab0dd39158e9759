"""How many seeds an implant may need, and so the risk and the leftovers of an order."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

from app.tools.seeds import paper as table
from app.tools.seeds.schemas import Abacus


def _normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


@dataclass(frozen=True)
class Demand:
    expected_seeds: float
    sd_seeds: float
    scores: tuple[float, ...] = ()  # a cohort's held-out errors over their SD, ascending
    skewness: float = 0
    least_order: int = 1

    @classmethod
    def of(cls, abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> Self:
        """A table's spread is only assumed, so its own order is a floor. A fitted model needs none."""
        return cls(
            table.expected_seeds(abacus, volume_cc, strength_u),
            table.sd_seeds(abacus, volume_cc, strength_u),
            abacus.scores,
            abacus.skewness,
            1 if abacus.scores else table.margin_order(abacus, volume_cc, strength_u),
        )

    @property
    def lowest_risk(self) -> float:
        """A cohort of n can't vouch for a risk below 1/(n + 1)."""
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
        return spare * _normal_tail(-z) + self.sd_seeds * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    def likely_range(self) -> tuple[float, float]:
        """What nine implants in ten need."""
        low, high = -1.6449, 1.6449
        if self.scores:
            beyond = (len(self.scores) + 1) // 20
            low, high = self.scores[beyond - 1], self.scores[-beyond]
        return max(self.expected_seeds + low * self.sd_seeds, 0), self.expected_seeds + high * self.sd_seeds

    def _smooth_risk(self, order: int) -> float:
        z = (order + 0.5 - self.expected_seeds) / self.sd_seeds
        if self.skewness:
            # Wilson and Hilferty's cube root makes a gamma variable of this skewness normal.
            z = 6 / self.skewness * (math.cbrt(1 + self.skewness * z / 2) - 1) + self.skewness / 6
        return _normal_tail(z)

    def _conformal_risk(self, order: int) -> float:
        if not self.scores:
            return 0
        # The scores come from whole seeds, so running short is needing order + 1.
        score = (order + 1 - self.expected_seeds) / self.sd_seeds
        as_large = len(self.scores) - bisect_left(self.scores, score - 1e-6)
        return (as_large + 1) / (len(self.scores) + 1)
