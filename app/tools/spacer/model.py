"""The spacer's kind of model file."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from app.toolkit.contract.inputs import validate
from app.toolkit.display.presentation import Section
from app.toolkit.models.model_file import Check, ModelFile, ModelKind
from app.tools.spacer import paper
from app.tools.spacer.method.equations import QUANTITIES, SpacerParameters
from app.tools.spacer.method.predictors import predictor_values
from app.tools.spacer.schemas import MEASUREMENTS, Measurements
from app.tools.spacer.service import choose_variant

FIGURE_NAMES = ("r_squared", "predicted_r_squared", "mae", "mae_pct_of_range")


def predict(parameters: SpacerParameters, inputs: Mapping[str, Any]) -> dict[str, float]:
    """A check case's answers, unclipped so that they test every coefficient."""
    measured = dict(inputs)
    _, variant = choose_variant(parameters, measured.pop("variant", None))
    values = predictor_values(validate(Measurements, measured))
    outputs: dict[str, float] = {}
    for quantity, equation in variant.equations.items():
        prediction = equation.predict(values)
        outputs |= {quantity: prediction.mean, f"{quantity}_half_width": prediction.half_width}
    return outputs


def describe(model: ModelFile[SpacerParameters]) -> Sequence[Section]:
    from app.tools.spacer.display.card import card

    return card(model)


def check_inputs(parameters: SpacerParameters) -> list[dict[str, Any]]:
    """Made-up patients, since a model file holds no real one's measurements."""
    anatomies = ((60, 45, 4.5, 30, 1.8), (80, 40, 2.4, 35, 2.2), (120, 30, 1.0, 48, 2.5))
    return [
        {"variant": number, **dict(zip(MEASUREMENTS, anatomy, strict=True))}
        for number in parameters.variants
        for anatomy in anatomies
    ]


def file_fields(parameters: SpacerParameters) -> dict[str, Any]:
    """What a model file repeats from its parameters for readers that know no tool."""
    return {"input_ranges": parameters.fitted_ranges, "conditions": parameters.treatment.conditions}


@cache
def published_model() -> ModelFile[SpacerParameters]:
    parameters = paper.published_parameters()
    return ModelFile[SpacerParameters](
        kind="spacer",
        name="Paetkau 2020",
        origin="published",
        source=paper.CITATION,
        patients=paper.PATIENTS,
        parameters=parameters,
        validation={
            variant: {name: dict(zip(FIGURE_NAMES, row, strict=True)) for name, row in rows.items()}
            for variant, rows in paper.FIGURES.items()
        },
        checks=tuple(
            Check(inputs=inputs, outputs=dict(zip(QUANTITIES, outputs, strict=True)), tolerance=0.006)
            for inputs, outputs in paper.CHECKS
        ),
        **file_fields(parameters),
    )


KIND = ModelKind("spacer", SpacerParameters, predict, describe, published_model)
