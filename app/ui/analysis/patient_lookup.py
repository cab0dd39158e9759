"""Filling a form's name and birth date from the record system."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.clinic.accounts.roles import Actor
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.links.fhir import patients
from app.clinic.links.fhir.server import FHIR
from app.clinic.records.answering import Subject
from app.errors import ForedoseError
from app.formats.patient import Patient
from app.toolkit.contract.inputs import Inputs, entry, validate
from app.ui.forms.form import Form

_FIELDS = ("patient_name", "patient_birth_date")


class Asked(Inputs):
    patient_id: str = entry("Patient ID", min_length=1, max_length=64)


@dataclass
class Lookup:
    """What the form shows under the ID."""

    filled: dict[str, str]  # by field, what came from the record system and goes with a change of ID
    found: Patient | None = None
    problem: str = ""
    changed: bool = False  # whether a field has another value now


def of_form(
    clinic: Clinic, actor: Actor, subject: Form[Subject], posted: Mapping[str, Any], case: StoredCase | None
) -> Lookup | None:
    """None without a record system. If the form asks for it, the ID is looked up and `subject` filled in."""
    if not links.only(clinic, FHIR):
        return None
    lookup = Lookup({name: str(posted.get(f"filled_{name}", "")) for name in _FIELDS})
    if posted.get("action") != "look_up":
        return lookup
    before = {name: subject[name].text for name in _FIELDS}
    # What the user typed is compared and never replaced, since it is what exposes a mistyped ID.
    typed = {name: "" if text == lookup.filled[name] else text.strip() for name, text in before.items()}
    stated = {name: getattr(case, name, "") or typed[name] for name in _FIELDS}
    lookup.filled = dict.fromkeys(_FIELDS, "")
    try:
        patient_id = validate(Asked, {"patient_id": subject["patient_id"].text.strip() or None}).patient_id
        registered = patients.look_up(clinic, actor, patient_id)
        lookup.found = found = registered.patient
        registered.require_agreement(Patient(patient_id, *stated.values()), "Check the ID.")
        known = zip(_FIELDS, (found.name, found.birth_date), strict=True)
        lookup.filled |= {name: value for name, value in known if not stated[name]}
    except ForedoseError as error:
        lookup.problem = str(error)
    for name in _FIELDS:
        subject.set(name, typed[name] or lookup.filled[name])
    lookup.changed = any(subject[name].text != before[name] for name in _FIELDS)
    return lookup
