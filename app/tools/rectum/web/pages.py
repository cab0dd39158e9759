"""The rectum tool's page."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter

from app.clinic.records.answering import Setting
from app.toolkit.contract.mapping import choice_of
from app.tools.rectum.method.planning_scan import is_export, label_of
from app.tools.rectum.tool import ESTIMATE
from app.ui.analysis.pages import AnalysisPage


def _scans(setting: Setting) -> Mapping[str, Any]:
    case = setting.context.case
    if case is None:
        return {"scans": {}}
    scans = [each for each in case.structure_sets if not is_export(each)]
    return {"scans": {choice_of(case, each): f"{label_of(case, each)} {each.date}" for each in scans}}


router = APIRouter()
AnalysisPage(ESTIMATE, "rectum/estimate.html", extras=_scans).add_to(router)
