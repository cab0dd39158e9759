"""Saving a result as an immutable record, and reading it back."""

import hashlib
import zlib
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session, undefer_group

from app import __version__
from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import aliases
from app.clinic.cases.orm import CaseFile, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients.orm import patient_columns
from app.clinic.records.answering import Evaluation
from app.clinic.records.orm import Record, RecordEntry, RecordTerm
from app.clinic.records.search import terms_for
from app.clinic.storage.database import lock
from app.clinic.storage.schema import new_id, now
from app.errors import NotFoundError
from app.toolkit.contract.mapping import named
from app.toolkit.display.presentation import Presentation

_INSERT_RECORD = insert(Record).returning(Record.number)
_INSERT_TERMS = insert(RecordTerm)


def save(clinic: Clinic, actor: Actor, evaluation: Evaluation, key: str | None = None) -> Record:
    """Saving the same thing twice under one `key`, as a double click or a retry does, makes one record."""
    setting, answer, patient = evaluation.setting, evaluation.answer, evaluation.patient
    analysis, presentation = setting.analysis, answer.present()
    study, study_patients = analysis.study(evaluation.inputs) if analysis.study else ("", ())
    needs = analysis.structures(setting.context.model) if analysis.structures and setting.stored_case else ()
    mapping = {need.field: named(getattr(evaluation.inputs, need.field)) for need in needs}
    basis: dict[str, Any] = _basis(evaluation) | {
        "mapping": mapping,
        "exports": {name: clinic.files.put(data) for name, data in answer.files().items()},
        "study_patients": sorted(set(study_patients)),
    }
    row: dict[str, Any] = {
        "id": _keyed_id(actor, evaluation, key) if key else new_id(),
        "tool": analysis.tool,
        "kind": analysis.kind,
        "title": analysis.title,
        "study": study,
        "headline": presentation.headline,
        "simulated": clinic.demo or any(n.code.startswith("simulated") for n in answer.result.warnings),
        "decidable": bool(answer.choices),
        "case_id": setting.stored_case.id if setting.stored_case else None,
        "model_id": setting.model.version.id if setting.model else None,
        **patient_columns(patient),
        "user_name": actor.name,
        "created_at": now(),
        "inputs": evaluation.inputs.model_dump(mode="json"),
        "outputs": answer.result.model_dump(mode="json"),
        "basis": basis,
        "presentation": zlib.compress(presentation.model_dump_json().encode(), 1),
    }
    terms = terms_for([patient.id, *basis["study_patients"]], [patient.name, study])
    finding = answer.finding().model_dump(mode="json") if answer.finding else None
    with clinic.plain_transaction() as connection:
        if key:
            lock(connection, row["id"])
            with Session(connection) as session:
                if earlier := _find(session, row["id"]):
                    return earlier
        number = connection.execute(_INSERT_RECORD, row).scalar_one()
        if terms:
            connection.execute(_INSERT_TERMS, [{"record_number": number, "term": term} for term in terms])
        if finding:
            outcome = {"kind": "outcome", "values": {}, "finding": finding}
            connection.execute(
                insert(RecordEntry).values(record_id=row["id"], user_name=actor.name, **outcome)
            )
        if needs and setting.context.case:
            names = setting.context.case.structure_set(row["inputs"]["structure_set"]).names
            with Session(connection) as session:
                aliases.learn(session, actor, needs, mapping, names, patient)
                session.flush()
        audit.log(connection, actor, "record.save", row["id"], kind=analysis.kind, model=row["model_id"])
    return Record(number=number, **row)


def _basis(evaluation: Evaluation) -> dict[str, Any]:
    setting = evaluation.setting
    policy, files = setting.context.policy, setting.stored_case.files if setting.stored_case else []
    described = ("id", "name", "number", "slot", "origin", "sha256")
    return {
        "model": {key: getattr(setting.model.version, key) for key in described} if setting.model else None,
        "limits": policy.model_dump(mode="json") if policy else None,
        "limits_version": setting.policy_number,
        "files": [file.as_json() for file in files],
        "choices": dict(evaluation.answer.choices),
        "advice": evaluation.answer.advice,
        "software_version": __version__,
    }


def _keyed_id(actor: Actor, evaluation: Evaluation, key: str) -> str:
    # The content counts too: going back, changing a value and saving again is a new record.
    setting = evaluation.setting
    case_id = setting.stored_case and setting.stored_case.id
    parts = (actor.name, key, setting.analysis.kind, case_id, vars(evaluation.patient), evaluation.inputs)
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


def _find(session: Session, record_id: str) -> Record | None:
    return session.scalar(select(Record).where(Record.id == record_id).options(undefer_group("content")))


def get(session: Session, record_id: str) -> Record:
    record = _find(session, record_id)
    if record is None:
        raise NotFoundError("There is no such record.", "Search the records for the patient.")
    return record


def presentation_of(record: Record) -> Presentation:
    return Presentation.model_validate_json(zlib.decompress(record.presentation))


def export_of(clinic: Clinic, record: Record, name: str) -> bytes:
    if name not in record.basis["exports"]:
        raise NotFoundError("The record has no such file.", "Choose one of those that it lists.")
    return clinic.files.read(record.basis["exports"][name])


def newer_contours(session: Session, record: Record) -> str | None:
    """The case that holds contours on the same scan which arrived after the record's own, if any."""
    choice = record.inputs.get("structure_set")
    used = {file["sha256"] for file in record.basis["files"] if choice in (file["uid"], file["name"])}
    own = session.get(CaseFile, (record.case_id, min(used))) if used and record.case_id else None
    if own is None:
        return None
    same_patient = (StoredCase.patient_id == record.patient_id) if record.patient_id else False
    later = (
        select(CaseFile.case_id)
        .join(StoredCase)
        .where(
            (StoredCase.id == record.case_id) | same_patient,
            CaseFile.kind == "structures",
            CaseFile.frame_of_reference == own.frame_of_reference,
            CaseFile.added_at > own.added_at,
            CaseFile.sha256.not_in([file["sha256"] for file in record.basis["files"]]),
        )
    )
    return session.scalar(later.order_by(CaseFile.added_at.desc()).limit(1))
