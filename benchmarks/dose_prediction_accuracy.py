"""`plan predict` on real plans with its defaults, untrained and after training on 5 to 114 plans."""

import json
import subprocess
import sys
from functools import partial

import numpy as np

from app.dosimetry.dvh import compute_dvh
from app.formats.cases.intake import find_cases
from app.toolkit.commands.batch import map_cases
from app.toolkit.dose_prediction.curves import SCORED, SCORED_COLUMNS, curve_of
from app.toolkit.models.training import train
from app.tools.plan.schemas import PlanningInputs
from app.tools.plan.tool import TOOL
from app.tools.plan.training.rows import TrainingOptions, extract
from benchmarks.harness import SHARED_DATA
from tests.support.reference_plans import CLINICAL, OPENKBP, only_case

DRAWS = {5: 10, 10: 20, 24: 4, 114: 1}


def predicted(path, public_plan, name_organs):
    """The command's results by patient, given only the targets' doses and perhaps the organs' names."""
    options = [f"--target={name}={gy}" for name, gy in public_plan.targets_gy.items()]
    options += [f"--organ={name}" for name in public_plan.organs if name_organs]
    command = [sys.executable, "-m", "app.cli", "plan", "predict", str(path), "--json", *options]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return {result.get("patient_id", ""): result for result in map(json.loads, lines)}


def beside_real(case, result):
    """For each organ, [real, expected, low, high] at the scored metrics, over the top prescription."""
    scan = case.structure_set()
    dose = case.dose(scan, next(iter(case.dose_choices(scan))))
    for name, doses in result["organs"].items():
        real = curve_of(compute_dvh(scan.structure(name), dose))[SCORED_COLUMNS]
        edges = ([doses[metric][edge] for metric in SCORED] for edge in ("value", "low", "high"))
        yield np.array([real, *edges]) / result["prescription_gy"]


def line(label, organs):
    real, expected, low, high = np.stack(list(organs), axis=1)
    errors, inside = expected - real, (low <= real) & (real <= high)
    mean_rms = (errors[:, -1] ** 2).mean() ** 0.5
    print(f"| {label} | {(errors**2).mean():.5f} | {mean_rms:.1%} | {inside.mean():.1%} |", flush=True)


def untrained():
    folder = SHARED_DATA / "openkbp" / "validation"
    results, cases = predicted(folder, OPENKBP, name_organs=False), find_cases([folder]).cases
    line(
        "OpenKBP validation", (each for case in cases for each in beside_real(case, results[case.patient.id]))
    )
    for name, public_plan in CLINICAL.items():
        (result,) = predicted(SHARED_DATA / "dicom" / name, public_plan, name_organs=True).values()
        label = f"{name}: {result['reference_plan']['technique']}"
        line(label, beside_real(only_case(SHARED_DATA / "dicom" / name), result))


def cohort(part):
    cases = find_cases([SHARED_DATA / "openkbp" / part]).cases
    rows = [row for _, row in map_cases(partial(extract, options=PlanningInputs(), aliases={}), cases)]
    for error in (row for row in rows if isinstance(row, Exception)):
        print(f"Left out of {part}: {error}", file=sys.stderr)
    return [row for row in rows if not isinstance(row, Exception)]


def scored(model, rows):
    """As `beside_real`. An organ that too few of the model's plans had isn't scored."""
    for row in rows:
        for name, own in row.organs.items():
            if fit := model.parameters.organs.get(name):
                found = fit.forecast(own.geometry, own.reference)
                real = np.array(own.doses_gy) / row.prescription_gy
                yield np.array([real, found.expected, found.low, found.high])[:, SCORED_COLUMNS]


def trained(training, unseen, draws=DRAWS):
    random = np.random.default_rng(0)
    for size, count in draws.items():
        subsets = ([training[i] for i in random.permutation(len(training))[:size]] for _ in range(count))
        models = (train(TOOL, rows, TrainingOptions()) for rows in subsets)
        line(f"{size} plans, {count} draws", (each for model in models for each in scored(model, unseen)))


def main():
    print("| Plans | MSE | Mean dose: RMS | In the band |\n|---|---|---|---|")
    untrained()
    trained(cohort("train"), cohort("validation"))


if __name__ == "__main__":
    main()
