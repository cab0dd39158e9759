"""An admin erases a patient: first what is held, then the confirmation."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.clinic.patients import erasure
from app.clinic.patients.erasure import Erasure, Whom
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render

pages = APIRouter(prefix="/admin/erasure")
api = APIRouter(prefix="/erasure", tags=["Audit and erasure"])


@pages.get("")
def erasure_page(request: Request, _: Admin) -> Response:
    return render(request, "admin/erasure.html", form=Form(Erasure), held=None)


@pages.post("")
def erasure_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form, held = Form(Erasure, posted), None
    with form.catching():
        with clinic.reading() as session:
            held = erasure.holdings(session, Form(Whom, posted).parse().patient_id)
        if posted.get("action") == "erase":
            erasure.erase(clinic, actor, form.parse())
            return redirect(
                "/admin/erasure", "The patient is erased. Backups made before now still hold their data."
            )
    return render(request, "admin/erasure.html", form.status, form=form, held=held)


@api.post("/preview")
def see_what_is_stored_of_a_patient(whom: Whom, clinic: TheClinic, _: Admin) -> dict[str, Any]:
    with clinic.reading() as session:
        held = erasure.holdings(session, whom.patient_id)
    return held.counts | {"identities": [vars(patient) for patient in held.identities]}


@api.post("")
def erase_a_patient(asked: Erasure, clinic: TheClinic, actor: Admin) -> dict[str, int]:
    """Their cases, files, records, reports and cohort rows, and the studies that hold their values."""
    return erasure.erase(clinic, actor, asked)
