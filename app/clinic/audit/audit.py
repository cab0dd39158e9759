"""The append-only log of who did what."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit.orm import AuditEntry

_INSERT = insert(AuditEntry)


def log(session: Session, actor: Actor, action: str, subject: str = "", **details: Any) -> None:
    """Add an entry, in the transaction that it describes. `action` is "noun.verb"; name no patient."""
    row = {"user_name": actor.name, "action": action, "subject": subject, "details": details}
    session.connection().execute(_INSERT, row)


def entries(session: Session, subjects: Collection[str], actions: Collection[str]) -> Sequence[AuditEntry]:
    """The entries of these actions on these subjects, in the order in which they were made."""
    query = select(AuditEntry).where(AuditEntry.subject.in_(subjects), AuditEntry.action.in_(actions))
    return session.scalars(query.order_by(AuditEntry.id)).all()
