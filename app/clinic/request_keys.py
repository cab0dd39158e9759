"""Making a thing once, however often its request is sent: a retry, a reload or a double click."""

from typing import Any, TypeVar

from sqlalchemy.orm import Mapped, Session, mapped_column

from app.clinic.accounts.roles import Actor
from app.clinic.storage.database import lock
from app.clinic.storage.schema import Base, digest

Made = TypeVar("Made", bound=Any)


class RequestKey(Base):
    """A request that was carried out, and the ID of what it made."""

    __tablename__ = "request_keys"

    key: Mapped[str] = mapped_column(primary_key=True)
    made_id: Mapped[str]


def request_key(actor: Actor, given: str | None, *content: object) -> str | None:
    """A hash of who asked, the key that they gave (if any) and what they asked for."""
    return digest(repr((actor.name, given, *content))) if given else None


def made_before(session: Session, key: str | None, kind: type[Made]) -> Made | None:
    """What the request made the first time, if it still exists. The key is held until the commit."""
    if key is None:
        return None
    lock(session, key)
    earlier = session.get(RequestKey, key)
    return session.get(kind, earlier.made_id) if earlier else None


def remember(session: Session, key: str | None, made: Made) -> Made:
    if key is not None:
        session.merge(RequestKey(key=key, made_id=made.id))
    return made
