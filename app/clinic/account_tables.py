"""Users, what they sign in with, and what they have done."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.schema import Base, new_id, now


class User(Base):
    """A user is disabled and never deleted, so a name in a record always means one person."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str | None]
    roles: Mapped[list[str]]
    active: Mapped[bool] = mapped_column(default=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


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


class SignInAttempt(Base):
    __tablename__ = "sign_in_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name_hash: Mapped[str]
    address: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)


class AuditEntry(Base):
    """It names records and cases by their IDs, and never a patient, so erasure leaves the log whole."""

    __tablename__ = "audit_log"
    __table_args__ = (Index(None, "subject", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    user_name: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    details: Mapped[dict[str, Any]]


class PolicyVersion(Base):
    """A clinic's settings for one tool, or for the clinic as a whole. The newest is in force."""

    __tablename__ = "policy_versions"

    scope: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    values: Mapped[dict[str, Any]]
    at: Mapped[datetime] = mapped_column(default=now)
    user_name: Mapped[str]
