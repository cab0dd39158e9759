"""Spacer models on simulated clinics: error and interval coverage in new patients, and agreement with R.

It tests the statistics. Simulated patients are no evidence of clinical accuracy.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from app.toolkit.models.training import train
from app.tools.spacer.model import published_model
from app.tools.spacer.simulate import AS_PUBLISHED, STEEPER_FALL_OFF, Practice, cohort_csv, draw_cohort
from app.tools.spacer.tool import TOOL
from app.tools.spacer.training.fit import score
from app.tools.spacer.training.rows import TrainingOptions
from tests.support.spacer_r import RECIPE, cohort_rows, figures_like_r, read_figures

CLINICS = {"Like the paper": AS_PUBLISHED, "Doses a third lower": Practice(0.9, 0.006, sd_pct=0.8)}
PLANS = (("update", 5), ("update", 12), ("refit", 12), ("auto", 12), ("refit", 20), ("refit", 60))
COHORTS, NEW_PATIENTS, R_COHORTS = 100, 300, 12
FIGURES = ("Pre-RV55: mean absolute error (percentage points)", "Pre-RV55: within the 95% interval (%)")


def fit(columns, method):
    return train(TOOL, cohort_rows(columns), TrainingOptions(method=method))


def new_patients():
    print("| Clinic | Model | MAE of Pre-RV55 | Coverage (%) | Reported MAE | The paper's way |")
    print("|---" * 6 + "|")
    for clinic, practice in CLINICS.items():
        unseen = [cohort_rows(draw_cohort(NEW_PATIENTS, 10_000 + seed, practice)) for seed in range(COHORTS)]
        scores = score(published_model(), [row for rows in unseen for row in rows])
        print(f"| {clinic} | Published | {scores[FIGURES[0]]:.2f} | {scores[FIGURES[1]]:.0f} | | |")
        for method, count in PLANS:
            found = []
            for seed, rows in enumerate(unseen):
                columns = draw_cohort(count, seed, practice)
                del columns["distance_cm"], columns["wall_cc"]
                model = fit(columns, method)
                scores, own = score(model, rows), model.validation["model_2"]["pre_rv55_pct"]
                found.append([*(scores[name] for name in FIGURES), own.get("nested", own)["mae"], own["mae"]])
            mae, coverage, reported, fixed = np.mean(found, axis=0)
            papers = f"{fixed:.2f}" if method == "refit" else ""
            name = f"{method.capitalize()}, {count}"
            print(f"| {clinic} | {name} | {mae:.2f} | {coverage:.0f} | {reported:.2f} | {papers} |")


def agreement_with_r():
    cohorts = {
        f"{seed}.csv": draw_cohort(15 + 2 * seed, 500 + seed, STEEPER_FALL_OFF) for seed in range(R_COHORTS)
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, columns in cohorts.items():
            Path(folder, name).write_bytes(cohort_csv(columns))
        printed = subprocess.run(
            ["Rscript", RECIPE, *cohorts], cwd=folder, capture_output=True, text=True, check=True
        )
    same, differences = 0, []
    for name, theirs in read_figures(printed.stdout).items():
        model = fit(cohorts[name], "refit")
        ours = figures_like_r(model)
        # R also prints a Model 1 that keeps no distance, which a model file leaves out.
        same += ours.keys() == {key for key in theirs if key[0] in model.parameters.variants}
        differences += [abs(ours[key] / theirs[key] - 1) for key in ours.keys() & theirs.keys()]
    print(f"\nR selects the same predictors in {same} of {R_COHORTS} cohorts.")
    print(f"The largest relative difference in {len(differences)} figures is {max(differences):.0e}.")


if __name__ == "__main__":
    new_patients()
    if shutil.which("Rscript"):
        agreement_with_r()
