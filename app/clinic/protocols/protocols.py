"""The protocols in force: the starters and the clinic's own. Each change is a new, audited version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select, tuple_
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases import aliases
from app.clinic.clinic import Clinic
from app.clinic.patients.index import refuse_patient_ids
from app.clinic.protocols.orm import ProtocolVersion
from app.clinic.storage.database import lock
from app.clinic.storage.schema import new_id
from app.errors import ConflictError, InputError, NotFoundError
from app.toolkit.protocols.protocol import Protocol, ProtocolText
from app.toolkit.protocols.questions import questions
from app.toolkit.protocols.starters import starters


@dataclass(frozen=True)
class Version:
    """A protocol with who saved it, and when. A starter's first version has neither."""

    protocol: Protocol
    retired: bool = False
    user_name: str = ""
    at: datetime | None = None


def _version(row: ProtocolVersion) -> Version:
    is_starter = any(each.key == row.key for each in starters())
    protocol = Protocol(
        **row.values, key=row.key, version=row.number, starter=is_starter, confirmed=row.confirmed
    )
    return Version(protocol, row.retired, row.user_name, row.at)


def newest(session: Session) -> list[Version]:
    """Every protocol as it now stands, retired ones too, by name."""
    last = select(ProtocolVersion.key, func.max(ProtocolVersion.number)).group_by(ProtocolVersion.key)
    rows = session.scalars(
        select(ProtocolVersion).where(tuple_(ProtocolVersion.key, ProtocolVersion.number).in_(last))
    )
    found = {each.key: Version(each) for each in starters()} | {row.key: _version(row) for row in rows}
    return sorted(found.values(), key=lambda each: each.protocol.name.casefold())


def in_force(session: Session) -> list[Protocol]:
    return [each.protocol for each in newest(session) if not each.retired]


def history(session: Session, key: str) -> list[Version]:
    """A protocol's versions, newest first."""
    rows = session.scalars(select(ProtocolVersion).filter_by(key=key).order_by(ProtocolVersion.number.desc()))
    versions = [*map(_version, rows), *(Version(each) for each in starters() if each.key == key)]
    if not versions:
        raise NotFoundError("There is no such protocol.", "Choose one from the list of protocols.")
    return versions


def read_history(clinic: Clinic, key: str) -> list[Version]:
    with clinic.reading() as session:
        return history(session, key)


def numbered(versions: Sequence[Version], number: int | None) -> Version:
    """The version with this number, or the newest."""
    for each in versions:
        if number in (None, each.protocol.version):
            return each
    raise NotFoundError("The protocol has no such version.", f"Choose one from 1 to {len(versions)}.")


def questions_about(clinic: Clinic, text: ProtocolText) -> list[str]:
    """What to ask before saving. A structure that a protocol in use or an alias has is not unknown."""
    with clinic.reading() as session:
        known = [goal.structure for each in in_force(session) for goal in each.parsed_goals]
        known += (name for pair in aliases.known(session).items() for name in pair)
    return questions(text.parsed_goals, known)


@contextmanager
def _changing(clinic: Clinic, actor: Actor) -> Iterator[Session]:
    """An admin's transaction, during which no other changes a protocol."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, "protocols")
        yield session


def save(
    clinic: Clinic,
    actor: Actor,
    text: ProtocolText,
    key: str | None = None,
    based_on: int | None = None,
    confirmed: bool | None = None,
) -> Version:
    """Save a new protocol, or a new version of `key`. `based_on` is the version that was edited.

    Unless `confirmed` is given, a changed starter is unconfirmed, and any other protocol stays as it was.
    """
    with _changing(clinic, actor) as session:
        current = history(session, key)[0] if key else Version(Protocol(name=text.name, key=new_id()))
        was = current.protocol
        if key and was.text == text and (was.confirmed or not confirmed):
            return current
        _require_unchanged(current, based_on if key else None)
        refuse_patient_ids(session, f"{text.name} {text.source}", "name")
        if confirmed is None:
            confirmed = was.confirmed and not was.starter
        changed = was.model_copy(update=dict(text) | {"confirmed": confirmed})
        return _append(session, actor, "protocol.save", changed, current.retired)


def confirm(clinic: Clinic, actor: Actor, key: str, based_on: int | None = None) -> Version:
    """Record that an admin has checked a protocol against its source."""
    with _changing(clinic, actor) as session:
        current = history(session, key)[0]
        if current.protocol.confirmed:
            return current
        _require_unchanged(current, based_on)
        changed = current.protocol.model_copy(update={"confirmed": True})
        return _append(session, actor, "protocol.confirm", changed, current.retired)


def set_retired(clinic: Clinic, actor: Actor, key: str, retired: bool) -> Version:
    """Take a protocol out of use, or bring it back. Saved checks keep their goals either way."""
    with _changing(clinic, actor) as session:
        current = history(session, key)[0]
        if current.retired == retired:
            return current
        action = "protocol.retire" if retired else "protocol.restore"
        return _append(session, actor, action, current.protocol, retired)


def _require_unchanged(current: Version, based_on: int | None) -> None:
    if based_on not in (None, current.protocol.version):
        cause = f"Nothing was saved: {current.user_name} changed this protocol after you opened it."
        raise ConflictError(cause, "Compare yours with the newest version, and try again.")


def _append(session: Session, actor: Actor, action: str, protocol: Protocol, retired: bool) -> Version:
    """Store a protocol as the version after its own."""
    others = {each.name.casefold() for each in in_force(session) if each.key != protocol.key}
    if not retired and protocol.name.casefold() in others:
        raise InputError("Another protocol in use has this name.", "Rename one of them.", field="name")
    row = ProtocolVersion(
        key=protocol.key,
        number=protocol.version + 1,
        values=protocol.text.model_dump(mode="json"),
        confirmed=protocol.confirmed,
        retired=retired,
        user_name=actor.name,
    )
    session.add(row)
    session.flush()
    audit.log(session, actor, action, row.key, name=protocol.name, version=row.number)
    return _version(row)
