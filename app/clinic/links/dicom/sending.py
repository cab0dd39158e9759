"""Sending a record's report or structure set to a peer, by C-STORE."""

import io

from pydicom import Dataset, dcmread

from app.clinic.clinic import Clinic
from app.clinic.links.deliveries.destination import Parcel
from app.clinic.links.deliveries.orm import REPORT
from app.clinic.links.dicom.association import Peer, connected
from app.clinic.links.dicom.settings import PeerSettings
from app.clinic.records.orm import Record
from app.errors import InputError
from app.formats.dicom.encapsulated_pdf import encapsulated_pdf
from app.formats.dicom.files import read_header
from app.formats.patient import patient_key
from app.formats.sources import Source

DUPLICATE = 0x0111  # PS3.7 C.5.10: the peer has the object already


def takes(settings: PeerSettings, item: str) -> bool:
    if item == REPORT:
        return settings.reports != "none"
    return settings.structure_sets and item.startswith("RS.")


def send(clinic: Clinic, peer: Peer, parcel: Parcel) -> str:
    """Store the parcel, and return its SOP Instance UID, which is the same at every attempt."""
    is_report = parcel.delivery.item == REPORT
    dataset = _report(clinic, parcel) if is_report else dcmread(io.BytesIO(parcel.content))
    if patient_key(str(dataset.PatientID)) != patient_key(parcel.stands.record.patient_id):
        cause = "Nothing was sent: the object wouldn't be filed under the record’s patient ID."
        raise InputError(cause, "Download it, and import it by hand.")
    with connected(peer, [dataset.SOPClassUID]) as connection:
        status = connection.association.send_c_store(dataset)
        if status.get("Status") != DUPLICATE:
            connection.require_success(status, "the report" if is_report else "the structure set")
    return str(dataset.SOPInstanceUID)


def _report(clinic: Clinic, parcel: Parcel) -> Dataset:
    record = parcel.stands.record
    title = f"Foredose: {record.title}{', corrected decision' if parcel.earlier else ''}"
    return encapsulated_pdf(
        parcel.content,
        f"SIMULATED {title}" if record.simulated else title,
        record.patient,
        parcel.delivery.created_at,
        record.id,
        like=_file_of_study(clinic, record),
        simulated=record.simulated,
    )


def _file_of_study(clinic: Clinic, record: Record) -> Source | None:
    """One of the record's DICOM files that bears its patient's ID: the chosen structure set, if it can be."""
    chosen = record.inputs.get("structure_set")
    files = (file for file in record.basis["files"] if file["uid"])
    for file in sorted(files, key=lambda file: chosen not in (file["uid"], file["name"])):
        header = read_header(clinic.files.source(file["sha256"], file["name"]))
        if header and patient_key(header.patient.id) == patient_key(record.patient_id):
            return header.source
    return None
