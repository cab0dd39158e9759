"""From a cohort's rows to a model file with its validation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from app.errors import InputError
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.spacer import paper as published
from app.tools.spacer.method import cutoffs
from app.tools.spacer.method.equations import QUANTITIES, Quantity, Range, SpacerParameters, Variant
from app.tools.spacer.method.predictors import PREDICTORS, PredictorName, predictor_values
from app.tools.spacer.method.student import t_975
from app.tools.spacer.model import KIND, check_inputs, file_fields
from app.tools.spacer.training import fitting
from app.tools.spacer.training.fitting import Fitted
from app.tools.spacer.training.report import report
from app.tools.spacer.training.rows import CohortRow, TrainingOptions
from app.tools.spacer.training.selection import Fits, Floats, candidate_pools

# The first fit of a refit has up to eight terms, and must keep some freedom with a patient left out.
LEAST_PATIENTS = {"refit": 12, "update": 3}
REFIT_FROM = 20  # patients, where the method is left open; the paper had 21
Columns = Mapping[PredictorName, Floats]
Variants = dict[int, dict[Quantity, Fitted]]


def train(
    rows: Sequence[CohortRow], options: TrainingOptions, progress: Progress
) -> ModelFile[SpacerParameters]:
    unlike_paper = _unlike_paper(rows)
    method = _method(len(rows), options, unlike_paper)
    measured = {quantity: np.array([row.measured(quantity) for row in rows]) for quantity in QUANTITIES}
    if measured["delta_rv55_pct"].mean() <= 0:
        cause = "On average, V55Gy is no lower after the spacer than before it."
        raise InputError(cause, "Check that the two columns aren't swapped.")
    values = [predictor_values(row) for row in rows]
    columns = {
        n: np.array([each[n] for each in values]) for n in PREDICTORS if all(n in each for each in values)
    }
    varying = {name: column for name, column in columns.items() if np.ptp(column) > 1e-5}
    ranges: dict[PredictorName, Range] = {
        name: (float(column.min()), float(column.max()))
        for name, column in varying.items()
        if PREDICTORS[name].read_as == name
    }
    notes: list[str] = []
    if method == "refit":
        variants = _refit(varying, measured, progress, notes)
        notes += _unused_columns(rows)
    else:
        variants, ranges = _update(columns, measured)
        notes.append(
            "The published model was updated, so no predictors were selected. "
            f"The method “refit” follows the paper's recipe, from {LEAST_PATIENTS['refit']} patients."
        )
        notes.append("Model 1 is left out: the paper doesn't give enough of it to update.")
        if unlike_paper:
            notes.append(
                "The published model is biased in these patients, and an update removes only part of that. "
                f"Refit once there are {LEAST_PATIENTS['refit']} or more."
            )

    progress(0.9, "Writing the report")
    fitted = {
        f"model_{number}": Variant(**{quantity: each.equation for quantity, each in pair.items()})
        for number, pair in variants.items()
    }
    parameters = SpacerParameters(**fitted, treatment=options.treatment, fitted_ranges=ranges)
    held_out = [each.held_out.tolist() for each in variants[2].values()]
    pool = cutoffs.pool(cutoffs.patients(rows, list(zip(*held_out, strict=True))), options)
    validation: dict[str, Any] = {
        "method": method,
        **{
            f"model_{n}": {quantity: each.figures for quantity, each in pair.items()}
            for n, pair in variants.items()
        },
        "pearson_r": _correlations(varying, measured),
        "cutoffs": pool.figures(),
        "notes": notes,
    }
    own = f"{len(rows)} {'simulated' if any(row.simulated for row in rows) else 'local'} patients"
    how = "by the recipe of" if method == "refit" else "pooled with the 21 of"
    return KIND.build(
        parameters,
        check_inputs(parameters),
        name=options.name
        or (f"Refit on {own}" if method == "refit" else f"Paetkau 2020, updated with {own}"),
        source=f"{own}, {how} {published.CITATION}",
        patients=len(rows),
        validation=validation,
        report=report(validation, variants, measured, pool),
        **file_fields(parameters),
    )


def _unlike_paper(rows: Sequence[CohortRow]) -> bool:
    """Whether the published model is biased in these patients, by a t test of either equation's errors."""
    if len(rows) < LEAST_PATIENTS["update"]:
        return False
    for quantity, equation in published.published_parameters().variants[2].equations.items():
        errors = np.array([row.measured(quantity) - equation.mean(predictor_values(row)) for row in rows])
        if abs(errors.mean()) > t_975(len(rows) - 1) * errors.std(ddof=1) / len(rows) ** 0.5:
            return True
    return False


def _method(count: int, options: TrainingOptions, unlike_paper: bool) -> str:
    paper = published.published_parameters().treatment
    method: str = options.method
    if method == "auto":
        # An update keeps the weight of the paper's 21 patients, which only helps if they are like these.
        few = count < (LEAST_PATIENTS["refit"] if unlike_paper else REFIT_FROM)
        method = "update" if few and options.treatment == paper else "refit"
    if method == "update" and options.treatment != paper:
        cause = (
            f"The published model is for {paper.regimen} with margins of {paper.margins}, unlike this cohort."
        )
        raise InputError(cause, "Refit afresh instead.", field="method")
    if count < LEAST_PATIENTS[method]:
        cause = f"To {method} takes at least {LEAST_PATIENTS[method]} patients, and the cohort has {count}."
        can_update = options.treatment == paper and count >= LEAST_PATIENTS["update"]
        raise InputError(
            cause, "Add patients, or update the published model." if can_update else "Add patients."
        )
    return method


def _refit(
    columns: Columns, measured: Mapping[Quantity, Floats], progress: Progress, notes: list[str]
) -> Variants:
    fits = {quantity: Fits(columns, outcome) for quantity, outcome in measured.items()}
    variants: Variants = {}
    for number in (2, 1) if "distance_cm" in columns else (2,):
        pair: dict[Quantity, Fitted] = {}
        for quantity, name in QUANTITIES.items():
            progress(0.4 * len(variants) + 0.2 * len(pair), f"Fitting {name}, Model {number}")
            varies = np.ptp(measured[quantity]) > 1e-9
            if varies and (found := fitting.refit(fits[quantity], candidate_pools(columns, number))):
                pair[quantity] = found
            elif number == 2:
                cause = f"No predictor explains {name} in this cohort, so every patient would get one answer."
                raise InputError(
                    cause, "Check the table's columns, add patients, or update the published model."
                )
        used = {PREDICTORS[name].read_as for each in pair.values() for name in each.equation.coefficients}
        if number == 2 or (len(pair) == 2 and "distance_cm" in used):
            variants[number] = pair
        else:
            notes.append(
                "There is no Model 1, since the selection kept the wall's distance in neither equation."
            )
    return variants


def _update(
    columns: Columns, measured: Mapping[Quantity, Floats]
) -> tuple[Variants, dict[PredictorName, Range]]:
    prior = published.published_parameters()
    pair = {q: fitting.update(each, columns, measured[q]) for q, each in prior.variants[2].equations.items()}
    ranges: dict[PredictorName, Range] = {
        name: (min(low, float(columns[name].min())), max(high, float(columns[name].max())))
        for name, (low, high) in prior.fitted_ranges.items()
        if name != "distance_cm"
    }
    return {2: pair}, ranges


def _unused_columns(rows: Sequence[CohortRow]) -> Iterator[str]:
    for name in ("wall_cc", "distance_cm"):
        if 0 < (lacking := sum(getattr(row, name) is None for row in rows)) < len(rows):
            title = CohortRow.model_fields[name].title
            yield f"{title} was not a candidate: {lacking} of {len(rows)} rows lack it."


def _correlations(columns: Columns, measured: Mapping[Quantity, Floats]) -> dict[str, dict[str, float]]:
    return {
        quantity: {name: float(np.corrcoef(column, outcome)[0, 1]) for name, column in columns.items()}
        for quantity, outcome in measured.items()
        if np.ptp(outcome) > 1e-9
    }
