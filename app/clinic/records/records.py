"""Saving a result as an immutable record, and reading it back."""

import zlib
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer_group

from app import __version__
from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import aliases, cases
from app.clinic.cases.orm import CaseFile, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients import index
from app.clinic.patients.orm import patient_columns
from app.clinic.records.answering import Evaluation
from app.clinic.records.orm import Record, RecordEntry
from app.clinic.request_keys import request_key
from app.clinic.storage.database import lock
from app.clinic.storage.schema import new_id
from app.errors import ForedoseError, NotFoundError
from app.formats.cases.scans import ScanIdentity, is_derived
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.contract.mapping import named
from app.toolkit.display.presentation import Presentation


def save(clinic: Clinic, actor: Actor, evaluation: Evaluation, key: str | None = None) -> Record:
    """Save a result as a record. The same result under the same `key`, as from a retry, is saved once."""
    setting, answer, patient = evaluation.setting, evaluation.answer, evaluation.patient
    analysis, presentation = setting.analysis, answer.present()
    study, study_patients = analysis.study(evaluation.inputs) if analysis.study else ("", ())
    needs = analysis.structures(setting.context.model) if analysis.structures and setting.stored_case else ()
    mapping = {need.field: named(getattr(evaluation.inputs, need.field)) for need in needs}
    exports = answer.files()
    record = Record(
        id=_keyed_id(actor, evaluation, key) or new_id(),
        tool=analysis.tool,
        kind=analysis.kind,
        title=analysis.title,
        study=study,
        headline=presentation.headline,
        simulated=clinic.demo or any(n.code.startswith("simulated") for n in answer.result.warnings),
        decidable=bool(answer.choices),
        case_id=setting.stored_case.id if setting.stored_case else None,
        model_id=setting.model.version.id if setting.model else None,
        **patient_columns(patient),
        user_name=actor.name,
        inputs=evaluation.inputs.model_dump(mode="json"),
        outputs=answer.result.model_dump(mode="json"),
        basis=_basis(evaluation) | {"mapping": mapping, "study_patients": sorted(set(study_patients))},
        presentation=zlib.compress(presentation.model_dump_json().encode(), 1),
    )
    finding = answer.finding().model_dump(mode="json") if answer.finding else None
    with clinic.transaction() as session:
        # No erasure runs until this commits, and one that has just run left no case to save a record of.
        lock(session, "files", shared=True)
        lock(session, record.id)
        if earlier := _find(session, record.id):
            return earlier
        if record.case_id:
            cases.get(session, record.case_id)
        record.basis["exports"] = {name: clinic.files.put(data) for name, data in exports.items()}
        session.add(record)
        session.flush()
        if finding:
            outcome = {"kind": "outcome", "values": {}, "finding": finding}
            session.add(RecordEntry(record_id=record.id, user_name=actor.name, **outcome))
        if needs and setting.context.case:
            names = setting.context.case.structure_set(record.inputs["structure_set"]).names
            aliases.learn(session, actor, needs, mapping, names, patient)
        audit.log(session, actor, "record.save", record.id, kind=analysis.kind, model=record.model_id)
    return record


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


def _keyed_id(actor: Actor, evaluation: Evaluation, key: str | None) -> str | None:
    # The content counts too: going back, changing a value and saving again is a new record.
    setting = evaluation.setting
    case_id = setting.stored_case and setting.stored_case.id
    content = (setting.analysis.kind, case_id, vars(evaluation.patient), evaluation.inputs)
    hashed = request_key(actor, key, *content)
    return hashed and hashed[:24]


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


def newer_contours(clinic: Clinic, session: Session, record: Record) -> str | None:
    """The case that holds contours on the same scan which arrived after the record's own, if any."""
    choice = record.inputs.get("structure_set")
    used = {file["sha256"] for file in record.basis["files"] if choice in (file["uid"], file["name"])}
    own = session.get(CaseFile, (record.case_id, min(used))) if used and record.case_id else None
    if own is None:
        return None
    theirs = session.scalars(select(StoredCase.id).where(index.of_patient(StoredCase, record.patient_id)))
    later = select(CaseFile).where(
        CaseFile.case_id.in_({own.case_id, *theirs}),
        CaseFile.kind == "structures",
        CaseFile.frame_of_reference == own.frame_of_reference,
        CaseFile.arrival > own.arrival,
        CaseFile.sha256.not_in([file["sha256"] for file in record.basis["files"]]),
    )
    newest_first = session.scalars(later.order_by(CaseFile.arrival.desc())).all()
    return next((file.case_id for file in newest_first if _replaces(clinic, record, file, own)), None)


def _replaces(clinic: Clinic, record: Record, later: CaseFile, own: CaseFile) -> bool:
    """Whether a later structure set in the same frame of reference may replace a record's contours."""
    try:
        new, old = (StructureSet(clinic.files.source(file.sha256, file.name)) for file in (later, own))
    except ForedoseError:
        return True  # a damaged file may be a correction
    # To an analysis of repeat scans, another scan in the same frame of reference is no correction.
    of_repeats = record.kind in clinic.analyses and clinic.analyses[record.kind].default_structure_set
    is_repeat = of_repeats and ScanIdentity.of(new).differs_from(ScanIdentity.of(old))
    return not (is_derived(new) or is_repeat)
