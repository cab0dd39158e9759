"""Checking passwords, at a limited rate."""

import threading
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.clinic.accounts import accounts, credentials
from app.clinic.accounts.orm import Credential, SignInAttempt, User
from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.storage.database import lock
from app.clinic.storage.schema import now
from app.errors import InputError, RateLimitError
from app.toolkit.contract.inputs import Inputs, Secret, entry

WINDOW = timedelta(minutes=15)
# Failures allowed in the window. The tightest is for one name from one address, so that guessing at a
# colleague's password elsewhere doesn't soon lock them out.
PER_NAME_AND_ADDRESS = 5
PER_NAME = 25
PER_ADDRESS = 50

_HASHING = threading.Semaphore(2)  # Argon2 takes 64 MB a hash


class SignIn(Inputs):
    name: str = entry("User name", max_length=200)
    password: Secret = entry("Password", max_length=256)


def sign_in(clinic: Clinic, given: SignIn, address: str) -> str:
    """The secret for the browser's cookie."""
    name = given.name.lower()
    if not _password_is_right(clinic, name, given.password, address):
        raise InputError("The user name or password is wrong.", "Try again, or ask an admin.", field="name")
    with clinic.transaction() as session:
        return start(clinic, session, name)


def start(clinic: Clinic, session: Session, name: str) -> str:
    expired = Credential.created_at < now() - timedelta(hours=clinic.settings.sign_in_hours)
    session.execute(delete(Credential).where(Credential.kind == "sign-in", expired))
    audit.log(session, Actor(name, ()), "user.sign_in", name)
    return credentials.issue(session, "sign-in", name)[1]


def sign_out(clinic: Clinic, actor: Actor, secret: str) -> None:
    with clinic.transaction() as session:
        session.execute(delete(Credential).where(Credential.secret_hash == credentials.digest(secret)))
        audit.log(session, actor, "user.sign_out", actor.name)


def change_password(clinic: Clinic, actor: Actor, change: accounts.PasswordChange, address: str) -> str:
    """Ends every sign-in of this user, and returns the secret of a new one."""
    if not _password_is_right(clinic, actor.name, change.current, address):
        raise InputError("The current password is wrong.", "Enter it again.", field="current")
    password_hash = accounts.passwords().hash(change.password)
    with clinic.transaction() as session:
        accounts.get(session, actor.name).password_hash = password_hash
        session.execute(
            delete(Credential).where(Credential.user_name == actor.name, Credential.kind == "sign-in")
        )
        audit.log(session, actor, "user.change_password", actor.name)
        return credentials.issue(session, "sign-in", actor.name)[1]


def _password_is_right(clinic: Clinic, name: str, password: str, address: str) -> bool:
    name_hash = credentials.digest(name)  # people type passwords into the name box too
    # The attempt counts before it is checked, or many at once would all be let through.
    with clinic.transaction() as session:
        _count_attempt(session, name_hash, address)
        user = session.get(User, name)
    stored = user.password_hash if user and user.active else None
    with _HASHING:
        if stored:
            right = accounts.passwords().verify(password, stored)
        else:
            accounts.passwords().hash(password)  # an unknown name takes as long as a known one
            right = False
    with clinic.transaction() as session:
        if right:
            mine = (SignInAttempt.name_hash == name_hash) & (SignInAttempt.address == address)
            session.execute(delete(SignInAttempt).where(mine))
        else:
            who = user.name if user else "(unknown)"
            audit.log(session, Actor(who, ()), "user.wrong_password", who, address=address)
    return right


def _count_attempt(session: Session, name_hash: str, address: str) -> None:
    lock(session, "sign-in")
    session.execute(delete(SignInAttempt).where(SignInAttempt.at < now() - WINDOW))
    same_name, same_address = SignInAttempt.name_hash == name_hash, SignInAttempt.address == address
    recent = session.execute(select(same_name, same_address).where(same_name | same_address)).all()
    if (
        sum(by_name and by_address for by_name, by_address in recent) >= PER_NAME_AND_ADDRESS
        or sum(by_name for by_name, _ in recent) >= PER_NAME
        or sum(by_address for _, by_address in recent) >= PER_ADDRESS
    ):
        minutes = WINDOW // timedelta(minutes=1)
        raise RateLimitError("There have been too many wrong passwords.", f"Try again in {minutes} minutes.")
    session.add(SignInAttempt(name_hash=name_hash, address=address))
