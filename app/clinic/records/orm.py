"""The tables of records, their search terms, their entries and their issued PDFs."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, LargeBinary, Text
from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.cases import orm  # noqa: F401 (a foreign key needs it)
from app.clinic.patients.orm import OfPatient
from app.clinic.storage.schema import Base, now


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
