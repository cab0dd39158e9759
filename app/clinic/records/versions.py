"""A study's versions: the earlier studies that it was made from, and the later ones made from it."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.records import records
from app.clinic.records.orm import Record, StudyVersion


def link(session: Session, record: Record) -> None:
    """Link a new study to the one that it extends, if that still exists."""
    earlier_id = record.inputs.get("extends")
    if earlier_id and session.scalar(select(Record.number).where(Record.id == earlier_id)):
        session.add(StudyVersion(record_id=record.id, earlier_id=earlier_id))


def earlier(session: Session, record: Record) -> list[Record]:
    """The versions that led to a study, oldest first."""
    found: list[Record] = []
    while record.study and (step := session.get(StudyVersion, record.id)):
        record = records.get(session, step.earlier_id)
        found.insert(0, record)
    return found


def later(session: Session, record: Record) -> Sequence[Record]:
    """The versions made from a study, or from those, oldest first."""
    found: list[Record] = []
    ids = [record.id] if record.study else []
    while ids:
        made = select(Record).join(StudyVersion, StudyVersion.record_id == Record.id)
        step = session.scalars(made.where(StudyVersion.earlier_id.in_(ids))).all()
        found, ids = [*found, *step], [each.id for each in step]
    return sorted(found, key=lambda each: each.number)
