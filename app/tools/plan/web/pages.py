"""The Plan tool's page."""

from collections.abc import Mapping
from typing import Any

from app.clinic.records.answering import Setting
from app.tools.plan.tool import CHECK
from app.tools.plan.web import confirming
from app.ui.analysis.pages import AnalysisPage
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


router = Router()
PlanPage(CHECK, "plan/check.html").add_to(router)
