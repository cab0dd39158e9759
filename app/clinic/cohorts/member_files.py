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


def of_member(session: Session, member_id: int) -> Held:
    return files_of(session, Member.id == member_id)[member_id]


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
        name = cases.distinct_name(source, names)
        session.add(MemberFile(member_id=member.id, sha256=source.sha256, name=name))
    return replaced


def inner_path(name: str) -> str:
    """A file's path inside its zip, which stays the same when it is sent again in another."""
    return name.rpartition(".zip/")[2]


def _corrects(new: Header, old: Source, several_scans: bool) -> bool:
    """Whether a file is a later export of one that is held.

    It is if it has the same UID, or the name of a damaged file. Repeat scans often share a name and a label,
    so only for a tool that reads one scan is it also enough to have the same name, or to be a structure set
    of the same label on the same scan.
    """
    same_name = inner_path(new.source.name) in (inner_path(old.name), old.base_name)
    try:
        was = read_header(old) if is_dicom(old.head(_PREAMBLE_BYTES)) else None
        if was is None or was.kind is not new.kind:
            return same_name and new.kind is Kind.DVH_TEXT
        if (was.uid and was.uid == new.uid) or (same_name and not several_scans):
            return True
        if same_name:
            Case(was.patient, (was,)).check()
    except (InputError, DamagedFileError):
        return same_name
    return new.kind is Kind.STRUCTURE_SET and not several_scans and _same_scan_and_label(old, new.source)


def _same_scan_and_label(old: Source, new: Source) -> bool:
    try:
        before, after = StructureSet(old), StructureSet(new)
    except InputError:
        return False
    return (before.frame_of_reference, before.label) == (after.frame_of_reference, after.label)
