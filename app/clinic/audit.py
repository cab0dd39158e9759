"""The append-only log of who did what."""

from typing import Any

from sqlalchemy import Connection, insert
from sqlalchemy.orm import Session

from app.clinic.account_tables import AuditEntry
from app.clinic.database import connection_of
from app.clinic.roles import Actor

_INSERT = insert(AuditEntry)


def log(session: Session | Connection, actor: Actor, action: str, subject: str = "", **details: Any) -> None:
    """In the transaction that it describes. `action` is "noun.verb"; nothing here may name a patient."""
    row = {"user_name": actor.name, "action": action, "subject": subject, "details": details}
    connection_of(session).execute(_INSERT, row)
