"""Keeping each PDF report as it was issued, so that a reprint is identical."""

from collections.abc import Callable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.records import records
from app.clinic.records.orm import IssuedPdf
from app.clinic.storage.database import lock
from app.clinic.storage.schema import now
from app.errors import NotFoundError


def issues(session: Session, record_id: str) -> Sequence[IssuedPdf]:
    of_record = select(IssuedPdf).where(IssuedPdf.record_id == record_id)
    return session.scalars(of_record.order_by(IssuedPdf.number)).all()


def earlier(session: Session, record_id: str, number: int) -> IssuedPdf:
    report = session.get(IssuedPdf, (record_id, number))
    if report is None:
        raise NotFoundError("The record has no such report.", "Leave out the issue's number for the newest.")
    return report


def current(
    clinic: Clinic, actor: Actor, record_id: str, state: str, draw: Callable[[IssuedPdf], bytes]
) -> IssuedPdf:
    """The report of the record in this `state`, which is issued now if there is none."""
    while True:
        with clinic.reading() as session:
            issued = issues(session, record_id)
        for report in issued:
            if report.state == state:
                return report
        report = IssuedPdf(
            record_id=record_id, number=len(issued) + 1, state=state, user_name=actor.name, at=now()
        )
        pdf = draw(report)
        with clinic.transaction() as session:
            lock(session, "files", shared=True)
            lock(session, record_id)
            records.get(session, record_id)  # if its patient was erased meanwhile, the PDF isn't kept
            # Someone else may have issued one while this was being drawn.
            if session.get(IssuedPdf, (record_id, report.number)) is None:
                report.sha256 = clinic.files.put(pdf)
                session.add(report)
                audit.log(
                    session, actor, "report.issue", record_id, issue=report.number, sha256=report.sha256
                )
                return report
