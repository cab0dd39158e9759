"""The model's card: its method, its limits and what it was trained on."""

from app.toolkit.display.presentation import Facts, Section, Text
from app.toolkit.dose_prediction.organ_model import regimen_words
from app.toolkit.models.model_file import ModelFile
from app.tools.liver.method.predictor import Parameters

LIMITS = (
    "The prediction is what this model's own plans reached on similar anatomy, with their technique and "
    "their trade-offs. It is not the best possible plan, and knows of no other organ that limits this one.",
    "The band holds 90% of new plans for each metric separately, if they are like the training plans.",
    "Doses are taken to scale with the prescription.",
)


def method_words(method: str) -> str:
    """A candidate's name for a reader. Model files and JSON keep their own."""
    return method.replace("Dose pooled by position", "Voxel-wise regression")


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


def describe(model: ModelFile[Parameters]) -> list[Section]:
    parameters = model.parameters
    method = (
        ("From contours", method_words((parameters.from_contours or parameters.from_rings).method)),
        ("From typed rings", parameters.from_rings.method),
        ("Rings", "Twenty, each 5 mm wide, by 3D distance from the merged targets, over the organ's volume"),
        (
            "Outputs",
            "Dmax, D10% to D90%, Dmin and the mean dose, over the prescription; the curve never rises",
        ),
        (
            "90% band",
            "Conformal, from cross-validated errors" if parameters.cases else "From the entered errors",
        ),
    )
    patent = "The authors of the ring method state that it is patented in China (ZL201610529290.8)."
    return [
        Section(title="Method", blocks=(Facts(items=method),)),
        Section(title="Limits", blocks=(Text(paragraphs=(*LIMITS, patent)),)),
    ]
