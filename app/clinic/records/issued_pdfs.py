"""Keeping each report as it was issued, so that a reprint is identical."""

from collections.abc import Callable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.records.orm import IssuedReport
from app.clinic.storage.database import lock
from app.clinic.storage.schema import now
from app.errors import NotFoundError


def issues(session: Session, record_id: str) -> Sequence[IssuedReport]:
    of_record = select(IssuedReport).where(IssuedReport.record_id == record_id)
    return session.scalars(of_record.order_by(IssuedReport.number)).all()


def earlier(session: Session, record_id: str, number: int) -> IssuedReport:
    report = session.get(IssuedReport, (record_id, number))
    if report is None:
        raise NotFoundError("The record has no such report.", "Leave out the issue's number for the newest.")
    return report


def current(
    clinic: Clinic, actor: Actor, record_id: str, state: str, draw: Callable[[IssuedReport], bytes]
) -> IssuedReport:
    """The report of the record in this `state`, which is issued now if there is none."""
    while True:
        with clinic.reading() as session:
            issued = issues(session, record_id)
        for report in issued:
            if report.state == state:
                return report
        report = IssuedReport(
            record_id=record_id, number=len(issued) + 1, state=state, user_name=actor.name, at=now()
        )
        report.sha256 = clinic.files.put(draw(report))
        with clinic.transaction() as session:
            lock(session, record_id)
            # Someone else may have issued one while this was being drawn.
            if session.get(IssuedReport, (record_id, report.number)) is None:
                session.add(report)
                audit.log(
                    session, actor, "report.issue", record_id, issue=report.number, sha256=report.sha256
                )
                return report
