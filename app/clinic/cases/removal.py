"""Removing a mistaken file or case, and unused cases when they expire. A record's files stay in the store."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.orm import Session

from app.clinic import policies
from app.clinic.accounts.roles import SYSTEM, Actor
from app.clinic.audit import audit
from app.clinic.cases import cases
from app.clinic.cases.orm import DISUSES, CaseFile, SetAside, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.records.orm import Record
from app.clinic.storage.database import lock
from app.clinic.storage.schema import now
from app.clinic.storage.stored_files import remove_unnamed
from app.errors import ConflictError, NotFoundError
from app.toolkit.contract.inputs import Inputs, entry

_EXPIRED_AT_ONCE = 200


class Removal(Inputs):
    # Not free text, which could name a patient in the audit log.
    reason: Literal["wrong_patient", "wrong_file", "duplicate", "not_needed"] = entry(
        "Reason",
        labels={
            "wrong_patient": "Another patient’s",
            "wrong_file": "The wrong scan, plan or export",
            "duplicate": "A duplicate",
            "not_needed": "No longer needed",
        },
    )
    sha256: tuple[str, ...] = entry("Files", (), hint="With none, the whole case is removed.")


def remove(clinic: Clinic, actor: Actor, case_id: str, asked: Removal) -> StoredCase | None:
    """Remove files from a case, or the whole case. Returns the case, or None if nothing is left of it."""
    with clinic.transaction() as session:
        lock(session, "files")
        stored = cases.get(session, case_id)
        held = {file.sha256 for file in stored.all_files}
        if not held >= set(asked.sha256):
            raise NotFoundError("The case has no such file.", "Someone may have removed it already.")
        hashes = set(asked.sha256) or held
        is_whole = all(file.sha256 in hashes for file in stored.files)
        if is_whole and stored.set_aside:
            cause = "A changed file of this case awaits review."
            raise ConflictError(cause, "Keep or discard it in the inbox first.")
        files = [file for file in stored.all_files if is_whole or file.sha256 in hashes]
        action = "case.remove" if is_whole else "case.remove_files"
        audit.log(session, actor, action, case_id, reason=asked.reason, sha256=[f.sha256 for f in files])
        take_out(session, actor, stored, files, asked.reason)
        has_records = session.scalar(select(exists().where(Record.case_id == case_id)))
        if is_gone := not (stored.all_files or has_records):
            session.delete(stored)
    release(clinic, held)
    return None if is_gone else stored


def take_out(session: Session, actor: Actor, stored: StoredCase, files: Iterable[CaseFile], why: str) -> None:
    """Drop files from a case. Those of a record are only marked, with `why`: one of DISUSES."""
    assert why in DISUSES
    theirs = session.scalars(select(Record).where(Record.case_id == stored.id))
    used = _in_studies(session).union(*(record.file_hashes for record in theirs))
    for file in files:
        if file.sha256 in used:
            file.put_out_of_use(why, actor.name)
        else:
            stored.all_files.remove(file)


def expiry_of(clinic: Clinic, session: Session, stored: StoredCase) -> datetime | None:
    """When a case expires unless a record uses it first. None if it never does."""
    lifetime = _lifetime(clinic, session)
    if lifetime and _unused(session, StoredCase.id == stored.id):
        return stored.updated_at + lifetime
    return None


def expire(clinic: Clinic) -> None:
    """Delete the cases that no record uses, once the clinic's time has passed since their last upload."""
    while True:
        with clinic.transaction() as session:
            if (lifetime := _lifetime(clinic, session)) is None:
                return
            lock(session, "files")
            expired = _unused(session, StoredCase.updated_at < now() - lifetime)
            released = {file.sha256 for stored in expired for file in stored.all_files}
            for stored in expired:
                audit.log(session, SYSTEM, "case.expire", stored.id, days=lifetime.days)
                session.delete(stored)
        if not expired:
            return
        release(clinic, released)


def _lifetime(clinic: Clinic, session: Session) -> timedelta | None:
    days = policies.in_force(clinic, session, policies.CLINIC).values.unused_case_days
    return timedelta(days=days) if days else None


def _unused(session: Session, condition: ColumnElement[bool]) -> Sequence[StoredCase]:
    """Some of the cases that no record or study uses, and beside which nothing is set aside."""
    candidates = (
        select(StoredCase.id, CaseFile.sha256)
        .join(CaseFile)
        .where(
            condition,
            ~exists().where(Record.case_id == StoredCase.id),
            ~exists().where(SetAside.case_id == StoredCase.id),
        )
    )
    files = session.execute(candidates).all()
    in_studies = _in_studies(session) if files else set()
    ids = {case_id for case_id, _ in files} - {case_id for case_id, sha256 in files if sha256 in in_studies}
    return session.scalars(select(StoredCase).where(StoredCase.id.in_(sorted(ids)[:_EXPIRED_AT_ONCE]))).all()


def _in_studies(session: Session) -> set[str]:
    studies = session.scalars(select(Record).where(Record.study != ""))
    return set().union(*(study.file_hashes for study in studies))


def release(clinic: Clinic, hashes: Collection[str]) -> None:
    """Delete the files that no row names any more. It follows the commit, so no row ever lacks its file."""
    cases.forget_loaded()
    with clinic.transaction() as session:
        remove_unnamed(clinic, session, hashes)
