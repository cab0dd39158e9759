"""Answering a question with the clinic's active model, its limits and its stored case. Nothing is saved."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from pydantic import field_validator
from sqlalchemy.orm import Session

from app.clinic import policies
from app.clinic.cases import aliases, cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.models import registry
from app.clinic.models.registry import LoadedModel
from app.clinic.protocols import protocols
from app.clinic.records.orm import Record
from app.clinic.storage.schema import now
from app.errors import AmbiguousError, InputError
from app.formats.patient import Patient, patient_key
from app.notices import collecting
from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.inputs import Inputs, entry, validate
from app.toolkit.contract.tool import Tool


class Subject(Inputs):
    """Whom a result is for. A case's files name their patient, so with a case these can be left out."""

    patient_id: str | None = entry("Patient ID", None, max_length=64)
    patient_name: str | None = entry("Name", None, max_length=200)
    patient_birth_date: date | None = entry("Birth date", None)
    case_id: str | None = entry("Case", None, hint="The ID of an uploaded case.", max_length=64)
    slot: str | None = entry(
        "Model", None, hint="Where the regimen leaves several active models.", max_length=200
    )
    confirm_patient: bool = entry(
        "It is the same patient, and the name and birth date given here are right",
        False,
        hint="Needed where the ID is known with another name or birth date.",
    )
    save_unchecked: bool = entry(
        "Save without the EHR check",
        False,
        hint="Only where it is down, or has no single patient with this ID. The record will say so.",
    )
    replaces: str | None = entry(
        "Corrects", None, hint="The ID of a mistaken record, which saving this one withdraws.", max_length=64
    )

    @field_validator("patient_birth_date")
    @classmethod
    def _past(cls, day: date | None) -> date | None:
        if day and day > now().astimezone().date():
            raise InputError("The birth date is in the future.", "Check it.", field="patient_birth_date")
        if day and day.year < 1900:
            raise InputError("The birth date is before 1900.", "Check its year.", field="patient_birth_date")
        return day


@dataclass(frozen=True)
class Setting:
    """All that an analysis takes from the clinic, read at one moment."""

    tool: Tool
    analysis: Analysis
    context: Context
    model: LoadedModel | None  # until `with_model_for`, that of the clinic's default regimen
    active: Mapping[str, LoadedModel]  # by slot
    slot: str | None  # the one that the user chose
    published: LoadedModel | None  # for a regimen that has no active model
    policy_number: int
    stored_case: StoredCase | None

    @property
    def fingerprint(self) -> str:
        """It changes when the same inputs could give another result."""
        files = sorted(file.sha256 for file in self.stored_case.files) if self.stored_case else []
        parts = ([model.version.id for model in self.active.values()], self.slot, self.policy_number, files)
        versions = [(each.key, each.version) for each in self.context.protocols or ()]
        lent = [each.file.checks[0].outputs for each in self.context.organ_models]
        return hashlib.sha256(repr((parts, versions, lent)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Evaluation:
    setting: Setting
    subject: Subject
    patient: Patient
    inputs: Inputs  # with the structures settled
    answer: Answer


def prepare(
    clinic: Clinic, analysis: Analysis, case_id: str | None = None, slot: str | None = None
) -> Setting:
    """Where several models suit and none is chosen, the setting has no model."""
    tool = clinic.tools[analysis.tool]
    with clinic.reading() as session:
        ids = registry.active_ids(session, tool.name) if tool.model else {}
        if slot and slot not in ids:
            remedy = f"Choose one of: {', '.join(ids)}." if any(ids) else "Leave it out."
            raise InputError("No model is active for that.", remedy, field="slot")
        active = {each: registry.load(clinic, session, model_id) for each, model_id in ids.items()}
        published_id = registry.published_id(session, tool.name) if tool.regimen_decides else None
        published = registry.load(clinic, session, published_id) if published_id else None
        policy = policies.in_force(clinic, session, tool.name) if tool.policy else policies.InForce(None, 0)
        stored = cases.get(session, case_id) if case_id else None
        names = aliases.known(session) if stored else {}
        in_force = protocols.in_force(session) if analysis.uses_protocols else None
        lent = _organ_models(clinic, session, tool) if analysis.uses_organ_models else ()
    context = Context(None, policy.values, None, names, in_force, lent)
    setting = Setting(tool, analysis, context, None, active, slot or None, published, policy.number, stored)
    setting = (
        _using(setting, active[slot]) if slot else with_model_for(setting, analysis.inputs.model_construct())
    )
    return replace(
        setting, context=replace(setting.context, case=cases.load(clinic, stored) if stored else None)
    )


def _organ_models(clinic: Clinic, session: Session, borrower: Tool) -> tuple[Any, ...]:
    """The other tools' active models that predict an organ's DVH."""
    return tuple(
        kind.for_organs(registry.load(clinic, session, model_id).file)
        for kind in registry.kinds(clinic)
        if kind.for_organs and kind.name != borrower.name
        for model_id in registry.active_ids(session, kind.name).values()
    )


def with_model_for(setting: Setting, inputs: Inputs) -> Setting:
    """The setting with the model of this patient's regimen, or with none where several suit."""
    offered = {setting.slot: setting.active[setting.slot]} if setting.slot else setting.active
    slots = _slots_for(setting.tool, inputs, setting.context, offered)
    if setting.slot and not slots:
        cause = f"The model for {setting.slot} is not for this patient's regimen."
        raise InputError(cause, "State the regimen, and leave the model out.", field="slot")
    return _using(setting, offered[slots[0]] if len(slots) == 1 else None if slots else setting.published)


def _slots_for(tool: Tool, inputs: Inputs, context: Context, models: Mapping[str, LoadedModel]) -> list[str]:
    with collecting():  # the analysis itself reports what it reads from the plan
        return list(tool.slots_for(inputs, context, {slot: m.file.parameters for slot, m in models.items()}))


def _using(setting: Setting, model: LoadedModel | None) -> Setting:
    return replace(
        setting, model=model, context=replace(setting.context, model=model.file if model else None)
    )


def evaluate(setting: Setting, inputs: Inputs, subject: Subject) -> Evaluation:
    setting = with_model_for(setting, inputs)
    if setting.model is None and (slots := _slots_for(setting.tool, inputs, setting.context, setting.active)):
        remedy = f"Choose one of: {', '.join(slots)}."
        raise AmbiguousError("Several models are active.", remedy, field="slot")
    if setting.analysis.needs_case and setting.stored_case is None:
        raise InputError("This needs a patient's files.", "Upload them as a case first.", field="case_id")
    patient = _patient(subject, setting.stored_case)
    return Evaluation(setting, subject, patient, *setting.analysis.evaluate(inputs, setting.context))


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


def rerun(clinic: Clinic, record: Record, model: LoadedModel) -> Answer | None:
    """What a record would have said under another model, or None if that is for another regimen."""
    analysis, tool = clinic.analyses[record.kind], clinic.tools[record.tool]
    context = Context(
        model.file, validate(tool.policy, record.basis["limits"] or {}) if tool.policy else None
    )
    with clinic.reading() as session:
        stored = cases.get(session, record.case_id, even_removed=True) if record.case_id else None
        if analysis.uses_protocols:
            context = replace(context, protocols=protocols.in_force(session))
        if analysis.uses_organ_models:
            context = replace(context, organ_models=_organ_models(clinic, session, tool))
    if stored:
        context = replace(context, case=cases.load(clinic, stored, record.file_hashes))
    inputs = validate(analysis.inputs, record.inputs)
    if not _slots_for(tool, inputs, context, {model.version.slot: model}):
        return None
    return analysis.evaluate(inputs, context)[1]
