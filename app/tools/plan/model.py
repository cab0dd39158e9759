"""The Plan tool's kind of model: the reference plan, calibrated for each organ of a protocol."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt

from app.notices import Notice, report
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.presentation import Facts, Section, Text
from app.toolkit.dose_prediction.anatomy import Geometry, OrganAnatomy
from app.toolkit.dose_prediction.display import MODEL_LIMITS, method_words
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.learning.calibration import Calibration
from app.toolkit.dose_prediction.learning.examples import Examples, ReferenceDoses
from app.toolkit.dose_prediction.organ_model import (
    UNTESTED,
    OrganModel,
    Scope,
    fractions_words,
    other_prescription,
    regimen_words,
    volume_margin,
)
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.models.model_file import ModelFile, ModelKind
from app.toolkit.models.ranges import outside_range

Range = tuple[PositiveFloat, PositiveFloat]
_MOST_NAMED = 3


class OrganFit(Frozen):
    plans: PositiveInt
    volume_range_cc: Range
    ceiling: PositiveFloat  # the highest possible dose, over the prescription
    calibration: Calibration

    def forecast(self, geometry: Geometry, reference: ReferenceDoses) -> Forecast:
        return self.calibration.forecast(Examples.gather([geometry], [reference])).capped(self.ceiling)


class Parameters(Frozen):
    protocol: str = Field("", max_length=100)
    fraction_counts: tuple[Annotated[int, Field(ge=1, le=100)], ...] = Field((), max_length=10)
    prescription_range_gy: Range
    target_range_cc: Range
    organs: dict[Annotated[str, Field(min_length=1, max_length=450)], OrganFit] = Field(
        min_length=1, max_length=100
    )

    @property
    def scope(self) -> Scope:
        return Scope(
            tuple(self.organs),
            self.fraction_counts,
            self.prescription_range_gy,
            self.target_range_cc,
            self.protocol,
        )


class ProtocolModel(OrganModel):
    """A model of several organs."""

    @property
    def scope(self) -> Scope:
        return self.file.parameters.scope

    def forecast(self, case: PlanningCase, organ: str, standard: str) -> Forecast:
        parameters: Parameters = self.file.parameters
        fit, anatomy = parameters.organs[standard], anatomy_of(case, organ)
        report(*other_prescription(parameters.prescription_range_gy, case.top_gy))
        for label, volume_cc, range_cc in (
            ("The targets' volume", case.target.volume_cc, parameters.target_range_cc),
            (f"The volume of {organ}", anatomy.organ.volume_cc, fit.volume_range_cc),
        ):
            if reason := outside_range(label, volume_cc, range_cc, "cc", volume_margin(fit.plans)):
                report(Notice(code="anatomy_outside_range", message=f"{reason} {UNTESTED}"))
        return fit.forecast(anatomy.geometry, ReferenceDoses.of(case, anatomy))


def models_of(context: Context) -> list[OrganModel]:
    """This tool's own model for the patient, and then the other tools'."""
    return [*([ProtocolModel(context.model)] if context.model else []), *context.organ_models]


def anatomy_of(case: PlanningCase, organ: str) -> OrganAnatomy:
    return OrganAnatomy(case.organs[organ].structure, case.target, case.high_target)


def slot(parameters: Parameters) -> str:
    """What the model is for. One is active for each protocol, or else set of organs, and fraction numbers."""
    names = sorted(parameters.organs)
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    subject = parameters.protocol or ", ".join(name[:30] for name in names[:_MOST_NAMED]) + more
    fractions = fractions_words(parameters.fraction_counts)
    return subject if fractions in subject else f"{subject}, {fractions}"


def check_outputs(parameters: Parameters, inputs: Mapping[str, Any]) -> dict[str, float]:
    """The doses and band edges, in Gy, for one of a model file's check cases."""
    geometry = Geometry.model_validate(inputs["geometry"])
    reference = ReferenceDoses.model_validate(inputs["reference"])
    forecast = parameters.organs[inputs["organ"]].forecast(geometry, reference)
    return forecast.check_outputs(inputs["prescription_gy"])


def conditions(parameters: Parameters) -> dict[str, str]:
    found = {
        "Protocol": parameters.protocol,
        "Organs": ", ".join(parameters.organs),
        "Regimen": regimen_words(parameters.prescription_range_gy, parameters.fraction_counts),
    }
    return {label: words for label, words in found.items() if words}


def _describe(model: ModelFile[Parameters]) -> Sequence[Section]:
    methods = tuple(
        (name, f"{method_words(fit.calibration.method)}, from {fit.plans} plans")
        for name, fit in model.parameters.organs.items()
    )
    band = (
        "An organ's interval is the reference plan's public one, rescaled toward the held-out errors. "
        "From 19 plans on it is conformal, from those errors alone."
    )
    return [
        Section(title="Method", blocks=(Facts(items=methods), Text(paragraphs=(band,)))),
        Section(title="Limits", blocks=(Text(paragraphs=MODEL_LIMITS),)),
    ]


KIND: ModelKind[Parameters] = ModelKind(
    name="plan",
    parameters=Parameters,
    predict=check_outputs,
    describe=_describe,
    slot=slot,
    for_organs=ProtocolModel,
)
