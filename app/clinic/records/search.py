"""Listing and finding records, in a time that doesn't grow with their number."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.patients import index
from app.clinic.records.orm import Record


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
