"""Signing in and out, and changing one's own password."""

import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.clinic.accounts import accounts, credentials, hospital, lockout
from app.clinic.accounts.orm import Credential, User
from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.links.link import Link, LinkError
from app.clinic.links.sign_on import directory, provider
from app.clinic.storage.schema import digest
from app.errors import ConflictError, InputError
from app.toolkit.contract.inputs import Inputs, Secret, entry

_HASHING = threading.Semaphore(2)  # Argon2 takes 64 MB a hash
T = TypeVar("T")


class SignIn(Inputs):
    name: str = entry("User name", max_length=200)
    password: Secret = entry("Password", max_length=256)


def sign_in(clinic: Clinic, given: SignIn, address: str) -> str:
    """Check a password, here or in the directory, and return the secret for the browser's cookie."""
    typed, link = given.name.lower(), links.only(clinic, directory.DIRECTORY)
    with clinic.reading() as session:
        local = _local_account(session, typed)
    if link and not (local and local.active):
        name = _by_directory(clinic, link, typed, given.password, address)
    else:
        name = typed if _password_is_right(clinic, typed, given.password, address) else None
    if name is None:
        raise InputError("The user name or password is wrong.", "Try again, or ask an admin.", field="name")
    with clinic.transaction() as session:
        return start(clinic, session, name)


def _local_account(session: Session, name: str) -> User | None:
    user = session.get(User, name)
    return user if user and user.identity is None else None


def _by_directory(
    clinic: Clinic, link: Link[directory.DirectorySettings], typed: str, password: str, address: str
) -> str | None:
    """The user name of the directory's person, if the password is theirs.

    Someone who shares a local account's name is counted apart from it, under that name with a suffix.
    """
    suffix = hospital.SUFFIXES[link.id]
    bare = typed.removesuffix(suffix)
    with clinic.reading() as session:
        counted_as = bare + suffix if _local_account(session, bare) else bare
    person = _counted(clinic, counted_as, address, lambda: directory.authenticate(link, bare, password))
    return hospital.admit(clinic, link, person) if person else None


def sign_in_by_provider(clinic: Clinic, attempt: provider.Attempt, answer: Mapping[str, str]) -> str:
    """Check the OpenID provider's answer, and return the secret for the browser's cookie."""
    link = links.use(clinic, provider.PROVIDER)
    name = hospital.admit(clinic, link, provider.authenticate(clinic, link, attempt, answer))
    with clinic.transaction() as session:
        return start(clinic, session, name)


def start(clinic: Clinic, session: Session, name: str) -> str:
    """Sign a user in, and return the secret for the browser's cookie."""
    session.execute(delete(Credential).where(Credential.kind == "sign-in", ~credentials.current(clinic)))
    audit.log(session, Actor(name, ()), "user.sign_in", name)
    return credentials.issue(session, "sign-in", name)[1]


def sign_out(clinic: Clinic, actor: Actor, secret: str) -> None:
    with clinic.transaction() as session:
        session.execute(delete(Credential).where(Credential.secret_hash == digest(secret)))
        audit.log(session, actor, "user.sign_out", actor.name)


def change_password(clinic: Clinic, actor: Actor, change: accounts.PasswordChange, address: str) -> str:
    """Ends every sign-in of this user, and returns the secret of a new one."""
    with clinic.reading() as session:
        if accounts.get(session, actor.name).identity:
            raise ConflictError("Your password belongs to the hospital’s sign-on.", "Change it there.")
    if not _password_is_right(clinic, actor.name, change.current, address):
        raise InputError("The current password is wrong.", "Enter it again.", field="current")
    password_hash = accounts.PASSWORDS.hash(change.password)
    with clinic.transaction() as session:
        accounts.get(session, actor.name).password_hash = password_hash
        session.execute(delete(Credential).filter_by(user_name=actor.name, kind="sign-in"))
        audit.log(session, actor, "user.change_password", actor.name)
        return credentials.issue(session, "sign-in", actor.name)[1]


def _password_is_right(clinic: Clinic, name: str, password: str, address: str) -> bool:
    def check() -> bool:
        with clinic.reading() as session:
            user = session.get(User, name)
        with _HASHING:
            if user and user.active and user.password_hash:
                return accounts.PASSWORDS.verify(password, user.password_hash)
            accounts.PASSWORDS.hash(password)  # an unknown name takes as long as a known one
            return False

    return _counted(clinic, name, address, check)


def _counted(clinic: Clinic, name: str, address: str, check: Callable[[], T]) -> T:
    """The outcome of checking a password, within the limits on wrong ones."""
    with clinic.transaction() as session:
        attempt = lockout.count_attempt(session, name, address)
        user = session.get(User, name)
    try:
        right = check()
    except LinkError:
        with clinic.transaction() as session:
            lockout.take_back(session, attempt)
        raise
    with clinic.transaction() as session:
        if right:
            lockout.lift(session, name, address)
        elif user or not lockout.is_suspect(session, address):  # or made-up names could fill the log
            who = user.name if user else "(unknown)"
            audit.log(session, Actor(who, ()), "user.wrong_password", who, address=address)
    return right
