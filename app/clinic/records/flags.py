"""Flags on a record whose files have changed: new contours, another regimen or identity, or a removal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.cases.orm import CaseFile, StoredCase, contents_of
from app.clinic.clinic import Clinic
from app.clinic.models import registry
from app.clinic.patients import identity, index
from app.clinic.records.orm import Record
from app.errors import ForedoseError
from app.formats.cases.scans import ScanIdentity, is_derived
from app.formats.dicom.plan import read_plan
from app.formats.dicom.structure_set import StructureSet
from app.formats.sources import Source
from app.toolkit.contract.regimen import Regimen, plan_regimen


@dataclass(frozen=True)
class Flag:
    code: str  # "outdated", "other_regimen", "other_identity" or "file_removed"
    message: str
    case_id: str  # the case to calculate from again, or empty if there is none


def of_each(clinic: Clinic, session: Session, records: Sequence[Record]) -> dict[str, list[Flag]]:
    """Each record's flags, by its ID."""
    cases_of = index.items_of(session, StoredCase, [record.patient_id for record in records])
    case_ids = {record.id: {record.case_id, *cases_of[record.patient_id]} - {None} for record in records}
    wanted = select(StoredCase).where(StoredCase.id.in_(set().union(*case_ids.values())))
    stored = session.scalars(wanted.order_by(StoredCase.arrival.desc())).all()
    flags = {}
    for record in records:
        theirs = [case for case in stored if case.id in case_ids[record.id]]
        files = sorted((file for case in theirs for file in case.all_files), key=lambda file: -file.arrival)
        found = (
            _newer_contours(clinic, record, files),
            _other_regimen(clinic, session, record, files),
            _other_identity(record, [case for case in theirs if case.files]),
            _removed_files(session, record, theirs),
        )
        flags[record.id] = [flag for flag in found if flag]
    return flags


def of(clinic: Clinic, session: Session, record: Record) -> list[Flag]:
    return of_each(clinic, session, [record])[record.id]


def _unused(record: Record, files: Sequence[CaseFile], kind: str) -> Iterator[CaseFile]:
    """The files of a kind that weren't in the record's case when it was saved."""
    for file in files:
        if file.kind == kind and not file.disuse and file.sha256 not in record.file_hashes:
            yield file


def _removed_files(session: Session, record: Record, theirs: Sequence[StoredCase]) -> Flag | None:
    """A flag if files that the record was made from have since been removed or replaced."""
    if record.study:
        files = session.scalars(select(CaseFile).where(CaseFile.sha256.in_(record.file_hashes))).all()
    else:
        files = [file for case in theirs if case.id == record.case_id for file in case.all_files]
    in_use = {file.sha256 for file in files if not file.disuse}
    gone = [file for file in files if file.sha256 not in in_use and file.sha256 in record.file_hashes]
    if not gone:
        return None
    last = max(gone, key=lambda file: file.disused_at or file.added_at)
    message = (
        f"Files that it was made from are no longer in use: {contents_of(gone)}. {last.why_disused} "
        "The record is unchanged, and the files are kept so that it can be verified."
    )
    return Flag("file_removed", message, record.case_id if record.case_id and in_use else "")


def _newer_contours(clinic: Clinic, record: Record, files: Sequence[CaseFile]) -> Flag | None:
    if not record.case_id:
        return None
    choice = record.inputs.get("structure_set")
    used = {file["sha256"] for file in record.basis["files"] if choice in (file["uid"], file["name"])}
    own = next((file for file in files if file.case_id == record.case_id and file.sha256 in used), None)
    for file in _unused(record, files, "structures"):
        is_later = own and file.frame_of_reference == own.frame_of_reference and file.arrival > own.arrival
        if own and is_later and _replaces(clinic, record, file, own):
            return Flag("outdated", "New contours for this scan arrived after this record’s.", file.case_id)
    return None


def _replaces(clinic: Clinic, record: Record, later: CaseFile, own: CaseFile) -> bool:
    """Whether a later structure set in the same frame of reference may replace a record's contours."""
    try:
        new, old = (StructureSet(clinic.files.source(file.sha256, file.name)) for file in (later, own))
    except ForedoseError:
        return True  # a damaged file may be a correction
    # To an analysis of repeat scans, another scan in the same frame of reference is no correction.
    of_repeats = record.kind in clinic.analyses and clinic.analyses[record.kind].default_structure_set
    is_repeat = of_repeats and ScanIdentity.of(new).differs_from(ScanIdentity.of(old))
    return not (is_derived(new) or is_repeat)


def _other_regimen(
    clinic: Clinic, session: Session, record: Record, files: Sequence[CaseFile]
) -> Flag | None:
    """A flag for a later plan of another regimen, unless a still later one agrees with the record."""
    later = [
        file
        for file in _unused(record, files, "plan")
        if file.case_id == record.case_id or file.added_at > record.created_at
    ]
    if not later or record.kind not in clinic.analyses:
        return None
    model = registry.load(clinic, session, record.model_id).file if record.model_id else None
    own = clinic.analyses[record.kind].regimen(record.outputs, model)
    agreed_at = 0
    for file in later:
        levels = _dose_levels(clinic.files.source(file.sha256, file.name))
        # An implant may be a boost, so external beams say nothing against it.
        if not (str(own) and levels) or (own.brachytherapy and not levels[0].brachytherapy):
            continue
        if not all(map(own.differs_from, levels)):
            agreed_at = max(agreed_at, file.arrival)
        elif file.arrival >= agreed_at:
            message = f"A later plan is {_worded(levels[-1])}, but this record is for {_worded(own)}."
            return Flag("other_regimen", message, file.case_id)
    return None


def _other_identity(record: Record, cases: Sequence[StoredCase]) -> Flag | None:
    for case in cases:
        if case.created_at > record.created_at and (
            parts := identity.disagreements(record.patient, case.patient)
        ):
            return Flag(
                "other_identity", f"Later files give this patient ID another {' and '.join(parts)}.", case.id
            )
    return None


def _dose_levels(source: Source) -> list[Regimen]:
    """A plan's regimen at each of its dose levels, ascending. Empty if it states nothing or can't be read."""
    try:
        plan = read_plan(source)
    except ForedoseError:
        return []  # its case's page reports the damage
    stated = plan_regimen(plan)
    levels = [stated._replace(prescription_gy=gy) for gy in plan.prescriptions_gy]
    return levels or ([stated] if str(stated) else [])


def _worded(regimen: Regimen) -> str:
    has_dose = regimen.brachytherapy and regimen.prescription_gy
    return f"{regimen} to {regimen.prescription_gy:.4g} Gy" if has_dose else str(regimen)
