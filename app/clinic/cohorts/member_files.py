"""The files of a cohort's patients: adding them, replacing those that were corrected, and reading them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.clinic.cases import cases
from app.clinic.clinic import Clinic
from app.clinic.cohorts.orm import Member, MemberFile
from app.clinic.storage.files import DamagedFileError
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.files import Header, Kind, is_dicom, read_header
from app.formats.dicom.structure_set import StructureSet
from app.formats.sources import Source

Held = Mapping[str, str]  # one patient's files: each one's name, by its hash
_PREAMBLE_BYTES = 132


def files_of(session: Session, *where: Any) -> dict[int, dict[str, str]]:
    """The files of each member that matches `where`."""
    files: dict[int, dict[str, str]] = defaultdict(dict)
    for file in session.scalars(select(MemberFile).join(Member).where(*where).order_by(MemberFile.name)):
        files[file.member_id][file.sha256] = file.name
    return files


def case_of(clinic: Clinic, held: Held) -> Case:
    return cases.one_case(clinic.files.source(sha256, name) for sha256, name in held.items())


def add(
    clinic: Clinic, session: Session, member: Member, held: Held, case: Case, several_scans: bool
) -> list[str]:
    """Give a patient the stored files of `case`, and return the hashes of those that they replace."""
    new = {header.source.sha256: header for header in case.headers}
    added = [header for sha256, header in new.items() if sha256 not in held]
    replaced = [
        sha256
        for sha256, name in held.items()
        if sha256 not in new
        and any(_corrects(header, clinic.files.source(sha256, name), several_scans) for header in added)
    ]
    if replaced:
        session.execute(
            delete(MemberFile).filter_by(member_id=member.id).where(MemberFile.sha256.in_(replaced))
        )
    names = {name for sha256, name in held.items() if sha256 not in replaced}
    for source in (header.source for header in added):
        name = f"{source.name} ({source.sha256[:6]})" if source.name in names else source.name
        session.add(MemberFile(member_id=member.id, sha256=source.sha256, name=name))
    return replaced


def _corrects(new: Header, old: Source, several_scans: bool) -> bool:
    """Whether a file is a later export of one that is held. A second plan or a repeat scan is not.

    It is if it has the same UID; if it has the name of a damaged file; or, for a tool that reads one scan,
    if it is a structure set on the same scan with the same label or file name.
    """
    same_name = new.source.base_name == old.base_name
    try:
        was = read_header(old) if is_dicom(old.head(_PREAMBLE_BYTES)) else None
        if was is None:
            return same_name and new.kind is Kind.DVH_TEXT
        if was.kind is not new.kind:
            return False
        if was.uid and was.uid == new.uid:
            return True
        if same_name:
            Case(was.patient, (was,)).check(complete=False)
        if was.kind is not Kind.STRUCTURE_SET or several_scans:
            return False
        before = StructureSet(old)
    except (InputError, DamagedFileError):
        return same_name
    try:
        after = StructureSet(new.source)
    except InputError:
        return False
    return before.frame_of_reference == after.frame_of_reference and (
        same_name or before.label == after.label
    )
