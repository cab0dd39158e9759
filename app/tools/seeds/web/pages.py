"""The seed tool's pages: the order, and the abacus to print."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.clinic.records.answering import Setting, prepare
from app.tools.seeds.display.abacus import abacus_chart, order_table
from app.tools.seeds.tool import ORDER
from app.ui.access import TheClinic
from app.ui.analysis.pages import AnalysisPage
from app.ui.rendering.pages import render

router = APIRouter()


def _in_force(setting: Setting) -> dict[str, Any]:
    assert setting.model is not None
    return {"abacus": setting.model.file.parameters, "policy": setting.context.policy}


AnalysisPage(ORDER, "seeds/order.html", extras=_in_force).add_to(router)


@router.get("/seeds/abacus")
def abacus_page(request: Request, clinic: TheClinic) -> Response:
    setting = prepare(clinic, ORDER)
    values = _in_force(setting)
    abacus, risk_pct = values["abacus"], values["policy"].accepted_risk_pct
    blocks = abacus_chart(abacus, risk_pct), order_table(abacus, risk_pct, step_cc=1)
    return render(request, "seeds/abacus.html", setting=setting, blocks=blocks, **values)
