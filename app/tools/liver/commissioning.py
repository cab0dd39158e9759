"""The rings, a prediction, a plan check and the network's training. The paper publishes no weights."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from app.dosimetry.phantoms import LinearDose, Sphere
from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same, same_volume
from app.toolkit.commissioning.phantom_cases import contoured, spheres_overlap_cc, through_dicom
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.liver import paper
from app.tools.liver.model import KIND
from app.tools.liver.schemas import Policy
from app.tools.liver.tool import CHECK, PREDICTION, RINGS

_LIVER, _PTV, _GTV = Sphere(72), Sphere(20, (56, 0, 0)), Sphere(14, (56, 0, 0))


def _rings() -> Iterator[Check]:
    case = through_dicom(contoured({"Liver": _LIVER, "PTV": _PTV, "GTV": _GTV}, 1))
    result = result_of(RINGS, {}, Context(case=case))
    organ_cc = _LIVER.volume_cc - _GTV.volume_cc
    within_pct = [
        100 * (spheres_overlap_cc(72, 20 + 5 * k, 56) - _GTV.volume_cc) / organ_cc for k in range(21)
    ]
    yield same_volume("Liver minus GTV", organ_cc, result.organ_cc)
    yield near("Inside the PTV", within_pct[0], 100 * result.inside_target_fraction, 0.2, "%")
    for k, ((inner, outer), found) in enumerate(
        zip(pairwise(within_pct), result.ring_fractions, strict=True)
    ):
        yield near(f"Ring {5 * k} to {5 * k + 5} mm", outer - inner, 100 * found, 0.2, "%")


def _prediction() -> Iterator[Check]:
    intercepts = {f"D{pct}": 1 - pct / 105 for pct in range(0, 101, 10)} | {"Mean": 0.5}
    lines = [f"{name} {value} 0.4 0.2 {'0 ' * 18}0.03" for name, value in intercepts.items()]
    rings = [0.05] * 20
    entered = {
        **{"name": "Phantom", "source": "Commissioning", "patients": 100, "fractions": 5},
        **{"lowest_gy": 25, "highest_gy": 50, "least_near_pct": 0, "most_near_pct": 100},
        **{"coefficients": "\n".join(lines), "example_rings": rings, "example_mean_gy": 26.5},
    }
    assert KIND.manual_entry
    model = KIND.manual_entry.build(validate(KIND.manual_entry.inputs, entered))
    given = {"ring_fractions": [0.1, 0.2, *[0.03] * 18], "prescription_gy": 40, "fractions": 5}
    predicted = result_of(PREDICTION, given, Context(model, Policy())).predicted
    for metric, name in ("D10%[Gy]", "D10"), ("D50%[Gy]", "D50"), ("Mean[Gy]", "Mean"):
        expected_gy = 40 * (intercepts[name] + 0.4 * 0.1 + 0.2 * 0.2)
        yield near(metric.removesuffix("[Gy]"), expected_gy, predicted[metric].value, 0.01, "Gy")


def _plan_check() -> Iterator[Check]:
    gradient = LinearDose(15.5, 0.2, 0)
    case = through_dicom(contoured({"Liver": _LIVER, "PTV": _PTV}, 2), gradient.grid(_LIVER, 3), (25, 5))
    result = result_of(CHECK, {"organ": "Liver", "child_pugh": "A"}, Context(None, Policy(), case))
    mean, spared, *_ = result.goals
    spared_cc = _LIVER.volume_cc * (1 - gradient.fraction_receiving(_LIVER, 15))
    yield near("Mean", 15.5, mean.planned, 0.05, "Gy")
    yield same("Goal: mean at most 13 Gy, or 15 as a variation", "not_met", mean.status)
    yield same_volume("Volume below 15 Gy", spared_cc, spared.planned)
    yield same("Goal: at least 700 cc below 15 Gy", "met", spared.status)


def _training() -> Iterator[Check]:
    random = np.random.default_rng(0)
    place = random.uniform(-1, 1, 60)
    x, y = np.outer(place, np.linspace(1, -1, 20)), np.abs(place)
    split = paper.stratified_split(y, random)
    weights = paper.best_start(x, y, split, random, starts=3)
    errors = paper.outputs(weights[None], x[split.test])[0] - y[split.test]
    yield near("RMS error on unseen cases", 0, np.sqrt(np.mean(errors**2)), 0.03)


PART = "Liver dose"
TRIALS = (
    Trial(
        "Rings",
        "The twenty rings of Zhang et al. 2024, for spheres on 1 mm slices: a liver of radius 72 mm and, 56 "
        "mm from its centre, a PTV of 20 mm and a GTV of 14 mm. Expected: the closed form.",
        _rings,
    ),
    Trial(
        "Prediction",
        "The paper publishes no weights, so this is a linear model with set coefficients, at 40 Gy in 5 "
        "fractions. Expected: its equation.",
        _prediction,
    ),
    Trial(
        "Plan check",
        "The same liver, whole, in 15.5 Gy at its centre and 0.2 Gy/mm. Expected: the closed form, against "
        "the starter protocol for 5 fractions.",
        _plan_check,
    ),
    Trial(
        "Training the paper's network",
        "60 cases of y = |x|, which the network can represent exactly. The best straight line has an error "
        "of 0.29.",
        _training,
    ),
)
