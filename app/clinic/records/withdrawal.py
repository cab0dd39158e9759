"""Withdrawing a record that is a mistake, and linking it to the record that corrects it."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import withdrawn
from app.clinic.links.deliveries import deliveries
from app.clinic.patients import index
from app.clinic.records import records, worklist
from app.clinic.records.orm import Record, Withdrawal
from app.errors import ConflictError, InputError
from app.toolkit.contract.inputs import Inputs, entry

_REPLACED = "A corrected record replaced it."
_RECENT = 200
_MOST_OFFERED = 10


class Reason(Inputs):
    reason: str = entry("Reason", hint="What was wrong.", lines=2, min_length=1, max_length=2000)


class Replacement(Inputs):
    replaced_by: str = entry(
        "Corrected record", hint="The ID of a later record of the same tool.", max_length=64
    )


def withdraw(clinic: Clinic, actor: Actor, record_id: str, reason: str) -> None:
    """Withdraw a record, for good."""
    with clinic.transaction() as session:
        record = records.hold(session, record_id)
        if (earlier := session.get(Withdrawal, record_id)) is None:
            _withdraw(clinic, session, actor, record, reason)
        elif (earlier.user_name, earlier.reason) != (actor.name, reason):  # or else a double click
            raise ConflictError(
                f"{earlier.user_name} has already withdrawn this record.", "Nothing needs to be done."
            )


def name_replacement(clinic: Clinic, actor: Actor, record_id: str, replaced_by: str) -> None:
    """Replace a record with one that is already saved."""
    with clinic.transaction() as session:
        records.hold(session, record_id)
        corrected = records.find(session, replaced_by)
        if corrected is None or session.get(Withdrawal, replaced_by) is not None:
            cause = "That record doesn't exist, or is withdrawn too."
            raise InputError(cause, "Choose another.", field="replaced_by")
        replace(clinic, session, actor, record_id, corrected)


def replace(clinic: Clinic, session: Session, actor: Actor, record_id: str, corrected: Record) -> None:
    """Link a record to its correction, and withdraw it if it isn't yet."""
    record = records.hold(session, record_id)
    if corrected.tool != record.tool or corrected.number <= record.number:
        raise InputError(
            "Only a later record of the same tool can replace this one.", "Choose such a record."
        )
    mark = session.get(Withdrawal, record_id) or _withdraw(clinic, session, actor, record, _REPLACED)
    if mark.replaced_by is None:
        mark.replaced_by = corrected.id
        audit.log(session, actor, "record.replace", record_id, replaced_by=corrected.id)
    elif mark.replaced_by != corrected.id:
        raise ConflictError(
            "The withdrawn record has already been replaced.", "Correct its replacement instead."
        )


def _withdraw(clinic: Clinic, session: Session, actor: Actor, record: Record, reason: str) -> Withdrawal:
    mark = Withdrawal(record_id=record.id, reason=reason, user_name=actor.name)
    session.add(mark)
    audit.log(session, actor, "record.withdraw", record.id)  # not the reason, which may name a patient
    worklist.update(clinic, session, record)
    withdrawn.leave_out_of_open_cohorts(session, record)
    deliveries.on_withdrawal(session, actor, record)
    return mark


def possible_replacements(session: Session, actor: Actor, record: Record) -> Sequence[Record]:
    """The later records of the same tool that are this patient's, or that the user saved lately."""
    later = select(Record).where(Record.tool == record.tool, Record.number > record.number, Record.in_force())
    later = later.order_by(Record.number.desc())
    theirs = session.scalars(later.where(index.of_patient(Record, record.patient_id)))
    own = (each for each in session.scalars(later.limit(_RECENT)) if each.user_name == actor.name)
    return list(dict.fromkeys([*theirs, *own]))[:_MOST_OFFERED]
