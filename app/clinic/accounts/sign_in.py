"""Signing in and out, and changing one's own password."""

import threading

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.clinic.accounts import accounts, credentials, lockout
from app.clinic.accounts.orm import Credential, User
from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.errors import InputError
from app.toolkit.contract.inputs import Inputs, Secret, entry

_HASHING = threading.Semaphore(2)  # Argon2 takes 64 MB a hash


class SignIn(Inputs):
    name: str = entry("User name", max_length=200)
    password: Secret = entry("Password", max_length=256)


def sign_in(clinic: Clinic, given: SignIn, address: str) -> str:
    """Check a password, and return the secret for the browser's cookie."""
    name = given.name.lower()
    if not _password_is_right(clinic, name, given.password, address):
        raise InputError("The user name or password is wrong.", "Try again, or ask an admin.", field="name")
    with clinic.transaction() as session:
        return start(clinic, session, name)


def start(clinic: Clinic, session: Session, name: str) -> str:
    """Sign a user in, and return the secret for the browser's cookie."""
    session.execute(delete(Credential).where(Credential.kind == "sign-in", ~credentials.current(clinic)))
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
    password_hash = accounts.PASSWORDS.hash(change.password)
    with clinic.transaction() as session:
        accounts.get(session, actor.name).password_hash = password_hash
        session.execute(
            delete(Credential).where(Credential.user_name == actor.name, Credential.kind == "sign-in")
        )
        audit.log(session, actor, "user.change_password", actor.name)
        return credentials.issue(session, "sign-in", actor.name)[1]


def _password_is_right(clinic: Clinic, name: str, password: str, address: str) -> bool:
    with clinic.transaction() as session:
        lockout.count_attempt(session, name, address)
        user = session.get(User, name)
    stored = user.password_hash if user and user.active else None
    with _HASHING:
        if stored:
            right = accounts.PASSWORDS.verify(password, stored)
        else:
            accounts.PASSWORDS.hash(password)  # an unknown name takes as long as a known one
            right = False
    with clinic.transaction() as session:
        if right:
            lockout.lift(session, name, address)
        elif user or not lockout.is_suspect(session, address):  # or made-up names could fill the log
            who = user.name if user else "(unknown)"
            audit.log(session, Actor(who, ()), "user.wrong_password", who, address=address)
    return right
