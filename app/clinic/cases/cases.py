"""Keeping a patient's files, and reading them back as a case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from threading import Lock

from cachetools import LRUCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases.orm import CaseFile, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients import index
from app.clinic.patients.orm import patient_columns
from app.clinic.storage.database import next_number
from app.clinic.storage.files import DamagedFileError
from app.clinic.storage.schema import now
from app.clinic.storage.stored_files import require_files
from app.clinic.turns import take_turn
from app.errors import ForedoseError, InputError, NotFoundError
from app.formats.cases.case import Case, ask_whose
from app.formats.cases.intake import find_cases
from app.formats.sources import Source
from app.toolkit.contract.inputs import InvalidFields

KEPT_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Uploaded:
    cases: Sequence[StoredCase]
    skipped: Sequence[tuple[str, str]]  # each file that wasn't kept, and why
    errors: Sequence[ForedoseError]


def get(session: Session, case_id: str) -> StoredCase:
    stored = session.get(StoredCase, case_id)
    if stored is None:
        raise NotFoundError("There is no such case.", "Upload its files again.", field="case_id")
    return stored


def newest(
    session: Session, count: int, offset: int = 0, *, origin: str = "", patient_id: str = ""
) -> Sequence[StoredCase]:
    cases = select(StoredCase).order_by(StoredCase.arrival.desc()).limit(count).offset(offset)
    if origin:
        cases = cases.where(StoredCase.origin == origin)
    if patient_id:
        cases = cases.where(index.of_patient(StoredCase, patient_id))
    return session.scalars(cases).all()


def search(session: Session, query: str, count: int, offset: int = 0) -> Sequence[StoredCase]:
    """The cases found by part of a patient's ID or name. With no query, the newest."""
    if not query.strip():
        return newest(session, count, offset)
    return index.search(session, StoredCase, query, count, offset)


def load(clinic: Clinic, stored: StoredCase) -> Case:
    """A stored case, read from its files. Raises DamagedFileError if one of them isn't intact."""
    take_turn()
    sources = tuple(clinic.files.source(file.sha256, file.name) for file in stored.files)
    return _read(sources, tuple(clinic.files.stamp(file.sha256) for file in stored.files))


def _charge(case: Case) -> int:
    """What a loaded case counts for. At most eight are kept, and one that fills the bound is kept alone."""
    return min(max(case.bytes_when_read(), KEPT_BYTES // 8), KEPT_BYTES)


# A user works on one case for a while, so its parsed contours, dose grids and DVHs are worth keeping.
@cached(LRUCache(KEPT_BYTES, _charge), lock=Lock())
def _read(sources: tuple[Source, ...], _stamps: object) -> Case:
    return one_case(sources, same_patient=True)  # what is stored together was confirmed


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
    intake = find_cases(sources, same_patient)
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


def upload(clinic: Clinic, actor: Actor, sources: Iterable[Source], same_patient: bool = False) -> Uploaded:
    """Store any number of patients' files as cases. One patient's bad file doesn't stop the others."""
    intake = find_cases(sources, same_patient)
    found, errors, stored = intake.cases, intake.errors, []
    found.reverse()
    while found:  # each is dropped once it is stored, with all that was read of it
        try:
            stored.append(store(clinic, actor, found.pop()))
        except InputError as error:
            errors.append(error)
    if not stored:
        raise InvalidFields(errors)
    return Uploaded(stored, intake.skipped, errors)


def add_files(
    clinic: Clinic, actor: Actor, case_id: str, sources: Iterable[Source], same_patient: bool = False
) -> StoredCase:
    """Add files to a stored case. One that it already holds repairs its stored copy."""
    with clinic.reading() as session:
        stored = get(session, case_id)
    held, names = {file.sha256 for file in stored.files}, {file.name for file in stored.files}
    together = [clinic.files.source(file.sha256, file.name) for file in stored.files]
    added = one_case(sources, same_patient)
    if added.is_nameless_export and not same_patient and not held >= {each.sha256 for each in added.sources}:
        raise ask_whose(added)
    for source in added.sources:
        if source.sha256 in held:
            clinic.files.put(source)
        else:
            # A file's name is what tells an edited copy from the original, when both have one UID.
            name = f"{source.name} ({source.sha256[:6]})" if source.name in names else source.name
            together.append(replace(source, name=name))
    case = one_case(together, same_patient=True)
    return store(clinic, actor, case, into=case_id)


def store(
    clinic: Clinic, actor: Actor, case: Case, *, origin: str = "upload", into: str | None = None
) -> StoredCase:
    """Keep a case as a new one, or add its files to `into`. The same files again give the same case."""
    case.check(complete=origin != "received")  # a planning system sends the parts in any order
    files = {file.sha256: file for file in _describe(case)}
    for source in case.sources:
        clinic.files.put(source)
    with clinic.transaction() as session:
        require_files(clinic, session, files)
        arrival = next_number(session, StoredCase.arrival)  # its lock also keeps two uploads from racing
        stored = get(session, into) if into else _with_exactly(session, set(files))
        if stored is None:
            stored = StoredCase(
                **patient_columns(case.patient),
                origin=origin,
                simulated=case.simulated,
                user_name=actor.name,
                files=[],
            )
            session.add(stored)
        new = sorted(files.keys() - {file.sha256 for file in stored.files})
        for sha256 in new:
            files[sha256].arrival = arrival
            stored.files.append(files[sha256])
        stored.simulated |= case.simulated
        stored.updated_at, stored.arrival = now(), arrival
        session.flush()
        if new:
            audit.log(session, actor, "case.add_files", stored.id, sha256=new)
        return stored


def _with_exactly(session: Session, hashes: set[str]) -> StoredCase | None:
    sharing = session.scalars(select(StoredCase).join(CaseFile).where(CaseFile.sha256 == min(hashes)))
    return next((case for case in sharing if {file.sha256 for file in case.files} == hashes), None)


def _describe(case: Case) -> Iterable[CaseFile]:
    kinds: dict[str, Sequence[object]] = {
        "structures": case.structure_sets,
        "plan": case.plans,
        "dose": case.doses,
        "registration": case.registrations,
        "dvh": case.dvh_exports,
    }
    for kind, members in kinds.items():
        for member in members:
            source: Source = member.source  # type: ignore[attr-defined]
            yield CaseFile(
                sha256=source.sha256,
                name=source.name,
                kind=kind,
                uid=getattr(member, "uid", ""),
                frame_of_reference=getattr(member, "frame_of_reference", ""),
            )
