"""The fitted order against the best possible one, on simulated clinics whose true risks are known.

Each cohort of 409 trains a model. Its risk and its leftovers are then worked out exactly for new patients.
Two arguments change the number of cohorts and their size.
"""

import sys

import numpy as np

from tests.support.seed_clinics import CLINICS, Truth, fitted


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
