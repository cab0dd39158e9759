"""Questioning a second name or birth date under a known patient ID."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.cases.orm import StoredCase
from app.clinic.patients import index
from app.clinic.patients.terms import key_term, words_of
from app.clinic.records.orm import Record
from app.clinic.storage.database import lock
from app.errors import ConflictError
from app.formats.patient import Patient, identifying


class OtherIdentityError(ConflictError):
    """An ID is known with another name or birth date. The message names nobody, so a page shows `known`."""

    known: Patient


def disagreements(one: Patient, other: Patient) -> list[str]:
    """The identifiers that differ. Case, accents, word order and a missing middle name make no difference."""
    words, others = (set(words_of(identifying(each.name))) for each in (one, other))
    dates = {one.birth_date, other.birth_date} - {""}
    differing = {"name": not (words <= others or others <= words), "birth date": len(dates) > 1}
    return [part for part, differs in differing.items() if differs]


def question(session: Session, record: Record, replaced_id: str | None) -> None:
    """Raise if a new record's name or birth date contradicts what is stored under its ID.

    An identity that a record in force already has was confirmed then, and isn't questioned again.
    """
    new = record.patient
    if not (key_term(new.id) and (new.name or new.birth_date)):
        return
    lock(session, f"patient {key_term(new.id)}")
    in_force = select(Record).where(index.of_patient(Record, new.id), Record.in_force())
    saved = [each.patient for each in session.scalars(in_force) if each.id != replaced_id]
    if any((each.name, each.birth_date) == (new.name, new.birth_date) for each in saved):
        return
    cases = session.scalars(
        select(StoredCase).where(index.of_patient(StoredCase, new.id), StoredCase.in_use())
    )
    for known in (*(case.patient for case in cases), *saved):
        if parts := disagreements(new, known):
            error = OtherIdentityError(
                f"Nothing was saved: this patient ID is known with another {' and '.join(parts)}.",
                "Check the ID, name and birth date. If they are right, confirm that it is the same patient.",
                field="confirm_patient",
            )
            error.known = known
            raise error
