"""Simulated seed clinics, with the exact risk and leftovers of any order in them."""

import numpy as np
from scipy.special import gammaincc, ndtr

from app.tools.seeds.method.demand import Demand
from app.tools.seeds.schemas import FEWEST_CASES
from app.tools.seeds.simulate import GROWING_SPREAD, SKEW_SHAPE, STEADY, Practice, draw_volumes_cc, implants
from app.tools.seeds.training.cohort import gather
from app.tools.seeds.training.quantile import fit_quantile_model
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from app.tools.seeds.training.scale import fit_scale

WITH_STRENGTH = ("volume_cc", "implanted_seeds", "strength_u")
COUNTS_ALONE = WITH_STRENGTH[:2]
CLINICS = {
    "SD 5": (STEADY, WITH_STRENGTH),
    "SD 5, counts alone": (STEADY, COUNTS_ALONE),
    "SD 2.5 to 8": (GROWING_SPREAD, WITH_STRENGTH),
    "SD 2.5 to 8, counts alone": (GROWING_SPREAD, COUNTS_ALONE),
    "SD 2 to 7, one strength, counts alone": (Practice((2, 7), strength_u=0.6), COUNTS_ALONE),
    "SD 3, 15% fewer seeds": (Practice((3, 3), scale=0.85), WITH_STRENGTH),
    "SD 4, skewed": (Practice((4, 4), errors="skewed"), WITH_STRENGTH),
    "SD 5, 0.8 times the strength": (Practice(scale=0.8), WITH_STRENGTH),
    "SD 5, 1.3 times the strength": (Practice(scale=1.3), WITH_STRENGTH),
}


def true_risk(practice, volumes_cc, orders):
    """The chance of running short. `orders` may have a leading axis, for several at each volume."""
    z = (orders + 0.5 - practice.mean_seeds(volumes_cc)) / practice.sds_seeds(volumes_cc)
    if practice.errors == "normal":
        return ndtr(-z)
    return gammaincc(SKEW_SHAPE, np.maximum(SKEW_SHAPE + z * np.sqrt(SKEW_SHAPE), 0))


class Truth:
    """The exact risk and leftovers of every order, for each volume that new patients have."""

    def __init__(self, practice):
        self.volumes_cc, counts = np.unique(
            draw_volumes_cc(20_000, np.random.default_rng(0)), return_counts=True
        )
        self.weights = counts / counts.sum()
        self.risks = true_risk(practice, self.volumes_cc, np.arange(200.0)[:, None])
        # One more seed is left over whenever the smaller order was enough.
        self.leftovers = np.cumsum(1 - self.risks, axis=0) - (1 - self.risks)

    def of(self, orders):
        at = orders, np.arange(len(orders))
        return self.weights @ self.risks[at], self.weights @ self.leftovers[at]

    def of_model(self, abacus):
        return self.of([Demand.of(abacus, volume).recommended_order(0.05) for volume in self.volumes_cc])

    def fewest_leftovers(self, risk):
        """Of any rule at all with this overall risk: it buys safety at one price at every volume."""
        low, high = 1.0, 1e4
        for _ in range(40):
            price = np.sqrt(low * high)
            short, _ = self.of(np.argmin(self.leftovers + price * self.risks, axis=0))
            low, high = (price, high) if short > risk else (low, price)
        return self.of(np.argmin(self.leftovers + high * self.risks, axis=0))[1]


def fitted(practice, columns, seed, count=409):
    rows = [ImplantRow(**{name: row[name] for name in columns}) for row in implants(count, seed, practice)]
    if count < FEWEST_CASES:
        return fit_scale(rows, TrainingOptions()).parameters
    return fit_quantile_model(gather(rows, TrainingOptions()))
