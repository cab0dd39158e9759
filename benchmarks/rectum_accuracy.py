"""The rectum model on real contours, and on simulated patients that it has never seen.

Run it as `python -m benchmarks.rectum_accuracy`. Simulated patients show that the method is implemented
correctly. They are no evidence of clinical accuracy.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from app.dosimetry.geometry.booleans import intersection
from app.dosimetry.geometry.structure import Structure
from app.formats.cases.intake import find_cases
from app.toolkit.commands.terminal import readable
from app.toolkit.display.presentation import Presentation
from app.toolkit.models.training import train
from app.tools.rectum.method.correspondence import to_tube
from app.tools.rectum.method.dose import MEASURES, dvhs_of, interval
from app.tools.rectum.method.estimation import estimate, own_estimate, population_of, prior_for
from app.tools.rectum.method.surface import as_shape, shape_dice, to_contours, volume_cc
from app.tools.rectum.schemas import ScanInputs, TrainingOptions
from app.tools.rectum.simulate import write_samples
from app.tools.rectum.simulated_anatomy import Anatomy
from app.tools.rectum.tool import TOOL
from app.tools.rectum.training.evaluation import coverage_tally
from app.tools.rectum.training.rows import extract
from benchmarks.harness import SHARED_DATA

REAL = {"prostate_eclipse": "Rectum", "prostate_ldr_oncentra": "rectum", "prostate_phantom_eclipse": "Rectum"}
TRIALS = (("shrinkage", 1), ("variational", 1), ("niw", 3), ("variational", 3))
OWN_TRIALS = (("own_scans", 2), ("own_scans", 3))
DAYS = 20


def round_trips():
    print("| Real rectum | Dice | Volume change |\n|---|---|---|")
    for folder, name in REAL.items():
        rectum = find_cases([SHARED_DATA / "dicom" / folder]).cases[0].structure_set().structure(name)
        contours = to_contours(to_tube(rectum).shape, rectum.slices_mm)
        back = Structure.from_contours(name, contours, rectum.slices_mm)
        dice = 2 * intersection(rectum, back).volume_cc / (rectum.volume_cc + back.volume_cc)
        print(f"| {folder} | {dice:.3f} | {back.volume_cc / rectum.volume_cc - 1:+.1%} |")


def trained():
    with tempfile.TemporaryDirectory() as folder:
        cases = find_cases(write_samples(Path(folder), 37, 0)).cases
        return train(TOOL, [extract(case, ScanInputs(), {}) for case in cases], TrainingOptions())


def estimated(model, method, scans):
    if model is None:
        return own_estimate(scans)
    prior = prior_for(scans[0], population_of(model.parameters))
    return estimate(method, scans, prior, model.parameters.settings)


def new_patients(model, count, hooked):
    random = np.random.default_rng(1)
    figures, tallies = defaultdict(list), defaultdict(float)
    for _ in range(count):
        anatomy = Anatomy.draw(random, hooked)
        tubes = [to_tube(anatomy.scan(random)[0]) for _ in range(3 + DAYS)]
        scans = np.array([(tube.shape - tubes[0].anchor_mm).ravel() for tube in tubes])
        truth, dose = scans[3:].mean(axis=0), anatomy.dose(-tubes[0].anchor_mm)
        for trial in TRIALS if model else OWN_TRIALS:
            found = estimated(model, trial[0], scans[: trial[1]])
            shapes = np.vstack([truth, found.mean, found.sample(100, DAYS)])
            dvhs = dvhs_of(dose, shapes)
            values = [[volume_cc(as_shape(each)) for each in shapes]]
            values += [[measure(dvh) for dvh in dvhs] for measure in MEASURES.values()]
            bands = [(seen, interval(said, sampled, found.stretch)) for seen, said, *sampled in values]
            dice = [shape_dice(as_shape(truth), as_shape(s)) for s in (scans[: trial[1]].mean(0), found.mean)]
            figures[trial].append([*dice, *(band.low <= seen <= band.high for seen, band in bands)])
            tallies[trial] += coverage_tally(found.sample(60), scans[3:])
    print(f"\n{count} new patients{', each with a hook' * hooked}, against the mean of {DAYS} more scans:\n")
    print("| Method | Scans | Dice, scans alone | Dice, estimate | In the 90% interval: volume | EUD | D5% "
          "| Coverage map: worst tenth |\n" + "|---" * 8 + "|")  # fmt: skip
    for trial, rows in figures.items():
        before, after, *inside = np.mean(rows, axis=0)
        voxels, said, seen = tallies[trial]
        cells = [*map(str, trial), f"{before:.3f}", f"{after:.3f}", *(f"{share:.0%}" for share in inside)]
        print(f"| {' | '.join(cells)} | {100 * np.abs((said - seen) / voxels).max():.1f} points |")


if __name__ == "__main__":
    round_trips()
    model = trained()
    print()
    print(readable(Presentation(headline=f"λ = {model.validation['lambda']}", sections=model.report)))
    new_patients(model, 100, hooked=False)
    new_patients(model, 20, hooked=True)
    new_patients(None, 40, hooked=False)
