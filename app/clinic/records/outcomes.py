"""The outcomes on records, as cohorts and monitoring read them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased

from app.clinic.records.orm import Record, RecordEntry


@dataclass(frozen=True)
class Recorded:
    record_id: str
    patient_id: str
    simulated: bool
    predicted_at: datetime
    finding: dict[str, Any]


def count(session: Session, tool: str) -> int:
    with_outcome = select(RecordEntry.record_id).filter_by(kind="outcome")
    return session.scalar(select(func.count()).where(Record.tool == tool, Record.id.in_(with_outcome))) or 0


def newest_first(session: Session, limit: int, **where: Any) -> list[Recorded]:
    """One for each record that matches `where`, since a later outcome corrects an earlier."""
    later = aliased(RecordEntry)
    corrected = select(later.id).where(
        later.record_id == Record.id, later.kind == "outcome", later.id > RecordEntry.id
    )
    query = (
        select(Record.id, Record.patient_id, Record.simulated, Record.created_at, RecordEntry.finding)
        .filter_by(**where)
        .join(RecordEntry, RecordEntry.record_id == Record.id)
        .where(RecordEntry.kind == "outcome", ~corrected.exists())
        .order_by(Record.number.desc())
        .limit(limit)
    )
    return [Recorded(*row) for row in session.execute(query)]
