"""The tables of cases, their files, and the clinic's structure names."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import ColumnElement, ForeignKey, Index, exists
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
REPLACED, LEFT_OUT = "replaced", "left_out"
# Why a file that a case still holds is used by no tool.
DISUSES = {
    REPLACED: "It was replaced by a newer version.",
    LEFT_OUT: "Its frame of reference matches no structure set (a QA phantom dose, for example).",
    "undone": "It was returned to the inbox for review.",
    "wrong_patient": "It was removed as another patient's.",
    "wrong_file": "It was removed as the wrong scan, plan or export.",
    "duplicate": "It was removed as a duplicate.",
    "not_needed": "It was removed as no longer needed.",
}


class StoredCase(OfPatient, Base):
    """One patient's files. A removed case has none in use, and stays only for the sake of its records."""

    __tablename__ = "cases"
    __table_args__ = (Index(None, "origin", "updated_at"), Index(None, "origin", "arrival"))

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    origin: Mapped[str]  # "upload" or "received"
    simulated: Mapped[bool]
    user_name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    updated_at: Mapped[datetime] = mapped_column(default=now)
    arrival: Mapped[int] = mapped_column(default=0, index=True)  # its place in the order of last uploads
    all_files: Mapped[list["CaseFile"]] = relationship(
        lazy="selectin", order_by="CaseFile.sha256", cascade="all, delete-orphan"
    )
    set_aside: Mapped[list["SetAside"]] = relationship(
        lazy="selectin", order_by="SetAside.at", cascade="all, delete-orphan"
    )

    @classmethod
    def in_use(cls) -> ColumnElement[bool]:
        """The condition that a case isn't removed."""
        return exists().where(CaseFile.case_id == cls.id, CaseFile.disuse == "")

    @property
    def files(self) -> list["CaseFile"]:
        """The files that the tools use."""
        return [file for file in self.all_files if not file.disuse]

    @property
    def left_out(self) -> list["CaseFile"]:
        return [file for file in self.all_files if file.disuse == LEFT_OUT]

    @property
    def just_left_out(self) -> list["CaseFile"]:
        return [file for file in self.left_out if file.arrival == self.arrival]

    @property
    def undoable(self) -> list["CaseFile"]:
        """The changed files that were kept, and whose earlier version is still here to go back to."""
        return [
            file
            for file in self.files
            if file.sender
            and any(
                other.replaced_by == file.sha256 or (other.uid == file.uid and not other.disuse)
                for other in self.all_files
                if other is not file
            )
        ]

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
    sender: Mapped[str] = mapped_column(default="", server_default="")  # if it was first set aside
    disuse: Mapped[str] = mapped_column(default="", server_default="")  # one of DISUSES, or empty if in use
    disused_at: Mapped[datetime | None]
    disused_by: Mapped[str | None]
    replaced_by: Mapped[str | None]  # the newer version's hash

    def put_out_of_use(self, why: str, user_name: str, replaced_by: str | None = None) -> None:
        self.disuse, self.disused_at, self.disused_by, self.replaced_by = why, now(), user_name, replaced_by

    def put_in_use(self) -> None:
        self.disuse, self.disused_at, self.disused_by, self.replaced_by = "", None, None, None

    @property
    def why_disused(self) -> str:
        return DISUSES[self.disuse]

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
