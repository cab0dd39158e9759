"""An admin erases a patient: first what is held, then the confirmation."""

from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from app.clinic.clinic import Clinic
from app.clinic.patients import erasure
from app.clinic.patients.erasure import Erasure, Whom
from app.clinic.patients.holdings import Holdings, holdings, lasting_mentions, loose_files
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router

pages = Router(prefix="/admin/erasure")
api = Router(prefix="/erasure", tags=["Audit and erasure"])


@dataclass(frozen=True)
class _Preview:
    held: Holdings
    counts: dict[str, int]
    staying: list[tuple[str, str]]  # what erasure won't reach, and the address of its page


def _preview(clinic: Clinic, whom: Whom) -> _Preview:
    with clinic.reading() as session:
        held = holdings(session, whom.patient_id)
        staying = list(dict.fromkeys(lasting_mentions(session, held)))
    files = {kind: len(paths) for kind, paths in loose_files(clinic, held).items()}
    return _Preview(held, held.counts | files, staying)


@pages.get("")
def erasure_page(request: Request, _: Admin) -> Response:
    return render(request, "admin/erasure.html", form=Form(Erasure), preview=None)


@pages.post("")
def erasure_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form, preview = Form(Erasure, posted), None
    with form.catching():
        preview = _preview(clinic, Form(Whom, posted).parse())
        if posted.get("action") == "erase":
            erased = erasure.erase(clinic, actor, form.parse())
            pending = "" if erased.finished else " A backup is running: the last traces go when it ends."
            note = f"The patient is erased.{pending} Your own backups from before now still hold their data."
            return redirect("/admin/erasure", note)
    return render(request, "admin/erasure.html", form.status, form=form, preview=preview)


@api.post("/preview")
def see_what_is_stored_of_a_patient(whom: Whom, clinic: TheClinic, _: Admin) -> dict[str, Any]:
    """The counts that an erasure would give, the studies that would go whole, and what would stay."""
    preview = _preview(clinic, whom)
    return preview.counts | {
        "identities": [vars(patient) for patient in preview.held.identities],
        "study_records": [{"id": study.id, "name": study.study} for study in preview.held.studies],
        "staying": [{"what": what, "page": page or None} for what, page in preview.staying],
    }


@api.post("")
def erase_a_patient(asked: Erasure, clinic: TheClinic, actor: Admin) -> dict[str, int]:
    """Their cases, files, records, reports and cohort rows, and the studies that hold them."""
    erased = erasure.erase(clinic, actor, asked)
    return erased.counts if erased.finished else erased.counts | {"waiting_for_backup": True}
