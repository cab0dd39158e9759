"""Changed objects that were set aside: what each changes, using or discarding it, and undoing that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import cases, inbox, removal
from app.clinic.cases.orm import REPLACED, CaseFile, SetAside, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients.orm import patient_columns
from app.clinic.storage.database import lock
from app.clinic.storage.files import DamagedFileError
from app.errors import ConflictError, InputError, NotFoundError
from app.formats.cases.versions import changes

Action = Literal["replace", "keep", "discard"]


@dataclass(frozen=True)
class Changed:
    """A set-aside object, compared with the version in use. Another patient's can't replace that."""

    aside: SetAside
    kind: str
    changes: Sequence[str]
    can_replace: bool


def compared(clinic: Clinic, aside: SetAside) -> Changed:
    """What a set-aside object changes."""
    stored = cases.read(clinic, aside.case_id)
    try:
        sent = cases.one_case([clinic.files.source(aside.sha256, aside.name)])
        header = sent.headers[0]
        twins = _versions(stored, header.uid)
        if not twins:
            return Changed(aside, header.kind.value, ["The earlier version has been removed."], False)
        found = changes(header.kind, cases.source_of(clinic, twins[-1]), header.source)
        return Changed(aside, header.kind.value, found, sent.is_patient_of(cases.load(clinic, stored)))
    except (DamagedFileError, InputError) as error:
        return Changed(aside, "object", [str(error)], False)


def settle(clinic: Clinic, actor: Actor, sha256: str, action: Action) -> StoredCase | None:
    """Use a set-aside object in place of the earlier version, keep both, or discard it.

    Returns the case that it joined: its own patient's.
    """
    with clinic.reading() as session:
        aside = _find(session, sha256)
        beside = cases.get(session, aside.case_id)
    if action == "discard":
        with clinic.transaction() as session:
            session.delete(_find(session, sha256))
            audit.log(session, actor, "case.discard_changed", aside.case_id, sha256=sha256)
        removal.release(clinic, [sha256])
        return None
    sent = cases.one_case([clinic.files.source(sha256, aside.name)])
    if not sent.is_patient_of(cases.load(clinic, beside)):
        if action == "replace":
            cause = "The changed file is another patient's, so it can't replace this case's."
            raise ConflictError(cause, "Keep it in its own patient's case, or discard it.")
        stored = inbox.file_under_patient(clinic, actor, sent)
        with clinic.transaction() as session:
            session.delete(_find(session, sha256))
            audit.log(session, actor, "case.keep_changed", aside.case_id, sha256=sha256)
        return stored
    with clinic.transaction() as session:
        lock(session, "files")
        stored, aside = cases.get(session, aside.case_id), _find(session, sha256)
        earlier = [file for file in _versions(stored, sent.headers[0].uid) if file.sha256 != sha256]
        cases.attach(session, actor, stored, sent)
        next(file for file in stored.files if file.sha256 == sha256).sender = aside.sender
        for file in earlier if action == "replace" else ():
            file.put_out_of_use(REPLACED, actor.name, replaced_by=sha256)
        stored.set_aside.remove(aside)
        logged = "case.use_changed" if action == "replace" else "case.keep_changed"
        audit.log(session, actor, logged, stored.id, sha256=sha256)
        return stored


def undo(clinic: Clinic, actor: Actor, case_id: str, sha256: str) -> StoredCase:
    """Set a kept object aside again, and bring back any version that it replaced."""
    with clinic.transaction() as session:
        lock(session, "files")
        stored = cases.get(session, case_id)
        file = next((file for file in stored.undoable if file.sha256 == sha256), None)
        if file is None:
            raise NotFoundError("There is no such choice to undo.", "Someone may have undone it already.")
        for earlier in stored.all_files:
            if earlier.replaced_by == sha256:
                earlier.put_in_use()
        if session.get(SetAside, sha256) is None:
            where = {"name": file.name, "sender": file.sender, **patient_columns(stored.patient)}
            stored.set_aside.append(SetAside(sha256=sha256, **where))
        removal.take_out(session, actor, stored, [file], "undone")
        audit.log(session, actor, "case.undo_changed", case_id, sha256=sha256)
        return stored


def _versions(stored: StoredCase, uid: str) -> list[CaseFile]:
    return sorted((file for file in stored.files if file.uid == uid), key=lambda file: file.arrival)


def _find(session: Session, sha256: str) -> SetAside:
    found = session.get(SetAside, sha256)
    if found is None:
        raise NotFoundError("No such file awaits review.", "Someone may have dealt with it already.")
    return found
