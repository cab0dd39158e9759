"""Keeping a patient's files, and reading them back as a case."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases.orm import LEFT_OUT, CaseFile, SetAside, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients import index
from app.clinic.patients.orm import patient_columns
from app.clinic.storage.database import next_number
from app.clinic.storage.files import DamagedFileError
from app.clinic.storage.schema import now
from app.clinic.storage.stored_files import require_files
from app.clinic.turns import take_turn
from app.errors import ConflictError, InputError, NotFoundError
from app.formats.cases.case import Case, ask_whose, other_frame
from app.formats.cases.intake import Intake, find_cases
from app.formats.cases.versions import is_repeat
from app.formats.dicom.files import Kind
from app.formats.sources import Source
from app.notices import Notice
from app.toolkit.contract.inputs import InvalidFields

KEPT_BYTES = 512 * 2**20
RECEIVED = "received"  # the origin of a case that a planning system sent


def get(session: Session, case_id: str, *, even_removed: bool = False) -> StoredCase:
    stored = session.get(StoredCase, case_id)
    if stored is None or not (stored.files or even_removed):
        cause = "This case has been removed." if stored else "There is no such case."
        raise NotFoundError(cause, "Upload its files again.", field="case_id")
    return stored


def read(clinic: Clinic, case_id: str) -> StoredCase:
    with clinic.reading() as session:
        return get(session, case_id)


def require_in_use(session: Session, case_id: str, hashes: Collection[str]) -> None:
    """Refuse to save a result from files that have just been removed from their case."""
    if not {file.sha256 for file in get(session, case_id).files} >= set(hashes):
        cause = "Nothing was saved: a file has just been removed from the case."
        raise ConflictError(cause, "Calculate again.")


def newest(
    session: Session, count: int, offset: int = 0, *, origin: str = "", patient_id: str = ""
) -> Sequence[StoredCase]:
    cases = select(StoredCase).where(StoredCase.in_use())
    cases = cases.order_by(StoredCase.arrival.desc()).limit(count).offset(offset)
    if origin:
        cases = cases.where(StoredCase.origin == origin)
    if patient_id:
        cases = cases.where(index.of_patient(StoredCase, patient_id))
    return session.scalars(cases).all()


def search(session: Session, query: str, count: int, offset: int = 0) -> Sequence[StoredCase]:
    """The cases found by part of a patient's ID or name. With no query, the newest."""
    if not query.strip():
        return newest(session, count, offset)
    return index.search(session, StoredCase, query, count, offset, only=StoredCase.in_use())


def source_of(clinic: Clinic, file: CaseFile) -> Source:
    return replace(clinic.files.source(file.sha256, file.name), arrival=file.arrival)


def distinct_name(source: Source, taken: Collection[str]) -> str:
    """A name for a new file. It is all that tells an edited copy from the original, if both have one UID."""
    return f"{source.name} ({source.sha256[:6]})" if source.name in taken else source.name


def load(clinic: Clinic, stored: StoredCase, hashes: Collection[str] | None = None) -> Case:
    """A stored case, read from its files. Raises DamagedFileError if one of them isn't intact.

    With a record's `hashes`, it is the case as it was then.
    """
    take_turn()
    files = stored.files if hashes is None else [file for file in stored.all_files if file.sha256 in hashes]
    sources = tuple(source_of(clinic, file) for file in files)
    notices = tuple(map(_set_aside_notice, stored.set_aside)) if hashes is None else ()
    return _read(sources, notices, tuple(clinic.files.stamp(file.sha256) for file in files))


def _set_aside_notice(aside: SetAside) -> Notice:
    message = (
        f"A newer version of one of this case's files ({aside.name}) was received on "
        f"{aside.at.astimezone():%Y-%m-%d} and is held for review in the inbox, so it is not used here."
    )
    return Notice(code="newer_version_set_aside", message=message)


def _charge(case: Case) -> int:
    """What a loaded case counts for. At most eight are kept, and one that fills the bound is kept alone."""
    return min(max(case.bytes_when_read(), KEPT_BYTES // 8), KEPT_BYTES)


# A user works on one case for a while, so its parsed contours, dose grids and DVHs are worth keeping.
@cached(LRUCache(KEPT_BYTES, _charge), lock=Lock())
def _read(sources: tuple[Source, ...], notices: tuple[Notice, ...], _stamps: object) -> Case:
    case = one_case(sources, same_patient=True)  # what is stored together was confirmed
    return replace(case, notices=notices)


forget_loaded = _read.cache_clear


def damage(clinic: Clinic, stored: StoredCase) -> list[DamagedFileError]:
    """An error for each of the case's files that is missing or damaged."""
    errors = []
    for file in stored.files:
        try:
            clinic.files.source(file.sha256, file.name).head(0)
        except DamagedFileError as error:
            errors.append(error)
    return errors


def one_case(sources: Iterable[Source], same_patient: bool = False) -> Case:
    """The files as one patient's case. Any that is damaged, or is someone else's, refuses them all."""
    return only_case(find_cases(sources, same_patient))


def only_case(intake: Intake) -> Case:
    """The intake's case, or an error unless there is exactly one and no file was refused."""
    if intake.errors:
        raise InvalidFields(intake.errors)
    found = intake.cases
    if len(found) > 1:
        for case in found:
            if case.is_nameless_export:
                raise ask_whose(case)
        first, other = (case.sources[0].name for case in found[:2])
        cause = f"It belongs to another patient than {first}."
        raise InputError(cause, "Give one patient's files at a time.", file=other)
    return found[0]


def store(
    clinic: Clinic, actor: Actor, case: Case, *, origin: str = "upload", into: str | None = None
) -> StoredCase:
    """Keep a case as a new one, or add its files to `into`. The same files again give the same case."""
    case.check()
    if origin != RECEIVED:
        case = _with_repeats_as_stored(clinic, case)
    # A planning system sends the parts in any order, so a dose's structure set may be yet to come.
    strays = case.stray_doses if origin != RECEIVED else []
    hashes = {source.sha256 for source in case.sources}
    held = read(clinic, into).all_files if into else []
    _refuse_useless_doses(case, strays, {file.sha256 for file in held})
    for source in case.sources:
        clinic.files.put(source)
    with clinic.transaction() as session:
        require_files(clinic, session, hashes)
        next_number(session, StoredCase.arrival)  # its lock keeps two uploads from racing
        left_out = {source.sha256 for source in strays}
        stored = get(session, into) if into else _with_exactly(session, hashes - left_out)
        if stored is None:
            stored = StoredCase(
                **patient_columns(case.patient),
                origin=origin,
                simulated=case.simulated,
                user_name=actor.name,
                all_files=[],
                set_aside=[],
            )
            session.add(stored)
        attach(session, actor, stored, case, left_out)
        return stored


def attach(
    session: Session, actor: Actor, stored: StoredCase, case: Case, left_out: Collection[str] = ()
) -> None:
    """Give a stored case the rows of files that are in the store. The `left_out` hashes aren't put in use."""
    arrival = next_number(session, StoredCase.arrival)
    held, new = {file.sha256: file for file in stored.all_files}, []
    for file in sorted(_describe(case), key=lambda file: file.sha256):
        if file.sha256 not in held:
            stored.all_files.append(file)
        elif not held[file.sha256].disuse or file.sha256 in left_out:
            continue
        file = held.get(file.sha256, file)
        file.arrival, file.added_at = arrival, now()
        if file.sha256 in left_out:
            file.put_out_of_use(LEFT_OUT, actor.name)
        else:
            file.put_in_use()
        new.append(file.sha256)
    stored.simulated |= case.simulated
    stored.updated_at, stored.arrival = now(), arrival
    session.flush()
    if new:
        audit.log(session, actor, "case.add_files", stored.id, sha256=new)


def _refuse_useless_doses(case: Case, strays: Sequence[Source], held: set[str]) -> None:
    """Refuse new doses that fit no structure set, if no other dose fits or nothing else is new."""
    new = [source for source in strays if source.sha256 not in held]
    is_all = len(new) == sum(source.sha256 not in held for source in case.sources)
    if new and (is_all or len(strays) == len(case.sources_of(Kind.DOSE))):
        raise other_frame("dose", new[0])


def _with_repeats_as_stored(clinic: Clinic, case: Case) -> Case:
    """The case with each file that only repeats a stored one, as a re-export does, swapped for that one."""
    with clinic.reading() as session:
        same_uid = CaseFile.uid.in_({header.uid for header in case.headers} - {""})
        theirs = select(CaseFile).join(StoredCase).where(index.of_patient(StoredCase, case.patient.id))
        twins = session.scalars(theirs.where(same_uid, CaseFile.disuse == "")).all()
    known, sources = {twin.sha256 for twin in twins}, []
    for header in case.headers:
        others = twins if header.source.sha256 not in known else ()
        intact = (twin for twin in others if twin.uid == header.uid and not clinic.files.fault(twin.sha256))
        repeated = (
            each for each in map(partial(source_of, clinic), intact) if is_repeat(each, header.source)
        )
        sources.append(next(repeated, header.source))
    return case if sources == case.sources else one_case(sources, same_patient=True)


def _with_exactly(session: Session, hashes: set[str]) -> StoredCase | None:
    sharing = session.scalars(select(StoredCase).join(CaseFile).where(CaseFile.sha256 == min(hashes)))
    return next((case for case in sharing if {file.sha256 for file in case.files} == hashes), None)


def _describe(case: Case) -> Iterable[CaseFile]:
    kinds: dict[str, Sequence[Any]] = {
        "structures": case.structure_sets,
        "plan": case.plans,
        "dose": [plane for dose in case.doses for plane in dose.parts],
        "registration": case.registrations,
        "dvh": case.dvh_exports,
    }
    for kind, members in kinds.items():
        for member in members:
            yield CaseFile(
                sha256=member.source.sha256,
                name=member.source.name,
                kind=kind,
                uid=getattr(member, "uid", ""),
                frame_of_reference=getattr(member, "frame_of_reference", ""),
            )
