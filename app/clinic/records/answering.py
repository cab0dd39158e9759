"""Answering a question with the clinic's active model, its limits and its stored case. Nothing is saved."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from pydantic import field_validator

from app.clinic import policies
from app.clinic.cases import aliases, cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.models import registry
from app.clinic.models.registry import LoadedModel
from app.clinic.records.orm import Record
from app.clinic.storage.schema import now
from app.errors import AmbiguousError, InputError
from app.formats.patient import Patient, patient_key
from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.inputs import Inputs, entry, validate
from app.toolkit.models.model_file import ModelFile


class Subject(Inputs):
    """Whom a result is for. A case's files name their patient, so with a case these can be left out."""

    patient_id: str | None = entry("Patient ID", None, max_length=64)
    patient_name: str | None = entry("Name", None, max_length=200)
    patient_birth_date: date | None = entry("Birth date", None)
    case_id: str | None = entry("Case", None, hint="The ID of an uploaded case.", max_length=64)
    slot: str | None = entry("Model", None, hint="Where the tool has several active models.", max_length=200)

    @field_validator("patient_birth_date")
    @classmethod
    def _past(cls, day: date | None) -> date | None:
        if day and not 1900 <= day.year <= now().year:
            raise InputError(
                "The birth date is not plausible.", "Check its year.", field="patient_birth_date"
            )
        return day


@dataclass(frozen=True)
class Setting:
    """All that an analysis takes from the clinic, read at one moment."""

    analysis: Analysis
    context: Context
    model: LoadedModel | None
    slots: tuple[str, ...]  # those with an active model
    policy_number: int
    stored_case: StoredCase | None

    @property
    def fingerprint(self) -> str:
        """It changes when the same inputs could give another result."""
        files = sorted(file.sha256 for file in self.stored_case.files) if self.stored_case else []
        parts = (self.model and self.model.version.id, self.policy_number, files)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Evaluation:
    setting: Setting
    patient: Patient
    inputs: Inputs  # with the structures settled
    answer: Answer


def prepare(
    clinic: Clinic, analysis: Analysis, case_id: str | None = None, slot: str | None = None
) -> Setting:
    """Where several models are active and none is chosen, the setting has no model."""
    tool = clinic.tools[analysis.tool]
    with clinic.reading() as session:
        active = registry.active_ids(session, tool.name) if tool.model else {}
        if slot and slot not in active:
            remedy = f"Choose one of: {', '.join(active)}." if any(active) else "Leave it out."
            raise InputError("No model is active for that.", remedy, field="slot")
        model_id = active[slot] if slot else next(iter(active.values())) if len(active) == 1 else None
        model = registry.load(clinic, session, model_id) if model_id else None
        policy = policies.in_force(clinic, session, tool.name) if tool.policy else policies.InForce(None, 0)
        stored = cases.get(session, case_id) if case_id else None
        names = aliases.known(session) if stored else {}
    case = cases.load(clinic, stored) if stored else None
    context = Context(model.file if model else None, policy.values, case, names)
    return Setting(analysis, context, model, tuple(active), policy.number, stored)


def evaluate(setting: Setting, inputs: Inputs, subject: Subject) -> Evaluation:
    if setting.slots and setting.model is None:
        remedy = f"Choose one of: {', '.join(setting.slots)}."
        raise AmbiguousError("Several models are active.", remedy, field="slot")
    if setting.analysis.needs_case and setting.stored_case is None:
        raise InputError("This needs a patient's files.", "Upload them as a case first.", field="case_id")
    patient = _patient(subject, setting.stored_case)
    return Evaluation(setting, patient, *setting.analysis.evaluate(inputs, setting.context))


def _patient(subject: Subject, stored: StoredCase | None) -> Patient:
    """What is typed can fill a gap in the files, and never contradict them."""
    born = subject.patient_birth_date.isoformat() if subject.patient_birth_date else ""
    typed = {"id": subject.patient_id or "", "name": subject.patient_name or "", "birth_date": born}
    in_files: dict[str, Any] = vars(stored.patient) if stored else {}
    for part, value in typed.items():
        key = patient_key if part == "id" else str
        if value and in_files.get(part) and key(in_files[part]) != key(value):
            cause = "The case's files are another patient's, by this identifier."
            raise InputError(cause, "Check the case, or leave this out.", field=f"patient_{part}")
    return Patient(**{part: in_files.get(part) or value for part, value in typed.items()})


def rerun(clinic: Clinic, record: Record, model: ModelFile[Any]) -> Answer:
    """What a record would have said under another model, with its own inputs and limits."""
    analysis, policy = clinic.analyses[record.kind], clinic.tools[record.tool].policy
    context = Context(model, validate(policy, record.basis["limits"] or {}) if policy else None)
    if record.case_id:
        with clinic.reading() as session:
            stored = cases.get(session, record.case_id)
        context = replace(context, case=cases.load(clinic, stored))
    return analysis.evaluate(validate(analysis.inputs, record.inputs), context)[1]
