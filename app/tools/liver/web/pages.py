"""The liver tool's pages."""

from typing import Any

from app.clinic.records.answering import Setting
from app.tools.liver.method.prediction import wanted_structures
from app.tools.liver.method.structures import organ_of
from app.tools.liver.tool import CHECK, PREDICTION
from app.ui.analysis.pages import AnalysisPage
from app.ui.routing import Router


def _extras(setting: Setting) -> dict[str, Any]:
    case = setting.context.case
    return {
        "is_liver": organ_of(wanted_structures(setting.context).organ) == "Liver",
        "states_prescription": bool(case and any(plan.prescription_gy for plan in case.plans)),
    }


def _check_extras(setting: Setting) -> dict[str, Any]:
    case = setting.context.case
    curves = [curve.structure for export in case.dvh_exports for curve in export.curves] if case else []
    effective = bool(case and any(dose.effective for dose in case.doses))
    return _extras(setting) | {"curves": {name: name for name in curves}, "has_effective_dose": effective}


router = Router()
AnalysisPage(PREDICTION, "liver/predict.html", extras=_extras).add_to(router)
AnalysisPage(CHECK, "liver/check.html", extras=_check_extras).add_to(router)
