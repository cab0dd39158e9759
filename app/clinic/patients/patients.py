"""Finding patients, and reading all of one patient's cases and records."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.cases import cases
from app.clinic.cases.orm import StoredCase
from app.clinic.patients import index
from app.clinic.records import records, standing
from app.clinic.records.orm import Record
from app.clinic.records.standing import Standing
from app.errors import NotFoundError
from app.formats.patient import Patient, patient_key

PatientRow = Record | StoredCase  # it stands for its patient, whose own ID must stay out of URLs


@dataclass(frozen=True)
class PatientFile:
    """All of one patient's cases and records, oldest first."""

    opened_from: PatientRow
    cases: Sequence[StoredCase]
    records: Sequence[Standing]
    studies: Sequence[Standing]

    @property
    def identities(self) -> list[Patient]:
        """Each way in which the patient is named, the fullest first. A withdrawn record's doesn't count."""
        rows: list[PatientRow] = [
            *reversed(self.cases),
            *(each.record for each in reversed(self.records) if not each.withdrawal),
        ]
        named = dict.fromkeys(row.patient for row in rows or [self.opened_from])
        return sorted(named, key=lambda each: (not each.name, not each.birth_date))


def search(session: Session, query: str, count: int, offset: int = 0) -> list[PatientRow]:
    """One row for each patient found by part of their ID or name. With no query, the most recent patients."""
    found: dict[str, PatientRow] = {}
    for fetch in records.search, cases.search:
        size = offset + count
        while True:
            rows = fetch(session, query, size)
            for row in rows:
                known = found.get(_key(row))
                if row.patient != Patient() and not (known and known.patient_name):
                    found[_key(row)] = row
            if len(rows) < size or len(found) >= offset + count:
                break
            size *= 4
    exact_first = sorted(found, key=lambda key: key != patient_key(query))
    return [found[key] for key in exact_first[offset : offset + count]]


def _key(row: PatientRow) -> str:
    """What tells patients apart. With no ID, a case and its records are one patient's."""
    return patient_key(row.patient_id) or (isinstance(row, Record) and row.case_id) or row.id


def file_of(session: Session, row_id: str) -> PatientFile:
    """The patient whom a record or a case belongs to."""
    row = session.get(StoredCase, row_id) or session.scalar(select(Record).filter_by(id=row_id, study=""))
    if row is None:
        raise NotFoundError("There is no such patient.", "Search for them by name or ID.")
    if patient_key(row.patient_id):
        theirs = index.of_patient(Record, row.patient_id)
        case_ids = index.items_of(session, StoredCase, [row.patient_id])[row.patient_id]
    else:
        theirs = (Record.case_id == _key(row)) | (Record.id == row.id)
        case_ids = [row.id]
    saved = session.scalars(select(Record).where(theirs)).all()
    case_ids += [each.case_id for each in saved if each.case_id]
    stored = session.scalars(select(StoredCase).where(StoredCase.id.in_(case_ids), StoredCase.in_use()))
    standings = standing.of_each(session, sorted(saved, key=lambda record: record.number))
    return PatientFile(
        row,
        sorted(stored, key=lambda case: case.created_at),
        [each for each in standings if not each.record.study],
        [each for each in standings if each.record.study],
    )
