"""The model's card: its method, its limits and what it was trained on."""

from app.toolkit.display.presentation import Section, Text
from app.toolkit.dose_prediction.display import MODEL_LIMITS, facts, method_words
from app.toolkit.dose_prediction.organ_model import regimen_words
from app.toolkit.models.model_file import ModelFile
from app.tools.liver.method.predictor import Parameters


def conditions(parameters: Parameters) -> dict[str, str]:
    """The structures and regimen that a model was trained on, in words."""
    definition = parameters.definition
    found = {
        "Organ": definition.organ_words,
        "Target": "Every PTV" if definition.all_targets else ", ".join(definition.target),
        "High-dose target": definition.high_target,
        "Regimen": regimen_words(parameters.prescription_range_gy, parameters.fraction_counts),
        "Protocol": parameters.protocol,
    }
    return {label: words for label, words in found.items() if words}


def _band_words(parameters: Parameters) -> str:
    if not parameters.from_rings:
        return "The reference plan's public interval, rescaled toward cross-validated errors"
    return "Conformal, from cross-validated errors" if parameters.cases else "From the entered errors"


def describe(model: ModelFile[Parameters]) -> list[Section]:
    parameters = model.parameters
    rings = parameters.from_rings
    method = {
        "From contours": method_words(parameters.predictor(has_contours=True).method),
        "From typed rings": method_words(rings.method) if rings else "None: too few plans",
        "Rings": "The organ's share in each of twenty shells, 5 mm thick, around the merged targets",
        "Outputs": "Dmax, D10% to D90%, Dmin and Dmean, as fractions of the prescription",
        "90% prediction interval": _band_words(parameters),
    }
    patent = "The authors of the ring method state that it is patented in China (ZL201610529290.8)."
    return [
        Section(title="Method", blocks=(facts(method),)),
        Section(title="Limits", blocks=(Text(paragraphs=(*MODEL_LIMITS, patent)),)),
    ]
