"""Which files are one patient's."""

import re
from collections import defaultdict
from collections.abc import Iterable

from app.formats.dicom.files import Header, Kind
from app.formats.patient import Patient, identifying, patient_key

# The ID, the name, and for want of both the study or the file. Only one is filled.
Key = tuple[str, str, str]


def by_patient(headers: list[Header]) -> list[tuple[Patient, list[Header]]]:
    in_study = defaultdict(set)
    for header in headers:
        if header.study_uid:
            in_study[header.study_uid].add(header.patient)
    groups = defaultdict(list)
    for header in headers:
        groups[_key(header, in_study[header.study_uid])].append(header)
    _join_strays(groups)
    return [person for key in sorted(groups) for person in _people(groups[key])]


def is_nameless(patient: Patient) -> bool:
    """Whether neither the ID nor the name tells who it is."""
    return not (identifying(patient.id) or identifying(patient.name))


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def _key(header: Header, in_study: set[Patient]) -> Key:
    """Whose file it is. One whose ID or name was blanked still belongs to its study."""
    if patient_id := patient_key(identifying(header.patient.id)) or _only(
        patient_key(each.id) for each in in_study
    ):
        return patient_id, "", ""
    if name := identifying(header.patient.name) or _only(patient.name for patient in in_study):
        return "", name, ""
    return "", "", header.study_uid or header.source.name


def _only(texts: Iterable[str]) -> str:
    distinct = set(filter(identifying, texts))
    return distinct.pop() if len(distinct) == 1 else ""


def _join_strays(groups: dict[Key, list[Header]]) -> None:
    """Join nameless plans and doses to the one nameless structure set beside them.

    An anonymiser may give each file a study of its own. The frame of reference is checked later.
    """
    nameless = [key for key in groups if key[2]]
    contoured = {key for key in nameless if any(h.kind is Kind.STRUCTURE_SET for h in groups[key])}
    in_folder = defaultdict(set)
    for key in contoured:
        for header in groups[key]:
            in_folder[folder_of(header.source.name)].add(key)
    for key in nameless:
        first = groups[key][0]
        owners = in_folder[folder_of(first.source.name)] or contoured
        # Text has no frame of reference to check.
        if key not in contoured and len(owners) == 1 and first.kind is not Kind.DVH_TEXT:
            groups[min(owners)] += groups.pop(key)


def _people(headers: list[Header]) -> list[tuple[Patient, list[Header]]]:
    people: list[tuple[Patient, list[Header]]] = []
    # The fullest identities go first, so that they are what the others are compared with.
    for header in sorted(headers, key=_vagueness):
        patient = header.patient
        for index, (known, members) in enumerate(people):
            if _may_be_one_person(known, patient):
                merged = Patient(known.id, known.name or patient.name, known.birth_date or patient.birth_date)
                members.append(header)
                people[index] = (merged, members)
                break
        else:
            people.append((patient, [header]))
    return people


def _vagueness(header: Header) -> tuple[bool, bool, bool, bool]:
    patient = header.patient
    return header.kind is Kind.DVH_TEXT, not identifying(patient.id), not patient.id, not patient.name


def _may_be_one_person(a: Patient, b: Patient) -> bool:
    """Whether two identities with one ID agree. Names change, so birth dates decide first."""
    if a.birth_date and b.birth_date:
        return a.birth_date == b.birth_date
    words_a, words_b = (set(re.findall(r"[^\W_]+", identifying(each.name).casefold())) for each in (a, b))
    return words_a <= words_b or words_b <= words_a
