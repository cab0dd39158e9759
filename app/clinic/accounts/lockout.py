"""Limiting wrong passwords, without letting one person's guesses lock everyone out."""

from collections import Counter
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from app.clinic.accounts.orm import CLOCK_SKEW, SignInAttempt
from app.clinic.storage.database import lock
from app.clinic.storage.schema import digest, now
from app.errors import RateLimitError

WINDOW = timedelta(minutes=15)
# Failures allowed in the window. The limit for one name from one address is the tighter, so that guessing at
# a colleague's password elsewhere doesn't soon lock them out.
PER_NAME_AND_ADDRESS = 5
PER_NAME = 25
# A whole hospital can share an address, so after this many failures each name just gets fewer tries.
SUSPECT_ADDRESS = 50
PER_NAME_AND_SUSPECT_ADDRESS = 2


def _recent() -> ColumnElement[bool]:
    return SignInAttempt.at.between(now() - WINDOW, now() + CLOCK_SKEW)


def _failures_by_address(session: Session, name: str) -> Counter[str]:
    theirs = SignInAttempt.name_hash == digest(name)
    return Counter(session.scalars(select(SignInAttempt.address).where(theirs, _recent())))


def is_suspect(session: Session, address: str) -> bool:
    failures = session.scalar(select(func.count()).where(SignInAttempt.address == address, _recent()))
    return (failures or 0) >= SUSPECT_ADDRESS


def _refused(session: Session, failures: Counter[str], address: str) -> bool:
    allowed = PER_NAME_AND_SUSPECT_ADDRESS if is_suspect(session, address) else PER_NAME_AND_ADDRESS
    return failures[address] >= allowed or failures.total() >= PER_NAME


def is_locked(session: Session, name: str) -> bool:
    """Whether a user's password would be refused unchecked from some address."""
    failures = _failures_by_address(session, name)
    return any(_refused(session, failures, address) for address in failures)


def count_attempt(session: Session, name: str, address: str) -> SignInAttempt:
    """Count an attempt as a failure before it is checked, or many at once would all be let through."""
    lock(session, "sign-in")
    session.execute(delete(SignInAttempt).where(~_recent()))
    if _refused(session, _failures_by_address(session, name), address):
        remedy = f"Try again in {WINDOW // timedelta(minutes=1)} minutes, or ask an admin to unlock you."
        raise RateLimitError("There have been too many wrong passwords.", remedy)
    attempt = SignInAttempt(name_hash=digest(name), address=address)
    session.add(attempt)
    return attempt


def take_back(session: Session, attempt: SignInAttempt) -> None:
    """Forget an attempt whose password could not be checked."""
    session.execute(delete(SignInAttempt).where(SignInAttempt.id == attempt.id))


def lift(session: Session, name: str, address: str | None = None) -> None:
    """Forget a name's failures from one address, or from all."""
    theirs = delete(SignInAttempt).where(SignInAttempt.name_hash == digest(name))
    session.execute(theirs if address is None else theirs.where(SignInAttempt.address == address))
