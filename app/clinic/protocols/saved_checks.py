"""The checks that were saved against one protocol."""

from datetime import date, datetime, time, timedelta
from typing import Self

from pydantic import model_validator
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.clinic.clinic import Clinic
from app.clinic.records.orm import Record
from app.errors import InputError, NotFoundError
from app.formats.patient import patient_key
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.protocols.across import SavedCheck, goal_columns
from app.toolkit.protocols.judging import GoalResult


class Selection(Inputs):
    since: date | None = entry("Saved from", None, ge=date(1970, 1, 2), le=date(9000, 1, 1))
    until: date | None = entry("Saved until", None, ge=date(1970, 1, 2), le=date(9000, 1, 1))
    record: str | None = entry("Record", None, hint="The check whose place is shown.", max_length=64)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise InputError("The period ends before it begins.", "Swap the dates.", field="until")
        return self


def of_protocol(clinic: Clinic, session: Session, key: str, period: Selection) -> list[SavedCheck]:
    """The newest check of each patient's plan, oldest first, without withdrawn records and plan sums.

    Simulated patients count only while there are no real ones.
    """
    conditions = [Record.in_force()]
    if period.since:
        conditions.append(Record.created_at >= _midnight(period.since))
    if period.until:
        conditions.append(Record.created_at < _midnight(period.until + timedelta(days=1)))
    checks = _checks(clinic, session, key, *conditions)
    checks = [check for check in checks if not check.simulated] or checks
    newest = {(patient_key(each.patient_id) or each.record_id, each.plan): each for each in checks}
    return sorted(newest.values(), key=lambda check: check.saved_at)


def of_record(clinic: Clinic, session: Session, key: str, record_id: str) -> SavedCheck:
    for check in _checks(clinic, session, key, Record.id == record_id, with_sums=True):
        return check
    raise NotFoundError("That record is no check against this protocol.", "Open it from the record's page.")


def _midnight(day: date) -> datetime:
    """The start of a day in the server's time zone, in which pages show times."""
    return datetime.combine(day, time()).astimezone()


def _checks(
    clinic: Clinic, session: Session, key: str, *conditions: ColumnElement[bool], with_sums: bool = False
) -> list[SavedCheck]:
    judging = [each for each in clinic.analyses.values() if each.uses_protocols and each.needs_dose]
    rows = session.execute(
        select(Record.id, Record.patient_id, Record.created_at, Record.simulated, Record.outputs)
        .where(
            Record.tool.in_({each.tool for each in judging}), Record.kind.in_({each.kind for each in judging})
        )
        .where(Record.outputs["protocol"]["key"].as_string() == key, *conditions)
        .order_by(Record.number)
    )
    checks, fields = [], GoalResult.model_fields.keys()
    for record_id, patient_id, at, simulated, outputs in rows:
        if with_sums or not outputs.get("added"):
            stored = ({name: goal[name] for name in fields & goal.keys()} for goal in outputs["goals"])
            goals = goal_columns(GoalResult(**each) for each in stored)
            version = outputs["protocol"]["version"]
            checks.append(SavedCheck(record_id, patient_id, outputs["plan"], at, version, simulated, goals))
    return checks
