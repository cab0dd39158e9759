"""What is appended to a record: the clinician's decision, and the outcome."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.records import records
from app.clinic.records.orm import Record, RecordEntry
from app.clinic.storage.database import lock
from app.errors import ConflictError, InputError
from app.toolkit.contract.analysis import Outcome
from app.toolkit.contract.inputs import Inputs, entry, validate


class Decision(Inputs):
    choice: str = entry("Decision", hint="One of the record's choices.", max_length=100)
    reason: str = entry(
        "Reason", "", hint="Needed when the decision differs from the advice.", lines=2, max_length=2000
    )


def of(session: Session, record_id: str) -> Sequence[RecordEntry]:
    entries = select(RecordEntry).where(RecordEntry.record_id == record_id)
    return session.scalars(entries.order_by(RecordEntry.id)).all()


def decide(clinic: Clinic, actor: Actor, record_id: str, decision: Decision) -> None:
    actor.require(Permission.DECIDE)
    with clinic.transaction() as session:
        basis = records.get(session, record_id).basis
        if not basis["choices"]:
            raise ConflictError("This kind of record takes no clinical decision.", "Nothing needs doing.")
        if decision.choice not in basis["choices"]:
            remedy = f"Choose one of: {', '.join(basis['choices'])}."
            raise InputError("That is not one of this record's choices.", remedy, field="choice")
        overrides = basis["advice"] not in (None, decision.choice)
        if overrides and not decision.reason:
            raise InputError("This decision differs from the advice.", "Give your reason.", field="reason")
        values = decision.model_dump() | {"label": basis["choices"][decision.choice], "overrides": overrides}
        _append(session, actor, record_id, "decision", values, {})


def outcome_kind(clinic: Clinic, record: Record) -> Outcome | None:
    analysis = clinic.analyses.get(record.kind)
    return analysis.outcome if analysis else None


def add_outcome(clinic: Clinic, actor: Actor, record_id: str, values: Mapping[str, Any]) -> None:
    with clinic.transaction() as session:
        record = records.get(session, record_id)
        outcome = outcome_kind(clinic, record)
        if outcome is None:
            raise ConflictError("This kind of record takes no outcome.", "Nothing needs doing.")
        given = validate(outcome.inputs, values)
        finding = outcome.review(record.inputs, record.outputs, given).model_dump(mode="json")
        _append(session, actor, record_id, "outcome", given.model_dump(mode="json"), finding)


def _append(
    session: Session, actor: Actor, record_id: str, kind: str, values: dict[str, Any], finding: dict[str, Any]
) -> None:
    lock(session, record_id)
    last = next((each for each in reversed(of(session, record_id)) if each.kind == kind), None)
    if last and (last.user_name, last.values) == (actor.name, values):
        return  # a double click
    session.add(
        RecordEntry(record_id=record_id, kind=kind, values=values, finding=finding, user_name=actor.name)
    )
    audit.log(session, actor, f"record.add_{kind}", record_id)
