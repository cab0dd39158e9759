"""How often the comparison's intervals cover the truth, in simulation, beside the paper's method."""

import numpy as np

from app.dosimetry.radiobiology import RECTUM_LKB
from app.errors import InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.compare.lkb_schemas import LkbStudy
from app.tools.compare.lkb_service import LKB
from app.tools.compare.paper import interval_of_mean
from app.tools.compare.schemas import Comparison
from app.tools.compare.service import COMPARISON
from app.tools.compare.simulate import correlated_beams, followed

STUDIES = 4000
COHORTS = 100
BEAMS = 6
# Patients, the correlation between one patient's beams, and whether the differences are skewed.
DESIGNS = ((6, 0.5, False), (6, 0.0, False), (6, 0.9, False), (6, 0.5, True), (6, 0.9, True), (20, 0.5, True))


def one_study(rng, patients, correlation, skewed):
    """There is no true difference. Each value is whether that method covered it, or raised an alarm."""
    percents = 2 * correlated_beams(rng, patients, BEAMS, correlation, skewed)
    sizes = rng.uniform(60, 180, percents.shape)
    pairs = [
        {"patient": str(at[0]), "a": sizes[at] * (1 - percent / 100), "b": sizes[at]}
        for at, percent in np.ndenumerate(percents)
    ]
    (group,) = COMPARISON.evaluate(validate(Comparison, {"pairs": pairs}), Context())[1].result.groups
    low, high = interval_of_mean(percents.ravel(), int(rng.integers(2**32)))
    ours = group.difference_pct
    return ours.low < 0 < ours.high, group.verdict == "differs", low < 0 < high, group.wilcoxon_p < 0.05


def verdicts():
    print(
        "| Patients | Correlation | Differences | Coverage | False alarms | Paper: coverage | "
        "Paper: false alarms |"
    )
    print("|---" * 7 + "|")
    for patients, correlation, skewed in DESIGNS:
        rng = np.random.default_rng(1)
        shares = np.mean([one_study(rng, patients, correlation, skewed) for _ in range(STUDIES)], axis=0)
        cells = [
            patients,
            correlation,
            "skewed" if skewed else "normal",
            *(f"{share:.1%}" for share in shares),
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def lkb_fits():
    print("\n| Patients | Cohorts fitted | n | m | TD50 |\n" + "|---" * 5 + "|")
    for patients in 60, 150:
        covered = []
        for seed in range(1000, 1000 + COHORTS):
            cohort = validate(LkbStudy, {"structure": "Rectum", "patients": list(followed(patients, seed))})
            try:
                result = LKB.evaluate(cohort, Context())[1].result
            except InputError:
                continue
            intervals = {name: getattr(result, name) for name in ("n", "m", "td50_gy")}
            covered.append(
                [each.low <= getattr(RECTUM_LKB, name) <= each.high for name, each in intervals.items()]
            )
        shares = " | ".join(f"{share:.0%}" for share in np.mean(covered, axis=0))
        print(f"| {patients} | {len(covered)} of {COHORTS} | {shares} |", flush=True)


if __name__ == "__main__":
    verdicts()
    lkb_fits()
