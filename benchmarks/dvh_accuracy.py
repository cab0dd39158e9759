"""DVHs against the analytic values of Nelms et al. 2015, against Eclipse, and against far denser sampling."""

import csv

import numpy as np

from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.geometry.margins import crop
from app.dosimetry.geometry.sampling import sample
from app.dosimetry.metrics import evaluate
from app.formats.cases.intake import find_cases
from app.formats.dicom.dose import DoseFile
from app.formats.dicom.structure_set import StructureSet
from app.formats.sources import Source
from benchmarks.harness import SHARED_DATA

PHANTOM_STRUCTURES = ("BODY", "Bladder", "Femoral Head Lt", "Femoral Head RT", "PTV", "Rectum")
SAMPLED_CASES = ("breast", "brain_pinnacle", "head_neck_pinnacle", "prostate_phantom_eclipse")


def load(name):
    (case,) = find_cases([SHARED_DATA / "dicom" / name]).cases
    return case.structure_set(), case.dose(case.structure_set())


def nelms_errors_pct():
    """For each test, the error of every value by (structure file, dose file, metric)."""
    errors = {"1": {}, "2": {}}
    with (SHARED_DATA / "keys" / "nelms.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        test, shape, dose = (row.pop(key) for key in ("test", "structure_file", "dose_file"))
        structures = StructureSet(Source.from_path(SHARED_DATA / "nelms" / shape))
        (name,) = (name for name in structures.names if not structures.is_empty(name))
        dvh = compute_dvh(
            structures.structure(name), DoseFile(Source.from_path(SHARED_DATA / "nelms" / dose)).grid()
        )
        # The volume counts once for the two gradients on a grid.
        volume_cc = float(row.pop("volume_cc"))
        errors[test][shape, dose.replace("SupInf", "AntPost"), "Volume"] = 100 * (
            dvh.volume_cc / volume_cc - 1
        )
        for metric, value in row.items():
            errors[test][shape, dose, metric] = 100 * (evaluate(dvh, metric) / float(value) - 1)
    return errors


def eclipse_dvhs():
    with (SHARED_DATA / "keys" / "prostate_phantom_eclipse_dvh.csv").open() as file:
        header, *rows = csv.reader(file)
    table = np.array([row[:12] for row in rows], float)
    # One of the file's doses is misprinted, and its steps are even.
    dose_gy = np.arange(len(table)) * table[1, 0]
    return {
        name: Dvh.from_cumulative(dose_gy, table[:, 2 * i + 1] / 100, float(header[2 * i + 1].split()[-2]))
        for i, name in enumerate(PHANTOM_STRUCTURES)
    }


def sampling_errors_pct():
    """Of each fully covered structure, in % of its maximum dose."""
    errors = {metric: [] for metric in ("Mean", "D99%", "D95%", "D50%", "D5%", "D1%", "D2cc", "D0.03cc")}
    for structures, dose in map(load, SAMPLED_CASES):
        for structure in map(structures.structure, structures.names):
            if structure.is_empty or (dvh := compute_dvh(structure, dose)).covered_fraction < 1:
                continue
            points_mm, weights_cc = sample(structure, int(np.clip(3000 * structure.volume_cc, 3e5, 4e6)))
            dense = Dvh.from_samples(dose.nearest(points_mm)[0], weights_cc)
            for metric, found in errors.items():
                if not metric.endswith("cc") or structure.volume_cc > 2 * float(metric[1:-2]):
                    found.append(100 * (evaluate(dvh, metric) - evaluate(dense, metric)) / dense.dose_gy[-1])
    return errors


def main():
    print("| Nelms test | Values | Over 3% off | Median error | Largest error |\n|---|---|---|---|---|")
    nelms = nelms_errors_pct()
    for test, errors in nelms.items():
        sizes = np.abs(list(errors.values()))
        print(
            f"| {test} | {len(sizes)} | {(sizes > 3).sum()} | {np.median(sizes):.2f}% | {sizes.max():.1f}% |"
        )
    print("", *(f"{' '.join(key)}: {e:+.2f}%" for key, e in nelms["2"].items() if abs(e) > 2.5), sep="\n")

    print("\n| Structure | Volume against Eclipse | Mean dose against Eclipse |\n|---|---|---|")
    structures, dose = load("prostate_phantom_eclipse")
    body, references = structures.structure("BODY"), eclipse_dvhs()
    uncapped = crop(body, body.z_mm[0], body.z_mm[-1]).renamed("BODY without end caps")
    pairs = [(structures.structure(name), dvh) for name, dvh in references.items()]
    for structure, theirs in [*pairs, (uncapped, references["BODY"])]:
        name, ours = structure.name, compute_dvh(structure, dose)
        volume, mean = ours.volume_cc / theirs.volume_cc - 1, ours.mean_gy / theirs.mean_gy - 1
        print(f"| {name} | {volume:+.2%} | {mean:+.2%} |")

    print("\n| Metric | Structures | RMS sampling error | Largest |\n|---|---|---|---|")
    for metric, errors in sampling_errors_pct().items():
        rms, largest = np.sqrt(np.mean(np.square(errors))), np.abs(errors).max()
        print(f"| {metric} | {len(errors)} | {rms:.2f}% | {largest:.2f}% |")


if __name__ == "__main__":
    main()
