"""The fitted order against the best possible one, on simulated clinics whose true risks are known.

Each cohort of 409 trains a model. Its risk and its leftovers are then worked out exactly for new patients.
Two arguments change the number of cohorts and their size.
"""

import sys

import numpy as np

from app.tools.seeds.method.demand import Demand
from app.tools.seeds.simulate import GROWING_SPREAD, STEADY, Practice, draw_volumes_cc, implants
from app.tools.seeds.training.implants import gather
from app.tools.seeds.training.quantile import fit_quantile_model
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions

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
}


class Truth:
    """The exact risk and leftovers of every order, for each volume that new patients have."""

    def __init__(self, practice):
        self.volumes_cc, counts = np.unique(
            draw_volumes_cc(20_000, np.random.default_rng(0)), return_counts=True
        )
        self.weights = counts / counts.sum()
        self.risks = practice.risk(self.volumes_cc, np.arange(200.0)[:, None])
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
    return fit_quantile_model(gather(rows, TrainingOptions()))


def main(cohorts=200, count=409):
    print(f"{cohorts} cohorts of {count} each. Extra is leftovers beyond the best rule's at 5% risk.\n")
    print(
        "| Clinic | Short, mean | Short, worst | Extra, mean | Extra, worst | Within 6% | Within 1.5 seeds |"
    )
    print("|---" * 7 + "|")
    for name, (practice, columns) in CLINICS.items():
        truth = Truth(practice)
        short, left = np.array(
            [truth.of_model(fitted(practice, columns, seed, count)) for seed in range(cohorts)]
        ).T
        extra = left - truth.fewest_leftovers(0.05)
        print(
            f"| {name} | {short.mean():.1%} | {short.max():.1%} | {extra.mean():.2f} | {extra.max():.2f} "
            f"| {np.sum(short <= 0.06)} | {np.sum(extra <= 1.5)} |"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
