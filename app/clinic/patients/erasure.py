"""Erasing all that is stored of one patient."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session, undefer

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases import cases
from app.clinic.cases.orm import SetAside, StoredCase
from app.clinic.clinic import CHART_FOLDER, Clinic
from app.clinic.cohorts import cohorts
from app.clinic.cohorts.orm import Member
from app.clinic.records.orm import IssuedReport, Record, RecordTerm
from app.clinic.records.search import id_term
from app.clinic.storage.database import lock
from app.clinic.storage.stored_files import remove_unnamed
from app.errors import InputError
from app.formats.patient import Patient
from app.toolkit.contract.inputs import Inputs, entry

_UPLOAD_SECONDS = 3600


class Whom(Inputs):
    patient_id: str = entry(
        "Patient ID",
        hint="Exactly as it is stored. For files that have none, give the ID in the case's address.",
        min_length=1,
        max_length=200,
    )


class Erasure(Whom):
    confirm_patient_id: str = entry("Patient ID again", hint="Erasure can't be undone.", max_length=200)
    reason: str = entry(
        "Reason", hint="For the audit log, so don't name the patient.", min_length=1, max_length=500
    )


@dataclass(frozen=True)
class Holdings:
    cases: Sequence[StoredCase]
    records: Sequence[Record]
    studies: Sequence[Record]  # a record can't be changed, so a study that holds their values goes whole
    set_aside: Sequence[SetAside]
    cohort_rows: int

    @property
    def identities(self) -> set[Patient]:
        return {each.patient for each in self.cases} | {each.patient for each in self.records}

    @property
    def counts(self) -> dict[str, int]:
        lists = {
            "cases": self.cases,
            "records": self.records,
            "studies": self.studies,
            "set_aside": self.set_aside,
        }
        return {name: len(found) for name, found in lists.items()} | {"cohort_rows": self.cohort_rows}


def holdings(session: Session, patient_id: str) -> Holdings:
    # Files with no ID of their own are this patient's if a record of theirs was made from them.
    their_records = select(Record.case_id).where(Record.patient_id == patient_id)
    theirs = (
        (StoredCase.patient_id == patient_id)
        | (StoredCase.id == patient_id)
        | StoredCase.id.in_(their_records)
    )
    stored = session.scalars(select(StoredCase).where(theirs)).all()
    records = select(Record).options(undefer(Record.basis))
    own = (Record.patient_id == patient_id) | Record.case_id.in_([case.id for case in stored])
    studies = records.join(RecordTerm).where(RecordTerm.term == id_term(patient_id), ~own)
    theirs_aside = (SetAside.patient_id == patient_id) | SetAside.case_id.in_([case.id for case in stored])
    return Holdings(
        stored,
        session.scalars(records.where(own)).all(),
        [study for study in session.scalars(studies) if patient_id in study.basis["study_patients"]],
        session.scalars(select(SetAside).where(theirs_aside)).all(),
        session.scalar(select(func.count()).where(Member.patient_id == patient_id)) or 0,
    )


def erase(clinic: Clinic, actor: Actor, asked: Erasure) -> dict[str, int]:
    actor.require(Permission.ADMINISTER)
    if asked.confirm_patient_id != asked.patient_id:
        raise InputError("The two IDs differ.", "Type the patient's ID again.", field="confirm_patient_id")
    with clinic.transaction() as session:
        lock(session, "files")
        held = holdings(session, asked.patient_id)
        if not any(held.counts.values()):
            raise InputError(
                "Nothing is stored under that ID.", "Check it, with its zeros.", field="patient_id"
            )
        _check_reason(asked, held)
        records = [*held.records, *held.studies]
        record_ids, case_ids = [record.id for record in records], [case.id for case in held.cases]
        released = {
            *(file.sha256 for case in held.cases for file in case.files),
            *(sha256 for record in records for sha256 in record.basis["exports"].values()),
            *session.scalars(select(IssuedReport.sha256).where(IssuedReport.record_id.in_(record_ids))),
            *(aside.sha256 for aside in held.set_aside),
            *cohorts.erase_patient(session, actor, asked.patient_id),
        }
        session.execute(delete(SetAside).where(SetAside.sha256.in_([each.sha256 for each in held.set_aside])))
        session.execute(delete(Record).where(Record.id.in_(record_ids)))
        session.execute(delete(StoredCase).where(StoredCase.id.in_(case_ids)))
        details: dict[str, Any] = {"records": record_ids, "cases": case_ids, "cohort_rows": held.cohort_rows}
        audit.log(session, actor, "patient.erase", reason=asked.reason, **details)
        # Before the commit: if this is interrupted, the rows remain and the erasure can be run again.
        remove_unnamed(clinic, session, released)
    _clear_copies(clinic)
    return held.counts


def _check_reason(asked: Erasure, held: Holdings) -> None:
    words = set(asked.reason.casefold().replace(",", " ").replace(".", " ").split())
    names = {
        word for patient in held.identities for word in patient.name.casefold().replace(",", " ").split()
    }
    if words & ({asked.patient_id.casefold()} | {name for name in names if len(name) > 3} - {"patient"}):
        remedy = "Reword it: the audit log is kept for good."
        raise InputError("The reason holds the patient's ID or name.", remedy, field="reason")


def _clear_copies(clinic: Clinic) -> None:
    cases.forget_loaded()
    shutil.rmtree(clinic.folder(CHART_FOLDER), ignore_errors=True)
    for upload in clinic.folder("incoming").iterdir():  # what a killed server left
        if upload.exists() and time.time() - upload.stat().st_mtime > _UPLOAD_SECONDS:
            shutil.rmtree(upload, ignore_errors=True)
    if clinic.engine.dialect.name == "sqlite":
        with clinic.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # the log holds the old pages
