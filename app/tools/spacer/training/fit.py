"""From a cohort's rows to a model file with its validation, and any model's score on a cohort."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import stdtrit

from app.errors import InputError
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.spacer.method.equations import (
    PAPER_LARGEST_REDUCTION_PCT,
    PAPER_LEVEL_GY,
    PUBLISHED,
    SpacerParameters,
    Treatment,
    Variant,
    clip_pct,
    quantity_names,
)
from app.tools.spacer.model import build
from app.tools.spacer.paper import (
    CITATION,
    PREDICTORS,
    QUANTITIES,
    Columns,
    Fits,
    Floats,
    PredictorName,
    Quantity,
    Range,
    candidate_pools,
    pearson_r,
)
from app.tools.spacer.schemas import Limits
from app.tools.spacer.training import cutoffs, fitting
from app.tools.spacer.training.fitting import Fitted
from app.tools.spacer.training.report import report
from app.tools.spacer.training.rows import (
    CohortRow,
    TrainingOptions,
    cohort_level_gy,
    cohort_treatment,
    require_alike,
    with_cutoffs,
)

# The first fit of a refit has up to eight terms, and must keep some freedom with a patient left out.
LEAST_PATIENTS = {"refit": 12, "update": 3}
REFIT_FROM = 20  # patients, where the method is left open; the paper had 21
_OF_THE_WALL: set[PredictorName] = {"wall_cc", "distance_cm"}
Variants = dict[int, dict[Quantity, Fitted]]


def train(
    rows: Sequence[CohortRow], options: TrainingOptions, progress: Progress
) -> ModelFile[SpacerParameters]:
    unlike_paper = _unlike_paper(rows)
    treatment, assumed = cohort_treatment(options, *rows)
    level_gy = cohort_level_gy(treatment.prescription_gy, options, *rows)
    as_in_paper = (treatment, level_gy) == (PUBLISHED.treatment, PAPER_LEVEL_GY)
    method = _method(len(rows), options.method, as_in_paper, unlike_paper)
    measured = {quantity: np.array([row.measured(quantity) for row in rows]) for quantity in QUANTITIES}
    if measured["delta_rv55_pct"].mean() <= 0:
        cause = f"On average, V{level_gy:g}Gy is no lower after the spacer than before it."
        raise InputError(cause, "Check that the two columns aren't swapped.")
    values = [row.predictors for row in rows]
    columns = {
        n: np.array([each[n] for each in values]) for n in PREDICTORS if all(n in each for each in values)
    }
    varying = {name: column for name, column in columns.items() if np.ptp(column) > 1e-5}
    ranges: dict[PredictorName, Range] = {
        name: (float(column.min()), float(column.max()))
        for name, column in varying.items()
        if PREDICTORS[name].read_as == name
    }
    notes = list(_assumptions(rows, options, treatment, assumed))
    if method == "refit":
        variants = _refit(varying, measured, level_gy, progress)
        notes += _about_the_refit(rows, varying, variants)
    else:
        variants, ranges = _update(columns, measured)
        notes += _about_the_update(unlike_paper)

    progress(0.9, "Writing the report")
    fitted = {
        f"model_{number}": Variant(**{quantity: each.equation for quantity, each in pair.items()})
        for number, pair in variants.items()
    }
    parameters = SpacerParameters(
        **fitted,
        treatment=treatment,
        fitted_ranges=ranges,
        regimen_assumed="prescription_gy" in assumed or "fractions" in assumed,
        dose_level_gy=level_gy,
        largest_reduction_pct=max(float(measured["delta_rv55_pct"].max()), PAPER_LARGEST_REDUCTION_PCT),
    )
    parameters = with_cutoffs(parameters, options)
    held_out = np.column_stack([each.held_out for each in variants[2].values()])
    pool = cutoffs.Pool.of(rows, held_out, options, level_gy)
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
    return build(
        parameters,
        name=options.name
        or (f"Refit on {own}" if method == "refit" else f"Paetkau 2020, updated with {own}"),
        source=f"{own}, {how} {CITATION}",
        patients=len(rows),
        validation=validation,
        report=report(validation, variants, pool),
    )


def _assumptions(
    rows: Sequence[CohortRow], options: TrainingOptions, treatment: Treatment, assumed: Sequence[str]
) -> Iterator[str]:
    if assumed:
        titles = ", ".join(str(CohortRow.model_fields[name].title) for name in assumed)
        yield (
            f"Not stated, and so assumed to be the paper's: {titles}. The model is labelled as for "
            f"{treatment.regimen}, with margins of {treatment.margins}. If that is wrong, train it again."
        )
    lacking = sum(not row.prescription_gy for row in rows)
    if not options.prescription_gy and 0 < lacking < len(rows):
        yield f"Rows with no prescription, assumed to have the others' {treatment.regimen}: {lacking}."


def _about_the_refit(rows: Sequence[CohortRow], columns: Columns, variants: Variants) -> Iterator[str]:
    if _OF_THE_WALL & columns.keys() and 1 not in variants:
        yield "There is no Model 1, since the selection kept the rectal wall in neither equation."
    for name in ("wall_cc", "distance_cm"):
        if 0 < (lacking := sum(getattr(row, name) is None for row in rows)) < len(rows):
            title = CohortRow.model_fields[name].title
            yield f"{title} was not a candidate: {lacking} of {len(rows)} rows lack it."


def _about_the_update(unlike_paper: bool) -> Iterator[str]:
    yield (
        "The published model was updated, so no predictors were selected. "
        f"The method “refit” follows the paper's recipe, from {LEAST_PATIENTS['refit']} patients."
    )
    yield "Model 1 is left out: the paper doesn't give enough of it to update."
    if unlike_paper:
        yield (
            "The published model is biased in these patients, and an update removes only part of that. "
            f"Refit once there are {LEAST_PATIENTS['refit']} or more."
        )


def _unlike_paper(rows: Sequence[CohortRow]) -> bool:
    """Whether the published model is biased in these patients, by a t test of either equation's errors."""
    if len(rows) < LEAST_PATIENTS["update"]:
        return False
    for quantity, equation in PUBLISHED.variants[2].equations.items():
        errors = np.array([row.measured(quantity) - equation.mean(row.predictors) for row in rows])
        if abs(errors.mean()) > stdtrit(len(rows) - 1, 0.975) * errors.std(ddof=1) / len(rows) ** 0.5:
            return True
    return False


def _method(count: int, method: str, as_in_paper: bool, unlike_paper: bool) -> str:
    paper = PUBLISHED.treatment
    if method == "auto":
        # An update keeps the weight of the paper's 21 patients, which only helps if they are like these.
        few = count < (LEAST_PATIENTS["refit"] if unlike_paper else REFIT_FROM)
        method = "update" if few and as_in_paper else "refit"
    if method == "update" and not as_in_paper:
        cause = f"The published model is of V55Gy at {paper.regimen} with margins of {paper.margins}, "
        cause += "unlike this cohort."
        raise InputError(cause, "Refit afresh instead.", field="method")
    if count < LEAST_PATIENTS[method]:
        cause = f"To {method} takes at least {LEAST_PATIENTS[method]} patients, and the cohort has {count}."
        can_update = as_in_paper and count >= LEAST_PATIENTS["update"]
        raise InputError(
            cause, "Add patients, or update the published model." if can_update else "Add patients."
        )
    return method


def _refit(
    columns: Columns, measured: Mapping[Quantity, Floats], level_gy: float, progress: Progress
) -> Variants:
    fits = {quantity: Fits(columns, outcome) for quantity, outcome in measured.items()}
    variants: Variants = {}
    for number in (2, 1) if _OF_THE_WALL & columns.keys() else (2,):
        # Model 2 has to answer from three volumes, whatever else the cohort measured.
        offered = {
            n: c for n, c in columns.items() if number == 1 or PREDICTORS[n].read_as not in _OF_THE_WALL
        }
        pair: dict[Quantity, Fitted] = {}
        for quantity, name in quantity_names(level_gy).items():
            progress(0.4 * len(variants) + 0.2 * len(pair), f"Fitting {name}, Model {number}")
            varies = np.ptp(measured[quantity]) > 1e-9
            if varies and (found := fitting.refit(fits[quantity], candidate_pools(offered, number))):
                pair[quantity] = found
            elif number == 2:
                cause = f"No predictor explains {name} in this cohort, so every patient would get one answer."
                raise InputError(
                    cause, "Check the table's columns, add patients, or update the published model."
                )
        used = {PREDICTORS[name].read_as for each in pair.values() for name in each.equation.coefficients}
        if number == 2 or (len(pair) == 2 and used & _OF_THE_WALL):
            variants[number] = pair
    return variants


def _update(
    columns: Columns, measured: Mapping[Quantity, Floats]
) -> tuple[Variants, dict[PredictorName, Range]]:
    pair = {
        q: fitting.update(each, columns, measured[q]) for q, each in PUBLISHED.variants[2].equations.items()
    }
    ranges: dict[PredictorName, Range] = {
        name: (min(low, float(columns[name].min())), max(high, float(columns[name].max())))
        for name, (low, high) in PUBLISHED.fitted_ranges.items()
        if name != "distance_cm"
    }
    return {2: pair}, ranges


def _correlations(columns: Columns, measured: Mapping[Quantity, Floats]) -> dict[str, dict[str, float]]:
    return {
        quantity: {name: pearson_r(column, outcome) for name, column in columns.items()}
        for quantity, outcome in measured.items()
        if np.ptp(outcome) > 1e-9
    }


def score(model: ModelFile[SpacerParameters], rows: Sequence[CohortRow]) -> dict[str, float]:
    """How well any model's default variant does on a cohort, to set a draft beside the active model."""
    _, variant = model.parameters.variant()
    require_alike(model.parameters, rows)
    rows = cutoffs.usable_rows(variant, rows)
    figures = {"Patients scored": float(len(rows))}
    for quantity, equation in variant.equations.items():
        name = model.parameters.names[quantity]
        pairs = [(row.measured(quantity), equation.predict(row.predictors)) for row in rows]
        errors = [measured - clip_pct(predicted.mean) for measured, predicted in pairs]
        figures[f"{name}: mean absolute error (percentage points)"] = fmean(map(abs, errors))
        figures[f"{name}: planned minus predicted (percentage points)"] = fmean(errors)
        figures[f"{name}: within the 95% interval (%)"] = 100 * fmean(
            abs(measured - predicted.mean) <= predicted.half_width for measured, predicted in pairs
        )
    limits, level_gy = model.parameters.limits(Limits()), model.parameters.dose_level_gy
    pool = cutoffs.Pool.of(rows, cutoffs.predictions(variant, rows), limits, level_gy)
    whose = "its own" if model.parameters.cutoffs_pct else "the paper's"
    figures[f"Spacer advised at {whose} cut-offs (%)"] = pool.implanted_pct
    figures[f"Misclassified at {whose} cut-offs (%)"] = pool.misjudged_pct
    return figures
