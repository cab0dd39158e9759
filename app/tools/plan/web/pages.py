"""The Plan tool's pages."""

from collections.abc import Mapping
from typing import Any

from app.clinic.records.answering import Setting
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.dose_prediction.planning import drawn_matcher, organs_at_risk
from app.toolkit.protocols.choosing import library
from app.tools.plan.method.reading import NO_PROTOCOL
from app.tools.plan.tool import CHECK, PREDICTION
from app.tools.plan.web import confirming
from app.ui.analysis.pages import AnalysisPage
from app.ui.cases import case_mapping
from app.ui.forms.form import Form
from app.ui.routing import Router


class PlanPage(AnalysisPage):
    """An analysis page whose structures come from the chosen protocol."""

    def confirm_step(self, setting: Setting, form: Form[Any], with_picture: bool) -> dict[str, Any]:
        step = confirming.propose(setting, form)
        return {"mapping": step.mapping, "step": step, "picture": step.picture() if with_picture else []}

    def _carried(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A protocol's name is no patient's, so it may be in a link."""
        return super()._carried(given) | ({"protocol": given["protocol"]} if given.get("protocol") else {})


class PredictionPage(AnalysisPage):
    """An analysis page that proposes the targets and every organ at risk."""

    def confirm_step(self, setting: Setting, form: Form[Any], with_picture: bool) -> dict[str, Any]:
        mapping, context = case_mapping.propose(setting, form), setting.context
        scan = mapping.structure_set
        matcher = drawn_matcher(scan, context.aliases)
        organs = {each.name: standard for each, standard in organs_at_risk(scan, context.aliases)}
        choices = {
            "ptvs": matcher.find("PTV"),
            "structures": {name: name for name in (*organs, *matcher.names)},
            "protocols": {each.name: each.name for each in library(context.protocols)}
            | {NO_PROTOCOL: "None"},
            "has_liver": any(standard.startswith("Liver") for standard in organs.values()),
        }
        parts = [
            (StructureNeed("target", "Target", None), matcher.find("PTV"), "Not found"),
            (StructureNeed("organ", "Organ at risk", None), list(organs), "None is recognised"),
        ]
        picture = case_mapping.picture_of(mapping.case, scan, parts) if with_picture else []
        return {"mapping": mapping, "choices": choices, "picture": picture}


router = Router()
PlanPage(CHECK, "plan/check.html").add_to(router)
PredictionPage(PREDICTION, "plan/predict.html").add_to(router)
