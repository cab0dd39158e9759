"""The seed tool's pages: the order, and the nomogram to print."""

from typing import Any

from fastapi import Request, Response

from app.clinic.clinic import Clinic
from app.clinic.records.answering import Setting, prepare, with_model_for
from app.errors import InputError
from app.toolkit.contract.inputs import Inputs, entry, validate
from app.tools.seeds.display.abacus import abacus_chart, order_table
from app.tools.seeds.schemas import PRESCRIPTION_GY, OrderInputs
from app.tools.seeds.tool import ORDER
from app.ui.access import TheClinic
from app.ui.analysis.pages import AnalysisPage
from app.ui.rendering.pages import render
from app.ui.routing import Router

router = Router()


class AbacusChoice(Inputs):
    prescription_gy: float | None = entry(
        "Prescription", None, unit="Gy", hint="Left empty, it is the clinic's default.", **PRESCRIPTION_GY
    )


def abacus_setting(clinic: Clinic, choice: AbacusChoice) -> Setting:
    """The setting whose model is for the chosen prescription. An extrapolation has no table of risks."""
    setting = with_model_for(prepare(clinic, ORDER), OrderInputs(prescription_gy=choice.prescription_gy))
    assert setting.model is not None
    asked_gy = choice.prescription_gy or setting.context.policy.default_prescription_gy
    if asked_gy and not setting.model.file.parameters.is_for(asked_gy):
        cause = f"No model is active for {asked_gy:g} Gy, so there is no nomogram for it."
        raise InputError(cause, "Train one on 5 or more of your own implants.", field="prescription_gy")
    return setting


def _in_force(setting: Setting) -> dict[str, Any]:
    """The template's values."""
    assert setting.model is not None
    abacus, policy = setting.model.file.parameters, setting.context.policy
    stated_gy = (model.file.parameters.prescription_gy for model in setting.active.values())
    return {
        "abacus": abacus,
        "policy": policy,
        "default_gy": policy.default_prescription_gy or abacus.prescription_gy,
        "prescriptions_gy": [f"{gy:g}" for gy in sorted(filter(None, stated_gy), reverse=True)],
    }


AnalysisPage(ORDER, "seeds/order.html", extras=_in_force).add_to(router)


@router.get("/seeds/abacus")
def abacus_page(request: Request, clinic: TheClinic) -> Response:
    choice = validate(AbacusChoice, {"prescription_gy": request.query_params.get("prescription_gy")})
    setting = abacus_setting(clinic, choice)
    values = _in_force(setting)
    abacus, risk_pct = values["abacus"], values["policy"].accepted_risk_pct
    blocks = abacus_chart(abacus, risk_pct), order_table(abacus, risk_pct, step_cc=1)
    return render(request, "seeds/abacus.html", setting=setting, blocks=blocks, **values)
