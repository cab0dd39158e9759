"""Admins search and export the audit log."""

import json
from typing import Annotated, Any

from fastapi import Query, Request, Response
from sqlalchemy import func, select

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.audit.orm import AuditEntry
from app.clinic.audit.search import Filter, PatientFilter, matching
from app.clinic.clinic import Clinic
from app.errors import LimitError
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import download_csv, render
from app.ui.rendering.paging import Page, page_of
from app.ui.routing import Router
from app.web.admin.audit_wording import ACTIONS, Worded, worded

pages = Router(prefix="/admin/audit")
api = Router(prefix="/audit", tags=["Audit and erasure"])

MAX_EXPORTED = 1_000_000
_PAGE_SIZE = 50
_CHOICES = {"": "Any"} | dict(sorted(ACTIONS.items(), key=lambda each: each[1]))


def _page(clinic: Clinic, wanted: Filter) -> Page[Worded]:
    def newest(count: int, offset: int) -> list[Worded]:
        with clinic.reading() as session:
            query = matching(session, wanted).order_by(AuditEntry.id.desc())
            return [worded(clinic, entry) for entry in session.scalars(query.limit(count).offset(offset))]

    return page_of(newest, wanted.page, _PAGE_SIZE)


def _export(clinic: Clinic, actor: Actor, wanted: Filter) -> Response:
    with clinic.reading() as session:
        query = matching(session, wanted)
        count = session.scalar(select(func.count()).select_from(query.subquery())) or 0
        if count > MAX_EXPORTED:
            raise LimitError(
                f"{count:,} entries match, and the limit is {MAX_EXPORTED:,}.", "Narrow the dates."
            )
        entries = session.scalars(query.order_by(AuditEntry.id).execution_options(yield_per=2000))
        rows = (
            (e.id, e.at.isoformat(), e.user_name, e.action, e.subject, json.dumps(e.details)) for e in entries
        )
        response = download_csv(
            ("number", "time", "user", "action", "subject", "details"), rows, "audit-log.csv"
        )
    with clinic.transaction() as session:
        audit.log(session, actor, "audit.export", entries=count)
    return response


@pages.get("")
def audit_page(
    request: Request, clinic: TheClinic, _: Admin, subject: Annotated[str, Query(max_length=64)] = ""
) -> Response:
    """A record and a case link here with their ID as `subject`."""
    form = Form(PatientFilter, {"subject": subject})
    return render(request, "admin/audit.html", form=form, actions=_CHOICES, page=_page(clinic, form.parse()))


@pages.post("")
def audit_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form, page = Form(PatientFilter, posted), None
    form.set("page", request.query_params.get("page"))
    with form.catching():
        if "export" in posted:
            return _export(clinic, actor, form.parse())
        page = _page(clinic, form.parse())
    return render(request, "admin/audit.html", form.status, form=form, actions=_CHOICES, page=page)


def _page_json(clinic: Clinic, wanted: Filter) -> dict[str, Any]:
    page = _page(clinic, wanted)
    entries = [
        {
            "number": row.entry.id,
            "at": row.entry.at,
            "user": row.entry.user_name,
            "action": row.entry.action,
            "description": row.action,
            "subject": row.entry.subject,
            "details": row.entry.details,
        }
        for row in page.rows
    ]
    return {"entries": entries, **page.place_json()}


@api.get("")
def search_the_audit_log(wanted: Annotated[Filter, Query()], clinic: TheClinic, _: Admin) -> dict[str, Any]:
    """Newest first."""
    return _page_json(clinic, wanted)


@api.post("/search")
def search_the_audit_log_by_patient(wanted: PatientFilter, clinic: TheClinic, _: Admin) -> dict[str, Any]:
    """Who has seen or changed a patient's records, cases, studies and cohorts, newest first."""
    return _page_json(clinic, wanted)


@api.get("/export", response_class=Response)
def export_the_audit_log(wanted: Annotated[Filter, Query()], clinic: TheClinic, actor: Admin) -> Response:
    """As CSV, oldest first."""
    return _export(clinic, actor, wanted)


@api.post("/export", response_class=Response)
def export_the_audit_log_by_patient(wanted: PatientFilter, clinic: TheClinic, actor: Admin) -> Response:
    """As CSV, oldest first."""
    return _export(clinic, actor, wanted)
