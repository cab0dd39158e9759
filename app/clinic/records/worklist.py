"""The records that await a decision or an outcome, the longest waiting first."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import ColumnElement, delete, func, insert, select
from sqlalchemy.orm import Session, undefer

from app.clinic.clinic import Clinic
from app.clinic.patients import index
from app.clinic.patients.terms import key_term
from app.clinic.records import standing
from app.clinic.records.orm import Record, Waiting
from app.clinic.records.standing import Standing
from app.clinic.storage.database import lock

Step = Literal["decision", "outcome"]
MOST_COUNTED = 5000  # counting on would make the home page slower each year


def _listed(step: Step, tool: str) -> ColumnElement[bool]:
    return (Waiting.step == step) & (Waiting.tool == tool) if tool else Waiting.step == step


def count(session: Session, step: Step, tool: str = "") -> int:
    """How many records wait, up to MOST_COUNTED."""
    some = select(Waiting.step).where(_listed(step, tool)).limit(MOST_COUNTED).subquery()
    return session.scalar(select(func.count()).select_from(some)) or 0


def longest_waiting(
    session: Session, step: Step, count: int, offset: int = 0, *, tool: str = ""
) -> Sequence[Record]:
    numbers = select(Waiting.number).where(_listed(step, tool)).order_by(Waiting.number)
    page = session.scalars(numbers.limit(count).offset(offset)).all()
    records = select(Record).where(Record.number.in_(page)).order_by(Record.number)
    return session.scalars(
        records.options(*map(undefer, (Record.inputs, Record.outputs, Record.basis)))
    ).all()


def add(clinic: Clinic, session: Session, record: Record, has_outcome: bool) -> None:
    """Put a new record on the worklist, if it awaits anything."""
    if has_outcome:
        update(clinic, session, record)
    else:
        _list(session, record, _awaited(clinic, Standing(record)))


def update(clinic: Clinic, session: Session, record: Record) -> None:
    """Bring the worklist up to date with a record's entries, which can settle its patient's others too."""
    lock(session, f"worklist {key_term(record.patient_id)}")
    session.flush()
    theirs = select(Record).where(index.of_patient(Record, record.patient_id))
    others = [each for each in session.scalars(theirs) if each.tool == record.tool and each.id != record.id]
    standings = standing.of_each(session, [record, *others])
    # A check of the finished plan is itself the outcome of the predictions before it.
    last_check = max((each.record.number for each in standings if _is_check(each)), default=0)
    for each in standings:
        step = _awaited(clinic, each)
        step = None if step == "outcome" and each.record.number < last_check else step
        if step != each.awaiting:
            session.execute(delete(Waiting).where(Waiting.number == each.record.number))
            _list(session, each.record, step)


def _is_check(stands: Standing) -> bool:
    """Whether a record's own result is an outcome. It then has one that nobody typed."""
    return bool(stands.outcome and not stands.outcome.values and not stands.withdrawal)


def _awaited(clinic: Clinic, stands: Standing) -> Step | None:
    analysis = clinic.analyses.get(stands.record.kind)
    if stands.withdrawal:
        return None
    if stands.record.decidable and not stands.decision:
        return "decision"
    takes_outcome = analysis and analysis.outcome and stands.choice not in analysis.outcome.not_after
    return "outcome" if takes_outcome and not stands.outcome else None


def _list(session: Session, record: Record, step: Step | None) -> None:
    if step:
        session.connection().execute(
            insert(Waiting), {"number": record.number, "step": step, "tool": record.tool}
        )
