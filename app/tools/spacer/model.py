"""The spacer's kind of model file."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from app.toolkit.contract.inputs import validate
from app.toolkit.models.model_file import Check, ModelFile, ModelKind
from app.tools.spacer import paper
from app.tools.spacer.display.card import card
from app.tools.spacer.method.equations import PUBLISHED, SpacerParameters
from app.tools.spacer.paper import QUANTITIES
from app.tools.spacer.schemas import MEASUREMENTS, Limits, Measurements

_FIGURE_NAMES = ("r_squared", "predicted_r_squared", "mae", "mae_pct_of_range")
_PAPER_CONDITIONS = {
    "Technique": "VMAT, with a hydrogel spacer",
    "Contouring rules": "The whole rectum, from the ischial tuberosities to the rectosigmoid junction. "
    "The CTV is the prostate and 1 cm of the seminal vesicles",
    "Hospital": "BC Cancer, Victoria, Canada",
}
# Worked from the printed equations, independently of the code that they check.
_CHECKS = (
    ({"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}, (5.27, 4.06)),
    ({"rectum_cc": 100, "ctv_cc": 40, "overlap_cc": 1.0}, (2.40, 1.83)),
    ({"rectum_cc": 100, "ctv_cc": 40, "overlap_cc": 2.0}, (3.77, 2.93)),
    ({"rectum_cc": 60, "ctv_cc": 45, "overlap_cc": 4.5}, (11.62, 8.98)),
    ({"variant": 1, "rectum_cc": 100, "ctv_cc": 50, "overlap_cc": 4.0, "distance_cm": 2.0}, (6.645, 4.57)),
)


def predict(parameters: SpacerParameters, inputs: Mapping[str, Any]) -> dict[str, float]:
    """A check case's answers, unclipped so that they test every coefficient."""
    measured = dict(inputs)
    _, variant = parameters.variant(measured.pop("variant", None))
    values = validate(Measurements, measured).predictors
    outputs: dict[str, float] = {}
    for quantity, equation in variant.equations.items():
        prediction = equation.predict(values)
        outputs |= {quantity: prediction.mean, f"{quantity}_half_width": prediction.half_width}
    return outputs


def build(parameters: SpacerParameters, **fields: Any) -> ModelFile[SpacerParameters]:
    """A new model. Its check cases are made up, since a model file holds no real patient's measurements."""
    anatomies = ((60, 45, 4.5, 30, 1.8), (80, 40, 2.4, 35, 2.2), (120, 30, 1.0, 48, 2.5))
    checks = [
        {"variant": number, **dict(zip(MEASUREMENTS, anatomy, strict=True))}
        for number in parameters.variants
        for anatomy in anatomies
    ]
    return KIND.build(parameters, checks, **_scope(parameters), **fields)


def _scope(parameters: SpacerParameters) -> dict[str, Any]:
    """A model file's statement of where it applies."""
    treatment = parameters.treatment
    regimen = f"{treatment.regimen}{' (assumed)' if parameters.regimen_assumed else ''}"
    conditions = {"Regimen": regimen, "PTV margin": treatment.margins, "Scan": "Before the implant"}
    return {"input_ranges": parameters.fitted_ranges, "conditions": conditions}


@cache
def published_model() -> ModelFile[SpacerParameters]:
    return ModelFile[SpacerParameters](
        kind="spacer",
        name="Paetkau 2020",
        origin="published",
        source=paper.CITATION,
        patients=paper.PATIENTS,
        parameters=PUBLISHED,
        validation={
            variant: {name: dict(zip(_FIGURE_NAMES, row, strict=True)) for name, row in rows.items()}
            for variant, rows in paper.FIGURES.items()
        },
        checks=tuple(
            Check(inputs=inputs, outputs=dict(zip(QUANTITIES, outputs, strict=True)), tolerance=0.006)
            for inputs, outputs in _CHECKS
        ),
        **_scope(PUBLISHED),
    )


def slot(parameters: SpacerParameters) -> str:
    """What the model is for. One model is active for each regimen."""
    return str(parameters.treatment.regimen)


def purpose(model: ModelFile[SpacerParameters]) -> dict[str, str]:
    """What the model is for. Its parameters overrule the `conditions`, which are only words."""
    parameters = model.parameters
    stated = _scope(parameters)["conditions"] | {
        "Predicts": f"Rectal {parameters.metric}, in % of the whole rectum",
        "Cut-offs": str(parameters.limits(Limits())) if parameters.cutoffs_pct else "The clinic's settings",
    }
    return stated | (_PAPER_CONDITIONS if parameters == PUBLISHED else {}) | model.conditions | stated


KIND = ModelKind("spacer", SpacerParameters, predict, card, published_model, slot, purpose=purpose)
