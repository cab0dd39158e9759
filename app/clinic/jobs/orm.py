"""Background jobs. They name cohorts and models by their IDs, and never a patient."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.models import orm  # noqa: F401 (a foreign key needs it)
from app.clinic.storage.schema import Base, new_id, now


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str]  # one of work.WORK
    tool: Mapped[str]
    cohort_id: Mapped[str | None] = mapped_column(ForeignKey("cohorts.id", ondelete="SET NULL"), index=True)
    model_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"), index=True)
    options: Mapped[dict[str, Any]] = mapped_column(default=dict)
    state: Mapped[str] = mapped_column(default="waiting")  # then "running"; "done", "failed" or "cancelled"
    pieces: Mapped[int]
    progress: Mapped[float] = mapped_column(default=0.0)
    message: Mapped[str] = mapped_column(default="")  # what it is doing, or why it failed
    result: Mapped[dict[str, Any]] = mapped_column(default=dict)
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    arrival: Mapped[int] = mapped_column(default=0, index=True)
    finished_at: Mapped[datetime | None]

    @property
    def fills_cohort(self) -> bool:
        return self.kind in ("extraction", "retrieval")


class Piece(Base):
    """Work that is still to do. It is deleted in the transaction that stores its effect."""

    __tablename__ = "job_pieces"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), index=True)
    number: Mapped[int] = mapped_column(index=True)
    payload: Mapped[dict[str, Any]]
    # While a hospital system is down: how often the piece has been put off, and until when.
    postponements: Mapped[int] = mapped_column(default=0, server_default="0")
    due_at: Mapped[datetime | None]

    @classmethod
    def is_due(cls) -> ColumnElement[bool]:
        return cls.due_at.is_(None) | (cls.due_at <= now())
