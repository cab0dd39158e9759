"""A cohort from patients' DICOM files, which workers read in pieces."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases import aliases, removal
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, member_files, screening
from app.clinic.cohorts.member_files import inner_path
from app.clinic.cohorts.orm import UNREAD_REASON, Cohort, Member, MemberFile
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.request_keys import made_before, remember
from app.clinic.storage.files import DamagedFileError
from app.clinic.storage.schema import now
from app.clinic.storage.stored_files import require_files
from app.errors import ConflictError, ForedoseError, InputError
from app.formats.cases.intake import find_cases
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.toolkit.commands.batch import attempt
from app.toolkit.contract.inputs import Inputs, InvalidFields
from app.toolkit.display.numbers import counted
from app.toolkit.models import cohort_rows
from app.toolkit.models.cohort_rows import Entry
from app.toolkit.models.extraction import Survey, read_patient
from app.toolkit.models.trainer import Extraction, Progress
from app.toolkit.models.training import trainer_of

Files = Iterable[Path | Source]

# Enough pieces to share out evenly, each long enough that queueing it costs little.
MOST_IN_A_PIECE = 10
PIECES_WANTED = 16


def extraction_of(clinic: Clinic, tool: str) -> Extraction:
    extraction = trainer_of(clinic.tool(tool)).extraction
    if extraction is None:
        raise InputError("This model can't be trained from DICOM files.", "Import a table.", field="tool")
    return extraction


def from_cases(
    clinic: Clinic, actor: Actor, tool: str, name: str, files: Files, options: Inputs, key: str | None = None
) -> Job:
    """Make a cohort from DICOM files, and return the job that reads them."""
    actor.require(Permission.TRAIN)
    extraction_of(clinic, tool)
    add = _store(clinic, files)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Job):
            return earlier
        given = options.model_dump(mode="json", exclude_unset=True)
        cohort = cohorts.create(session, actor, tool, name, "dicom", options=given)
        add(session, cohort)
        return remember(session, key, read_unread(session, actor, cohort))


def add_cases(clinic: Clinic, actor: Actor, cohort_id: str, files: Files, key: str | None = None) -> Job:
    """Add more patients or more of their files to a cohort. A corrected file replaces the old one."""
    actor.require(Permission.TRAIN)
    add = _store(clinic, files)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Job):
            return earlier
        cohort = hold_with_files(session, cohort_id)
        if replaced := add(session, cohort):
            files_words = counted(len(replaced), "earlier file")
            note = f"On {now().astimezone():%Y-%m-%d}, an upload replaced {files_words}."
            cohort.notes = [*cohort.notes, note]
        audit.log(session, actor, "cohort.add_cases", cohort.id, replaced=replaced)
        job = remember(session, key, read_unread(session, actor, cohort))
    if replaced:
        removal.release(clinic, replaced)
    return job


def read_again(
    clinic: Clinic, actor: Actor, cohort_id: str, options: Inputs | None, key: str | None = None
) -> Job:
    """Read the failed patients again or, with other options, every patient, so that all are read alike."""
    actor.require(Permission.TRAIN)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Job):
            return earlier
        cohort = hold_with_files(session, cohort_id)
        has_files = Member.id.in_(select(MemberFile.member_id))
        wanted = select(Member).where(Member.cohort_id == cohort.id, has_files)
        failed = Member.row.is_(None) | Member.survey.is_(None) | (Member.state == "unsuited")
        if options is not None and options != type(options).model_validate(cohort.options):
            cohort.options = options.model_dump(mode="json", exclude_unset=True)
        else:
            wanted = wanted.where(failed)
        for member in session.scalars(wanted):
            mark_unread(member)
        audit.log(session, actor, "cohort.read_again", cohort.id)
        return remember(session, key, read_unread(session, actor, cohort))


def hold_with_files(session: Session, cohort_id: str) -> Cohort:
    cohort = cohorts.hold_to_change(session, cohort_id)
    require_dicom(cohort)
    return cohort


def require_dicom(cohort: Cohort) -> None:
    if cohort.origin != "dicom":
        raise ConflictError("This cohort wasn't made from DICOM files.", "Make a new cohort from them.")


def mark_unread(member: Member) -> None:
    """Forget what was read of a patient. One who is set aside stays so."""
    member.row = member.traits = None
    if member.state != "set_aside":
        member.state, member.reason = "unread", UNREAD_REASON


def _store(clinic: Clinic, given: Files) -> Callable[[Session, Cohort], list[str]]:
    """Keep the files now, and return what adds their patients to a cohort and lists the replaced files."""
    intake = find_cases(given)
    if not intake.cases:
        raise InvalidFields(intake.errors[:10])
    cohort_rows.COHORT_ROWS.check(len(intake.cases), None)
    stored = [clinic.files.put(each) for case in intake.cases for each in case.sources]

    def add(session: Session, cohort: Cohort) -> list[str]:
        require_files(clinic, session, stored)
        present = session.scalars(select(Member).filter_by(cohort_id=cohort.id)).all()
        known = {patient_key(m.patient_id): m for m in present}
        had = member_files.files_of(session, Member.cohort_id == cohort.id)
        # A file that was too damaged to tell whose it is has a row of its own, until it comes again.
        arrived = {inner_path(source.name) for case in intake.cases for source in case.sources}
        arrived |= {inner_path(error.file) for error in intake.errors if error.file}
        for unreadable in (m for m in present if m.id not in had and inner_path(m.place) in arrived):
            session.delete(unreadable)
        members = []
        for case in intake.cases:
            key = patient_key(case.patient.id)
            member = known.get(key) if key else None
            if member is None:
                member = Member(cohort_id=cohort.id, place=case.sources[0].name, patient_id=case.patient.id)
                session.add(member)
                known[key] = member
            member.simulated = case.simulated
            mark_unread(member)
            members.append(member)
        session.flush()
        several_scans = extraction_of(clinic, cohort.tool).reads_several_scans
        replaced = []
        for member, case in zip(members, intake.cases, strict=True):
            replaced += member_files.add(clinic, session, member, had[member.id], case, several_scans)
        cohorts.add_entries(session, cohort, map(cohort_rows.error_entry, intake.errors))
        return replaced

    return add


def read_unread(session: Session, actor: Actor, cohort: Cohort) -> Job:
    jobs.require_room(session)
    ids = session.scalars(
        select(Member.id).filter_by(cohort_id=cohort.id, state="unread").order_by(Member.id)
    ).all()
    if not ids:
        raise ConflictError("No patient is left to read.", "Change the options, or include a patient again.")
    size = min(MOST_IN_A_PIECE, max(1, len(ids) // PIECES_WANTED))
    pieces = [{"members": ids[start : start + size]} for start in range(0, len(ids), size)]
    return jobs.submit(
        session, actor, "extraction", cohort.tool, pieces, cohort_id=cohort.id, options=cohort.options
    )


def extract(
    clinic: Clinic, job: Job, payload: Mapping[str, Any], progress: Progress
) -> Callable[[Session, Job], None]:
    extraction = extraction_of(clinic, job.tool)
    ours = Member.cohort_id == job.cohort_id, Member.id.in_(payload["members"])
    with clinic.reading() as session:
        files = member_files.files_of(session, *ours)
        corrections = {m.id: m.corrections or {} for m in session.scalars(select(Member).where(*ours))}
        known = aliases.known(session)
    work = partial(read_patient, extraction, extraction.options.model_validate(job.options), known)
    read: dict[int, dict[str, Any]] = {}
    for member_id, held in files.items():
        try:
            case = member_files.case_of(clinic, held)
        except (InputError, DamagedFileError) as error:
            read[member_id] = _columns(Entry("", reason=str(error)), Survey())
        else:
            outcome = attempt(partial(work, corrections[member_id]), case)
            row, survey = (outcome, Survey()) if isinstance(outcome, ForedoseError) else outcome
            read[member_id] = _columns(cohort_rows.case_entry(case, row), survey)

    def store(session: Session, job: Job) -> None:
        for member_id, values in read.items():
            session.connection().execute(update(Member).where(*ours, Member.id == member_id).values(values))
        counts = select(func.count().filter(Member.state != "unread"), func.count()).where(ours[0])
        done, total = session.execute(counts).one()
        job.message = f"Read {done:,} of {counted(total, 'patient')}"
        if done == total:
            screening.settle(clinic, session, cohorts.find(session, str(job.cohort_id)))

    return store


def _columns(entry: Entry, survey: Survey) -> dict[str, Any]:
    columns = {k: v for k, v in cohorts.columns_of(entry).items() if k not in ("place", "patient_id")}
    traits = screening.traits_of(entry.row, survey) if entry.row else None
    return columns | {"survey": survey.model_dump(mode="json"), "traits": traits, "outlier": ""}
