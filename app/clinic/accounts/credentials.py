"""Sign-ins, API tokens and the first admin's link. All are in the database, so all can be revoked."""

import hashlib
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.clinic.accounts import accounts
from app.clinic.accounts.orm import Credential, User
from app.clinic.accounts.roles import SYSTEM, Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.storage.database import lock
from app.clinic.storage.schema import now
from app.errors import ConflictError, ForbiddenError, NotFoundError
from app.toolkit.contract.inputs import Inputs, entry

Kind = Literal["sign-in", "token", "setup"]

# Noting every use would make each request a write.
_NOTE_USE_EVERY = timedelta(seconds=30)
_HOLDER = (
    select(User.name, User.roles, Credential.id, Credential.created_at, Credential.used_at)
    .join(Credential, Credential.user_name == User.name)
    .where(Credential.secret_hash == bindparam("hash"), Credential.kind == bindparam("kind"), User.active)
)


class NewToken(Inputs):
    label: str = entry("What it is for", hint="Such as the script that will use it.", max_length=100)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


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


def identify(clinic: Clinic, kind: Kind, secret: str) -> Holder | None:
    """Whose secret this is. It only reads."""
    with clinic.engine.connect() as connection:
        found = connection.execute(_HOLDER, {"hash": digest(secret), "kind": kind}).first()
    if found is None:
        return None
    time, settings = now(), clinic.settings
    if kind == "sign-in" and (
        time - found.used_at > timedelta(minutes=settings.idle_minutes)
        or time - found.created_at > timedelta(hours=settings.sign_in_hours)
    ):
        return None
    return Holder(Actor(found.name, tuple(found.roles)), found.id, time - found.used_at > _NOTE_USE_EVERY)


def note_use(clinic: Clinic, holder: Holder) -> None:
    # With a full disk, records can still be read.
    with suppress(OperationalError), clinic.transaction() as session:
        session.execute(update(Credential).where(Credential.id == holder.credential_id).values(used_at=now()))


def tokens(session: Session, user_name: str) -> Sequence[Credential]:
    mine = select(Credential).where(Credential.user_name == user_name, Credential.kind == "token")
    return session.scalars(mine.order_by(Credential.created_at)).all()


def create_token(clinic: Clinic, actor: Actor, user_name: str, label: str) -> tuple[Credential, str]:
    with clinic.transaction() as session:
        user = accounts.get(session, user_name)
        if not user.active:
            raise ConflictError("That user is disabled.", "Enable the user first.")
        token, secret = issue(session, "token", user.name, label)
        audit.log(session, actor, "token.create", token.id, user=user.name)
        return token, secret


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
    """Returns the new admin's sign-in secret."""
    with clinic.transaction() as session:
        lock(session, "users")
        check_setup(session, secret)
        user = accounts.add(session, SYSTEM, new.name, accounts.passwords().hash(new.password), ["admin"])
        session.execute(delete(Credential).where(Credential.kind == "setup"))
        return issue(session, "sign-in", user.name)[1]
