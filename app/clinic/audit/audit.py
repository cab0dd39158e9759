"""The append-only log of who did what."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit.orm import AuditEntry


def log(session: Session, actor: Actor, action: str, subject: str = "", **details: Any) -> None:
    """Add an entry, in the transaction that it describes. `action` is "noun.verb"; name no patient."""
    row = {"user_name": actor.name, "action": action, "subject": subject, "details": details}
    session.connection().execute(insert(AuditEntry), row)


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The values that differ, as an entry's `changed` holds them."""
    return {name: {"from": before[name], "to": after[name]} for name in after if after[name] != before[name]}


def entries(session: Session, subjects: Collection[str], actions: Collection[str]) -> Sequence[AuditEntry]:
    """The entries of these actions on these subjects, in the order in which they were made."""
    query = select(AuditEntry).where(AuditEntry.subject.in_(subjects), AuditEntry.action.in_(actions))
    return session.scalars(query.order_by(AuditEntry.id)).all()
