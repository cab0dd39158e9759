"""Background jobs without a worker."""

from sqlalchemy import select, update

from app.clinic.jobs.orm import Piece
from app.clinic.jobs.work import run_piece


def end_waits(clinic):
    """Let the time pass for which jobs were postponed."""
    with clinic.transaction() as session:
        session.execute(update(Piece).values(due_at=None))


def run_jobs(clinic):
    """Do every job that is due, in this process."""
    while True:
        with clinic.reading() as session:
            piece_id = session.scalar(select(Piece.id).where(Piece.is_due()).order_by(Piece.number).limit(1))
        if piece_id is None:
            return
        run_piece(clinic, piece_id)
