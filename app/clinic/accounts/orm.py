"""The tables of users and what they sign in with."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.storage.schema import Base, new_id, now


class User(Base):
    """A person. One is disabled and never deleted, so a name in a record always means the same person."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str | None]
    roles: Mapped[list[str]]
    active: Mapped[bool] = mapped_column(default=True)
    created_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def version(self) -> str:
        """What an admin's page shows of the user, by which a stale page is recognised."""
        return " ".join(["active" if self.active else "disabled", *self.roles])


class Credential(Base):
    """A sign-in, an API token or the first admin's link. Only a hash of the secret is kept."""

    __tablename__ = "credentials"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    secret_hash: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    user_name: Mapped[str | None] = mapped_column(ForeignKey("users.name"), index=True)
    label: Mapped[str] = mapped_column(default="")
    created_at: Mapped[datetime] = mapped_column(default=now)
    used_at: Mapped[datetime] = mapped_column(default=now)
    expires_at: Mapped[datetime | None]  # of a token

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()


class SignInAttempt(Base):
    """A recent password that was wrong, or is being checked."""

    __tablename__ = "sign_in_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name_hash: Mapped[str]
    address: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)
