"""What a model file of this tool holds, and the prediction that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from app.formats.names import standard_name
from app.toolkit.contract.frozen import Frozen
from app.toolkit.models.arrays import Array
from app.tools.liver.method.band import Band
from app.tools.liver.method.curves import METRIC_COLUMNS, METRICS, Floats, never_rising
from app.tools.liver.method.geometry import Geometry, Patients, require_shapes
from app.tools.liver.method.pointwise import Pointwise
from app.tools.liver.method.regressions import GaussianProcess, Linear, Networks
from app.tools.liver.method.rings import RING_COUNT, ring_profile

Name = Annotated[str, Field(min_length=1, max_length=200)]
Part = Annotated[Linear | GaussianProcess | Networks | Pointwise, Field(discriminator="type")]


def organ_of(name: str) -> str:
    """The organ that a structure's name stands for: "Liver" for LIVER, Leber and Liver-GTV alike."""
    standard = standard_name(name)
    return standard.partition("-")[0] if standard else name


class Definition(Frozen):
    """The structures that a model is about. GTV and PTV stand for any structure of that class."""

    organ: Name = "Liver"
    minus: tuple[Name, ...] = ("GTV",)
    target: tuple[Name, ...] = Field(("PTV",), min_length=1)
    all_targets: bool = False  # every PTV is merged
    high_target: Name | None = None

    @classmethod
    def of_table(cls, organ: str | None) -> Self:
        """Where there were no contours: the uninvolved liver, or another organ as it is."""
        return cls(organ=organ, minus=()) if organ and standard_name(organ) != "Liver" else cls()

    @property
    def leaves_out(self) -> str:
        """The class of target that the organ is without, whether it is subtracted here or was drawn so."""
        if self.minus:
            return ", ".join(sorted({standard_name(name) or "GTV" for name in self.minus}))
        return (standard_name(self.organ) or "").partition("-")[2]

    @property
    def organ_words(self) -> str:
        return f"{self.organ} minus {', '.join(self.minus)}" if self.minus else self.organ


class Predictor(Frozen):
    """The average of its parts."""

    method: Name
    parts: tuple[Part, ...] = Field(min_length=1, max_length=8)
    band: Band

    @property
    def needs_contours(self) -> bool:
        return any(isinstance(p, Pointwise) or getattr(p, "features", "") == "geometry" for p in self.parts)

    def predict(self, patients: Patients) -> Floats:
        return np.mean([never_rising(part.predict(patients)) for part in self.parts], axis=0)


class Cases(Frozen):
    """The training plans, known only by their place in the cohort."""

    numbers: tuple[PositiveInt, ...]
    rings: Array
    doses: Array  # the twelve metrics, over the prescription
    prescriptions_gy: tuple[PositiveFloat, ...]
    organs_cc: tuple[PositiveFloat | None, ...]
    farthest_neighbour: NonNegativeFloat  # a patient with no case this near is unlike the cohort

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count = len(self.numbers)
        require_shapes(rings=(self.rings, (count, RING_COUNT)), doses=(self.doses, (count, len(METRICS))))
        if not len(self.prescriptions_gy) == len(self.organs_cc) == count:
            raise ValueError("each case needs one prescription and one organ volume")
        return self


def ring_distances(rings: Floats, others: Floats) -> Floats:
    """The root-mean-square difference of the cumulative rings, as a share of the organ."""
    return np.sqrt(np.mean((ring_profile(others) - ring_profile(rings)) ** 2, axis=-1))


class Parameters(Frozen):
    definition: Definition
    protocol: str = Field("", max_length=80)
    fractions: int | None = Field(None, ge=1, le=100)
    prescription_range_gy: tuple[PositiveFloat, PositiveFloat]
    from_rings: Predictor
    from_contours: Predictor | None = None  # where contours predicted better than rings alone
    cases: Cases | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.from_rings.needs_contours:
            raise ValueError("from_rings has a part that needs contours")
        if self.prescription_range_gy[0] > self.prescription_range_gy[1]:
            raise ValueError("prescription_range_gy must be the lowest and then the highest")
        return self


def slot(parameters: Parameters) -> str:
    fractions = f"{parameters.fractions} fractions" if parameters.fractions else ""
    return ", ".join(filter(None, [organ_of(parameters.definition.organ), fractions, parameters.protocol]))


def conditions(parameters: Parameters) -> dict[str, str]:
    definition, (lowest, highest) = parameters.definition, parameters.prescription_range_gy
    dose = f"{lowest:g} Gy" if lowest == highest else f"{lowest:g} to {highest:g} Gy"
    found = {
        "Organ": definition.organ_words,
        "Target": "Every PTV" if definition.all_targets else ", ".join(definition.target),
        "High-dose target": definition.high_target,
        "Regimen": f"{dose} in {parameters.fractions or 'an unstated number of'} fractions",
        "Protocol": parameters.protocol,
    }
    return {label: words for label, words in found.items() if words}


@dataclass(frozen=True)
class Forecast:
    """One patient's curve and its band, over the prescription."""

    predictor: Predictor
    expected: Floats
    low: Floats
    high: Floats


def forecast(parameters: Parameters, rings: tuple[float, ...], geometry: Geometry | None) -> Forecast:
    predictor = (parameters.from_contours if geometry else None) or parameters.from_rings
    expected = predictor.predict(Patients.of([rings], [geometry]))[0]
    return Forecast(predictor, expected, *predictor.band.edges(expected))


def check_outputs(parameters: Parameters, inputs: Mapping[str, Any]) -> dict[str, float]:
    """What a model file's check cases go through."""
    geometry = Geometry.model_validate(inputs["geometry"]) if inputs.get("geometry") else None
    found = forecast(parameters, tuple(inputs["ring_fractions"]), geometry)
    return {
        f"{metric}{edge}": float(curve[column] * inputs["prescription_gy"])
        for edge, curve in (("", found.expected), (" low", found.low), (" high", found.high))
        for metric, column in zip(METRICS, METRIC_COLUMNS, strict=True)
    }
