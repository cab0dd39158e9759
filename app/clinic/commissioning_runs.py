"""Commissioning runs, each kept with its PDF as it was issued."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.clinic.storage.schema import Base
from app.errors import NotFoundError


class CommissioningRun(Base):
    __tablename__ = "commissioning_runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(index=True)
    user_name: Mapped[str]
    software_version: Mapped[str]
    checks: Mapped[int]
    misses: Mapped[int]
    result: Mapped[dict[str, Any]]
    sha256: Mapped[str]  # of the PDF


def newest(session: Session, count: int, offset: int = 0) -> Sequence[CommissioningRun]:
    runs = select(CommissioningRun).order_by(CommissioningRun.at.desc())
    return session.scalars(runs.limit(count).offset(offset)).all()


def last_verdict(session: Session) -> Row[str, int] | None:
    """The newest run's `software_version` and `misses`, without reading its checks."""
    verdicts = select(CommissioningRun.software_version, CommissioningRun.misses)
    return session.execute(verdicts.order_by(CommissioningRun.at.desc()).limit(1)).first()


def find(session: Session, run_id: str) -> CommissioningRun:
    run = session.get(CommissioningRun, run_id)
    if run is None:
        raise NotFoundError("There is no such commissioning run.", "Choose one from the list of runs.")
    return run
