"""The candidate models, and their cross-validation by patient. All tuning happens inside each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.toolkit.models.trainer import Progress
from app.tools.liver.method.curves import METRICS, Floats, never_rising, scored_mse
from app.tools.liver.method.geometry import Patients
from app.tools.liver.method.pointwise import Pointwise
from app.tools.liver.method.regressions import GaussianProcess, Linear, Networks
from app.tools.liver.model import Part
from app.tools.liver.paper import Split, stratified_split

FOLDS = 5
NETWORK, RIDGE = "The paper's network", "Ridge on cumulative rings"

# Each candidate is the average of these parts.
FROM_RINGS = {
    NETWORK: ("network",),
    RIDGE: ("ridge",),
    "Gaussian process on rings": ("rings",),
    "Ensemble on rings, with the network": ("ridge", "rings", "network"),
}
FROM_CONTOURS = {
    "Gaussian process on geometry": ("geometry",),
    "Dose pooled by position": ("pointwise",),
    "Ensemble on geometry": ("geometry", "pointwise"),
    "Ensemble on geometry, with the network": ("geometry", "pointwise", "rings", "network"),
}
CANDIDATES = FROM_RINGS | FROM_CONTOURS

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Comparison:
    """Candidates side by side, on the same patients."""

    patients: Mask
    held_out: dict[str, Floats]
    chosen: str
    # Each fold's predictions by the candidate that did best on the other folds, so that the choice
    # is held out too.
    nested: Floats


@dataclass(frozen=True)
class Study:
    parts: dict[str, Part]  # fitted to every patient
    split: Split  # of the network among those
    on_rings: Comparison
    on_contours: Comparison | None

    @property
    def best(self) -> Comparison:
        return self.on_contours or self.on_rings


def study(patients: Patients, contoured: Mask, starts: int, seed: int, progress: Progress) -> Study:
    """`contoured` marks the patients whose geometry is known."""
    random = np.random.default_rng(seed)
    fold = _folds(patients.curves[:, -1], contoured, random)
    held_out: dict[str, Floats] = {}
    for number in range(FOLDS):
        out = fold == number
        parts, _ = _fit(patients[~out], contoured[~out], starts, random, _share(progress, number))
        for name, part in parts.items():
            predicted = never_rising(part.predict(patients[out]))
            held_out.setdefault(name, np.zeros_like(patients.curves))[out] = predicted
    parts, split = _fit(patients, contoured, starts, random, _share(progress, FOLDS))

    def compare(names: Sequence[str], among: Mask) -> Comparison:
        curves = {n: np.mean([held_out[part][among] for part in CANDIDATES[n]], axis=0) for n in names}
        achieved, folds = patients.curves[among], fold[among]

        def best_on(these: Mask) -> str:
            return min(names, key=lambda name: scored_mse(curves[name][these], achieved[these]))

        nested = np.zeros_like(achieved)
        for number in range(FOLDS):
            nested[folds == number] = curves[best_on(folds != number)][folds == number]
        return Comparison(among, curves, best_on(folds >= 0), nested)

    on_contours = compare(list(CANDIDATES), contoured) if contoured.any() else None
    return Study(parts, split, compare(list(FROM_RINGS), fold >= 0), on_contours)


def _folds(mean_dose: Floats, contoured: Mask, random: np.random.Generator) -> NDArray[np.int_]:
    """Every fold has low and high doses, and its share of the contoured patients."""
    fold = np.empty(len(mean_dose), dtype=int)
    dealt = np.concatenate([random.permutation(FOLDS) for _ in range(0, len(fold), FOLDS)])
    fold[np.lexsort([mean_dose, contoured])] = dealt[: len(fold)]
    return fold


def _share(progress: Progress, number: int) -> Callable[[float], None]:
    doing = (
        f"Cross-validating: fold {number + 1} of {FOLDS}" if number < FOLDS else "Fitting to every patient"
    )
    return lambda done: progress((number + done) / (FOLDS + 1), doing)


def _fit(
    patients: Patients,
    contoured: Mask,
    starts: int,
    random: np.random.Generator,
    done: Callable[[float], None],
) -> tuple[dict[str, Part], Split]:
    split = stratified_split(patients.curves[:, -1], random)
    steps = iter(np.linspace(0, 0.9, len(METRICS) + 1)[1:].tolist())
    parts: dict[str, Part] = {
        "network": Networks.fit(patients, split, random, starts, lambda: done(next(steps))),
        "ridge": Linear.ridge(patients),
        "rings": GaussianProcess.fit(patients, "rings", lambda: done(0.9)),
    }
    if contoured.any():
        parts["geometry"] = GaussianProcess.fit(patients[contoured], "geometry", lambda: done(0.95))
        parts["pointwise"] = Pointwise.fit(patients[contoured], random)
    return parts, split
