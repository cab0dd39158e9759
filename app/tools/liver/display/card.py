"""The kind of model that this tool uses, with its card."""

from app.toolkit.display.presentation import Facts, Section, Text
from app.toolkit.models.model_file import ManualEntry, ModelFile, ModelKind
from app.tools.liver.model import Parameters, check_outputs, conditions, slot
from app.tools.liver.training.linear_entry import LinearEntry, linear_parameters

LIMITS = (
    "The prediction is what this model's own plans reached on similar anatomy, with their technique and "
    "their trade-offs. It is not the best possible plan, and knows of no other organ that limits this one.",
    "The band holds 90% of new plans for each metric separately, if they are like the training plans.",
    "Doses are taken to scale with the prescription.",
)


def describe(model: ModelFile[Parameters]) -> list[Section]:
    parameters = model.parameters
    method = (
        ("From contours", (parameters.from_contours or parameters.from_rings).method),
        ("From typed rings", parameters.from_rings.method),
        ("Rings", "Twenty, each 5 mm wide, by 3D distance from the merged targets, over the organ's volume"),
        ("Outputs", "D0% to D100% and the mean dose, over the prescription; the curve never rises"),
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


def _entered(entered: LinearEntry) -> ModelFile[Parameters]:
    parameters, example = linear_parameters(entered)
    return KIND.build(
        parameters,
        [example],
        name=entered.name,
        source=entered.source,
        patients=entered.patients,
        conditions=conditions(parameters),
        input_ranges={
            "prescription_gy": parameters.prescription_range_gy,
            "first_four_rings_pct": (entered.least_near_pct, entered.most_near_pct),
        },
    )


KIND: ModelKind[Parameters] = ModelKind(
    name="liver",
    parameters=Parameters,
    predict=check_outputs,
    describe=describe,
    slot=slot,
    manual_entry=ManualEntry("Linear coefficients", LinearEntry, _entered),
)
