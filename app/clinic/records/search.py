"""Listing and finding records, in a time that doesn't grow with their number."""

from collections.abc import Sequence

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.clinic.patients import index
from app.clinic.records.orm import Record, RecordEntry

_RECENT = 200  # how far back the home page looks for records that await a decision


def newest(session: Session, count: int, offset: int = 0, *, tool: str = "") -> Sequence[Record]:
    records = select(Record).order_by(Record.number.desc()).limit(count).offset(offset)
    return session.scalars(records.where(Record.tool == tool) if tool else records).all()


def of_case(session: Session, case_id: str) -> Sequence[Record]:
    return session.scalars(
        select(Record).where(Record.case_id == case_id).order_by(Record.number.desc())
    ).all()


def search(session: Session, query: str, count: int, offset: int = 0, *, tool: str = "") -> Sequence[Record]:
    """Records where each word starts a word of the patient's ID or name: by that word, then newest first."""
    if not query.strip():
        return newest(session, count, offset, tool=tool)
    return index.search(session, Record, query, count, offset, Record.tool == tool if tool else None)


def decided(session: Session, records: Sequence[Record]) -> set[str]:
    """The IDs of the records that have a clinical decision."""
    ids = [record.id for record in records if record.decidable]
    having = select(RecordEntry.record_id).where(
        RecordEntry.record_id.in_(ids), RecordEntry.kind == "decision"
    )
    return set(session.scalars(having)) if ids else set()


_NEWEST_NUMBERS = select(Record.number).order_by(Record.number.desc()).limit(_RECENT).subquery()
_UNDECIDED = (
    select(Record)
    .where(
        Record.number.in_(select(_NEWEST_NUMBERS)),
        Record.decidable,
        ~exists().where(RecordEntry.record_id == Record.id, RecordEntry.kind == "decision"),
    )
    .order_by(Record.number.desc())
)


def awaiting_decision(session: Session, count: int) -> Sequence[Record]:
    return session.scalars(_UNDECIDED.limit(count)).all()
