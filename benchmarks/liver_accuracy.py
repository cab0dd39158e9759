"""Dose prediction on real plans: trained on OpenKBP's training patients, scored on its validation set.

They are head-and-neck plans, so this is evidence for the method and not for the liver.
"""

import resource
import sys
import time
from collections import defaultdict
from itertools import product

import numpy as np
from sklearn.linear_model import RidgeCV

from app.errors import InputError
from app.formats.cases.intake import find_cases
from app.toolkit.commands.batch import map_cases
from app.toolkit.contract.results import Interval
from app.toolkit.dose_prediction.anatomy import RELATIONS
from app.toolkit.dose_prediction.curves import SCORED_COLUMNS
from app.toolkit.models.training import train
from app.tools.liver.method.checking import metric_verdict
from app.tools.liver.method.predictor import forecast
from app.tools.liver.method.regressions import Networks
from app.tools.liver.paper import EDGES_MM, STARTS, stratified_split
from app.tools.liver.tool import TOOL
from app.tools.liver.training.rows import ExtractionOptions, TrainingOptions, extract, patients_of
from benchmarks.harness import SHARED_DATA

ORGANS = ("Parotid_L", "Parotid_R", "Bone_Mandible", "Brainstem")
HIGH_TARGETS = ("PTV_7000", None)
PRESCRIPTION_GY = 70


def rows_of(case):
    """A patient's row, or error, for each organ and high-dose target. They share the reference plans."""
    rows = {}
    for organ, high in product(ORGANS, HIGH_TARGETS):
        options = ExtractionOptions(
            organ=organ, target=("PTV_All",), high_target=high, prescription_gy=PRESCRIPTION_GY
        )
        try:
            rows[organ, high] = extract(case, options, {})
        except InputError as error:
            if error.field != "organ":  # not every patient has every organ
                print(f"Left out, {case.sources[0].name}: {error}")
    return rows


def cohorts(part):
    """The rows of each organ and high-dose target."""
    found = defaultdict(list)
    for _, rows in map_cases(rows_of, find_cases([SHARED_DATA / "openkbp" / part]).cases):
        for key, row in rows.items():
            found[key].append(row)
    return found


def cumulative_rings(patients, with_high_target):
    """The share of the organ within each distance of the target, and of any high-dose target."""
    distances_mm = 4 * np.sinh(patients.points[..., [0, len(RELATIONS)]])
    within = (distances_mm[..., None] <= EDGES_MM).mean(axis=1)
    rings = np.cumsum(np.column_stack([within[:, 0, 0], patients.rings]), axis=1)
    return np.hstack([rings, within[:, 1]]) if with_high_target else rings


def score(training, unseen, high_target):
    """Each figure, for each validation patient."""
    known, new = patients_of(training), patients_of(unseen)
    start = time.process_time()
    parameters = train(TOOL, training, TrainingOptions()).parameters
    seconds, peak_mb = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{len(training)} plans: {seconds:.0f} s of CPU, {peak_mb:.0f} MB so far", file=sys.stderr)
    found = [forecast(parameters, row.ring_fractions, row.geometry, row.reference) for row in unseen]
    expected, low, high = (
        np.array([getattr(f, part) for f in found]) for part in ("expected", "low", "high")
    )
    random = np.random.default_rng(0)
    networks = Networks.fit(known, stratified_split(known.curves[:, -1], random), random, STARTS)
    ridge = RidgeCV(np.geomspace(1e-4, 100, 25)).fit(cumulative_rings(known, high_target), known.curves)

    def mse(predicted):
        return ((predicted - new.curves)[:, SCORED_COLUMNS] ** 2).mean(axis=1)

    def is_flagged(*curves):
        doses_gy = PRESCRIPTION_GY * np.array(curves).T[SCORED_COLUMNS]
        return any(
            metric_verdict(a, Interval(value=b, low=c, high=d), 1) == "improvable" for a, b, c, d in doses_gy
        )

    return np.column_stack(
        [
            mse(networks.predict(new)),
            mse(ridge.predict(cumulative_rings(new, high_target))),
            mse(parameters.from_rings.predict(new)),
            mse(expected),
            ((low <= new.curves) & (new.curves <= high))[:, SCORED_COLUMNS].mean(axis=1),
            PRESCRIPTION_GY * np.abs(expected - new.curves)[:, -1],
            list(map(is_flagged, new.curves, expected, low, high)),
        ]
    )


def line(name, figures):
    network, ridge, rings, chosen, covered, error_gy, flagged = figures.mean(axis=0)
    cells = [name, len(figures), *(f"{mse:.4f}" for mse in (network, ridge, rings, chosen))]
    cells += [
        f"{chosen / network:.2f}",
        f"{chosen / ridge:.2f}",
        f"{covered:.1%}",
        f"{error_gy:.1f}",
        f"{flagged:.0%}",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    training, unseen = cohorts("train"), cohorts("validation")
    for high_target in HIGH_TARGETS:
        print(f"\nHigh-dose target: {high_target}\n")
        print(
            "| Organ | Patients | Network | Ridge | Typed rings | Chosen | Over network | Over ridge "
            "| In the band | Mean dose error (Gy) | Flagged |\n" + "|---" * 11 + "|"
        )
        scored = []
        for organ in ORGANS:
            scored.append(score(training[organ, high_target], unseen[organ, high_target], high_target))
            print(line(organ, scored[-1]), flush=True)
        print(line("Pooled", np.concatenate(scored)), flush=True)


if __name__ == "__main__":
    main()
