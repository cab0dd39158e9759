"""This tool's models as the Plan tool uses them: for the liver, or for any other organ."""

import math

from app.formats.names import standard_name
from app.notices import report
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.organ_model import OrganModel, Scope, other_prescription
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.protocols.matching import Matcher
from app.tools.liver.method.applicability import unusual_anatomy
from app.tools.liver.method.predictor import forecast_patient
from app.tools.liver.method.rings import Anatomy
from app.tools.liver.method.structures import organ_of


class RingModel(OrganModel):
    """A model of one organ, from its rings and its geometry."""

    @property
    def scope(self) -> Scope:
        parameters = self.file.parameters
        organ = parameters.definition.standard(organ_of(parameters.definition.organ))
        target_range_cc = self.file.input_ranges.get("target_cc", (0, math.inf))
        return Scope([organ], parameters.fraction_counts, parameters.prescription_range_gy, target_range_cc)

    def covers(self, case: PlanningCase, matcher: Matcher, protocol: str | None) -> bool:
        """The targets must be of the model's class too, and a liver's lesions must share one dose."""
        definition = self.file.parameters.definition
        trained = {standard_name(name) for name in definition.target} - {None}
        given = {standard_name(each.structure.name) for each in case.targets} - {None}
        has_other_levels = (
            case.high_target and not definition.high_target and organ_of(definition.organ) == "Liver"
        )
        return (
            not (trained and given and trained.isdisjoint(given))
            and not has_other_levels
            and super().covers(case, matcher, protocol)
        )

    def forecast(self, case: PlanningCase, organ: str, standard: str) -> Forecast:
        parameters = self.file.parameters
        high = case.high_target if parameters.definition.high_target else None
        anatomy = Anatomy(case.organs[organ].structure, case.target, high)
        for notice in unusual_anatomy(self.file, anatomy.rings, anatomy.geometry):
            report(notice.model_copy(update={"message": f"{organ}: {notice.message}"}))
        report(*other_prescription(parameters.prescription_range_gy, case.top_gy))
        return forecast_patient(parameters, anatomy.rings, case.regimen, anatomy, case)
