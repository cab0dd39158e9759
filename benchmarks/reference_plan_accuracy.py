"""The reference plan against real plans, and the tables of its band."""

import numpy as np

from app.dosimetry.reference_plan.band import KNOTS
from app.dosimetry.reference_plan.intent import FULL_ARC_DEG, NINE_FIELDS_DEG
from app.formats.cases.intake import find_cases
from app.toolkit.dose_prediction.band import LEVEL
from benchmarks.harness import SHARED_DATA
from tests.support.reference_plans import CLINICAL, OPENKBP, R50_VARIATION, ball_in_liver, only_case

DECILES = np.linspace(0, 1, 11)
MAXIMUM, MEAN = 0, 11
SCORED = [*range(1, 10), MEAN]


def compare(public_plan, cases):
    """Organs' names, and [real, expected, low, high; organ; D0% to D100%, mean] over the top prescription."""
    names, doses = [], []
    for case in cases:
        planner, real = public_plan.read(case)
        plan = planner.plan()
        for organ, dvh in real.items():
            banded = plan.banded(organ)
            curves = [
                np.append(each.dose_at(DECILES), each.covered_mean_gy)
                for each in (dvh, banded.expected, banded.low, banded.high)
            ]
            names.append(organ.name)
            doses.append(np.array(curves) / plan.top_gy)
    return np.array(names), np.stack(doses, axis=1)


def band_edges(groups, columns):
    """The band's two edges at each knot, from errors weighted by nearness to it. Groups weigh the same."""
    real, expected = np.concatenate([group[:2, :, columns].reshape(2, -1) for group in groups], axis=1)
    sizes = np.array([group[0, :, columns].size for group in groups])
    errors, tail = real - expected, (1 - LEVEL) / 2
    nearness = [np.interp(expected, KNOTS, knot) / sizes.repeat(sizes) for knot in np.eye(len(KNOTS))]
    below, above = np.transpose(
        [np.quantile(errors, [tail, 1 - tail], weights=each, method="inverted_cdf") for each in nearness]
    )
    edges = np.maximum.accumulate(
        np.maximum(KNOTS + np.array([below.clip(max=0), above.clip(min=0)]), 0), axis=1
    )
    return tuple(map(tuple, edges.round(3).tolist()))


def line(name, doses):
    real, expected, low, high = doses
    errors, inside = expected - real, (low <= real) & (real <= high)
    cells = [
        name,
        len(real),
        f"{(errors[:, SCORED] ** 2).mean():.4f}",
        f"{errors[:, MEAN].mean():+.1%}",
        f"{(errors[:, MEAN] ** 2).mean() ** 0.5:.1%}",
        f"{inside[:, SCORED].mean():.0%}",
        f"{inside[:, MAXIMUM].mean():.0%}",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    _, training = compare(OPENKBP, find_cases([SHARED_DATA / "openkbp" / "train"]).cases)
    clinical = {
        name: compare(plan, [only_case(SHARED_DATA / "dicom" / name)])[1] for name, plan in CLINICAL.items()
    }
    groups = training, np.concatenate(list(clinical.values()), axis=1)
    print("DOSE_EDGES =", band_edges(groups, slice(MEAN)))
    print("MEAN_EDGES =", band_edges(groups, MEAN))

    print(
        "\n| Plans | Organs | MSE | Mean dose: bias | RMS | In the band | Dmax in the band |\n"
        + "|---" * 7
        + "|"
    )
    print(line("OpenKBP training", training))
    names, unseen = compare(OPENKBP, find_cases([SHARED_DATA / "openkbp" / "validation"]).cases)
    print(line("OpenKBP validation", unseen))
    for organ in OPENKBP.organs:
        print(line(organ, unseen[:, names == organ]))
    for name, doses in clinical.items():
        print(line(name, doses))

    liver = only_case(SHARED_DATA / "dicom" / "liver_and_ptv").structure_set().structure("LIVER")
    print(
        "\n| Ball, cc | Of the liver | Arc: mean liver dose | R50% | Nine fields | R50% |\n"
        + "|---" * 6
        + "|"
    )
    for volume_cc in sorted([*R50_VARIATION, 0.017 * liver.volume_cc, 0.069 * liver.volume_cc]):
        figures = [ball_in_liver(liver, volume_cc, angles) for angles in (FULL_ARC_DEG, NINE_FIELDS_DEG)]
        cells = " | ".join(f"{mean:.3f} | {r50:.2f}" for mean, r50 in figures)
        print(f"| {volume_cc:.3g} | {volume_cc / liver.volume_cc:.1%} | {cells} |")


if __name__ == "__main__":
    main()
