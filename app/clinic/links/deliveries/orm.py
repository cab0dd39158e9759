"""The table of deliveries. A row names no patient, and is erased with its record."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.clinic.jobs.orm import Job
from app.clinic.records import orm  # noqa: F401 (a foreign key needs it)
from app.clinic.storage.schema import Base, new_id, now

REPORT = "report"
WITHDRAWN, SUPERSEDED = "withdrawn", "superseded"
State = Literal["waiting", "arrived", "failed", "stopped", "recalled"]


class Delivery(Base):
    """A record's report or one of its files, for one link."""

    __tablename__ = "deliveries"
    __table_args__ = (UniqueConstraint("record_id", "link_id", "item", "decision_id"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    record_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"))
    link_id: Mapped[str]  # no foreign key: a link can be removed
    link_kind: Mapped[str]
    system: Mapped[str]  # what the link was called
    item: Mapped[str]  # REPORT, or the name of an export
    decision_id: Mapped[int]  # the decision that a report gives; 0 for an export
    sha256: Mapped[str] = mapped_column(index=True)  # of what is sent, which is the same at every attempt
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), index=True)  # the latest
    attempted: Mapped[bool] = mapped_column(default=False)  # if so it may be there, even without an answer
    recallable: Mapped[bool]
    reference: Mapped[str] = mapped_column(default="")  # what the other system knows it by
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    arrived_at: Mapped[datetime | None]
    recalled_at: Mapped[datetime | None]
    stopped: Mapped[str] = mapped_column(default="")  # WITHDRAWN, or SUPERSEDED by a later decision

    job: Mapped[Job] = relationship(lazy="joined")

    @property
    def needs_recall(self) -> bool:
        return self.stopped == WITHDRAWN and self.recallable and self.attempted and not self.recalled_at

    @property
    def needs_sending(self) -> bool:
        return not (self.stopped or self.arrived_at)

    @property
    def state(self) -> State:
        if self.needs_sending or self.needs_recall:
            return "failed" if self.job.finished_at else "waiting"
        return "recalled" if self.recalled_at else "arrived" if self.arrived_at else "stopped"
