"""The tables of users and what they sign in with."""

from datetime import datetime, timedelta

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.clinic.storage.schema import Base, new_id, now

# Servers' clocks may differ by this. A time further ahead was written before the clock was set back.
CLOCK_SKEW = timedelta(minutes=1)
_ASK_AGAIN_AFTER = timedelta(seconds=30)


class Identity(Base):
    """Who a user is to the hospital's sign-on, and when it last confirmed their groups."""

    __tablename__ = "identities"
    __table_args__ = (UniqueConstraint("issuer", "subject"),)

    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"), primary_key=True)
    link: Mapped[str]
    issuer: Mapped[str]
    subject: Mapped[str]
    asked_at: Mapped[datetime]
    confirmed_at: Mapped[datetime | None]  # None once it has stopped vouching for them
    valid_minutes: Mapped[int]

    def _confirmed_within(self, minutes: float) -> bool:
        if self.confirmed_at is None:
            return False
        return -CLOCK_SKEW <= now() - self.confirmed_at < timedelta(minutes=minutes)

    @property
    def holds(self) -> bool:
        """Whether the last confirmation may still be relied on."""
        return self._confirmed_within(self.valid_minutes)

    @property
    def is_due(self) -> bool:
        """Whether to ask again. That starts after a third of the time, so a short outage goes unnoticed."""
        if self._confirmed_within(self.valid_minutes / 3):
            return False
        return not self.holds or abs(now() - self.asked_at) > _ASK_AGAIN_AFTER


class User(Base):
    """A person. One is disabled and never deleted, so a name in a record always means the same person."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str | None]
    roles: Mapped[list[str]]
    active: Mapped[bool] = mapped_column(default=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    identity: Mapped[Identity | None] = relationship(lazy="joined")  # None for a local account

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
    name_hash: Mapped[str]  # not the name, since people type passwords into its box too
    address: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)
