"""Reading saved records, and listing and finding them in a time that doesn't grow with their number."""

import zlib
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer_group

from app.clinic.clinic import Clinic
from app.clinic.patients import index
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


def newest(session: Session, count: int, offset: int = 0, *, tool: str = "") -> Sequence[Record]:
    records = select(Record).order_by(Record.number.desc()).limit(count).offset(offset)
    return session.scalars(records.where(Record.tool == tool) if tool else records).all()


def of_case(session: Session, case_id: str) -> Sequence[Record]:
    return session.scalars(
        select(Record).where(Record.case_id == case_id).order_by(Record.number.desc())
    ).all()


def search(session: Session, query: str, count: int, offset: int = 0, *, tool: str = "") -> Sequence[Record]:
    """The records found by part of a patient's ID or name: the closest match first, then the newest."""
    if not query.strip():
        return newest(session, count, offset, tool=tool)
    return index.search(session, Record, query, count, offset, Record.tool == tool if tool else None)
