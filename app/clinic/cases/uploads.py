"""Files that a user uploads: whose they are, and which case they start or join."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from app.clinic.accounts.roles import Actor
from app.clinic.cases import aliases, cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.errors import ForedoseError, InputError
from app.formats.cases.case import Case, ask_whose
from app.formats.cases.intake import find_cases
from app.formats.cases.scans import ScanIdentity
from app.formats.dicom.structure_set import StructureSet
from app.formats.patient import Patient, without_direction_marks
from app.formats.sources import Source
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import InvalidFields
from app.toolkit.contract.mapping import has_parts
from app.toolkit.display.numbers import counted

_RECENT_CASES = 6


@dataclass(frozen=True)
class Uploaded:
    cases: Sequence[StoredCase]
    skipped: Sequence[tuple[str, str]]  # each file that no tool will use, and why
    errors: Sequence[ForedoseError]


class OtherPatientError(InputError):
    """An uploaded file is another patient's. It alone names patients, so it only answers the upload."""

    def __init__(self, dropped: Case, whose: str, own: Patient) -> None:
        file = dropped.sources[0].name
        super().__init__("It is another patient's file.", "Give one patient's files at a time.", file=file)
        self.cause = f"It belongs to another patient: {_named(dropped.patient)}. {whose} {_named(own)}."


def _named(patient: Patient) -> str:
    facts = f"ID {patient.id}" if patient.id else "no ID", patient.birth_date and f"born {patient.birth_date}"
    return without_direction_marks(f"{patient.name or 'no name'} ({', '.join(filter(None, facts))})")


def upload(clinic: Clinic, actor: Actor, sources: Iterable[Source], same_patient: bool = False) -> Uploaded:
    """Store any number of patients' files as cases. One patient's bad file doesn't stop the others."""
    intake = find_cases(sources, same_patient)
    found, errors, stored = intake.cases, intake.errors, []
    found.reverse()
    while found:  # each is dropped once it is stored, with all that was read of it
        try:
            case = found.pop()
            if earlier := continued_case(clinic, case):
                stored.append(add_files(clinic, actor, earlier.id, case.sources, same_patient))
            else:
                stored.append(cases.store(clinic, actor, case))
        except InputError as error:
            errors.append(error)
    if not stored:
        raise InvalidFields(errors)
    left_out = [(file.name, file.why_disused) for case in stored for file in case.just_left_out]
    return Uploaded(stored, intake.skipped + left_out, errors)


def left_out_note(stored: StoredCase) -> str:
    """A sentence on the doses that the last upload left out, if any. File names could name the patient."""
    if count := len(stored.just_left_out):
        return f"Left out for matching no structure set: {counted(count, 'dose')}, listed on the case's page."
    return ""


def dropped_case(sources: Iterable[Source], same_patient: bool = False, into: Case | None = None) -> Case:
    """Uploaded files as one patient's case. They have to be of the patient of `into`, if that is given."""
    intake = find_cases(sources, same_patient)
    named = [case for case in (*intake.cases, *intake.strays) if not case.is_nameless_export]
    for case in named:
        if into and not into.is_nameless_export and not case.is_patient_of(into):
            raise OtherPatientError(case, "This case is of", into.patient)
    if len(named) > 1:
        own, other = sorted(named, key=lambda case: -len(case.headers))[:2]
        raise OtherPatientError(other, f"{own.sources[0].name} is of", own.patient)
    return cases.only_case(intake)


def add_files(
    clinic: Clinic, actor: Actor, case_id: str, sources: Iterable[Source], same_patient: bool = False
) -> StoredCase:
    """Add files to a stored case. One that it already holds repairs its stored copy."""
    sources = list(sources)
    stored = cases.read(clinic, case_id)
    # A dose that was left out is tried again, since its structure set may be among these.
    held = {file.sha256: file for file in (*stored.files, *stored.left_out)}
    for case in find_cases(sources).cases:
        for source in case.sources:
            if source.sha256 in held:
                clinic.files.put(source)
    added = dropped_case(sources, same_patient, into=cases.load(clinic, stored))
    new = [source for source in added.sources if source.sha256 not in held]
    if added.is_nameless_export and new and not same_patient:
        raise ask_whose(added)
    together = [cases.source_of(clinic, file) for file in held.values()]
    names = {file.name for file in stored.all_files}
    for source in new:
        together.append(replace(source, name=cases.distinct_name(source, names)))
    return cases.store(clinic, actor, cases.one_case(together, same_patient=True), into=case_id)


def continued_case(clinic: Clinic, case: Case, analysis: Analysis | None = None) -> StoredCase | None:
    """The stored case that these files add repeat scans to, if they hold nothing else.

    On the page of an `analysis`, its own rule decides. Elsewhere they must also be new scans that it can use.
    """
    if not case.patient.id or not case.structure_sets:
        return None
    with clinic.reading() as session:
        theirs = cases.newest(session, _RECENT_CASES, patient_id=case.patient.id)
        known = aliases.known(session)
    hashes = {source.sha256 for source in case.sources}
    if any(hashes == {file.sha256 for file in stored.files} for stored in theirs):
        return None
    for each in [analysis] if analysis else clinic.analyses.values():
        if not (each.continues and each.structures):
            continue
        if not analysis and not all(has_parts(s, each.structures(None), known) for s in case.structure_sets):
            continue
        for stored in theirs:
            if cases.damage(clinic, stored):
                continue
            earlier = cases.load(clinic, stored)
            is_further = case.is_patient_of(earlier) and each.continues(earlier, case)
            if is_further and (analysis or _are_other_scans(case, earlier)):
                return stored
    return None


def _are_other_scans(new: Case, earlier: Case) -> bool:
    """Whether no new structure set was drawn on a scan that the earlier case has other contours for."""
    return all(
        one.source.sha256 == other.source.sha256 or _are_two_scans(one, other)
        for one in new.structure_sets
        for other in earlier.structure_sets
    )


def _are_two_scans(one: StructureSet, other: StructureSet) -> bool:
    """In one frame of reference and on one day, the later is taken for corrected contours."""
    is_apart = one.frames.isdisjoint(other.frames) or one.study_date != other.study_date
    return is_apart and ScanIdentity.of(one).differs_from(ScanIdentity.of(other))
