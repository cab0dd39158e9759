"""Cohorts and their rows, which name patients."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ColumnElement, ForeignKey, Index, LargeBinary, true
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.patients.mentions import table_text
from app.clinic.patients.orm import NamesPatients
from app.clinic.storage.schema import Base, new_id, now
from app.formats.patient import Patient

UNREAD_REASON = "Its files have not been read."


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


class Member(NamesPatients, Base):
    """A table's row, a patient's files or a record's outcome. Only one that is "used" is trained on."""

    __tablename__ = "cohort_members"
    __table_args__ = (Index(None, "cohort_id", "state", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    cohort_id: Mapped[str] = mapped_column(ForeignKey("cohorts.id", ondelete="CASCADE"))
    place: Mapped[str]
    patient_id: Mapped[str] = mapped_column(index=True)
    simulated: Mapped[bool]
    state: Mapped[str]  # "used", "unread", "invalid", "duplicate", "unsuited" or "set_aside"
    reason: Mapped[str]
    row: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    # Of a patient's files: what a user chose in them, and the `Survey` of their last reading.
    corrections: Mapped[dict[str, list[str]] | None] = mapped_column(JSON(none_as_null=True))
    survey: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    # The row's `Traits`, and what comparing them with the other patients' gave.
    traits: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    regimen: Mapped[str] = mapped_column(default="", server_default="")
    outlier: Mapped[str] = mapped_column(default="", server_default="")

    @classmethod
    def unattributed(cls) -> ColumnElement[bool]:
        return cls.patient_id == ""

    def audit_subjects(self) -> Iterable[str]:
        return (self.cohort_id,)

    def patients(self) -> Iterable[Patient]:
        return (Patient(self.patient_id),)

    def free_text(self) -> Iterable[str]:
        """Only a row's own place: its reason may speak of another patient."""
        return (self.place,)


class MemberFile(Base):
    __tablename__ = "cohort_files"

    member_id: Mapped[int] = mapped_column(
        ForeignKey("cohort_members.id", ondelete="CASCADE"), primary_key=True
    )
    sha256: Mapped[str] = mapped_column(primary_key=True, index=True)
    name: Mapped[str]


class TableImport(NamesPatients, Base):
    """A table whose columns are being matched. It isn't kept, since its other columns may name patients."""

    __tablename__ = "cohort_imports"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    tool: Mapped[str]
    file_name: Mapped[str]
    content: Mapped[bytes] = mapped_column(LargeBinary)
    created_at: Mapped[datetime] = mapped_column(default=now)

    @classmethod
    def unattributed(cls) -> ColumnElement[bool]:
        return true()

    def free_text(self) -> Iterable[str]:
        return (self.file_name, *table_text(self.content))
