"""The tables and plots of a fit, after the paper's Tables 4 to 8 and Figures 2 and 6."""

from collections.abc import Mapping
from typing import Any

from app.toolkit.display.charts import Axis, Chart, Series
from app.toolkit.display.numbers import fixed, formatted, p_value
from app.toolkit.display.presentation import Block, Section, Table, Text
from app.tools.spacer.display.cutoffs import scatters, summary
from app.tools.spacer.method.equations import quantity_names
from app.tools.spacer.paper import PREDICTORS, Floats, Quantity
from app.tools.spacer.training.cutoffs import Pool
from app.tools.spacer.training.fitting import Fitted

_ERRORS = {
    "predicted_r_squared": "Predicted R²",
    "mae": "MAE (percentage points)",
    "mae_pct_of_range": "MAE (% of range)",
}


def report(
    validation: Mapping[str, Any], variants: Mapping[int, Mapping[Quantity, Fitted]], pool: Pool
) -> tuple[Section, ...]:
    names = quantity_names(pool.dose_level_gy)
    fits = {
        f"{names[quantity]}, Model {number}": fitted
        for number, pair in variants.items()
        for quantity, fitted in pair.items()
    }
    figures = {title: fitted.figures for title, fitted in fits.items()}
    refitted = validation["method"] == "refit"
    accuracy: list[Block] = [*_refit_accuracy(figures)] if refitted else [_update_accuracy(figures)]
    accuracy += [_scatter(title, fitted.measured, fitted.held_out) for title, fitted in fits.items()]
    if validation["notes"]:
        accuracy.insert(0, Text(title="Notes on the fit", paragraphs=tuple(validation["notes"])))
    coefficients = [_coefficients(*each) for each in figures.items()]
    return (
        Section(title="Accuracy", blocks=tuple(accuracy)),
        Section(title="Coefficients", blocks=(*([_selection(figures)] if refitted else []), *coefficients)),
        Section(
            title="Cut-offs, with each patient held out",
            blocks=(summary(pool), *scatters(pool)),
        ),
        Section(title="Candidate predictors", blocks=(_correlations(validation["pearson_r"], names),)),
    )


def _errors(figures: Mapping[str, Any]) -> list[str]:
    return [fixed(figures[name], 3) for name in _ERRORS]


def _refit_accuracy(figures: Mapping[str, Mapping[str, Any]]) -> tuple[Table, Table]:
    return (
        Table(
            title="Leave-one-out, choosing the predictors afresh each time",
            columns=("Equation", *_ERRORS.values()),
            rows=tuple((title, *_errors(each["nested"])) for title, each in figures.items()),
            note="This is the accuracy to expect in new patients.",
        ),
        Table(
            title="Leave-one-out as in the paper, with the predictors fixed",
            columns=("Equation", "p", "R²", *_ERRORS.values()),
            rows=tuple(
                (title, p_value(each["p_value"]), fixed(each["r_squared"], 3), *_errors(each))
                for title, each in figures.items()
            ),
            note="It tends to be optimistic, since every patient helped to choose the predictors.",
        ),
    )


def _update_accuracy(figures: Mapping[str, Mapping[str, Any]]) -> Table:
    return Table(
        title="Leave-one-out on the local patients",
        columns=("Equation", *_ERRORS.values(), "Published model's MAE", "Its bias"),
        rows=tuple(
            (title, *_errors(each), fixed(each["published"]["mae"], 3), fixed(each["published"]["bias"], 3))
            for title, each in figures.items()
        ),
        note="The paper's 21 patients and these count equally. Bias is planned minus predicted. "
        "With few patients, these figures are rough.",
    )


def _coefficients(title: str, figures: Mapping[str, Any]) -> Table:
    extras = {"VIF": "vif", "Squared structure coefficient": "squared_structure_coefficients"}
    extras = {column: key for column, key in extras.items() if key in figures}
    return Table(
        title=title,
        columns=("Term", "β ± SE", *extras),
        rows=tuple(
            (
                "Constant" if name == "intercept" else PREDICTORS[name].title,
                f"{formatted(beta)} ± {figures['standard_errors'][name]:.3g}",
                *(fixed(figures[key].get(name), 3) for key in extras.values()),
            )
            for name, beta in figures["coefficients"].items()
        ),
    )


def _scatter(title: str, measured: Floats, held_out: Floats) -> Chart:
    ends = (round(min(0, measured.min(), held_out.min()), 2), round(max(measured.max(), held_out.max()), 2))
    # In order of prediction, so that a model file doesn't keep the order of the cohort's rows.
    order = held_out.argsort()
    x, y = (tuple(values[order].round(2).tolist()) for values in (held_out, measured))
    return Chart(
        title=title,
        description="Each patient's planned value against the prediction of a model made without them.",
        x=Axis(label="Predicted, held out (%)"),
        y=Axis(label="Planned (%)"),
        series=(
            Series(label="Identity", x=ends, y=ends, ink="grey", stroke="dashed"),
            Series(label="Patients", x=x, y=y, mark="points"),
        ),
        half_width=True,
    )


def _correlations(pearson_r: Mapping[str, Mapping[str, float]], names: Mapping[Quantity, str]) -> Table:
    return Table(
        title="Pearson correlations",
        columns=("Predictor", *names.values()),
        rows=tuple(
            (predictor.title, *(fixed(pearson_r.get(quantity, {}).get(name), 2) for quantity in names))
            for name, predictor in PREDICTORS.items()
            if any(name in each for each in pearson_r.values())
        ),
    )


def _selection(figures: Mapping[str, Mapping[str, Any]]) -> Table:
    def fate(name: str, each: Mapping[str, Any]) -> str:
        for number, step in enumerate(each["dropped"], 1):
            if step["predictor"] == name:
                vif = f" ({each['stepwise']['vif'][name]:.2f})" if step["by"] == "VIF" else ""
                return f"Dropped at step {number}: {step['by']}{vif}"
        return "Kept" if name in each["predictors"] else "–"

    return Table(
        title="Selected predictors",
        columns=("Candidate", *figures),
        rows=tuple(
            (predictor.title, *(fate(name, each) for each in figures.values()))
            for name, predictor in PREDICTORS.items()
            if any(name in each["candidates"] for each in figures.values())
        ),
        note="Predictors go by backward stepwise AIC, then for a VIF of 5 or more, then to leave three.",
    )
