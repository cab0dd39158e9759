"""Searching the audit log: by user, action, subject and date, and by patient through the patient index."""

from datetime import date, datetime, time
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.clinic.audit.orm import AuditEntry
from app.clinic.patients import index
from app.toolkit.contract.inputs import Inputs, entry

_DAYS: dict[str, Any] = {"ge": date(2000, 1, 1), "le": date(2999, 1, 1)}


class Filter(Inputs):
    """What may be asked in a URL."""

    user: str = entry("User", "", max_length=64)
    action: str = entry("Action starts with", "", max_length=64)
    subject: str = entry("Record or case ID", "", max_length=64)
    since: date | None = entry("From", None, **_DAYS)
    until: date | None = entry("To", None, **_DAYS)
    page: int = entry("Page", 1, ge=1, le=1_000_000)


class PatientFilter(Filter):
    """What is posted, to keep the patient out of the URL."""

    patient_id: str = entry("Patient ID", "", max_length=200)


def matching(session: Session, wanted: Filter) -> Select[AuditEntry]:
    """The query for the entries that a filter asks for, in no order."""
    entries = select(AuditEntry)
    if isinstance(wanted, PatientFilter) and wanted.patient_id:
        entries = entries.where(AuditEntry.subject.in_(_subjects_of(session, wanted.patient_id)))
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


def _subjects_of(session: Session, patient_id: str) -> set[str]:
    """The IDs of a patient's records, cases, studies and cohorts, and of the cases behind those records."""
    rows = index.rows_of(session, patient_id).values()
    return {subject for some in rows for row in some for subject in row.audit_subjects()}
