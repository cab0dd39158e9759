"""The contours of a new structure set, and its references to the images of an existing one."""

import io
import struct
from collections.abc import Mapping

import numpy as np
from pydicom import DataElement, Dataset, dcmread, uid

from app.formats.dicom.files import read_dataset
from app.formats.dicom.structure_set import StructureSet
from app.formats.dicom.tags import TAGS
from app.formats.sources import Source

PATIENT_AND_STUDY = (  # noqa: SIM905
    "PatientName PatientID IssuerOfPatientID PatientSex StudyInstanceUID StudyDate StudyTime StudyID "
    "AccessionNumber ReferringPhysicianName"
).split()
_SINGLE_FRAME = (
    uid.CTImageStorage,
    uid.MRImageStorage,
    uid.PositronEmissionTomographyImageStorage,
    uid.UltrasoundImageStorage,
    uid.SecondaryCaptureImageStorage,
)


def borrow(file: Dataset, source: Source, keywords: list[str]) -> None:
    """Copy those of these attributes that have a value in `source` into `file`."""
    original = dcmread(io.BytesIO(source.read()), force=True, specific_tags=keywords)
    original.decode()
    for keyword in keywords:
        if original.get(keyword):
            file[keyword] = original[keyword]


def borrow_references(file: Dataset, like: StructureSet) -> dict[float, bytes]:
    """Copies the original's references into `file`, and returns each slice's encoded image reference."""
    file.StudyID = ""  # where the original has none, an invented one would contradict its study
    borrow(file, like.source, [*PATIENT_AND_STUDY, "ReferencedFrameOfReferenceSequence"])
    # Oncentra gives single-frame images a frame number, which the standard forbids.
    file.walk(_drop_frame_number)
    file.StudyDate = like.study_date.replace("-", "")
    images = {}
    for roi in read_dataset(like.source).items("ROIContourSequence"):
        for contour in roi.items("ContourSequence"):
            image, points = contour.first("ContourImageSequence"), contour.raw("ContourData").split(b"\\")
            keywords = ("ReferencedSOPClassUID", "ReferencedSOPInstanceUID")
            if len(points) > 3 and all(map(image.raw, keywords)) and _is_axial(points):
                reference = b"".join(_element(keyword, image.raw(keyword), b"\0") for keyword in keywords)
                images[round(float(points[2]), 1)] = _element("ContourImageSequence", _wrapped(reference))
    return images


def _is_axial(points: list[bytes]) -> bool:
    """Whether a contour's z is constant. New contours are axial, so they lie on no oblique image."""
    return bool(np.ptp([float(z_mm) for z_mm in set(points[2::3])]) < 0.1)


def _drop_frame_number(item: Dataset, element: DataElement) -> None:
    if element.keyword == "ReferencedFrameNumber" and item.get("ReferencedSOPClassUID") in _SINGLE_FRAME:
        del item[element.tag]


def encoded_contour(points_mm: np.ndarray, images: Mapping[float, bytes]) -> bytes:
    data = b"\\".join([b"%.4f"] * points_mm.size) % tuple(points_mm.ravel().tolist())
    return _wrapped(
        images.get(round(float(points_mm[0, 2]), 1), b"")
        + _element("ContourGeometricType", b"CLOSED_PLANAR")
        + _element("NumberOfContourPoints", b"%d" % len(points_mm))
        + _element("ContourData", data)
    )


def _element(keyword: str, value: bytes, padding: bytes = b" ") -> bytes:
    value += padding * (len(value) % 2)
    return struct.pack("<HHL", *divmod(TAGS[keyword], 0x10000), len(value)) + value


def _wrapped(elements: bytes) -> bytes:
    return struct.pack("<HHL", 0xFFFE, 0xE000, len(elements)) + elements
