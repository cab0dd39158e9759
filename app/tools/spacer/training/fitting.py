"""One equation from a cohort: afresh by the paper's recipe, or as an update of the published one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.tools.spacer.method.equations import Equation
from app.tools.spacer.paper import Columns, Fits, Floats, Subset, error_figures, squared_structure_coefficient

_LEAST_SD_PCT = 1e-6  # an exact fit would have no interval and no covariance


@dataclass(frozen=True)
class Fitted:
    equation: Equation
    measured: Floats
    held_out: Floats  # each patient's prediction by a model that was made without them
    figures: dict[str, Any]


def refit(fits: Fits, pools: Sequence[Subset]) -> Fitted | None:
    """An equation by the paper's recipe, or None if the stepwise AIC keeps no predictor."""
    from statsmodels.regression.linear_model import OLS

    names, dropped = fits.select_best(pools)
    if not names:
        return None
    measured = fits.outcome
    ols = OLS(measured, _design(fits.columns, names)).fit()
    sd = max(float(np.sqrt(ols.scale)), _LEAST_SD_PCT)
    equation = _equation(names, ols.params, sd, round(ols.df_resid), ols.normalized_cov_params)
    nested_errors = fits.nested_errors(pools)
    gone = dict(dropped)
    candidates = tuple(name for name in fits.columns if name in names or name in gone)
    stepwise = tuple(name for name in candidates if gone.get(name) != "AIC")
    figures = {
        "candidates": list(candidates),
        "stepwise": {
            "predictors": list(stepwise),
            "aic": fits.aic(stepwise),
            "vif": {name: fits.vif(name, stepwise) for name in stepwise},
        },
        "r_squared": float(ols.rsquared),
        "p_value": float(np.nan_to_num(ols.f_pvalue)),
        "aic": fits.aic(names),
        "vif": {name: fits.vif(name, names) for name in names},
        "squared_structure_coefficients": {
            name: squared_structure_coefficient(fits.columns[name], measured, float(ols.rsquared))
            for name in names
        },
        "dropped": [{"predictor": name, "by": rule} for name, rule in dropped],
        **error_figures(measured, fits.fit(names)[1]),
        "nested": error_figures(measured, nested_errors),
    }
    return Fitted(equation, measured, measured - nested_errors, _estimates(equation) | figures)


def update(prior: Equation, columns: Columns, measured: Floats) -> Fitted:
    """The normal-inverse-gamma update of a published equation: least squares on both cohorts together."""
    assert prior.covariance and prior.degrees_of_freedom
    names = tuple(name for name, _ in prior.terms)
    terms = ("intercept", *names)
    design = _design(columns, names)
    prior_mean = np.array([prior.intercept, *(beta for _, beta in prior.terms)])
    covariance = np.array([[prior.covariance[a][b] for b in terms] for a in terms])
    prior_precision = prior.residual_sd**2 * np.linalg.inv(covariance)  # the paper's XᵀX

    unscaled: Floats = np.linalg.inv(prior_precision + design.T @ design).astype(float)
    mean = unscaled @ (prior_precision @ prior_mean + design.T @ measured)
    residuals, shift = measured - design @ mean, mean - prior_mean
    squares = (
        prior.degrees_of_freedom * prior.residual_sd**2
        + residuals @ residuals
        + shift @ prior_precision @ shift
    )
    df = prior.degrees_of_freedom + len(measured)
    equation = _equation(names, mean, float(np.sqrt(squares / df)), df, unscaled)

    errors = residuals / (1 - np.einsum("ij,jk,ik->i", design, unscaled, design))
    published_errors = measured - design @ prior_mean
    figures = {
        **error_figures(measured, errors),
        "published": {"mae": float(np.abs(published_errors).mean()), "bias": float(published_errors.mean())},
    }
    return Fitted(equation, measured, measured - errors, _estimates(equation) | figures)


def _design(columns: Columns, names: Subset) -> Floats:
    return np.column_stack([np.ones(len(columns[names[0]])), *(columns[name] for name in names)])


def _equation(names: Subset, estimates: Floats, sd: float, df: int, unscaled: Floats) -> Equation:
    terms, covariance = ("intercept", *names), sd**2 * (unscaled + unscaled.T) / 2
    return Equation(
        intercept=estimates[0],
        coefficients=dict(zip(names, estimates[1:].tolist(), strict=True)),
        residual_sd=sd,
        degrees_of_freedom=df,
        covariance={
            a: dict(zip(terms, row, strict=True)) for a, row in zip(terms, covariance.tolist(), strict=True)
        },
    )


def _estimates(equation: Equation) -> dict[str, Any]:
    assert equation.covariance
    return {
        "predictors": list(equation.coefficients),
        "coefficients": {"intercept": equation.intercept, **equation.coefficients},
        "standard_errors": {name: row[name] ** 0.5 for name, row in equation.covariance.items()},
        "residual_sd": equation.residual_sd,
    }
