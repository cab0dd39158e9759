"""A cohort from patients' DICOM files, which workers read in pieces."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases import aliases, cases
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts
from app.clinic.cohorts.orm import Cohort, Member, MemberFile
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.request_keys import made_before, remember
from app.clinic.storage.files import DamagedFileError
from app.clinic.storage.stored_files import require_files
from app.errors import ConflictError, InputError
from app.formats.cases.intake import find_cases
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.toolkit.commands.batch import attempt
from app.toolkit.contract.inputs import Inputs, InvalidFields
from app.toolkit.models import cohort_rows
from app.toolkit.models.cohort_rows import Entry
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
        return remember(session, key, _read_unread(session, actor, cohort))


def add_cases(clinic: Clinic, actor: Actor, cohort_id: str, files: Files, key: str | None = None) -> Job:
    """Add more patients, or more of their files, to a cohort that is too large for one upload."""
    actor.require(Permission.TRAIN)
    add = _store(clinic, files)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Job):
            return earlier
        cohort = _hold(session, cohort_id)
        add(session, cohort)
        audit.log(session, actor, "cohort.add_cases", cohort.id)
        return remember(session, key, _read_unread(session, actor, cohort))


def read_again(
    clinic: Clinic, actor: Actor, cohort_id: str, options: Inputs | None, key: str | None = None
) -> Job:
    """Read the failed patients again or, with other options, every patient, so that all are read alike."""
    actor.require(Permission.TRAIN)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Job):
            return earlier
        cohort = _hold(session, cohort_id)
        with_files = (
            Member.cohort_id == cohort.id,
            select(MemberFile).where(MemberFile.member_id == Member.id).exists(),
        )
        if options is not None and options != type(options).model_validate(cohort.options):
            cohort.options = options.model_dump(mode="json", exclude_unset=True)
            session.connection().execute(update(Member).where(*with_files).values(row=None))
        again = Member.row.is_(None), Member.state != "set_aside"
        session.connection().execute(update(Member).where(*with_files, *again).values(cohorts.UNREAD))
        audit.log(session, actor, "cohort.read_again", cohort.id)
        return remember(session, key, _read_unread(session, actor, cohort))


def _hold(session: Session, cohort_id: str) -> Cohort:
    cohort = cohorts.hold_to_change(session, cohort_id)
    if cohort.origin != "dicom":
        raise ConflictError("This cohort wasn't made from DICOM files.", "Make a new cohort from them.")
    return cohort


def _store(clinic: Clinic, given: Files) -> Callable[[Session, Cohort], None]:
    """Keep the files now, and return what adds their patients to a cohort."""
    intake = find_cases(given)
    if not intake.cases:
        raise InvalidFields(intake.errors[:10])
    cohort_rows.COHORT_ROWS.check(len(intake.cases), None)
    stored = [{clinic.files.put(each): each.name for each in case.sources} for case in intake.cases]

    def add(session: Session, cohort: Cohort) -> None:
        require_files(clinic, session, (sha256 for files in stored for sha256 in files))
        present = session.scalars(select(Member).filter_by(cohort_id=cohort.id))
        known = {patient_key(m.patient_id): m for m in present}
        members = []
        for case in intake.cases:
            key = patient_key(case.patient.id)
            member = known.get(key) if key else None
            if member is None:
                member = Member(cohort_id=cohort.id, place=case.sources[0].name, patient_id=case.patient.id)
                session.add(member)
                known[key] = member
            member.simulated, member.row = case.simulated, None
            if member.state != "set_aside":
                member.state, member.reason = cohorts.UNREAD["state"], cohorts.UNREAD["reason"]
            members.append(member)
        session.flush()
        had = _files(session, Member.cohort_id == cohort.id)
        for member, files in zip(members, stored, strict=True):
            new = files.keys() - had[member.id].keys()
            session.add_all(MemberFile(member_id=member.id, sha256=each, name=files[each]) for each in new)
        cohorts.add_entries(session, cohort, map(cohort_rows.error_entry, intake.errors))

    return add


def _files(session: Session, *where: Any) -> dict[int, dict[str, str]]:
    files: dict[int, dict[str, str]] = defaultdict(dict)
    for file in session.scalars(select(MemberFile).join(Member).where(*where).order_by(MemberFile.name)):
        files[file.member_id][file.sha256] = file.name
    return files


def _read_unread(session: Session, actor: Actor, cohort: Cohort) -> Job:
    jobs.require_room(session)
    ids = session.scalars(
        select(Member.id).filter_by(cohort_id=cohort.id, state="unread").order_by(Member.id)
    ).all()
    if not ids:
        raise ConflictError("No patient is left to read.", "Change the options, or take a patient back in.")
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
        files = _files(session, *ours)
        known = aliases.known(session)
    work = partial(cohort_rows.extract_row, extraction, extraction.options.model_validate(job.options), known)
    entries: dict[int, Entry] = {}
    for member_id, names in files.items():
        try:
            case = cases.one_case(clinic.files.source(each, names[each]) for each in names)
        except (InputError, DamagedFileError) as error:
            entries[member_id] = Entry("", reason=str(error))
        else:
            entries[member_id] = cohort_rows.case_entry(case, attempt(work, case))

    def store(session: Session, job: Job) -> None:
        for member_id, entry in entries.items():
            values = {k: v for k, v in cohorts.columns_of(entry).items() if k not in ("place", "patient_id")}
            session.connection().execute(update(Member).where(*ours, Member.id == member_id).values(values))
        counts = select(func.count().filter(Member.state != "unread"), func.count()).where(ours[0])
        job.message = "Read {:,} of {:,} patients".format(*session.execute(counts).one())

    return store
