"""The installation's status and first steps, which an admin's home page shows."""

from dataclasses import asdict
from typing import Any

from fastapi import Response

from app.clinic.operations import first_steps
from app.clinic.operations.status import status_of
from app.ui.access import Admin, TheClinic
from app.ui.rendering.pages import redirect
from app.ui.routing import Router

pages = Router(prefix="/admin/installation")
api = Router(prefix="/installation", tags=["Installation"])


@pages.post("/steps/{step}/waiver")
def waiver_form(step: str, clinic: TheClinic, actor: Admin) -> Response:
    first_steps.waive(clinic, actor, step)
    return redirect("/")


@api.get("")
def read_the_status(clinic: TheClinic, _: Admin) -> dict[str, Any]:
    """`failed_jobs` counts the last 7 days. Each of `steps` is done, waived or to_do."""
    return asdict(status_of(clinic)) | {"steps": first_steps.states(clinic)}


@api.post("/steps/{step}/waiver")
def waive_a_step(step: str, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    """Record that `colleagues`, `regimens` or `protocols` isn't needed here."""
    first_steps.waive(clinic, actor, step)
    return {"steps": first_steps.states(clinic)}
