"""Background jobs without a worker."""

from sqlalchemy import select

from app.clinic.jobs.orm import Piece
from app.clinic.jobs.work import run_piece


def run_jobs(clinic):
    """Do every unfinished job in this process."""
    while True:
        with clinic.reading() as session:
            piece_id = session.scalar(select(Piece.id).order_by(Piece.number).limit(1))
        if piece_id is None:
            return
        run_piece(clinic, piece_id)
