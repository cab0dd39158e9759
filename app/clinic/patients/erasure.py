"""Erasing all that is stored of one patient."""

import shutil
import time
from dataclasses import dataclass

from pydantic import field_validator
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.clinic import drafts
from app.clinic.accounts.orm import Credential
from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases import cases, set_aside
from app.clinic.cases.orm import Alias, StoredCase
from app.clinic.clinic import CHART_FOLDER, Clinic
from app.clinic.cohorts import cohorts
from app.clinic.cohorts.orm import Cohort, Member, MemberFile
from app.clinic.jobs.orm import Job
from app.clinic.patients import index
from app.clinic.patients.holdings import Holdings, holdings, loose_files
from app.clinic.patients.mentions import Mentions, may_identify
from app.clinic.records.orm import IssuedPdf, Record, Withdrawal
from app.clinic.storage.database import lock
from app.clinic.storage.leftovers import erase_leftovers
from app.clinic.storage.stored_files import named_files, remove_unnamed
from app.errors import ConflictError, InputError
from app.formats.patient import Patient, patient_key
from app.toolkit.contract.inputs import Inputs, entry

REDACTED = "(It named a patient who was erased.)"
# Text in rows that aren't the patient's. Where it names them, the row stays and the text goes.
_FREE_TEXT = (
    Cohort.name,
    Member.place,
    Member.reason,
    MemberFile.name,
    Job.message,
    Credential.label,
    Withdrawal.reason,
)
_UPLOAD_SECONDS = 3600


class Whom(Inputs):
    patient_id: str = entry(
        "Patient ID",
        hint="With its leading zeros. If there is none, paste the case ID from the case page’s URL.",
        min_length=1,
        max_length=200,
    )

    @field_validator("patient_id")
    @classmethod
    def _visible(cls, patient_id: str) -> str:
        if not patient_key(patient_id):
            raise InputError("The ID has only invisible characters.", "Type it.", field="patient_id")
        return patient_id


class Erasure(Whom):
    confirm_patient_id: str = entry("Repeated patient ID", hint="Erasure can't be undone.", max_length=200)
    reason: str = entry(
        "Reason", hint="For the audit log, so don't name the patient.", min_length=1, max_length=500
    )


@dataclass(frozen=True)
class Erased:
    counts: dict[str, int]  # of each kind of row and file
    finished: bool  # False while a running backup holds old pages, which go as soon as it ends


def erase(clinic: Clinic, actor: Actor, asked: Erasure) -> Erased:
    """Erase all that is stored of a patient."""
    actor.require(Permission.ADMINISTER)
    if patient_key(asked.confirm_patient_id) != patient_key(asked.patient_id):
        raise InputError("The two IDs differ.", "Type the patient's ID again.", field="confirm_patient_id")
    with clinic.reading() as session:
        held = holdings(session, asked.patient_id)
    files = loose_files(clinic, held)
    drafts.erase_mentioning(clinic, held.mentions)  # even if nothing else is stored of the patient
    _check(asked, held, bool(files))
    # Another patient's object was set aside only for sharing a UID with these files.
    for aside in held.others_set_aside:
        set_aside.settle(clinic, actor, aside.sha256, "keep")
    with clinic.transaction() as session:
        lock(session, "files")
        held = holdings(session, asked.patient_id)
        index.refuse_patient_ids(session, asked.reason, "reason")
        if held.others_set_aside:
            raise ConflictError("More files arrived just now, so nothing was erased.", "Erase again.")
        counts = held.counts
        named_before = named_files(session.connection())
        cohorts.note_erasure(session, actor, held.rows[Member])
        audit.log(
            session,
            actor,
            "patient.erase",
            reason=asked.reason,
            records=[record.id for record in held.rows[Record]],
            cases=[case.id for case in held.rows[StoredCase]],
            cohort_rows=counts["cohort_rows"],
        )
        _delete_rows(session, held)
        _redact(session, held.mentions)
        # Before the commit: if this is interrupted, the rows remain and the erasure can be run again.
        remove_unnamed(clinic, session, named_before)
    for path in files.get("unsaved_studies", ()):
        path.unlink(missing_ok=True)
    _clear_caches(clinic)
    return Erased(
        counts | {kind: len(paths) for kind, paths in files.items()}, erase_leftovers(clinic, held.spellings)
    )


def _check(asked: Erasure, held: Holdings, has_files: bool) -> None:
    if not (has_files or any(held.counts.values())):
        raise InputError("Nothing is stored under that ID.", "Check it, with its zeros.", field="patient_id")
    if may_identify(asked.reason, {Patient(asked.patient_id), *held.identities}):
        remedy = "Reword it: the audit log is kept for good."
        raise InputError("The reason holds the patient's ID, name or birth date.", remedy, field="reason")


def _delete_rows(session: Session, held: Holdings) -> None:
    for store, rows in held.rows.items():
        column = store.item_column()
        session.execute(delete(store).where(column.in_([getattr(row, column.name) for row in rows])))
    for store in held.rows:
        index.prune(session, store)


def _redact(session: Session, mentions: Mentions) -> None:
    # A report issued after a withdrawal prints its reason, and is issued anew without it.
    for mark in session.scalars(select(Withdrawal)):
        if mentions(mark.reason):
            session.execute(
                delete(IssuedPdf).where(
                    IssuedPdf.record_id == mark.record_id, IssuedPdf.state.contains("withdrawn")
                )
            )
    for column in _FREE_TEXT:
        naming = list(filter(mentions, session.scalars(select(column).distinct())))
        session.execute(update(column.class_).where(column.in_(naming)).values({column: REDACTED}))
    for cohort in session.scalars(select(Cohort)):
        cohort.notes = [REDACTED if mentions(note) else note for note in cohort.notes]
    for alias in session.scalars(select(Alias)):
        if mentions(alias.name):
            session.delete(alias)


def _clear_caches(clinic: Clinic) -> None:
    cases.forget_loaded()
    drafts.erase_all(clinic)
    shutil.rmtree(clinic.folder(CHART_FOLDER), ignore_errors=True)
    for upload in clinic.folder("incoming").iterdir():  # what a killed server left
        if upload.exists() and time.time() - upload.stat().st_mtime > _UPLOAD_SECONDS:
            shutil.rmtree(upload, ignore_errors=True)
