"""Sign-ins, API tokens and the first admin's link. All are in the database, so all can be revoked."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.clinic.accounts import accounts
from app.clinic.accounts.orm import CLOCK_SKEW, Credential, Identity, User
from app.clinic.accounts.roles import SYSTEM, Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.request_keys import made_before, remember
from app.clinic.storage.database import lock
from app.clinic.storage.schema import digest, now
from app.errors import ConflictError, ForbiddenError, NotFoundError
from app.toolkit.contract.inputs import Inputs, entry

Kind = Literal["sign-in", "token", "setup"]

# Noting every use would make each request a write.
_NOTE_USE_EVERY = timedelta(seconds=30)


class NewToken(Inputs):
    label: str = entry("Token name", hint="Such as the script that will use it.", max_length=100)
    expires_in_days: int | None = entry(
        "Expires after", None, unit="days", hint="Leave it empty for never.", ge=1, le=3650
    )


def issue(session: Session, kind: Kind, user_name: str | None, label: str = "") -> tuple[Credential, str]:
    secret = f"fd_{secrets.token_urlsafe(32)}"
    credential = Credential(secret_hash=digest(secret), kind=kind, user_name=user_name, label=label)
    session.add(credential)
    session.flush()
    return credential, secret


@dataclass(frozen=True)
class Holder:
    actor: Actor
    credential_id: str
    use_is_due: bool  # for `note_use`
    confirmation_is_due: bool  # if so, `actor` is out of date until `hospital.confirm` renews it


def current(clinic: Clinic) -> ColumnElement[bool]:
    """The condition that a sign-in is neither idle nor old.

    One that was last used in the future has ended too: the clock was set back, so its age is unknown.
    """
    time, settings = now(), clinic.settings
    in_use = Credential.used_at.between(time - timedelta(minutes=settings.idle_minutes), time + CLOCK_SKEW)
    return in_use & (Credential.created_at >= time - timedelta(hours=settings.sign_in_hours))


def identify(clinic: Clinic, kind: Kind, secret: str) -> Holder | None:
    """The holder of a secret that is still valid. It writes nothing."""
    unexpired = Credential.expires_at.is_(None) | (Credential.expires_at > now())
    query = (
        select(User.name, User.roles, Credential.id, Credential.used_at, Identity)
        .select_from(User)
        .join(Credential, Credential.user_name == User.name)
        .outerjoin(Identity)
        .where(Credential.secret_hash == digest(secret), Credential.kind == kind, User.active)
        .where(current(clinic) if kind == "sign-in" else unexpired)
    )
    with clinic.reading() as session:
        found = session.execute(query).first()
    if found is None:
        return None
    return Holder(
        Actor(found.name, tuple(found.roles)),
        found.id,
        use_is_due=abs(now() - found.used_at) > _NOTE_USE_EVERY,
        confirmation_is_due=found.Identity is not None and found.Identity.is_due,
    )


def seconds_left(clinic: Clinic, secret: str) -> tuple[float, float]:
    """How long a sign-in lasts if it is left idle, and how long at most."""
    settings = clinic.settings
    with clinic.reading() as session:
        found = session.scalar(select(Credential).where(Credential.secret_hash == digest(secret)))
    if found is None:
        return 0, 0
    idle_end = found.used_at + timedelta(minutes=settings.idle_minutes)
    last_end = found.created_at + timedelta(hours=settings.sign_in_hours)
    return (idle_end - now()).total_seconds(), (last_end - now()).total_seconds()


def note_use(clinic: Clinic, holder: Holder) -> None:
    # With a full disk, records can still be read.
    with suppress(OperationalError), clinic.transaction() as session:
        session.execute(update(Credential).where(Credential.id == holder.credential_id).values(used_at=now()))


def tokens(session: Session, user_name: str) -> Sequence[Credential]:
    mine = select(Credential).where(Credential.user_name == user_name, Credential.kind == "token")
    return session.scalars(mine.order_by(Credential.created_at)).all()


def create_token(
    clinic: Clinic,
    actor: Actor,
    user_name: str,
    label: str,
    expires_in_days: int | None = None,
    key: str | None = None,
) -> tuple[Credential, str]:
    """A new API token and its secret. A request that is sent again under its `key` is refused."""
    with clinic.transaction() as session:
        if made_before(session, key, Credential):
            remedy = "Its secret isn't shown again. If you didn't copy it, revoke it and create another."
            raise ConflictError("This token has already been created.", remedy)
        user = accounts.get(session, user_name)
        if not user.active:
            raise ConflictError("That user is disabled.", "Enable the user first.")
        token, secret = issue(session, "token", user.name, label)
        token.expires_at = now() + timedelta(days=expires_in_days) if expires_in_days else None
        audit.log(session, actor, "token.create", token.id, user=user.name, expires_in_days=expires_in_days)
        return remember(session, key, token), secret


def revoke_token(clinic: Clinic, actor: Actor, token_id: str) -> Credential:
    with clinic.transaction() as session:
        token = session.get(Credential, token_id)
        if token is None or token.kind != "token":
            raise NotFoundError("There is no such token.", "It may have been revoked already.")
        if token.user_name != actor.name:
            actor.require(Permission.ADMINISTER)
        session.delete(token)
        audit.log(session, actor, "token.revoke", token.id, user=token.user_name)
        return token


def setup_secret(clinic: Clinic) -> str | None:
    """A one-time secret that creates the first admin, while there is none."""
    with clinic.transaction() as session:
        return None if accounts.has_admin(session) else issue(session, "setup", None)[1]


def check_setup(session: Session, secret: str) -> None:
    known = select(Credential.id).where(Credential.secret_hash == digest(secret), Credential.kind == "setup")
    if session.scalar(known) is None or accounts.has_admin(session):
        remedy = "Sign in instead. While there is no admin, `foredose serve` prints a new link as it starts."
        raise ForbiddenError("This link has been used, or is not valid.", remedy)


def create_first_admin(clinic: Clinic, secret: str, new: accounts.NewAccount) -> str:
    """Create the first admin, and return their sign-in secret."""
    with clinic.transaction() as session:
        lock(session, "users")
        check_setup(session, secret)
        user = accounts.add(session, SYSTEM, new.name, accounts.PASSWORDS.hash(new.password), ["admin"])
        session.execute(delete(Credential).where(Credential.kind == "setup"))
        return issue(session, "sign-in", user.name)[1]
