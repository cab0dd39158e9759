"""The protocols in force: the starters and the clinic's own. Each change is a new, audited version."""

from collections.abc import Sequence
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


def save(
    clinic: Clinic,
    actor: Actor,
    text: ProtocolText,
    key: str | None = None,
    based_on: int | None = None,
    confirmed: bool | None = None,
) -> Protocol:
    """Save a new protocol, or a new version of `key`. `based_on` is the version that was edited.

    Unless `confirmed` is given, a changed starter is unconfirmed, and any other protocol stays as it was.
    """
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, "protocols")
        current = history(session, key)[0] if key else None
        was = current.protocol if current else None
        if was and was.text == text and (was.confirmed or not confirmed):
            return was
        if confirmed is None:
            confirmed = was is None or (was.confirmed and not was.starter)
        _require_unchanged(current, based_on)
        refuse_patient_ids(session, f"{text.name} {text.source}", "name")
        return _append(
            session, actor, "protocol.save", current, text, confirmed, bool(current and current.retired)
        )


def confirm(clinic: Clinic, actor: Actor, key: str, based_on: int | None = None) -> Protocol:
    """Record that an admin has checked a protocol against its source."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, "protocols")
        current = history(session, key)[0]
        if current.protocol.confirmed:
            return current.protocol
        _require_unchanged(current, based_on)
        return _append(
            session, actor, "protocol.confirm", current, current.protocol.text, True, current.retired
        )


def set_retired(clinic: Clinic, actor: Actor, key: str, retired: bool) -> Protocol:
    """Take a protocol out of use, or bring it back. Saved checks keep their goals either way."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, "protocols")
        current = history(session, key)[0]
        protocol, action = current.protocol, "protocol.retire" if retired else "protocol.restore"
        if current.retired == retired:
            return protocol
        return _append(session, actor, action, current, protocol.text, protocol.confirmed, retired)


def _require_unchanged(current: Version | None, based_on: int | None) -> None:
    if current and based_on not in (None, current.protocol.version):
        cause = f"Nothing was saved: {current.user_name} changed this protocol after you opened it."
        raise ConflictError(cause, "Compare yours with the newest version, and try again.")


def _append(
    session: Session,
    actor: Actor,
    action: str,
    current: Version | None,
    text: ProtocolText,
    confirmed: bool,
    retired: bool,
) -> Protocol:
    key, number = (current.protocol.key, current.protocol.version + 1) if current else (new_id(), 1)
    others = {each.name.casefold() for each in in_force(session) if each.key != key}
    if not retired and text.name.casefold() in others:
        raise InputError("Another protocol in use has this name.", "Rename one of them.", field="name")
    row = ProtocolVersion(
        key=key,
        number=number,
        values=text.model_dump(mode="json"),
        confirmed=confirmed,
        retired=retired,
        user_name=actor.name,
    )
    session.add(row)
    session.flush()
    audit.log(session, actor, action, key, name=text.name, version=number)
    return _version(row).protocol
