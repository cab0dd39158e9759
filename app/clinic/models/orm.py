"""Model versions, and when each was active."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index, LargeBinary, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.cohorts import orm  # noqa: F401 (a foreign key needs it)
from app.clinic.storage.schema import Base, new_id, now


class ModelVersion(Base):
    __tablename__ = "model_versions"
    __table_args__ = (UniqueConstraint("tool", "number"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    tool: Mapped[str]
    slot: Mapped[str]
    number: Mapped[int]
    name: Mapped[str]
    origin: Mapped[str]
    sha256: Mapped[str]
    content: Mapped[bytes] = mapped_column(LargeBinary, deferred=True)
    cohort_id: Mapped[str | None] = mapped_column(
        ForeignKey("cohorts.id"), index=True
    )  # what it was trained on
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Activation(Base):
    """The newest in a slot is the active version."""

    __tablename__ = "model_activations"
    __table_args__ = (Index(None, "tool", "slot", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tool: Mapped[str]
    slot: Mapped[str]
    action: Mapped[str]  # "activate", "roll_back", or "move" where an upgrade renamed the slot
    model_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"))  # None leaves it empty
    comment: Mapped[str]
    user_name: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class Rejection(Base):
    """A draft that an admin turned down, or that was superseded by itself with a prescription stated."""

    __tablename__ = "model_rejections"

    model_id: Mapped[str] = mapped_column(ForeignKey("model_versions.id"), primary_key=True)
    superseded: Mapped[bool] = mapped_column(default=False, server_default="0")
    comment: Mapped[str]
    user_name: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
