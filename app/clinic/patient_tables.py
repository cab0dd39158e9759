"""Cases and records: the tables that name patients."""

from collections import Counter
from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, LargeBinary, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.clinic.schema import Base, new_id, now
from app.formats.patient import Patient
from app.toolkit.wording import counted

KINDS = {
    "structures": "structure set",
    "plan": "plan",
    "dose": "dose",
    "registration": "registration",
    "dvh": "DVH export",
}


def patient_columns(patient: Patient) -> dict[str, str]:
    return {f"patient_{part}": value for part, value in vars(patient).items()}


class OfPatient:
    patient_id: Mapped[str] = mapped_column(index=True)
    patient_name: Mapped[str]
    patient_birth_date: Mapped[str]

    @property
    def patient(self) -> Patient:
        return Patient(self.patient_id, self.patient_name, self.patient_birth_date)


class StoredCase(OfPatient, Base):
    """One patient's files. More can be added, and none is ever replaced."""

    __tablename__ = "cases"
    __table_args__ = (Index(None, "origin", "updated_at"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    origin: Mapped[str]  # "upload" or "received"
    simulated: Mapped[bool]
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    updated_at: Mapped[datetime] = mapped_column(default=now, index=True)
    files: Mapped[list["CaseFile"]] = relationship(lazy="selectin", order_by="CaseFile.sha256")

    @property
    def contents(self) -> str:
        counts = Counter(file.kind for file in self.files)
        return ", ".join(counted(counts[k], name) for k, name in KINDS.items() if counts[k])


class CaseFile(Base):
    __tablename__ = "case_files"

    case_id: Mapped[str] = mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True)
    sha256: Mapped[str] = mapped_column(primary_key=True, index=True)
    name: Mapped[str]
    kind: Mapped[str]  # one of KINDS
    uid: Mapped[str] = mapped_column(index=True)
    frame_of_reference: Mapped[str]
    added_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def kind_name(self) -> str:
        return KINDS[self.kind]

    def as_json(self) -> dict[str, str]:
        """As a record keeps it, and as the API gives it."""
        return {"name": self.name, "kind": self.kind, "uid": self.uid, "sha256": self.sha256}


class Alias(Base):
    """A structure name that a user confirmed for a standard one."""

    __tablename__ = "structure_aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    standard: Mapped[str]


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


class RecordTerm(Base):
    """A word to find a record by. Its index is in the order of a search's list, so it reads one page."""

    __tablename__ = "record_terms"
    __table_args__ = {"sqlite_with_rowid": False}  # one page less for each save to write

    record_number: Mapped[int] = mapped_column(
        ForeignKey("records.number", ondelete="CASCADE"), primary_key=True
    )
    # A prefix is a range only where text sorts by its bytes.
    term: Mapped[str] = mapped_column(
        Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True
    )


Index("ix_record_terms_search", RecordTerm.term, RecordTerm.record_number.desc())


class RecordEntry(Base):
    """A decision or an outcome, appended to a record. A later one of a kind corrects the earlier."""

    __tablename__ = "record_entries"

    id: Mapped[int] = mapped_column(primary_key=True)
    record_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]  # "decision" or "outcome"
    values: Mapped[dict[str, Any]]
    finding: Mapped[dict[str, Any]]  # an outcome's toolkit.analysis.Finding
    user_name: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class IssuedReport(Base):
    """A record's PDF as it was issued. A new decision or outcome calls for a new issue."""

    __tablename__ = "record_reports"

    record_id: Mapped[str] = mapped_column(ForeignKey("records.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str]  # of the record, when this was issued
    sha256: Mapped[str] = mapped_column(index=True)
    user_name: Mapped[str]
    at: Mapped[datetime]


class SetAside(OfPatient, Base):
    """A received object that has the UID of one in `case_id`, and other content. A person decides on it."""

    __tablename__ = "set_aside_files"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    case_id: Mapped[str] = mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    sender: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
