"""The patient index, and the mixins by which a table declares that it names patients."""

from collections.abc import Iterable
from typing import Any, ClassVar

from sqlalchemy import ColumnElement, Index, Text, bindparam, delete, event, false, insert
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.clinic.patients.terms import part_terms, terms_for
from app.clinic.storage.schema import Base
from app.formats.patient import Patient, without_direction_marks


class PatientTerm(Base):
    """One key or word by which a row of another table is found."""

    __tablename__ = "patient_index"
    __table_args__ = {"sqlite_with_rowid": False}  # one page less for each save to write

    store: Mapped[str] = mapped_column(primary_key=True)  # the row's table
    item: Mapped[str] = mapped_column(primary_key=True)  # the row's ID
    kind: Mapped[str] = mapped_column(primary_key=True)  # one of those in terms.py
    # A prefix is a range only where text sorts by its bytes.
    term: Mapped[str] = mapped_column(
        Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True
    )
    position: Mapped[int]  # a search lists the highest first


# In the order of a search's list, so that a search reads only one page.
Index(
    "ix_patient_index_search",
    PatientTerm.store,
    PatientTerm.kind,
    PatientTerm.term,
    PatientTerm.position.desc(),
    PatientTerm.item,
)


class NamesPatients:
    """Mixin of every table that names patients. Its rows are indexed when flushed, and erased with them.

    Add and change such rows through the ORM. After a bulk or cascading delete, call `index.prune`.
    """

    __table__: ClassVar[Any]

    @classmethod
    def item_column(cls) -> ColumnElement[Any]:
        """The column by which the index refers to a row."""
        table = cls.__table__
        return table.c.id if "id" in table.c else table.primary_key.columns[0]

    @classmethod
    def unattributed(cls) -> ColumnElement[bool]:
        """The rows whose `free_text` may name a patient whom `patients` doesn't list. Erasure reads them."""
        return false()

    @property
    def item(self) -> str:
        return str(getattr(self, self.item_column().name))

    @property
    def position(self) -> int:
        """The row's place in the order of saving, where searches list by it."""
        return 0

    def audit_subjects(self) -> Iterable[str]:
        """The IDs under which the audit log has the entries that concern this row."""
        return (self.item,)

    def patients(self) -> Iterable[Patient]:
        """Those whom the row is known to be about."""
        return ()

    def free_text(self) -> Iterable[str]:
        """Its file paths, table cells and notes."""
        return ()


class OfPatient(NamesPatients):
    """Mixin of a table whose every row belongs to one patient."""

    patient_id: Mapped[str] = mapped_column(index=True)
    patient_name: Mapped[str]
    patient_birth_date: Mapped[str]

    @property
    def patient(self) -> Patient:
        return Patient(self.patient_id, self.patient_name, self.patient_birth_date)

    def patients(self) -> Iterable[Patient]:
        return (self.patient,)


def patient_columns(patient: Patient) -> dict[str, str]:
    return {f"patient_{part}": without_direction_marks(value) for part, value in vars(patient).items()}


def index_rows(row: NamesPatients) -> list[dict[str, Any]]:
    """The index's rows for a stored row."""
    patients = list(row.patients())
    place = {"store": row.__table__.name, "item": row.item, "position": row.position}
    terms = terms_for((each.id for each in patients), (each.name for each in patients))
    if isinstance(row, OfPatient):
        terms |= part_terms(row.patient_id, row.patient_name)
    return [place | {"kind": kind, "term": term} for kind, term in terms]


@event.listens_for(Session, "after_flush")
def _update_index(session: Session, _: object) -> None:
    written = [row for row in (*session.new, *session.dirty) if isinstance(row, NamesPatients)]
    deleted = [row for row in session.deleted if isinstance(row, NamesPatients)]
    # A new row's terms are cleared too, since SQLite gives a deleted row's number to the next.
    if stale := [{"store": row.__table__.name, "item": row.item} for row in (*written, *deleted)]:
        of_row = PatientTerm.store == bindparam("store"), PatientTerm.item == bindparam("item")
        session.connection().execute(delete(PatientTerm).where(*of_row), stale)
    if terms := [term for row in written for term in index_rows(row)]:
        session.connection().execute(insert(PatientTerm), terms)
