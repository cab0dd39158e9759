"""What every written object shares: its patient, study and equipment, its UIDs and its encoding."""

import datetime
import hashlib
import io
import uuid
from typing import Any

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from app import __version__
from app.formats.dicom.files import SIMULATED_MODEL_NAME, read_header
from app.formats.patient import Patient
from app.formats.sources import Source

Date = str | datetime.date | None
Seed = int | str | None


def new_uid(*parts: object) -> str:
    """A UID in the 2.25 arc, which needs no registered root: random, or the same for the same `parts`."""
    return f"2.25.{(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)) if parts else uuid.uuid4()).int}"


def new_file(
    sop_class: str, modality: str, patient: Patient, frame: str, date: Date, simulated: bool
) -> Dataset:
    day = str(date or datetime.datetime.now().astimezone().date())[:10].replace("-", "")
    return new_item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        InstanceCreationDate=day,
        PatientName=short_string(patient.name.replace(", ", "^", 1), 64),
        PatientID=short_string(patient.id, 64),
        PatientBirthDate=patient.birth_date.replace("-", ""),
        PatientSex="",
        StudyInstanceUID=new_uid("study", patient.id, frame),
        StudyDate=day,
        StudyTime="",
        StudyID="1",
        AccessionNumber="",
        ReferringPhysicianName="",
        Modality=modality,
        SeriesNumber=1,
        OperatorsName="",
        Manufacturer="Foredose",
        ManufacturerModelName=SIMULATED_MODEL_NAME if simulated else "Foredose",
        SoftwareVersions=__version__,
        FrameOfReferenceUID=frame,
        PositionReferenceIndicator="",
    )


def encoded(file: Dataset, seed: Seed) -> bytes:
    """The file's bytes, under a new SOP Instance UID. With a seed, only identical files share that UID."""
    content = io.BytesIO()
    file.save_as(content, implicit_vr=True, little_endian=True)
    digest = hashlib.sha256(content.getvalue()).hexdigest()
    file.SOPInstanceUID = new_uid() if seed is None else new_uid(seed, digest)
    file.SeriesInstanceUID = new_uid("series", file.SOPInstanceUID)
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    written = io.BytesIO()
    file.save_as(written, enforce_file_format=True)
    return written.getvalue()


def reference_to(sop_class: str, data: bytes) -> Dataset:
    header = read_header(Source.from_bytes("", data))
    assert header, "only RT objects are referred to"
    return new_item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=header.uid)


def new_item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def decimal_string(value: float) -> str:
    """A decimal string has at most 16 characters."""
    return f"{value:.9g}"


def short_string(text: str, most_bytes: int) -> str:
    """A backslash would start a second value."""
    return text.replace("\\", "/").encode()[:most_bytes].decode(errors="ignore")
