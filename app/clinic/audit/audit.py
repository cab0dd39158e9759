"""The append-only log of who did what."""

from typing import Any

from sqlalchemy import Connection, insert
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit.orm import AuditEntry
from app.clinic.storage.database import connection_of

_INSERT = insert(AuditEntry)


def log(session: Session | Connection, actor: Actor, action: str, subject: str = "", **details: Any) -> None:
    """In the transaction that it describes. `action` is "noun.verb"; nothing here may name a patient."""
    row = {"user_name": actor.name, "action": action, "subject": subject, "details": details}
    connection_of(session).execute(_INSERT, row)
