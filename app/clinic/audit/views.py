"""Logging who has looked at a record, a case or a cohort, or downloaded from one."""

import logging
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import exists, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.audit.orm import AuditEntry
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.cohorts.orm import Cohort
from app.clinic.records.orm import Record
from app.clinic.storage.schema import now

# A page asks again at each move of a slider, so one person's views within this time are one entry.
ONE_VIEW = timedelta(minutes=5)
_VIEWED = {"record": Record.id, "case": StoredCase.id, "cohort": Cohort.id}

_log = logging.getLogger("foredose")


def log_views(clinic: Clinic, actor: Actor, ids: Collection[str], file: str | None = None) -> None:
    """Log a view of each record, case and cohort among `ids` or, with `file`, a download from it."""
    with clinic.reading() as session:
        due = [
            (f"{noun}.download" if file else f"{noun}.view", subject)
            for noun, column in _VIEWED.items()
            for subject in session.scalars(select(column).where(column.in_(ids))).all()
            if file or not _just_viewed(session, actor, f"{noun}.view", subject)
        ]
    if not due:
        return
    try:
        with clinic.transaction() as session:
            for action, subject in due:
                audit.log(session, actor, action, subject, **({"file": file} if file else {}))
    except OperationalError:
        # With a full disk, records can still be read.
        _log.warning("The audit log could not take %s's %s.", actor.name, due)


def _just_viewed(session: Session, actor: Actor, action: str, subject: str) -> bool:
    same = AuditEntry.subject == subject, AuditEntry.action == action, AuditEntry.user_name == actor.name
    return bool(session.scalar(select(exists().where(*same, AuditEntry.at.between(now() - ONE_VIEW, now())))))
