"""Doing one piece of a job. It may be computed twice, after a crash, but takes effect once."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import SYSTEM
from app.clinic.clinic import Clinic
from app.clinic.cohorts import from_cases
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job, Piece
from app.clinic.models import drafts, review
from app.errors import ForedoseError
from app.toolkit.models.trainer import Progress

# Each computes outside any transaction, and returns what stores its result.
Work = Callable[[Clinic, Job, Mapping[str, Any], Progress], Callable[[Session, Job], None]]
WORK: dict[str, Work] = {
    "extraction": from_cases.extract,
    "training": drafts.fit,
    "comparison": review.compare,
}

_REPORT_EVERY_S = 0.5
_log = logging.getLogger(__name__)


class _Unwanted(BaseException):
    """The job was cancelled, or another worker has finished the piece. No trainer's `except` may catch it."""


def run_piece(clinic: Clinic, piece_id: str) -> None:
    """Only a database that is away or full raises, and leaves the piece to be tried again."""
    with clinic.reading() as session:
        piece = session.get(Piece, piece_id)
        if piece is None:
            return
        job = jobs.find(session, piece.job_id)
    try:
        progress = _reporter(clinic, job, piece_id)
        if job.state == "waiting":
            progress(0, "Starting")
        store = WORK[job.kind](clinic, job, piece.payload, progress)
        with clinic.transaction() as session:
            job = jobs.hold(session, job.id)
            if session.connection().execute(delete(Piece).where(Piece.id == piece_id)).rowcount:
                left = session.scalar(select(func.count()).where(Piece.job_id == job.id)) or 0
                job.progress = 1 - left / job.pieces
                store(session, job)
                if not left:
                    jobs.finish(session, SYSTEM, job, "done")
    except _Unwanted:
        return
    except (OperationalError, InterfaceError):
        raise
    except ForedoseError as error:
        jobs.fail(clinic, piece_id, str(error))
    except Exception as error:
        # Without its message, which may quote a patient's row.
        _log.error(
            "%s in job %s\n%s",
            type(error).__name__,
            job.id,
            "".join(traceback.format_tb(error.__traceback__)),
        )
        jobs.fail(
            clinic,
            piece_id,
            f"Foredose failed ({type(error).__name__}). Please report it, with the worker's log.",
        )


def _reporter(clinic: Clinic, job: Job, piece_id: str) -> Progress:
    due = 0.0
    wanted = (
        Job.id == job.id,
        Job.finished_at.is_(None),
        select(Piece.id).where(Piece.id == piece_id).exists(),
    )

    def report(fraction: float, doing: str) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        values: dict[str, Any] = {"state": "running"}
        if job.pieces == 1:
            values |= {"progress": min(max(float(fraction), 0), 0.99), "message": doing}
        with clinic.transaction() as session:
            if not session.connection().execute(update(Job).where(*wanted).values(values)).rowcount:
                raise _Unwanted
        due = time.monotonic() + _REPORT_EVERY_S

    return report
