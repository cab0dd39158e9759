"""Cohort rows that came from a record which was withdrawn later, or whose outcome was."""

from sqlalchemy import ColumnElement, exists, func, select, update
from sqlalchemy.orm import Session

from app.clinic.cohorts.orm import Cohort, Member
from app.clinic.jobs.orm import Job
from app.clinic.models.orm import ModelVersion
from app.clinic.patients import index
from app.clinic.records.orm import Record, RecordEntry, Withdrawal
from app.notices import Notice
from app.toolkit.display.numbers import counted

_PREFIX = "Record "
_LEFT_OUT = {"state": "invalid", "reason": "Its record or its outcome was withdrawn or corrected."}


def place_of(record_id: str) -> str:
    """The place of a row that is made from this record's outcome."""
    return _PREFIX + record_id


def _is_retracted(cohort: Cohort) -> ColumnElement[bool]:
    record_id = func.substr(Member.place, len(_PREFIX) + 1)
    corrected = exists().where(
        RecordEntry.record_id == record_id, RecordEntry.kind != "decision", RecordEntry.at > cohort.created_at
    )
    return exists().where(Withdrawal.record_id == record_id) | corrected


def leave_out_of_open_cohorts(session: Session, record: Record) -> None:
    """Leave a record's row out of each cohort that no model has been trained on."""
    theirs = index.of_patient(Member, record.patient_id) if record.patient_id else Member.patient_id == ""
    frozen = exists().where(ModelVersion.cohort_id == Member.cohort_id)
    training = exists().where(Job.cohort_id == Member.cohort_id, Job.state.in_(("waiting", "running")))
    rows = update(Member).where(theirs, Member.place == place_of(record.id), ~frozen, ~training)
    session.connection().execute(rows.values(_LEFT_OUT))


def leave_out(session: Session, cohort: Cohort, original: Cohort) -> None:
    """Leave out the rows withdrawn or corrected since `original` was made: the cohort, or its source."""
    if cohort.origin == "outcomes":
        rows = update(Member).where(Member.cohort_id == cohort.id, _is_retracted(original))
        session.connection().execute(rows.values(_LEFT_OUT))


def cautions_for(session: Session, version: ModelVersion) -> list[Notice]:
    """A caution, if the model was trained on outcomes that no longer stand."""
    cohort = session.get(Cohort, version.cohort_id) if version.cohort_id else None
    if cohort is None or cohort.origin != "outcomes":
        return []
    used = Member.cohort_id == cohort.id, Member.state == "used"
    if not (number := session.scalar(select(func.count()).where(*used, _is_retracted(cohort)))):
        return []
    message = (
        f"This model was trained on {counted(number, 'record')} since withdrawn or corrected. "
        "Train it again on a new cohort of outcomes."
    )
    return [Notice(code="trained_on_withdrawn", message=message)]
