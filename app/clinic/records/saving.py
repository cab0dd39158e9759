"""Saving a result as an immutable record."""

import zlib
from typing import Any

from app import __version__
from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import aliases, cases
from app.clinic.clinic import Clinic
from app.clinic.links.fhir import patients
from app.clinic.patients import identity
from app.clinic.patients.orm import patient_columns
from app.clinic.records import records, studies, withdrawal, worklist
from app.clinic.records.answering import Evaluation
from app.clinic.records.orm import Record, RecordEntry
from app.clinic.request_keys import request_key
from app.clinic.storage.database import lock
from app.clinic.storage.schema import new_id
from app.toolkit.contract.mapping import StructureNeed, named


def save(clinic: Clinic, actor: Actor, evaluation: Evaluation, key: str | None = None) -> Record:
    """Save a result as a record. The same result under the same `key`, as from a retry, is saved once."""
    if keyed_id := _keyed_id(actor, evaluation, key):
        with clinic.reading() as session:  # so that a retry doesn't depend on the EHR
            if earlier := records.find(session, keyed_id):
                return earlier
    setting, answer, checked = evaluation.setting, evaluation.answer, _checked(clinic, actor, evaluation)
    patient = checked.patient
    analysis, presentation = setting.analysis, answer.present()
    study, study_patients = analysis.study(evaluation.inputs) if analysis.study else ("", ())
    needs = analysis.structures(setting.context.model) if analysis.structures and setting.stored_case else ()
    mapping = {need.field: named(getattr(evaluation.inputs, need.field)) for need in needs}
    exports = answer.files()
    record = Record(
        id=keyed_id or new_id(),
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
    if checked.outcome:
        record.basis["patient_check"] = checked.outcome
    finding = answer.finding().model_dump(mode="json") if answer.finding else None
    with clinic.transaction() as session:
        # No erasure runs until this commits, and one that has just run left no case to save a record of.
        lock(session, "files", shared=True)
        lock(session, record.id)
        if earlier := records.find(session, record.id):
            return earlier
        if record.case_id:
            cases.require_in_use(session, record.case_id, record.file_hashes)
        if not evaluation.subject.confirm_patient:
            identity.question(session, record, evaluation.subject.replaces)
        record.basis["exports"] = {name: clinic.files.put(data) for name, data in exports.items()}
        session.add(record)
        session.flush()
        if finding:
            outcome = {"kind": "outcome", "values": {}, "finding": finding}
            session.add(RecordEntry(record_id=record.id, user_name=actor.name, **outcome))
        if needs and setting.context.case:
            names = setting.context.case.structure_set(record.inputs["structure_set"]).names
            aliases.learn(session, actor, needs, mapping, names, patient)
        if answer.confirmed and setting.context.case:
            parts = [StructureNeed(name, name, name) for name in answer.confirmed]
            names = [name for scan in setting.context.case.structure_sets for name in scan.names]
            aliases.learn(session, actor, parts, answer.confirmed, names, patient)
        audit.log(session, actor, "record.save", record.id, kind=analysis.kind, model=record.model_id)
        studies.link_version(session, record)
        worklist.add(clinic, session, record, has_outcome=finding is not None)
        if evaluation.subject.replaces:
            withdrawal.replace(clinic, session, actor, evaluation.subject.replaces, record)
    return record


def _checked(clinic: Clinic, actor: Actor, evaluation: Evaluation) -> patients.Check:
    """The patient as the EHR confirms them. Simulated files are nobody's, so it isn't asked."""
    case, patient = evaluation.setting.stored_case, evaluation.patient
    if case and case.simulated:
        return patients.Check(patient)
    return patients.check(clinic, actor, patient, may_be_unchecked=evaluation.subject.save_unchecked)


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
        "to_justify": {choice: list(each) for choice, each in evaluation.answer.to_justify.items() if each},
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
