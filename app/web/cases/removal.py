"""Removing a mistaken file or case."""

from typing import Any

from fastapi import Request, Response

from app.clinic.cases import removal
from app.clinic.cases.removal import Removal
from app.errors import InputError
from app.ui.access import Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect
from app.ui.routing import Router
from app.web.cases.cases import case_json, show_case

pages = Router(prefix="/cases/{case_id}")
api = Router(prefix="/cases/{case_id}", tags=["Cases"])


@pages.post("/removal")
def removal_form(case_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    form = Form(Removal, posted)
    with form.catching():
        asked = form.parse()
        if not asked.sha256:
            raise InputError("No file is ticked.", "Tick those to remove.", field="sha256")
        stored = removal.remove(clinic, actor, case_id, asked)
        if stored and stored.files:
            return redirect(f"/cases/{case_id}", "The files are removed.")
        return redirect(f"/cases/{case_id}" if stored else "/cases", "The case is removed.")
    return show_case(request, clinic, case_id, removal_form=form)


@api.post("/removal")
def remove_files_or_a_case(
    case_id: str, asked: Removal, clinic: TheClinic, actor: User
) -> dict[str, Any] | None:
    """Answers with what is left of the case, if anything. A record's files are kept, out of use."""
    stored = removal.remove(clinic, actor, case_id, asked)
    return case_json(stored) if stored else None
