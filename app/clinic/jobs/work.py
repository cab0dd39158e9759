"""Doing one piece of a job. It may be computed twice, after a crash, but takes effect once."""

import logging
import multiprocessing
import os
import signal
import threading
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
from app.clinic.links.deliveries.work import deliver
from app.clinic.links.dicom import cohort_filling
from app.clinic.links.link import LinkDownError
from app.clinic.models import drafts, review
from app.clinic.operations.logs import start_logging
from app.clinic.settings import Settings
from app.errors import ForedoseError
from app.toolkit.contract.tool import Tool
from app.toolkit.models.trainer import Progress

LoadTools = Callable[[], Mapping[str, Tool]]  # a top-level function, since it is sent by name
# Each computes outside any transaction, and returns what stores its result.
Work = Callable[[Clinic, Job, Mapping[str, Any], Progress], Callable[[Session, Job], None]]
WORK: dict[str, Work] = {
    "extraction": from_cases.extract,
    "retrieval": cohort_filling.retrieve,
    "training": drafts.fit,
    "comparison": review.compare,
    "delivery": deliver,
}

_REPORT_EVERY_S = 0.5
_log = logging.getLogger(__name__)


def run_apart(settings: Settings, load_tools: LoadTools, piece_id: str) -> None:
    """Do a piece as a worker's child process, which ends with the worker and takes its own children along."""
    if os.name == "posix":
        os.nice(10)  # calculators in the web process come first
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, lambda *_: os.killpg(0, signal.SIGKILL))
    start_logging()
    threading.Thread(target=_end_with_worker, daemon=True).start()
    run_piece(Clinic(settings, load_tools()), piece_id)


def _end_with_worker() -> None:
    if worker := multiprocessing.parent_process():
        worker.join()
        os.kill(os.getpid(), signal.SIGTERM)


def run_piece(clinic: Clinic, piece_id: str) -> None:
    """Compute a piece and store its effect. Only a database fault raises, and leaves the piece to do."""
    with clinic.reading() as session:
        piece = session.get(Piece, piece_id)
        if piece is None:
            return
        job = jobs.find(session, piece.job_id)
    try:
        progress = _reporter(clinic, job)
        if job.state == "waiting":
            progress(0, "Starting")
        store = WORK[job.kind](clinic, job, piece.payload, progress)
        with clinic.transaction() as session:
            job = jobs.hold(session, job.id)
            if session.connection().execute(delete(Piece).where(Piece.id == piece_id)).rowcount:
                left = session.scalar(select(func.count()).where(Piece.job_id == job.id)) or 0
                job.progress, job.message = 1 - left / job.pieces, ""  # any outage is over
                store(session, job)
                if not (left or job.finished_at):
                    jobs.finish(session, SYSTEM, job, "done")
    except (OperationalError, InterfaceError):
        raise
    except LinkDownError as outage:
        jobs.postpone(clinic, piece_id, outage)
    except ForedoseError as error:
        jobs.fail(clinic, piece_id, str(error))
    except Exception as error:
        # Without its message, which may quote a patient's row.
        fault, place = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        _log.error("%s in job %s\n%s", fault, job.id, place)
        jobs.fail(clinic, piece_id, f"Foredose failed ({fault}). Please report it, with the worker's log.")


def _reporter(clinic: Clinic, job: Job) -> Progress:
    due = 0.0

    def report(fraction: float, doing: str) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        values: dict[str, Any] = {"state": "running"}
        if job.pieces == 1:
            values |= {"progress": min(max(float(fraction), 0), 0.99), "message": doing}
        with clinic.transaction() as session:
            session.execute(update(Job).where(Job.id == job.id, Job.finished_at.is_(None)).values(values))
        due = time.monotonic() + _REPORT_EVERY_S

    return report
