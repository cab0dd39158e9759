"""Listing a patient's RT objects in a peer, by hierarchical C-FIND in the Study Root model (PS3.4 C.4.1)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset

from app.clinic.links.dicom.association import Connection
from app.clinic.links.dicom.entity import FIND
from app.errors import InputError
from app.formats.dicom.files import Kind, display_name, iso_date
from app.formats.dicom.new_files import new_item
from app.formats.patient import Patient, patient_key

MODALITIES = {"RTPLAN": Kind.PLAN, "RTSTRUCT": Kind.STRUCTURE_SET, "RTDOSE": Kind.DOSE}
STUDY_KEYS = ("StudyInstanceUID", "PatientName", "PatientBirthDate", "StudyDate", "StudyDescription")
SERIES_KEYS = ("SeriesInstanceUID", "Modality", "SeriesDescription")
# A peer need not return these, apart from the UID.
INSTANCE_KEYS = {
    "RTPLAN": ("SOPInstanceUID", "RTPlanLabel", "RTPlanDate", "ApprovalStatus"),
    "RTSTRUCT": ("SOPInstanceUID", "StructureSetLabel", "StructureSetDate", "ApprovalStatus"),
    "RTDOSE": ("SOPInstanceUID", "ReferencedRTPlanSequence"),
}
MOST_MATCHES = 1000
MOST_WILDCARDS = 2
_ID_LENGTH = 64  # of the value representation LO


@dataclass(frozen=True)
class Listed:
    """A plan, structure set or dose that a peer holds. What the peer didn't say is empty."""

    kind: Kind
    uid: str
    series_uid: str
    study_uid: str
    patient: Patient
    study: str
    label: str
    date: str
    approval: str
    plan_uids: tuple[str, ...]  # that a dose refers to


def matching_key(patient_id: str) -> str:
    """A typed ID as a query's key.

    DICOM can't escape * or ?, so each is sent as ?, which matches one character, and the answers are sifted.
    """
    key = patient_id.replace("*", "?")
    is_too_wide = key.count("?") > MOST_WILDCARDS or not patient_key(key.replace("?", ""))
    if is_too_wide or len(key) > _ID_LENGTH or "\\" in key or not key.isprintable():
        remedy = "Type the whole ID. There is no search by wildcards."
        raise InputError("This can't be looked up as a patient ID.", remedy, field="patient_id")
    return key


def list_objects(connection: Connection, patient_id: str) -> list[Listed]:
    """The RT objects under exactly this ID, newest first."""
    key = {"PatientID": matching_key(patient_id)}
    if not patient_id.isascii():
        key["SpecificCharacterSet"] = "ISO_IR 192"
    found = {
        each.uid: each
        for study in find(connection, "STUDY", STUDY_KEYS, **key)
        if patient_key(_text(study, "PatientID")) == patient_key(patient_id)
        for each in _in_study(connection, study)
    }
    return sorted(found.values(), key=lambda each: (each.date, each.label, each.uid), reverse=True)


def _in_study(connection: Connection, study: Dataset) -> Iterator[Listed]:
    study_uid = _uid(connection, study, "StudyInstanceUID")
    name, born = display_name(_text(study, "PatientName")), iso_date(_text(study, "PatientBirthDate"))
    for series in find(connection, "SERIES", SERIES_KEYS, StudyInstanceUID=study_uid):
        if (modality := _text(series, "Modality")) not in MODALITIES:
            continue
        series_uid = _uid(connection, series, "SeriesInstanceUID")
        within = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
        for item in find(connection, "IMAGE", INSTANCE_KEYS[modality], **within):
            plans = item.get("ReferencedRTPlanSequence") or ()
            yield Listed(
                kind=MODALITIES[modality],
                uid=_uid(connection, item, "SOPInstanceUID"),
                series_uid=series_uid,
                study_uid=study_uid,
                patient=Patient(_text(study, "PatientID"), name, born),
                study=_text(study, "StudyDescription"),
                label=_text(item, "RTPlanLabel", "StructureSetLabel") or _text(series, "SeriesDescription"),
                date=iso_date(_text(item, "RTPlanDate", "StructureSetDate") or _text(study, "StudyDate")),
                approval=_text(item, "ApprovalStatus").lower(),
                plan_uids=tuple(filter(None, (_text(each, "ReferencedSOPInstanceUID") for each in plans))),
            )


def find(connection: Connection, level: str, wanted: tuple[str, ...], **keys: Any) -> list[Dataset]:
    """The matches of one C-FIND."""
    query = new_item(QueryRetrieveLevel=level, **dict.fromkeys(wanted) | keys)
    matches: list[Dataset] = []
    for status, match in connection.association.send_c_find(query, FIND):
        connection.require_success(status, "the query")
        if match is not None:
            matches.append(match)
        if len(matches) > MOST_MATCHES:
            raise connection.peer.error(
                f"gave more than {MOST_MATCHES:,} matches", "Export the plan from it instead."
            )
    return matches


def _text(item: Dataset, *keywords: str) -> str:
    """The value of the first of these attributes that has one."""
    return next((str(item.get(each)).strip() for each in keywords if item.get(each)), "")


def _uid(connection: Connection, item: Dataset, keyword: str) -> str:
    """One UID. An empty one, or a list, would match other patients' objects in the next request."""
    if not re.fullmatch(r"[\w.-]+", text := _text(item, keyword)):
        raise connection.peer.error(
            f"answered a query without a valid {keyword}",
            "Ask its administrator whether it supports Study Root queries.",
        )
    return text
