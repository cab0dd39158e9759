"""The liver tool's pages."""

from typing import Any

from fastapi import APIRouter

from app.clinic.records.answering import Setting
from app.tools.liver.method.planned import exported_curves
from app.tools.liver.method.prediction import wanted_structures
from app.tools.liver.method.structures import organ_of
from app.tools.liver.tool import CHECK, PREDICTION
from app.ui.analysis.pages import AnalysisPage


def _extras(setting: Setting) -> dict[str, Any]:
    case = setting.context.case
    return {
        "is_liver": organ_of(wanted_structures(setting.context).organ) == "Liver",
        "states_prescription": bool(case and any(plan.prescription_gy for plan in case.plans)),
    }


def _check_extras(setting: Setting) -> dict[str, Any]:
    case = setting.context.case
    curves = exported_curves(case) if case else []
    exported = {
        "curves": {curve.structure: curve.structure for _, _, curve in curves},
        "plans": {label: label for label, _, _ in curves},
        "has_dose": bool(case and case.doses),
    }
    return _extras(setting) | {"exported": exported}


router = APIRouter()
AnalysisPage(PREDICTION, "liver/predict.html", extras=_extras).add_to(router)
AnalysisPage(CHECK, "liver/check.html", extras=_check_extras).add_to(router)
