"""A PDF as a DICOM object (PS3.3 A.45.1)."""

import datetime
import hashlib

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from app.formats.dicom.new_contours import PATIENT_AND_STUDY, borrow
from app.formats.dicom.new_files import new_file, new_uid, short_string
from app.formats.patient import Patient
from app.formats.sources import Source


def encapsulated_pdf(
    pdf: bytes,
    title: str,
    patient: Patient,
    at: datetime.datetime,
    study: str,
    *,
    like: Source | None = None,
    simulated: bool = False,
) -> Dataset:
    """The same PDF always gets the same UIDs. It joins the study of `like`, or else one seeded by `study`."""
    local = at.astimezone()
    file = new_file(uid.EncapsulatedPDFStorage, "DOC", patient, study, local.date(), simulated)
    del file.FrameOfReferenceUID, file.PositionReferenceIndicator
    if like:
        file.StudyDate = file.StudyID = ""  # invented ones would contradict the study
        borrow(file, like, PATIENT_AND_STUDY)
    file.SOPInstanceUID = new_uid("document", hashlib.sha256(pdf).hexdigest())
    file.SeriesInstanceUID = new_uid("series", file.SOPInstanceUID)
    file.SeriesDescription = short_string(title, 64)
    file.ConversionType = "WSD"
    file.InstanceNumber = 1
    file.ContentDate, file.ContentTime = f"{local:%Y%m%d}", f"{local:%H%M%S}"
    file.AcquisitionDateTime = ""
    file.BurnedInAnnotation = "YES"
    file.DocumentTitle = title
    file.ConceptNameCodeSequence = []
    file.MIMETypeOfEncapsulatedDocument = "application/pdf"
    file.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    file.EncapsulatedDocumentLength = len(pdf)
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return file
