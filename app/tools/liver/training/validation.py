"""The candidate models, their cross-validation by patient, and its figures. Tuning is inside each fold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from app.toolkit.dose_prediction.band import LEVEL, Band, held_out_coverage
from app.toolkit.dose_prediction.curves import METRIC_COLUMNS, SCORED_COLUMNS, never_rising, scored_mse
from app.toolkit.dose_prediction.learning.calibration import CORRECTIONS, ON_REFERENCE, choose
from app.toolkit.models.trainer import Progress
from app.tools.liver import paper
from app.tools.liver.method.pointwise import Pointwise
from app.tools.liver.method.predictor import Cases, Part
from app.tools.liver.method.regressions import GaussianProcess, Linear, Networks, Patients
from app.tools.liver.paper import FOLDS, METRICS, Floats, Mask, Split, stratified_split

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
CANDIDATES = FROM_RINGS | FROM_CONTOURS | ON_REFERENCE
OUTLYING_SCORE = 3.5  # Iglewicz and Hoaglin's limit for a z-score from the median and its absolute deviation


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
class Fitted:
    """Every candidate's parts, and how the candidates did on held-out patients."""

    parts: dict[str, Part]  # fitted to every patient
    split: Split  # of the network among those
    on_rings: Comparison
    on_contours: Comparison | None

    @property
    def networks(self) -> Networks:
        return cast(Networks, self.parts["network"])

    @property
    def best(self) -> Comparison:
        return self.on_contours or self.on_rings


def fit_candidates(patients: Patients, contoured: Mask, starts: int, seed: int, progress: Progress) -> Fitted:
    """Cross-validate the candidates, then fit them to all. `contoured` marks those with a geometry."""
    random = np.random.default_rng(seed)
    fold = paper.deal_folds(patients.curves[:, -1], contoured, random)
    with_reference = bool(patients.reference[contoured].any(axis=1).all())

    def train_and_predict(number: int) -> Floats:
        out = fold == number
        parts, _ = _fit(
            patients[~out], contoured[~out], with_reference, starts, random, _share(progress, number)
        )
        return np.stack([never_rising(part.predict(patients[out])) for part in parts.values()], axis=1)

    by_part = paper.cross_validate(fold, train_and_predict).swapaxes(0, 1)
    parts, split = _fit(patients, contoured, with_reference, starts, random, _share(progress, FOLDS))
    held_out = dict(zip(parts, by_part, strict=True))

    def compare(names: Sequence[str], among: Mask) -> Comparison:
        curves = {n: np.mean([held_out[part][among] for part in CANDIDATES[n]], axis=0) for n in names}
        return Comparison(among, curves, *choose(curves, patients.curves[among], fold[among]))

    available = [name for name, own in CANDIDATES.items() if set(own) <= parts.keys()]
    on_contours = compare(available, contoured) if contoured.any() else None
    return Fitted(parts, split, compare(list(FROM_RINGS), fold >= 0), on_contours)


def _share(progress: Progress, number: int) -> Callable[[float], None]:
    """The progress callback of one fold, or of the final fit."""
    doing = (
        f"Cross-validating: fold {number + 1} of {FOLDS}" if number < FOLDS else "Fitting to every patient"
    )
    return lambda done: progress((number + done) / (FOLDS + 1), doing)


def _fit(
    patients: Patients,
    contoured: Mask,
    with_reference: bool,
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
        if with_reference:
            parts |= {name: fit(patients[contoured], random) for name, fit in CORRECTIONS.items()}
    return parts, split


def figures(fitted: Fitted, patients: Patients, cases: Cases, neighbours: Floats) -> dict[str, Any]:
    """The validation report's figures. Squared errors are of dose over the prescription, as in the paper."""
    best, achieved = fitted.best, patients.curves[fitted.best.patients]
    prescriptions_gy = np.array(cases.prescriptions_gy)
    return {
        "folds": FOLDS,
        "band_level": LEVEL,
        **_performance(best, achieved, prescriptions_gy[best.patients]),
        "from_rings": _performance(fitted.on_rings, patients.curves, prescriptions_gy),
        **_papers_tables(fitted, patients),
        "outliers": list(_outliers(fitted, patients, cases, neighbours)),
    }


def _performance(comparison: Comparison, achieved: Floats, prescriptions_gy: Floats) -> dict[str, Any]:
    nested = comparison.nested
    coverage = held_out_coverage(nested, achieved)
    low, high = Band.calibrate(nested, achieved).edges(nested)
    return {
        "chosen": comparison.chosen,
        "compared_on": len(achieved),
        "mse": scored_mse(nested, achieved),
        "coverage": float(coverage[SCORED_COLUMNS].mean()),
        "candidates": {
            name: {
                "mse": scored_mse(curves, achieved),
                "mean_dose_r": paper.r_value(curves[:, -1], achieved[:, -1]),
                "mean_dose_error_gy": float(np.mean(np.abs(curves - achieved)[:, -1] * prescriptions_gy)),
            }
            for name, curves in comparison.held_out.items()
        },
        "metrics": {
            metric: {
                "r": paper.r_value(nested[:, column], achieved[:, column]),
                "mse": paper.mse(nested[:, column], achieved[:, column]),
                "error_gy": float(np.mean(np.abs(nested - achieved)[:, column] * prescriptions_gy)),
                "band_width_gy": float(np.mean((high - low)[:, column] * prescriptions_gy)),
                "coverage": float(coverage[column]),
            }
            for metric, column in zip(METRICS, METRIC_COLUMNS, strict=True)
        },
    }


def _papers_tables(fitted: Fitted, patients: Patients) -> dict[str, Any]:
    """The networks' R and MSE, and each dose's correlation with each ring."""
    achieved = patients.curves[:, METRIC_COLUMNS]
    predicted = fitted.networks.metrics(patients)
    held_out = fitted.on_rings.held_out[NETWORK][:, METRIC_COLUMNS]
    network, correlations = {}, {}
    for i, metric in enumerate(METRICS):
        network[metric] = paper.accuracy(predicted[:, i], achieved[:, i], held_out[:, i], fitted.split)
        r, p = zip(*(paper.correlation(ring, achieved[:, i]) for ring in patients.rings.T), strict=True)
        correlations[metric] = {"r": list(r), "p": list(p)}
    return {"network": network, "correlations": correlations}


def _outliers(
    fitted: Fitted, patients: Patients, cases: Cases, neighbours: Floats
) -> Iterator[dict[str, Any]]:
    expected, scores = fitted.on_rings.nested.copy(), np.zeros(len(patients))
    for comparison in fitted.on_rings, fitted.best:
        these = comparison.patients
        expected[these] = comparison.nested
        own = Band.calibrate(comparison.nested, patients.curves[these]).scores.values()[:, -1]
        own = own - np.median(own)
        scores[these] = 0.6745 * own / max(float(np.median(np.abs(own))), 1e-9)
    for i, number in enumerate(cases.numbers):
        reasons = []
        if abs(scores[i]) > OUTLYING_SCORE:
            reasons.append(
                f"Its mean dose is far {'above' if scores[i] > 0 else 'below'} what the others predict."
            )
        if neighbours[i] > cases.farthest_neighbour:
            reasons.append("It is a geometric outlier: no other plan has similar rings.")
        if reasons:
            gy = cases.prescriptions_gy[i]
            yield {
                "case": number,
                "reason": " ".join(reasons),
                "prescription_gy": gy,
                "mean_gy": float(patients.curves[i, -1] * gy),
                "predicted_mean_gy": float(expected[i, -1] * gy),
            }
