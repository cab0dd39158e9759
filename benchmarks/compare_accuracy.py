"""How often the comparison's intervals cover the truth, in simulation, beside the paper's method."""

import numpy as np
from scipy import stats

from app.dosimetry.radiobiology import RECTUM_LKB
from app.errors import InputError
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.compare.lkb_schemas import LkbStudy
from app.tools.compare.lkb_service import LKB
from app.tools.compare.method.patient_level import MeanDifference, decide
from app.tools.compare.paper import interval_of_mean, wilcoxon_p
from app.tools.compare.simulate import correlated_beams, followed
from tests.support.outcome_files import TUMOUR, controlled

STUDIES = 20_000
PAPER_STUDIES = 1000  # the paper's bootstrap is slow
COHORTS = 100
BEAMS = 6
# Patients, the correlation between one patient's beams, and the differences' distribution.
DESIGNS = (
    *((6, correlation, "normal") for correlation in (0.0, 0.5, 0.9)),
    *((6, correlation, "skewed") for correlation in (0.5, 0.9)),
    (3, 0.5, "normal"),
    (4, 0.9, "skewed"),
    (10, 0.9, "skewed"),
    (20, 0.5, "normal"),
    (20, 0.5, "skewed"),
    (6, 1.0, "lognormal"),
)


def differences(rng, patients, correlation, shape):
    """Studies with no true difference, as (study, patient, beam)."""
    if shape == "lognormal":
        return (rng.lognormal(size=(STUDIES, patients, 1)) - np.exp(0.5)).repeat(BEAMS, axis=2)
    drawn = correlated_beams(rng, STUDIES * patients, BEAMS, correlation, shape == "skewed")
    return drawn.reshape(STUDIES, patients, BEAMS)


def ours(studies):
    """The interval's coverage, the share of false alarms, and the coverage of Student's t alone."""
    means, found = studies.mean(axis=2), []
    figures = means.mean(axis=1), means.std(axis=1, ddof=1), stats.skew(means, axis=1, bias=False)
    for each in zip(*figures, strict=True):
        summary = MeanDifference(means.shape[1], *each)
        covered, t_covered = (low < 0 < high for low, high in (summary.interval, summary.t_interval))
        alarm = not t_covered and decide(summary, summary.p, None, 1).verdict == "differs"
        found.append((covered, alarm, t_covered))
    return np.mean(found, axis=0)


def the_papers(studies):
    """The coverage of its bootstrap over beams, and Wilcoxon's false alarms."""
    found = []
    for seed, beams in enumerate(studies.reshape(len(studies), -1)):
        low, high = interval_of_mean(beams, seed)
        found.append((low < 0 < high, wilcoxon_p(beams) < 0.05))
    return np.mean(found, axis=0)


def verdicts():
    print(
        "| Patients | Correlation | Differences | Coverage | False alarms | t alone: coverage | "
        "Paper: coverage | Paper: false alarms |"
    )
    print("|---" * 8 + "|")
    for design in DESIGNS:
        studies = differences(np.random.default_rng(1), *design)
        shares = [f"{share:.1%}" for share in ours(studies)]
        shares += [f"{share:.0%}" for share in the_papers(studies[:PAPER_STUDIES])]
        print("| " + " | ".join(map(str, (*design, *shares))) + " |", flush=True)
    _, found, t_missed = ours(differences(np.random.default_rng(1), 6, 1.0, "normal") + 1.5)
    print(f"\nSix patients detect 1.5 SD in {found:.0%} of studies; by t alone, {1 - t_missed:.0%}.")


def fits(endpoint, simulate, truth):
    print(f"\n| Patients | Cohorts fitted | {' | '.join(truth)} |\n" + "|---" * 5 + "|")
    for patients in 60, 150:
        covered = []
        for seed in range(1000, 1000 + COHORTS):
            values = {"structure": "Any", "endpoint": endpoint, "patients": list(simulate(patients, seed))}
            try:
                result = LKB.evaluate(validate(LkbStudy, values), Context())[1].result
            except InputError:
                continue
            intervals = {name: getattr(result, name) for name in truth}
            covered.append([each.low <= truth[name] <= each.high for name, each in intervals.items()])
        shares = " | ".join(f"{share:.0%}" for share in np.mean(covered, axis=0))
        print(f"| {patients} | {len(covered)} of {COHORTS} | {shares} |", flush=True)


if __name__ == "__main__":
    verdicts()
    fits("complication", followed, {name: getattr(RECTUM_LKB, name) for name in ("n", "m", "td50_gy")})
    fits("control", controlled, TUMOUR)
