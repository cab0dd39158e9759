"""From any mix of files, folders and zips to one case for each patient. Only headers are read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from app.errors import ForedoseError, InputError
from app.formats.cases.case import Case
from app.formats.cases.grouping import by_patient, folder_of
from app.formats.dicom.elements import EXPORT_AGAIN
from app.formats.dicom.files import Header, Kind, is_dicom, read_header
from app.formats.dvh_exports.reading import identify
from app.formats.sources import Source
from app.formats.unpacking import Found, is_zip, unpack

_NOT_RT = "It is DICOM, but not a structure set, dose, plan or rigid registration."
# RS.dcm, RTDOSE, IM0001 or 1.2.840.5, but not an empty README.
_NAMED_AS_DICOM = re.compile(r"(?i)(\.dcm|\.\d+|(^|/)(r[sdpt]|dose|plan|struct|[^./\d]*\d)[^./]*)$")
_UNKNOWN = "It is neither DICOM nor a DVH export."
_WHAT_TO_GIVE = "Give the RTSTRUCT, RTDOSE and RTPLAN files, or a DVH export, from the planning system."


@dataclass
class Intake:
    """The cases found. `skipped` has (name, why) of files that nothing needs; `errors` have to be shown."""

    cases: list[Case] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    errors: list[ForedoseError] = field(default_factory=list)
    strays: list[Case] = field(default_factory=list)  # doses alone, refused beside another patient's contours


def find_cases(inputs: Iterable[Path | Source], same_patient: bool = False) -> Intake:
    """One case for each patient. With `same_patient`, DVH exports that name nobody join the only patient."""
    intake, headers, unreadable = Intake(), [], []
    for given in inputs:
        found_here, unreadable_here = _read_headers(given, intake)
        headers += found_here
        unreadable += unreadable_here
    intake.cases = [Case(patient, tuple(own)) for patient, own in by_patient(_without_copies(headers))]
    if same_patient:
        _join_nameless_exports(intake)
    _refuse_cases_that_may_lack_a_file(intake, sorted(unreadable, key=str))
    _refuse_stray_doses(intake)
    intake.skipped = sorted(set(intake.skipped))
    if not intake.cases and not intake.errors:
        intake.errors.append(_nothing_found(intake.skipped))
    intake.errors = sorted({str(error): error for error in intake.errors}.values(), key=str)
    return intake


def _read_headers(given: Path | Source, intake: Intake) -> tuple[list[Header], list[InputError]]:
    """The headers, and the errors of files that may be a part of some case."""
    headers: list[Header] = []
    unreadable = []
    for found in unpack(given):
        if found.error and (is_zip(found.head) or not (found.source.path or found.source.member)):
            # A refused zip leaves no part of a case behind.
            headers = [h for h in headers if not h.source.name.startswith(f"{found.source.name}/")]
            intake.errors.append(found.error)
            continue
        try:
            outcome = _identify(found)
        except InputError as error:
            unreadable.append(error)
            continue
        if isinstance(outcome, Header):
            headers.append(outcome)
        elif outcome == _UNKNOWN and found.source.name.lower().endswith((".dcm", ".zip", ".dvh")):
            cause = "It is not a DICOM file, a zip or a DVH export, whatever its name says."
            intake.errors.append(InputError(cause, _WHAT_TO_GIVE, file=found.source.name))
        else:
            intake.skipped.append((found.source.name, outcome))
    return headers, unreadable


def _identify(found: Found) -> Header | str:
    """The file's header, or why it isn't needed."""
    source, head = found.source, found.head
    if found.error:
        raise found.error
    if is_dicom(head):
        return read_header(source, head) or _NOT_RT
    # What is left of a DICOM file that was cut within its preamble.
    if _NAMED_AS_DICOM.search(source.name) and not head[:128].strip(b"\0") and not head[131:].strip(b"\0"):
        raise InputError("The file is empty or cut short.", EXPORT_AGAIN, file=source.name)
    patient = identify(source, head)
    return Header(source, Kind.DVH_TEXT, patient) if patient else _UNKNOWN


def _without_copies(headers: list[Header]) -> list[Header]:
    """Each distinct file once, by name. Only files that claim to be the same object are compared."""
    alike = defaultdict(list)
    for header in sorted(headers, key=lambda header: header.source.name):
        alike[header.kind, header.patient, header.uid, header.uid or header.source.size].append(header)
    kept = []
    for group in alike.values():
        distinct = {_content(header) if len(group) > 1 else "": header for header in reversed(group)}
        kept += [(header.source.name, header.uid, content, header) for content, header in distinct.items()]
    return [entry[3] for entry in sorted(kept, key=lambda entry: entry[:3])]


def _content(header: Header) -> str:
    try:
        return header.source.sha256
    except InputError:
        # It stays, and fails its case when it is read.
        return header.source.name


def _join_nameless_exports(intake: Intake) -> None:
    nameless = [case for case in intake.cases if case.is_nameless_export]
    owners = [case for case in intake.cases if not case.is_nameless_export] or nameless[:1]
    if nameless and len(owners) > 1:
        cause = f"This DVH export names no patient, and the other files are of {len(owners)} patients."
        remedy = "Give it with one patient's files only."
        intake.errors += [InputError(cause, remedy, file=case.sources[0].name) for case in nameless]
        intake.cases = owners
    elif nameless:
        headers = tuple(header for case in intake.cases for header in case.headers)
        intake.cases = [Case(owners[0].patient, headers)]


def _refuse_cases_that_may_lack_a_file(intake: Intake, faults: list[InputError]) -> None:
    """Refuse a case if its folder, and nobody else's, holds a file too damaged to name its patient."""
    cases_in = defaultdict(list)
    for case in intake.cases:
        for folder in {folder_of(source.name) for source in case.sources}:
            cases_in[folder].append(case)
    for fault in faults:
        owners = cases_in[folder_of(fault.file or "")]
        if len(owners) == 1:
            intake.cases = [case for case in intake.cases if case is not owners[0]]
            remedy = f"{fault.remedy} The files beside it were not used, since it may belong with them."
            fault = type(fault)(fault.cause, remedy, file=fault.file)
        intake.errors.append(fault)


def _refuse_stray_doses(intake: Intake) -> None:
    """Refuse a patient who has only doses: beside someone's contours, they were likely meant for those."""
    if not any(case.sources_of(Kind.STRUCTURE_SET) for case in intake.cases):
        return
    kept = []
    for case in intake.cases:
        if all(header.kind is Kind.DOSE for header in case.headers):
            intake.strays.append(case)
            intake.errors += [
                InputError(
                    "This dose belongs to another patient than any structure set among the files.",
                    "Give the dose and the structure set of the same patient.",
                    file=source.name,
                )
                for source in case.sources
            ]
        else:
            kept.append(case)
    intake.cases = kept


def _nothing_found(skipped: list[tuple[str, str]]) -> InputError:
    if len(skipped) == 1:
        return InputError(skipped[0][1], _WHAT_TO_GIVE, file=skipped[0][0])
    cause = (
        f"None of the {len(skipped)} files is an RT object or a DVH export."
        if skipped
        else "There are no files."
    )
    return InputError(cause, _WHAT_TO_GIVE)
