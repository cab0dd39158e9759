"""A linear model that was fitted elsewhere, such as in R or a spreadsheet."""

import re
from typing import Any

import numpy as np

from app.errors import InputError
from app.formats.numbers import parse_number
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.models.arrays import Array
from app.tools.liver.method.band import FEWEST_PATIENTS, Band
from app.tools.liver.method.curves import MEAN, METRICS, Floats, from_metrics, short_name
from app.tools.liver.method.regressions import Linear
from app.tools.liver.method.rings import RING_COUNT
from app.tools.liver.model import Definition, Parameters, Predictor, check_outputs
from app.tools.liver.schemas import (
    LEAST_PRESCRIPTION_GY,
    MOST_PRESCRIPTION_GY,
    require_within_organ,
)

_SCORES = 199
_AGREEMENT_GY = 0.06  # for a mean that is typed to one decimal
_GY: dict[str, Any] = {"unit": "Gy", "ge": LEAST_PRESCRIPTION_GY, "le": MOST_PRESCRIPTION_GY}
_NEAR: dict[str, Any] = {"unit": "%", "ge": 0, "le": 100}


class LinearEntry(Inputs):
    name: str = entry("Model's name", min_length=1, max_length=200)
    source: str = entry("Who fitted it, and on what", min_length=1, max_length=2000)
    organ: str = entry(
        "Organ", "Liver", hint="A liver is taken without its GTVs.", min_length=1, max_length=200
    )
    protocol: str = entry("Protocol", "", max_length=80)
    patients: int = entry("Patients", ge=FEWEST_PATIENTS, le=100_000)
    fractions: int = entry("Fractions", ge=1, le=100)
    lowest_gy: float = entry("Lowest prescription", **_GY)
    highest_gy: float = entry("Highest prescription", **_GY)
    least_near_pct: float = entry("Least share of the organ in rings 1 to 4", **_NEAR)
    most_near_pct: float = entry("Greatest share of the organ in rings 1 to 4", **_NEAR)
    coefficients: str = entry(
        "Coefficients",
        hint="A line for each of D0, D10, … D100 and Mean: its name, the intercept, the coefficients of "
        "the twenty ring fractions, and the cross-validated RMS error. Doses are over the prescription.",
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


def linear_parameters(entered: LinearEntry) -> tuple[Parameters, dict[str, Any]]:
    """The parameters, and the example, which they reproduce."""
    from scipy.special import stdtrit

    for low, high in ("lowest_gy", "highest_gy"), ("least_near_pct", "most_near_pct"):
        if getattr(entered, low) > getattr(entered, high):
            raise InputError("The range ends below its start.", "Swap the two values.", field=high)
    table = from_metrics(_table(entered.coefficients).T)
    scores = stdtrit(entered.patients - 1, np.arange(1, _SCORES + 1) / (_SCORES + 1))
    parameters = Parameters(
        definition=Definition.of_table(entered.organ),
        protocol=entered.protocol,
        fractions=entered.fractions,
        prescription_range_gy=(entered.lowest_gy, entered.highest_gy),
        from_rings=Predictor(
            method="Linear in the ring fractions, fitted elsewhere",
            parts=(Linear(coefficients=Array.of(table[:-1])),),
            band=Band.constant(table[-1], scores),
        ),
    )
    rings = entered.example_rings
    if len(rings) != RING_COUNT or min(rings) < 0:
        cause = f"The example needs {RING_COUNT} ring fractions, none of them negative."
        raise InputError(cause, "Paste one patient's row.", field="example_rings")
    require_within_organ(sum(rings), "example_rings")
    example = {"ring_fractions": list(rings), "prescription_gy": entered.highest_gy}
    mean_gy = check_outputs(parameters, example)[MEAN]
    if abs(mean_gy - entered.example_mean_gy) > _AGREEMENT_GY:
        raise InputError(
            f"The example gets a mean of {mean_gy:.2f} Gy, not {entered.example_mean_gy:g} Gy.",
            "Check the coefficients' order and decimals, and that they give dose over the prescription.",
            field="example_mean_gy",
        )
    return parameters, example


def _table(text: str) -> Floats:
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
        remedy = "Give the name, the intercept, twenty coefficients and the error, all over the prescription."
        raise InputError(f"Coefficients: line {number} {problem}.", remedy, field="coefficients")
    if missing := [name for name in names if name not in rows]:
        raise InputError(
            f"There is no line for {', '.join(missing)}.", "Give all twelve.", field="coefficients"
        )
    return np.array([rows[name] for name in names])
