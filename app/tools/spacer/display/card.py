"""The model card: equations, uncertainty, where the model applies, and how it reads the paper."""

from collections.abc import Container

from app.toolkit.display.presentation import Block, Section, Table, Text
from app.toolkit.models.model_file import ModelFile
from app.tools.spacer import paper
from app.tools.spacer.display.text import definitions, formula
from app.tools.spacer.method.equations import PUBLISHED, Equation, SpacerParameters
from app.tools.spacer.paper import PREDICTORS, QUANTITIES, PredictorName
from app.tools.spacer.schemas import VARIANT_TITLES

_DISTANCE = (
    "The distance d is not the gap between the organs. The wall is the rectum's inner 3 mm, cut 17.5 mm "
    "above and below the PTV. Each contour point of the wall and of the CTV finds the nearest point of the "
    "other in 3D, and d is the mean of them all. That is the mean Hausdorff distance of RadOnc 1.1.5, which "
    "the paper used. The paper names no option of it, so this reading is likely but unconfirmed."
)
_DERIVED = Text(
    title="Intervals are derived, not printed in the paper",
    paragraphs=(
        "Model 2's covariance follows from the printed summaries: 21 patients, x 3.4 ± 2.4, c 62.3 ± 51.7, "
        "their correlation of 0.23 (implied by Table 4), and residual SDs of 1.406 and 1.342. They give "
        "back the printed standard errors: 0.61, 0.13 and 0.006 for Pre-RV55, and 0.51 and 0.12 for ΔRV55, "
        "to within the rounding of the summaries.",
        "Model 1's covariance can't be recovered. Its errors are taken as normal, with an SD of 1.253 times "
        "its leave-one-out MAE.",
    ),
)
_CORRECTIONS = Text(
    title="Corrections to the paper",
    paragraphs=(
        "Table 5 labels Model 1's distance coefficient, 0.23, per cm. So read, ΔRV55 at the mean inputs is "
        "−0.12, where the cohort's mean is 4.5. Per mm it is 4.39, so this model uses 2.3 per cm.",
        "Table 7 labels the normalised volumes cc. They are percentages of the rectum.",
        "Section 3.B gives Pre-RV55 Model 2 other predictors and an R² of 0.80. Tables 7 and 8 are followed, "
        "since they reproduce the printed standard errors.",
    ),
)


def card(model: ModelFile[SpacerParameters]) -> list[Section]:
    parameters = model.parameters
    equations: list[Block] = [
        Text(
            title=VARIANT_TITLES[number],
            paragraphs=tuple(
                f"{parameters.names[q]} = {formula(each)}" for q, each in variant.equations.items()
            ),
            verbatim=True,
        )
        for number, variant in parameters.variants.items()
    ]
    uncertainty = Table(
        title="Basis of the 95% prediction intervals",
        columns=("Equation", "SD (%)", "Distribution", "Standard errors of the coefficients"),
        rows=tuple(
            (f"{parameters.names[quantity]}, Model {number}", *_uncertainty(equation))
            for number, variant in parameters.variants.items()
            for quantity, equation in variant.equations.items()
        ),
    )
    sections = [
        Section(title="Equations", blocks=(*equations, input_table(parameters, parameters.fitted_ranges))),
        Section(title="Uncertainty", blocks=(uncertainty,)),
        Section(title="Where it applies", blocks=(_scope(parameters),)),
    ]
    if parameters == PUBLISHED:
        sections.append(Section(title="From the paper", blocks=(_printed_figures(), _DERIVED, _CORRECTIONS)))
    return sections


def input_table(parameters: SpacerParameters, names: Container[PredictorName]) -> Table:
    rows = tuple(
        (each.title, each.symbol, each.definition, "{:.4g} to {:.4g}".format(*parameters.fitted_ranges[name]))
        for name, each in PREDICTORS.items()
        if name in names
    )
    columns = ("Input", "Symbol", "Definition", "Fitted range")
    return Table(title="Inputs", columns=columns, rows=rows, note=definitions(parameters))


def _uncertainty(equation: Equation) -> tuple[str, str, str]:
    df, covariance = equation.degrees_of_freedom, equation.covariance
    errors = "Unknown; the SD allows for them"
    if covariance:
        names = {"intercept": "constant"} | {name: PREDICTORS[name].symbol for name, _ in equation.terms}
        errors = ", ".join(f"{text} {covariance[name][name] ** 0.5:.2g}" for name, text in names.items())
    return f"{equation.residual_sd:.3f}", f"t, {df} degrees of freedom" if df else "Normal", errors


def _scope(parameters: SpacerParameters) -> Text:
    treatment = parameters.treatment
    paragraphs = [
        f"It is for {treatment.regimen}. It does not apply to a scan with a spacer in place, or to a rectum "
        "that doesn't overlap the PTV.",
        f"An input outside its fitted range, a PTV margin other than {treatment.margins}, or a predicted "
        f"reduction above {parameters.largest_reduction_pct:.3g} percentage points gives an extrapolation.",
        "It predicts dose, not toxicity, and reflects how its own cohort was contoured and planned.",
    ]
    if parameters.has_papers_metric:
        paragraphs.append(
            "At conventional fractionation (74 to 81 Gy, at 1.8 to 2 Gy a fraction) its V55Gy is given "
            "as V70Gy, by extrapolation. It applies to no other regimen."
        )
    if any("distance_cm" in variant.reads for variant in parameters.variants.values()):
        paragraphs.append(_DISTANCE)
    return Text(paragraphs=tuple(paragraphs))


def _printed_figures() -> Table:
    return Table(
        title="Accuracy as published",
        columns=("Equation", "R²", "Predicted R²", "MAE (%)", "MAE (% of range)"),
        rows=tuple(
            (f"{name}, Model {variant[-1]}", *(f"{value:.2f}" for value in rows[quantity]))
            for variant, rows in paper.FIGURES.items()
            for quantity, name in QUANTITIES.items()
        ),
        note="Leave-one-out figures from one centre's 21 patients, planned with VMAT by one planner.",
    )
