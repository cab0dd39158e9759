"""Admins search and export the audit log."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.audit.orm import AuditEntry
from app.clinic.clinic import Clinic
from app.errors import LimitError
from app.toolkit.contract.inputs import Inputs, entry
from app.ui.access import Admin, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import download_csv, render
from app.ui.rendering.paging import Page, page_of

pages = APIRouter(prefix="/admin/audit")
api = APIRouter(prefix="/audit", tags=["Audit and erasure"])

MAX_EXPORTED = 1_000_000
_DAYS: dict[str, Any] = {"ge": date(2000, 1, 1), "le": date(2999, 1, 1)}


class Filter(Inputs):
    user: str = entry("User", "", max_length=64)
    action: str = entry("Action starts with", "", max_length=64)
    subject: str = entry("Record, case or model ID", "", max_length=64)
    since: date | None = entry("From", None, **_DAYS)
    until: date | None = entry("To", None, **_DAYS)
    page: int = entry("Page", 1, ge=1, le=1_000_000)


def _matching(wanted: Filter) -> Select[AuditEntry]:
    entries = select(AuditEntry)
    if wanted.user:
        entries = entries.where(AuditEntry.user_name == wanted.user.lower())
    if wanted.action:
        entries = entries.where(AuditEntry.action.startswith(wanted.action.lower(), autoescape=True))
    if wanted.subject:
        entries = entries.where(AuditEntry.subject == wanted.subject)
    # Days are the server's own, as the times shown are.
    if wanted.since:
        entries = entries.where(AuditEntry.at >= datetime.combine(wanted.since, time.min).astimezone())
    if wanted.until:
        entries = entries.where(AuditEntry.at <= datetime.combine(wanted.until, time.max).astimezone())
    return entries


def _newest(session: Session, wanted: Filter, count: int, offset: int) -> Sequence[AuditEntry]:
    return session.scalars(_matching(wanted).order_by(AuditEntry.id.desc()).limit(count).offset(offset)).all()


def _page(clinic: Clinic, wanted: Filter) -> Page[AuditEntry]:
    with clinic.reading() as session:
        return page_of(partial(_newest, session, wanted), wanted.page, 50)


def _export(clinic: Clinic, actor: Actor, wanted: Filter) -> Response:
    with clinic.reading() as session:
        count = session.scalar(select(func.count()).select_from(_matching(wanted).subquery())) or 0
        if count > MAX_EXPORTED:
            raise LimitError(
                f"{count:,} entries match, and the limit is {MAX_EXPORTED:,}.", "Narrow the dates."
            )
        entries = session.scalars(_matching(wanted).order_by(AuditEntry.id).execution_options(yield_per=2000))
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
def audit_page(request: Request, clinic: TheClinic, _: Admin) -> Response:
    return render(request, "admin/audit.html", form=Form(Filter), page=_page(clinic, Filter()))


@pages.post("")
def audit_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form, page = Form(Filter, posted), None
    form.set("page", request.query_params.get("page"))
    with form.catching():
        if "export" in posted:
            return _export(clinic, actor, form.parse())
        page = _page(clinic, form.parse())
    return render(request, "admin/audit.html", form.status, form=form, page=page)


@api.get("")
def search_the_audit_log(wanted: Annotated[Filter, Query()], clinic: TheClinic, _: Admin) -> dict[str, Any]:
    """Newest first."""
    page = _page(clinic, wanted)
    entries = [
        {
            "number": e.id,
            "at": e.at,
            "user": e.user_name,
            "action": e.action,
            "subject": e.subject,
            "details": e.details,
        }
        for e in page.rows
    ]
    return {"entries": entries, **page.place_json()}


@api.get("/export", response_class=Response)
def export_the_audit_log(wanted: Annotated[Filter, Query()], clinic: TheClinic, actor: Admin) -> Response:
    """As CSV, oldest first."""
    return _export(clinic, actor, wanted)
