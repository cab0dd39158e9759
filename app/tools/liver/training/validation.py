"""A training run in figures: the paper's three tables, the candidates, the band and the outlying plans."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from app.tools.liver.method.band import LEVEL, Band, held_out_coverage
from app.tools.liver.method.curves import METRIC_COLUMNS, METRICS, SCORED_COLUMNS, Floats, scored_mse
from app.tools.liver.method.geometry import Patients
from app.tools.liver.method.regressions import Networks
from app.tools.liver.model import Cases
from app.tools.liver.training.candidates import FOLDS, NETWORK, Comparison, Study

OUTLYING_SCORE = 3.5  # Iglewicz and Hoaglin's limit for a z-score from the median and its absolute deviation


def pearson(a: Floats, b: Floats) -> float | None:
    """None where either side never varies."""
    return float(np.corrcoef(a, b)[0, 1]) if min(np.ptp(a), np.ptp(b)) > 1e-12 else None


def figures(study: Study, patients: Patients, cases: Cases, neighbours: Floats) -> dict[str, Any]:
    """Squared errors are of dose over the prescription, as in the paper."""
    best, achieved = study.best, patients.curves[study.best.patients]
    prescriptions_gy = np.array(cases.prescriptions_gy)
    return {
        "folds": FOLDS,
        "band_level": LEVEL,
        **_performance(best, achieved, prescriptions_gy[best.patients]),
        "from_rings": _performance(study.on_rings, patients.curves, prescriptions_gy),
        "network": _network(study, patients),
        "correlations": _correlations(patients),
        "outliers": list(_outliers(study, patients, cases, neighbours)),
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
                "mean_dose_r": pearson(curves[:, -1], achieved[:, -1]),
                "mean_dose_error_gy": float(np.mean(np.abs(curves - achieved)[:, -1] * prescriptions_gy)),
            }
            for name, curves in comparison.held_out.items()
        },
        "metrics": {
            metric: {
                "r": pearson(nested[:, column], achieved[:, column]),
                "mse": float(np.mean((nested - achieved)[:, column] ** 2)),
                "error_gy": float(np.mean(np.abs(nested - achieved)[:, column] * prescriptions_gy)),
                "band_width_gy": float(np.mean((high - low)[:, column] * prescriptions_gy)),
                "coverage": float(coverage[column]),
            }
            for metric, column in zip(METRICS, METRIC_COLUMNS, strict=True)
        },
    }


def network_fit(study: Study, patients: Patients) -> tuple[Floats, Floats, dict[str, Any]]:
    """The final networks' outputs, what was achieved, and the patients in each part of their split."""
    networks = study.parts["network"]
    assert isinstance(networks, Networks)
    return networks.metrics(patients), patients.curves[:, METRIC_COLUMNS], vars(study.split)


def _network(study: Study, patients: Patients) -> dict[str, Any]:
    predicted, achieved, parts = network_fit(study, patients)
    pairs = {name: (predicted[these], achieved[these]) for name, these in parts.items()}
    pairs["all"] = predicted, achieved
    pairs["cross_validated"] = study.on_rings.held_out[NETWORK][:, METRIC_COLUMNS], achieved
    return {
        metric: {
            "r": {name: pearson(a[:, i], b[:, i]) for name, (a, b) in pairs.items()},
            "mse": {name: float(np.mean((a[:, i] - b[:, i]) ** 2)) for name, (a, b) in pairs.items()},
        }
        for i, metric in enumerate(METRICS)
    }


def _correlations(patients: Patients) -> dict[str, Any]:
    from scipy.special import betainc

    table = {}
    for metric, column in zip(METRICS, METRIC_COLUMNS, strict=True):
        values = [pearson(ring, patients.curves[:, column]) for ring in patients.rings.T]
        # The two-sided t test of a correlation.
        p = [
            None if r is None else float(betainc(len(patients) / 2 - 1, 0.5, max(1 - r**2, 0)))
            for r in values
        ]
        table[metric] = {"r": values, "p": p}
    return table


def _outliers(study: Study, patients: Patients, cases: Cases, neighbours: Floats) -> Iterator[dict[str, Any]]:
    expected, scores = study.on_rings.nested.copy(), np.zeros(len(patients))
    for comparison in study.on_rings, study.best:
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
            reasons.append("No other plan has rings like its own.")
        if reasons:
            gy = cases.prescriptions_gy[i]
            yield {
                "case": number,
                "reason": " ".join(reasons),
                "prescription_gy": gy,
                "mean_gy": float(patients.curves[i, -1] * gy),
                "predicted_mean_gy": float(expected[i, -1] * gy),
            }
