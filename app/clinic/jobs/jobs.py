"""Background jobs as their users see them: stored, watched and cancelled.

A job and its pieces are rows, written in the caller's transaction with their audit entry. Workers hand the
pieces to DBOS (worker.py), so a web process needs no DBOS and a backup holds every unfinished job.
"""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import SYSTEM, Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.jobs.orm import Job, Piece
from app.clinic.storage import presence
from app.clinic.storage.database import lock, next_number
from app.clinic.storage.schema import now
from app.errors import ConflictError, ForedoseError, NotFoundError, RateLimitError

MAX_UNFINISHED = 100
# How long a piece waits after each attempt at a hospital system that is down: a day in all.
WAITS_S = (10, 30, 60, 120, 300, 600, 900, 1800, *[3600] * 23)


def submit(
    session: Session,
    actor: Actor,
    kind: str,
    tool: str,
    pieces: Sequence[Mapping[str, Any]] = ({},),
    **about: Any,
) -> Job:
    """Store a job, or return the same one under way. `about` are its cohort_id, model_id and options."""
    arrival = next_number(session, Job.arrival)
    for job in unfinished(session):
        if (job.kind, job.tool) == (kind, tool) and all(getattr(job, k) == v for k, v in about.items()):
            return job
    job = Job(kind=kind, tool=tool, pieces=len(pieces), user_name=actor.name, arrival=arrival, **about)
    session.add(job)
    session.flush()
    session.add_all(Piece(job_id=job.id, number=n, payload=dict(each)) for n, each in enumerate(pieces))
    audit.log(session, actor, "job.submit", job.id, kind=kind, tool=tool, cohort=job.cohort_id)
    return job


def require_room(session: Session) -> None:
    if sum(job.kind != "delivery" for job in unfinished(session)) >= MAX_UNFINISHED:
        raise RateLimitError(
            f"{MAX_UNFINISHED} jobs are already waiting.", "Let some finish, or cancel them."
        )


def find(session: Session, job_id: str) -> Job:
    job = session.get(Job, job_id)
    if job is None:
        raise NotFoundError("There is no such job.", "Choose one from the list of jobs.")
    return job


def unfinished(session: Session, cohort_id: str | None = None) -> Sequence[Job]:
    query = select(Job).where(Job.id.in_(select(Piece.job_id))).order_by(Job.arrival)
    return session.scalars(query.where(Job.cohort_id == cohort_id) if cohort_id else query).all()


def recent(session: Session, limit: int, offset: int = 0, **where: Any) -> Sequence[Job]:
    newest = select(Job).filter_by(**where).order_by(Job.arrival.desc())
    return session.scalars(newest.limit(limit).offset(offset)).all()


def lacks_worker(clinic: Clinic, job: Job) -> bool:
    """Whether the job is unfinished and no worker is running."""
    return job.finished_at is None and not presence.running(clinic, "worker")


def hold(session: Session, job_id: str) -> Job:
    """The job as it is now, which nobody else can change until this transaction ends."""
    lock(session, f"job {job_id}")
    job = find(session, job_id)
    session.refresh(job)
    return job


def finish(session: Session, actor: Actor, job: Job, state: str, message: str = "") -> None:
    session.execute(delete(Piece).where(Piece.job_id == job.id))
    job.state, job.message, job.finished_at = state, message, now()
    if state == "done":
        job.progress = 1.0
    audit.log(session, actor, "job.finish", job.id, state=state)


def cancel(clinic: Clinic, actor: Actor, job_id: str) -> Job:
    actor.require(Permission.TRAIN)
    with clinic.transaction() as session:
        job = hold(session, job_id)
        if job.finished_at is None:
            finish(session, actor, job, "cancelled", f"Cancelled by {actor.name}.")
        elif job.state != "cancelled":
            raise ConflictError("The job has already ended.", "Reload the page to see its result.")
        return job


def wait(clinic: Clinic, job_id: str, timeout_s: float = 600) -> Job:
    """The job once it has ended, or as it is when the time is up."""
    deadline = time.monotonic() + timeout_s
    while True:
        with clinic.reading() as session:
            job = find(session, job_id)
        if job.finished_at or time.monotonic() > deadline:
            return job
        time.sleep(0.1)


def _hold_owner(session: Session, piece_id: str) -> Job | None:
    """A piece's job, unless the piece was finished or cancelled meanwhile."""
    owner = select(Piece.job_id).where(Piece.id == piece_id)
    job_id = session.scalar(owner)
    job = hold(session, job_id) if job_id else None
    return job if session.scalar(owner) else None


def fail(clinic: Clinic, piece_id: str, message: str) -> None:
    """End the piece's job."""
    with clinic.transaction() as session:
        if job := _hold_owner(session, piece_id):
            finish(session, SYSTEM, job, "failed", message)


def postpone(clinic: Clinic, piece_id: str, outage: ForedoseError) -> None:
    """Put off the piece's job while a hospital system is down. After a day of that, it fails."""
    with clinic.transaction() as session:
        if (job := _hold_owner(session, piece_id)) is None:
            return
        piece = session.get_one(Piece, piece_id)
        if piece.postponements == len(WAITS_S):
            finish(session, SYSTEM, job, "failed", str(outage))
            return
        due_at = now() + timedelta(seconds=WAITS_S[piece.postponements])
        piece.postponements += 1
        session.execute(update(Piece).where(Piece.job_id == job.id).values(due_at=due_at))
        job.message = f"{outage.cause} Foredose keeps trying for a day."


def hasten(session: Session, job: Job) -> None:
    """End a postponed job's wait."""
    session.execute(update(Piece).where(Piece.job_id == job.id).values(due_at=None))
