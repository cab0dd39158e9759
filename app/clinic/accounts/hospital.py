"""Hospital accounts: users whom the hospital's sign-on vouches for, for as long as it goes on doing so."""

import logging
import re
from contextlib import suppress
from itertools import chain, count
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.clinic.accounts import accounts
from app.clinic.accounts.orm import Credential, Identity, User
from app.clinic.accounts.roles import SYSTEM, Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.links.link import TRY_LATER, Link, LinkDownError, LinkError
from app.clinic.links.sign_on import directory, provider
from app.clinic.links.sign_on.person import Person, UnconfirmedError
from app.clinic.storage.database import lock
from app.clinic.storage.schema import digest, now
from app.errors import InputError, SignInError

# Added to a name that another user already has.
SUFFIXES = {directory.DIRECTORY.name: "@directory", provider.PROVIDER.name: "@sign-on"}

_log = logging.getLogger("foredose")


def admit(clinic: Clinic, link: Link[Any], person: Person) -> str:
    """The user name of someone who has just proved who they are. Their first visit creates the user."""
    with clinic.transaction() as session:
        lock(session, "users")
        known = select(Identity).where(Identity.issuer == person.issuer, Identity.subject == person.subject)
        identity = session.scalar(known)
        user = accounts.get(session, identity.user_name) if identity else None
        if user is None and person.roles:
            user = accounts.add(session, SYSTEM, _free_name(session, link, person), None, person.roles)
            user.identity = Identity(link=link.id, issuer=person.issuer, subject=person.subject)
        if user:
            _bring_up_to_date(session, link, user, person)
            if user.active and user.roles:
                return user.name
        reason = "disabled" if person.roles else "in no mapped group"
        name = user.name if user else _plain(person.name) + SUFFIXES[link.id]
        audit.log(session, SYSTEM, "user.refuse", name, reason=reason)
    if person.roles:
        raise InputError("Your account is disabled in Foredose.", "Ask one of its admins.")
    raise InputError("You are in no group that may use Foredose.", "Ask IT to add you to one.")


def _plain(name: str) -> str:
    return re.sub(r"[^\w.@-]+", "-", name.lower()).lstrip("._@-")[:48] or "user"


def _free_name(session: Session, link: Link[Any], person: Person) -> str:
    plain, suffix = _plain(person.name), SUFFIXES[link.id]
    names = chain([plain, plain + suffix], (f"{plain}{suffix}-{number}" for number in count(2)))
    return next(name for name in names if session.get(User, name) is None)


def _bring_up_to_date(session: Session, link: Link[Any], user: User, person: Person) -> None:
    assert user.identity
    user.identity.asked_at = now()
    user.identity.confirmed_at = now() if person.roles else None
    user.identity.valid_minutes = link.settings.confirm_minutes
    if user.roles != list(person.roles):
        changed = audit.changes({"roles": user.roles}, {"roles": list(person.roles)})
        audit.log(session, SYSTEM, "user.change", user.name, changed=changed, source=link.kind.title)
        user.roles = list(person.roles)
    if not person.roles:
        session.execute(delete(Credential).where(Credential.user_name == user.name))


def confirm(clinic: Clinic, name: str) -> Actor:
    """A hospital account with its roles as they are now, which the hospital's sign-on is asked for.

    While the last confirmation holds, a failure changes nothing. After that, no request is let through.
    """
    before = _read(clinic, name)[1]
    # One process asks at a time, since a refresh token may be used only once.
    turn = FileLock(clinic.folder("confirming") / digest(name), timeout=0 if before.holds else -1)
    with suppress(Timeout), turn:
        identity = _read(clinic, name)[1]
        if identity.asked_at == before.asked_at and identity.is_due:
            _ask(clinic, identity)
    user, identity = _read(clinic, name)
    if identity.holds:
        return Actor(name, tuple(user.roles))
    if identity.confirmed_at is None:
        cause = "The hospital’s sign-on no longer confirms this account."
        raise SignInError(cause, "Sign in to Foredose again.")
    raise LinkDownError("The hospital’s sign-on can't confirm your groups just now.", TRY_LATER)


def _read(clinic: Clinic, name: str) -> tuple[User, Identity]:
    with clinic.reading() as session:
        user = accounts.get(session, name)
    assert user.identity
    return user, user.identity


def _ask(clinic: Clinic, identity: Identity) -> None:
    try:
        link, person = _look_up(clinic, identity)
    except (LinkError, UnconfirmedError) as error:
        with clinic.transaction() as session:
            _note_failure(session, session.get_one(Identity, identity.user_name), error)
    else:
        with clinic.transaction() as session:
            lock(session, "users")
            _bring_up_to_date(session, link, accounts.get(session, identity.user_name), person)


def _look_up(clinic: Clinic, identity: Identity) -> tuple[Link[Any], Person]:
    if identity.link == directory.DIRECTORY.name:
        if ldap := links.only(clinic, directory.DIRECTORY):
            return ldap, directory.look_up(ldap, identity.subject)
    elif (oidc := links.only(clinic, provider.PROVIDER)) and oidc.settings.issuer == identity.issuer:
        return oidc, provider.look_up(clinic, oidc, identity.subject)
    raise UnconfirmedError


def _note_failure(session: Session, identity: Identity, error: Exception) -> None:
    """An outage ends nothing. An account that can't be confirmed is signed out, and its tokens wait."""
    identity.asked_at = now()
    if isinstance(error, LinkError):
        _log.warning("A hospital account could not be confirmed. %s", error.cause)
    elif identity.confirmed_at and not identity.holds:
        identity.confirmed_at = None
        session.execute(delete(Credential).filter_by(user_name=identity.user_name, kind="sign-in"))
        audit.log(session, SYSTEM, "user.unconfirmed", identity.user_name)
