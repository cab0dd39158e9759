"""The tables of cases, their files, and the clinic's structure names."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.clinic.patients.orm import OfPatient
from app.clinic.storage.schema import Base, new_id, now
from app.toolkit.display.numbers import counted

KINDS = {
    "structures": "structure set",
    "plan": "plan",
    "dose": "dose",
    "registration": "registration",
    "dvh": "DVH export",
}


class StoredCase(OfPatient, Base):
    """One patient's files. More can be added, and none is ever replaced."""

    __tablename__ = "cases"
    __table_args__ = (Index(None, "origin", "updated_at"), Index(None, "origin", "arrival"))

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    origin: Mapped[str]  # "upload" or "received"
    simulated: Mapped[bool]
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    updated_at: Mapped[datetime] = mapped_column(default=now)
    arrival: Mapped[int] = mapped_column(default=0, index=True)  # its place in the order of last uploads
    files: Mapped[list["CaseFile"]] = relationship(lazy="selectin", order_by="CaseFile.sha256")

    @property
    def contents(self) -> str:
        return contents_of(self.files)


class CaseFile(Base):
    __tablename__ = "case_files"

    case_id: Mapped[str] = mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True)
    sha256: Mapped[str] = mapped_column(primary_key=True, index=True)
    name: Mapped[str]
    kind: Mapped[str]  # one of KINDS
    uid: Mapped[str] = mapped_column(index=True)
    frame_of_reference: Mapped[str]
    added_at: Mapped[datetime] = mapped_column(default=now)
    arrival: Mapped[int] = mapped_column(default=0)  # higher for a file that came later, into any case

    @property
    def kind_name(self) -> str:
        return KINDS[self.kind]

    def as_json(self) -> dict[str, str]:
        """As a record keeps it, and as the API gives it."""
        return {"name": self.name, "kind": self.kind, "uid": self.uid, "sha256": self.sha256}


def contents_of(files: Iterable[CaseFile]) -> str:
    """How many files there are of each kind, in words."""
    counts = Counter(file.kind for file in files)
    return ", ".join(counted(counts[k], name) for k, name in KINDS.items() if counts[k])


class Alias(Base):
    """A structure name that a user confirmed for a standard one."""

    __tablename__ = "structure_aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    standard: Mapped[str]


class SetAside(OfPatient, Base):
    """A received object that has the UID of one in `case_id`, and other content. A person decides on it."""

    __tablename__ = "set_aside_files"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    case_id: Mapped[str] = mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    sender: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
