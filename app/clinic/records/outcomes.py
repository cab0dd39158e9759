"""The outcomes on records, as cohorts and monitoring read them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session, aliased

from app.clinic.records.orm import Record, RecordEntry


@dataclass(frozen=True)
class Recorded:
    record_id: str
    patient_id: str
    simulated: bool
    predicted_at: datetime
    finding: dict[str, Any]


def _counts() -> ColumnElement[bool]:
    """The condition that an entry is its record's outcome, and that neither is corrected or withdrawn."""
    later = aliased(RecordEntry)
    superseded = exists().where(
        later.record_id == Record.id, later.kind != "decision", later.id > RecordEntry.id
    )
    is_outcome = (RecordEntry.record_id == Record.id) & (RecordEntry.kind == "outcome")
    return is_outcome & ~superseded & Record.in_force()


def count(session: Session, tool: str) -> int:
    return session.scalar(select(func.count()).where(Record.tool == tool, _counts())) or 0


def newest_first(session: Session, limit: int, part: str | None = None, **where: Any) -> list[Recorded]:
    """The outcome in force of each record that matches `where`. With `part`, only that key of its finding."""
    finding = RecordEntry.finding[part] if part else RecordEntry.finding
    query = (
        select(Record.id, Record.patient_id, Record.simulated, Record.created_at, finding)
        .filter_by(**where)
        .where(_counts())
        .order_by(Record.number.desc())
        .limit(limit)
    )
    return [Recorded(*row[:-1], {part: row[-1]} if part else row[-1]) for row in session.execute(query)]
