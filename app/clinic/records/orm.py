"""The tables of records, what is appended to them, and the worklist."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, ForeignKey, Index, LargeBinary, exists
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.cases import orm  # noqa: F401 (a foreign key needs it)
from app.clinic.patients.mentions import strings_in
from app.clinic.patients.orm import OfPatient
from app.clinic.storage.schema import Base, now
from app.formats.patient import Patient

_SHA256 = re.compile(r"[0-9a-f]{64}")


class Record(OfPatient, Base):
    """An immutable result, with all that is needed to read it whatever is activated or released later."""

    __tablename__ = "records"
    __table_args__ = (Index(None, "tool", "number"),)

    number: Mapped[int] = mapped_column(primary_key=True)  # the order of saving
    id: Mapped[str] = mapped_column(unique=True)
    tool: Mapped[str]
    kind: Mapped[str]
    title: Mapped[str]
    study: Mapped[str]  # the name of a record that is about several patients
    headline: Mapped[str]
    simulated: Mapped[bool]
    decidable: Mapped[bool]
    case_id: Mapped[str | None] = mapped_column(ForeignKey("cases.id"), index=True)
    model_id: Mapped[str | None] = mapped_column(ForeignKey("model_versions.id"), index=True)
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    inputs: Mapped[dict[str, Any]] = mapped_column(deferred=True, deferred_group="content")
    outputs: Mapped[dict[str, Any]] = mapped_column(deferred=True, deferred_group="content")
    # The model, limits, files, mapping, exports, choices, advice and software version.
    basis: Mapped[dict[str, Any]] = mapped_column(deferred=True, deferred_group="content")
    presentation: Mapped[bytes] = mapped_column(
        LargeBinary, deferred=True, deferred_group="content"
    )  # zlib JSON

    @classmethod
    def unattributed(cls) -> ColumnElement[bool]:
        return cls.study != ""

    @classmethod
    def in_force(cls) -> ColumnElement[bool]:
        """The condition that a record isn't withdrawn."""
        return ~exists().where(Withdrawal.record_id == cls.id)

    @property
    def position(self) -> int:
        return self.number

    @property
    def file_hashes(self) -> set[str]:
        """The hashes of the files that it was made from: its case's at the time, or a study's sources."""
        return set(filter(_SHA256.fullmatch, strings_in([self.basis["files"], self.study and self.inputs])))

    def audit_subjects(self) -> Iterable[str]:
        return filter(None, (self.id, self.case_id))

    def patients(self) -> Iterable[Patient]:
        """Its patient, or those of a study. A study is also found by its name."""
        return (self.patient, Patient(name=self.study), *map(Patient, self.basis["study_patients"]))

    def free_text(self) -> Iterable[str]:
        yield from (each["where"] for each in self.inputs.get("left_out", ()))
        yield " | ".join(set(strings_in([self.study, self.inputs, self.basis["files"]])))


class RecordEntry(Base):
    """A decision, an outcome or an outcome's withdrawal. A later one of a kind corrects the earlier."""

    __tablename__ = "record_entries"

    id: Mapped[int] = mapped_column(primary_key=True)
    record_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]  # "decision", "outcome" or "outcome_withdrawal"
    values: Mapped[dict[str, Any]]
    finding: Mapped[dict[str, Any]]  # an outcome's toolkit.analysis.Finding
    user_name: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class Withdrawal(Base):
    """The mark that a record is a mistake. The record itself stays as it was."""

    __tablename__ = "record_withdrawals"

    record_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"), primary_key=True)
    reason: Mapped[str]
    replaced_by: Mapped[str | None] = mapped_column(ForeignKey("records.id", ondelete="SET NULL"), index=True)
    user_name: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)


class StudyVersion(Base):
    """The link from a study to the earlier one that it was made from."""

    __tablename__ = "study_versions"

    record_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"), primary_key=True)
    earlier_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"), index=True)


class Waiting(Base):
    """A record on the worklist. It follows from the record's entries, and is kept so that none is scanned."""

    __tablename__ = "worklist"
    __table_args__ = (Index(None, "step", "number"), Index(None, "step", "tool", "number"))

    number: Mapped[int] = mapped_column(
        ForeignKey("records.number", ondelete="CASCADE"), primary_key=True, autoincrement=False
    )
    step: Mapped[str]  # "decision" or "outcome"
    tool: Mapped[str]


class IssuedPdf(Base):
    """A record's PDF as it was issued. A decision, outcome, flag or withdrawal calls for a new issue."""

    __tablename__ = "record_reports"

    record_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str]  # of the record, when this was issued
    sha256: Mapped[str] = mapped_column(index=True)
    user_name: Mapped[str]
    at: Mapped[datetime]
