"""The seed tool's API."""

from typing import Annotated

from fastapi import Query

from app.toolkit.contract.frozen import Frozen
from app.tools.seeds.display.abacus import OrderLine, order_lines
from app.tools.seeds.tool import ORDER
from app.tools.seeds.web.pages import AbacusChoice, abacus_setting
from app.ui.access import TheClinic
from app.ui.analysis.api import add_analysis_api
from app.ui.routing import Router

router = Router(tags=["Seeds"])
add_analysis_api(router, ORDER, "/seeds/orders")


class ActiveAbacus(Frozen):
    model_id: str
    origin: str
    prescription_gy: float | None
    accepted_risk_pct: float
    lines: list[OrderLine]


@router.get("/seeds/abacus")
def read_the_abacus(choice: Annotated[AbacusChoice, Query()], clinic: TheClinic) -> ActiveAbacus:
    """One prescription's orders at each whole volume, at the clinic's accepted risk."""
    setting = abacus_setting(clinic, choice)
    assert setting.model is not None
    model, risk_pct = setting.model.file, setting.context.policy.accepted_risk_pct
    return ActiveAbacus(
        model_id=setting.model.version.id,
        origin=model.origin,
        prescription_gy=model.parameters.prescription_gy,
        accepted_risk_pct=risk_pct,
        lines=order_lines(model.parameters, risk_pct, step_cc=1),
    )
