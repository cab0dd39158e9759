"""The rectum tool's page."""

from collections.abc import Mapping
from typing import Any

from app.clinic.records.answering import Setting
from app.toolkit.contract.mapping import choice_of
from app.tools.rectum.method.planning_scan import drawn_sets, label_of
from app.tools.rectum.tool import ESTIMATE
from app.ui.analysis.pages import AnalysisPage
from app.ui.routing import Router


def _scans(setting: Setting) -> Mapping[str, Any]:
    """The choices of "Scans to leave out", and whether there is a dose of the type EFFECTIVE."""
    case = setting.context.case
    if case is None:
        return {"scans": {}, "has_effective_dose": False}
    scans = {choice_of(case, each): f"{label_of(case, each)} {each.date}" for each in drawn_sets(case)}
    return {"scans": scans, "has_effective_dose": any(dose.effective for dose in case.doses)}


router = Router()
AnalysisPage(ESTIMATE, "rectum/estimate.html", extras=_scans).add_to(router)
