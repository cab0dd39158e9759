"""A training run in figures: the paper's three tables, the candidates, the band and the outlying plans."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from app.tools.liver import paper
from app.tools.liver.method.band import LEVEL, Band, held_out_coverage
from app.tools.liver.method.curves import METRIC_COLUMNS, SCORED_COLUMNS, scored_mse
from app.tools.liver.method.predictor import Cases
from app.tools.liver.method.regressions import Patients
from app.tools.liver.paper import FOLDS, METRICS, Floats
from app.tools.liver.training.candidates import NETWORK, Comparison, Fitted

OUTLYING_SCORE = 3.5  # Iglewicz and Hoaglin's limit for a z-score from the median and its absolute deviation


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
    predicted, held_out = (
        fitted.networks.metrics(patients),
        fitted.on_rings.held_out[NETWORK][:, METRIC_COLUMNS],
    )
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
