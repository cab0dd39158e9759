"""The liver tool's kind of model file, and the form for a linear model that was fitted elsewhere."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from app.errors import InputError
from app.formats.numbers import parse_number
from app.toolkit.contract.inputs import entry
from app.toolkit.dose_prediction.anatomy import Geometry
from app.toolkit.dose_prediction.band import FEWEST_PATIENTS, Band, t_scores
from app.toolkit.dose_prediction.curves import from_metrics, short_name
from app.toolkit.dose_prediction.learning.examples import ReferenceDoses
from app.toolkit.dose_prediction.organ_model import fractions_words
from app.toolkit.models.arrays import Array
from app.toolkit.models.model_file import ManualEntry, ModelFile, ModelKind
from app.toolkit.models.typed_model import TypedModel, require_range, require_reproduced
from app.tools.liver.display.card import conditions, describe
from app.tools.liver.method.lending import RingModel
from app.tools.liver.method.predictor import Parameters, Predictor, forecast
from app.tools.liver.method.regressions import Linear
from app.tools.liver.method.structures import Definition, organ_of
from app.tools.liver.paper import MEAN, METRICS, RING_COUNT, Floats
from app.tools.liver.schemas import LEAST_PRESCRIPTION_GY, MOST_PRESCRIPTION_GY, require_within_organ

_GY: dict[str, Any] = {"unit": "Gy", "ge": LEAST_PRESCRIPTION_GY, "le": MOST_PRESCRIPTION_GY}
_NEAR: dict[str, Any] = {"unit": "%", "ge": 0, "le": 100}


def slot(parameters: Parameters) -> str:
    """What the model is for. One model is active for each organ, number of fractions and protocol."""
    fractions = fractions_words(parameters.fraction_counts)
    return ", ".join(filter(None, [organ_of(parameters.definition.organ), fractions, parameters.protocol]))


def check_outputs(parameters: Parameters, inputs: Mapping[str, Any]) -> dict[str, float]:
    """The doses and band edges, in Gy, for one of a model file's check cases."""
    geometry = Geometry.model_validate(inputs["geometry"]) if inputs.get("geometry") else None
    reference = ReferenceDoses.model_validate(inputs["reference"]) if inputs.get("reference") else None
    found = forecast(parameters, tuple(inputs["ring_fractions"]), geometry, reference)
    return found.check_outputs(inputs["prescription_gy"])


class LinearEntry(TypedModel):
    """A model that is linear in the ring fractions, with one worked example."""

    organ: str = entry(
        "Organ", "Liver", hint="A liver is taken without its GTVs.", min_length=1, max_length=200
    )
    protocol: str = entry("Model label", "", max_length=80)
    patients: int = entry("Patients", ge=FEWEST_PATIENTS, le=100_000)
    fractions: int = entry("Fractions", ge=1, le=100)
    lowest_gy: float = entry("Lowest prescription", **_GY)
    highest_gy: float = entry("Highest prescription", **_GY)
    least_near_pct: float = entry("Least share of the organ in rings 1 to 4", **_NEAR)
    most_near_pct: float = entry("Greatest share of the organ in rings 1 to 4", **_NEAR)
    coefficients: str = entry(
        "Coefficients",
        hint="A line for each of D0, D10, … D100 and Mean: its name, the intercept, the coefficients of "
        "the twenty ring fractions, and the cross-validated RMS error. "
        "Doses are fractions of the prescription.",
        lines=12,
        max_length=20_000,
    )
    example_rings: tuple[float, ...] = entry("An example's twenty ring fractions", lines=3)
    example_mean_gy: float = entry(
        "Its mean dose at the highest prescription",
        unit="Gy",
        hint="As your own program gives it. The model must reproduce it.",
        ge=0,
        le=330,
    )


def _linear_model(entered: LinearEntry) -> ModelFile[Parameters]:
    """The model file of what was typed, provided that it reproduces the example."""
    near_pct = entered.least_near_pct, entered.most_near_pct
    require_range("The prescription", entered.lowest_gy, entered.highest_gy, ("lowest_gy", "highest_gy"))
    require_range("The share in rings 1 to 4", *near_pct, ("least_near_pct", "most_near_pct"))
    table = from_metrics(_table(entered.coefficients).T)
    parameters = Parameters(
        definition=Definition.of_table(entered.organ),
        protocol=entered.protocol,
        fractions=entered.fractions,
        prescription_range_gy=(entered.lowest_gy, entered.highest_gy),
        from_rings=Predictor(
            method="Linear in the ring fractions, fitted elsewhere",
            parts=(Linear(coefficients=Array.of(table[:-1])),),
            band=Band.constant(table[-1], t_scores(entered.patients - 1)),
        ),
    )
    rings = entered.example_rings
    if len(rings) != RING_COUNT or min(rings) < 0:
        cause = f"The example needs {RING_COUNT} ring fractions, none of them negative."
        raise InputError(cause, "Paste one patient's row.", field="example_rings")
    require_within_organ(sum(rings), "example_rings")
    example = {"ring_fractions": list(rings), "prescription_gy": entered.highest_gy}
    mean_gy = check_outputs(parameters, example)[MEAN]
    remedy = "Check the coefficients' order and decimals, and that they give fractions of the prescription."
    require_reproduced("mean", mean_gy, entered.example_mean_gy, remedy, "example_mean_gy")
    return KIND.build(
        parameters,
        [example],
        name=entered.name,
        source=entered.source,
        patients=entered.patients,
        conditions=conditions(parameters),
        input_ranges={"prescription_gy": parameters.prescription_range_gy, "first_four_rings_pct": near_pct},
    )


def _table(text: str) -> Floats:
    """The typed coefficients, with a row for each of the twelve metrics."""
    names = [short_name(metric).rstrip("%") for metric in METRICS]
    rows: dict[str, tuple[float, ...]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        # Commas part the cells only where nothing else does; otherwise they are decimal marks.
        label, *cells = re.split(r"[,:]?[\s;]+" if re.search(r"[\s;]", line.strip()) else ",", line.strip())
        name = re.sub(r'%|\[gy\]|"|^d(?=mean)', "", label.lower()).title()
        values = tuple(parse_number(cell, field="coefficients") for cell in cells if cell and name in names)
        if name not in names or name in rows:
            problem = "doesn't begin with a metric's name, or repeats one"
        elif len(values) != RING_COUNT + 2:
            problem = f"has {len(values)} numbers, not {RING_COUNT + 2}"
        elif not 0 < values[-1] < 1:
            problem = "ends in an RMS error that isn't between 0 and 1"
        else:
            rows[name] = values
            continue
        remedy = "Give the name, the intercept, twenty coefficients and the RMS error."
        raise InputError(f"Coefficients: line {number} {problem}.", remedy, field="coefficients")
    if missing := [name for name in names if name not in rows]:
        raise InputError(
            f"There is no line for {', '.join(missing)}.", "Give all twelve.", field="coefficients"
        )
    return np.array([rows[name] for name in names])


KIND: ModelKind[Parameters] = ModelKind(
    name="liver",
    parameters=Parameters,
    predict=check_outputs,
    describe=describe,
    slot=slot,
    purpose=lambda model: model.conditions | conditions(model.parameters),
    for_organs=RingModel,
    manual_entry=ManualEntry("Linear coefficients", LinearEntry, _linear_model),
)
