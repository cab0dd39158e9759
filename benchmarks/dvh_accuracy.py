"""DVHs against the analytic values of Nelms et al. 2015, against Eclipse, and against far denser sampling."""

from itertools import product

import numpy as np

from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.geometry.margins import Margins, crop, expand, shrink
from app.dosimetry.geometry.sampling import sample
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import evaluate
from app.dosimetry.phantoms import Sphere
from tests.support.references import eclipse_dvhs, load, nelms_errors_pct

SAMPLED_CASES = ("breast", "brain_pinnacle", "head_neck_pinnacle", "prostate_phantom_eclipse")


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


def margin_errors(margin_mm):
    """The relative error in volume of a margin round a 20 mm sphere, on various slices."""
    for slice_mm, offset in product((1, 2, 3), (0.02, 0.25, 0.5)):
        slices_mm = (np.arange(-25, 25) + offset) * slice_mm
        ball = Structure.from_contours("Ball", Sphere(20).contours(slices_mm, 60), slices_mm)
        built = expand(ball, Margins.uniform(margin_mm)) if margin_mm > 0 else shrink(ball, -margin_mm)
        yield built.volume_cc / Sphere(20 + margin_mm).volume_cc - 1


def main():
    print("| Nelms test | Values | Over 3% off | Median error | Largest error |\n|---|---|---|---|---|")
    nelms = nelms_errors_pct()
    for test, errors in nelms.items():
        sizes = np.abs(list(errors.values()))
        print(
            f"| {test} | {len(sizes)} | {(sizes > 3).sum()} | {np.median(sizes):.2f}% | {sizes.max():.1f}% |"
        )
    print("", *(f"{' '.join(key)}: {e:+.2f}%" for key, e in nelms["2"].items() if abs(e) > 2.5), sep="\n")

    print("\n| Margin round a 20 mm sphere | Largest error in volume |\n|---|---|")
    for margin_mm in (2, 5, 10, -3):
        print(f"| {margin_mm} mm | {max(margin_errors(margin_mm), key=abs):+.1%} |")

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
