"""Reading a saved record."""

import zlib

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer_group

from app.clinic.clinic import Clinic
from app.clinic.records.orm import Record
from app.clinic.storage.database import lock
from app.errors import NotFoundError
from app.toolkit.display.presentation import Presentation


def find(session: Session, record_id: str) -> Record | None:
    return session.scalar(select(Record).where(Record.id == record_id).options(undefer_group("content")))


def get(session: Session, record_id: str) -> Record:
    record = find(session, record_id)
    if record is None:
        raise NotFoundError("There is no such record.", "Search the records for the patient.")
    return record


def presentation_of(record: Record) -> Presentation:
    return Presentation.model_validate_json(zlib.decompress(record.presentation))


def export_of(clinic: Clinic, record: Record, name: str) -> bytes:
    if name not in record.basis["exports"]:
        raise NotFoundError("The record has no such file.", "Choose one of those that it lists.")
    return clinic.files.read(record.basis["exports"][name])


def hold(session: Session, record_id: str) -> Record:
    """A record, to which nobody else can append until this transaction ends."""
    lock(session, record_id)
    return get(session, record_id)
