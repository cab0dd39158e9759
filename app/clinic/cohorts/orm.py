"""Cohorts and their rows, which name patients."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.storage.schema import Base, new_id, now


class Cohort(Base):
    __tablename__ = "cohorts"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    tool: Mapped[str]
    name: Mapped[str]
    origin: Mapped[str]  # "table", "dicom" or "outcomes"
    options: Mapped[dict[str, Any]] = mapped_column(default=dict)  # the extraction's
    notes: Mapped[list[str]] = mapped_column(default=list)
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Member(Base):
    """A table's row, a patient's files or a record's outcome. Only one that is "used" is trained on."""

    __tablename__ = "cohort_members"
    __table_args__ = (Index(None, "cohort_id", "state", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    cohort_id: Mapped[str] = mapped_column(ForeignKey("cohorts.id", ondelete="CASCADE"))
    place: Mapped[str]
    patient_id: Mapped[str] = mapped_column(index=True)
    simulated: Mapped[bool]
    state: Mapped[str]  # "used", "unread", "invalid", "duplicate" or "set_aside"
    reason: Mapped[str]
    row: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)


class MemberFile(Base):
    __tablename__ = "cohort_files"

    member_id: Mapped[int] = mapped_column(
        ForeignKey("cohort_members.id", ondelete="CASCADE"), primary_key=True
    )
    sha256: Mapped[str] = mapped_column(primary_key=True, index=True)
    name: Mapped[str]


class TableImport(Base):
    """A table whose columns are being matched. It isn't kept, since its other columns may name patients."""

    __tablename__ = "cohort_imports"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    tool: Mapped[str]
    file_name: Mapped[str]
    content: Mapped[bytes] = mapped_column(LargeBinary)
    created_at: Mapped[datetime] = mapped_column(default=now)
