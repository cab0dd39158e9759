"""Ordering as a quantile problem: a rising curve of total strength, with a cross-conformal upper bound."""

import numpy as np

from app.tools.seeds.paper import Floats, folds
from app.tools.seeds.schemas import Abacus
from app.tools.seeds.training.cohort import Cohort
from app.tools.seeds.training.curve import OUTLIER_SDS, Curve, fit_curve

FOLDS = 10


def _curve(cohort: Cohort) -> Curve:
    ordered = cohort.bands.at(cohort.volumes_cc)
    return fit_curve(cohort.knots_cc, cohort.volumes_cc, cohort.seeds * cohort.strengths, ordered)


def fit_quantile_model(cohort: Cohort) -> Abacus:
    totals, ordered = cohort.seeds * cohort.strengths, cohort.bands.at(cohort.volumes_cc)
    scores = np.empty(len(cohort))
    for fit, held in folds(len(cohort), FOLDS):
        scores[held] = _curve(cohort.take(fit)).scores(cohort.volumes_cc[held], totals[held], ordered[held])
    # The SD is to be that of a new patient's error, which is larger than that of the errors fitted.
    usual = scores[np.abs(scores) <= max(OUTLIER_SDS, np.quantile(np.abs(scores), 0.95))]
    widening = max(float(np.sqrt(np.mean(usual**2))), 0.5)

    curve, volumes_cc = _curve(cohort), cohort.row_volumes_cc
    seeds = curve.total(volumes_cc) / cohort.bands.at(volumes_cc)
    sds_seeds = widening * curve.sd_seeds(volumes_cc)
    ascending = np.sort(np.clip(scores / widening, -1000, 1000))
    return cohort.abacus(
        seeds, sds_seeds, scores=tuple(ascending.round(5).tolist()), skewness=_skewness(usual)
    )


def _skewness(scores: Floats) -> float:
    """The skewness, or 0 within two standard errors of it: five to the left, where it trims the order."""
    from scipy.stats import skew  # slow to load, and a typed order fits nothing

    skewness = float(skew(scores)) if scores.std() > 1e-3 else 0
    error = np.sqrt(6 / len(scores))
    return 0 if -5 * error <= skewness <= 2 * error else min(max(round(skewness, 3), -1), 2)
