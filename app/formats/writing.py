"""New RTSTRUCT, RTDOSE and RTPLAN files.

With a `seed`, the same content gives the same bytes. `date` is ISO text or a date, and today by default.
"""

import datetime
import hashlib
import io
import struct
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset

from app import __version__
from app.dosimetry.dose import DoseGrid
from app.dosimetry.structure import Structure
from app.formats.dicom.files import SIMULATED_MODEL_NAME, read_dataset, read_header
from app.formats.dicom.plan import Beam
from app.formats.dicom.structure_set import StructureSet
from app.formats.dicom.tags import TAGS
from app.formats.names import standard_name
from app.formats.patient import Patient
from app.formats.sources import Source
from app.formats.vocabulary import TARGET_CLASSES

Date = str | datetime.date | None
Seed = int | str | None

_COPIED = (  # noqa: SIM905
    "PatientName PatientID IssuerOfPatientID PatientSex StudyInstanceUID StudyDate StudyTime StudyID "
    "AccessionNumber ReferringPhysicianName ReferencedFrameOfReferenceSequence"
).split()
_COLOURS = ((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (0, 114, 178), (213, 94, 0))


def new_uid(*parts: object) -> str:
    """A UID in the 2.25 arc, which needs no registered root: random, or the same for the same `parts`."""
    return f"2.25.{(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)) if parts else uuid.uuid4()).int}"


def structure_set_file(
    patient: Patient,
    structures: Sequence[Structure],
    frame_of_reference: str,
    *,
    label: str = "Foredose",
    date: Date = None,
    simulated: bool = False,
    like: StructureSet | None = None,
    roi_types: Mapping[str, str] | None = None,
    seed: Seed = None,
) -> bytes:
    """`like` lends its patient, study and image references, so that a planning system files this beside it."""
    file = _new_file(uid.RTStructureSetStorage, "RTSTRUCT", patient, frame_of_reference, date, simulated)
    file.StructureSetLabel = _short(label, 16)
    file.StructureSetName = _short(label, 64)
    file.StructureSetDate, file.StructureSetTime = file.InstanceCreationDate, ""
    file.ReferencedFrameOfReferenceSequence = [_item(FrameOfReferenceUID=frame_of_reference)]
    images = _borrow(file, like) if like else {}
    file.StructureSetROISequence, file.ROIContourSequence, file.RTROIObservationsSequence = [], [], []
    for number, structure in enumerate(structures, 1):
        file.StructureSetROISequence.append(
            _item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame_of_reference,
                ROIName=_short(structure.name, 64),
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        drawn = _item(ReferencedROINumber=number, ROIDisplayColor=list(_COLOURS[number % len(_COLOURS)]))
        if contours := structure.contours():
            # Implicit VR writes no type, so ready-made bytes pass as OB. pydicom would make an object a number.
            drawn.add(DataElement("ContourSequence", "OB", b"".join(_contour(c, images) for c in contours)))
        file.ROIContourSequence.append(drawn)
        file.RTROIObservationsSequence.append(
            _item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=(roi_types or {}).get(structure.name) or _roi_type(structure.name),
                ROIInterpreter="",
            )
        )
    file.ApprovalStatus = "UNAPPROVED"
    return _encoded(file, seed, [contour.tobytes() for each in structures for contour in each.contours()])


def plan_file(
    patient: Patient,
    frame_of_reference: str,
    *,
    structure_set: bytes | None = None,
    prescription_gy: float | None = None,
    fractions: int | None = None,
    beams: Sequence[Beam] = (),
    label: str = "Foredose",
    date: Date = None,
    simulated: bool = False,
    seed: Seed = None,
) -> bytes:
    """Open static fields, for simulated patients. `structure_set` is the file that the plan refers to."""
    file = _new_file(uid.RTPlanStorage, "RTPLAN", patient, frame_of_reference, date, simulated)
    file.RTPlanLabel = _short(label, 16)
    file.RTPlanDate, file.RTPlanTime = file.InstanceCreationDate, ""
    file.RTPlanGeometry = "PATIENT" if structure_set else "TREATMENT_DEVICE"
    if structure_set:
        file.ReferencedStructureSetSequence = [_reference(uid.RTStructureSetStorage, structure_set)]
    if prescription_gy:
        file.DoseReferenceSequence = [
            _item(
                DoseReferenceNumber=1,
                DoseReferenceStructureType="SITE",
                DoseReferenceType="TARGET",
                TargetPrescriptionDose=_decimal(prescription_gy),
            )
        ]
    group = _item(
        FractionGroupNumber=1,
        NumberOfFractionsPlanned=fractions,
        NumberOfBeams=len(beams),
        NumberOfBrachyApplicationSetups=0,
    )
    if beams:
        group.ReferencedBeamSequence = [
            _item(ReferencedBeamNumber=beam.number, BeamMeterset=_decimal(beam.meterset or 0))
            for beam in beams
        ]
        file.BeamSequence = [_beam(beam) for beam in beams]
    file.FractionGroupSequence = [group]
    file.ApprovalStatus = "UNAPPROVED"
    return _encoded(file, seed, [repr((prescription_gy, fractions, beams)).encode(), structure_set or b""])


def dose_file(
    patient: Patient,
    dose: DoseGrid,
    frame_of_reference: str,
    *,
    plan: bytes | None = None,
    date: Date = None,
    simulated: bool = False,
    seed: Seed = None,
) -> bytes:
    """A plan's total dose. `plan` is the file that it refers to."""
    file = _new_file(uid.RTDoseStorage, "RTDOSE", patient, frame_of_reference, date, simulated)
    along_row_mm, down_column_mm, frames_mm = dose.offsets_mm
    file.InstanceNumber, file.SliceThickness = 1, None
    file.ImagePositionPatient = [_decimal(value) for value in dose.origin_mm]
    file.ImageOrientationPatient = [_decimal(value) for value in dose.axes[:2].ravel()]
    file.PixelSpacing = [_decimal(down_column_mm[1]), _decimal(along_row_mm[1])]
    file.GridFrameOffsetVector = [_decimal(value) for value in frames_mm]
    file.FrameIncrementPointer = TAGS["GridFrameOffsetVector"]
    file.NumberOfFrames, file.Rows, file.Columns = dose.values_gy.shape
    file.SamplesPerPixel, file.PhotometricInterpretation, file.PixelRepresentation = 1, "MONOCHROME2", 0
    # Sixteen bits hold an external-beam dose to 2 mGy, but not one with a source's peak in it.
    bits = 16 if dose.max_gy < 130 else 32
    file.BitsAllocated, file.BitsStored, file.HighBit = bits, bits, bits - 1
    file.DoseUnits, file.DoseType, file.DoseSummationType = "GY", "PHYSICAL", "PLAN"
    file.DoseGridScaling = _decimal(dose.max_gy / (0.999 * 2**bits) or 1)
    stored = np.rint(dose.values_gy.clip(0) / np.float64(file.DoseGridScaling)).astype(f"<u{bits // 8}")
    file.add(DataElement("PixelData", "OW", stored.tobytes()))
    # The standard wants a plan named, even where there is none to hand.
    absent = _item(
        ReferencedSOPClassUID=uid.RTPlanStorage, ReferencedSOPInstanceUID=new_uid(stored.sum(), seed)
    )
    file.ReferencedRTPlanSequence = [_reference(uid.RTPlanStorage, plan) if plan else absent]
    return _encoded(file, seed, [file.PixelData, plan or b""])


def _new_file(
    sop_class: str, modality: str, patient: Patient, frame: str, date: Date, simulated: bool
) -> Dataset:
    day = str(date or datetime.datetime.now().astimezone().date())[:10].replace("-", "")
    return _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        InstanceCreationDate=day,
        PatientName=_short(patient.name.replace(", ", "^", 1), 64),
        PatientID=_short(patient.id, 64),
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


def _borrow(file: Dataset, like: StructureSet) -> dict[float, bytes]:
    """Copies the original's references into `file`, and returns each slice's encoded image reference."""
    original = dcmread(io.BytesIO(like.source.read()), force=True, specific_tags=_COPIED)
    original.decode()
    for keyword in _COPIED:
        if original.get(keyword):
            file[keyword] = original[keyword]
    file.StudyDate = like.study_date.replace("-", "")
    images = {}
    for roi in read_dataset(like.source).items("ROIContourSequence"):
        for contour in roi.items("ContourSequence"):
            image, point = contour.first("ContourImageSequence"), contour.raw("ContourData").split(b"\\", 3)
            keywords = ("ReferencedSOPClassUID", "ReferencedSOPInstanceUID")
            if len(point) == 4 and all(map(image.raw, keywords)):
                reference = b"".join(_element(keyword, image.raw(keyword), b"\0") for keyword in keywords)
                images[round(float(point[2]), 1)] = _element("ContourImageSequence", _wrapped(reference))
    return images


def _contour(points_mm: np.ndarray, images: Mapping[float, bytes]) -> bytes:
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


def _beam(beam: Beam) -> Dataset:
    jaws = ("X", "Y")
    start = _item(
        ControlPointIndex=0,
        CumulativeMetersetWeight=0,
        NominalBeamEnergy=6,
        BeamLimitingDevicePositionSequence=[
            _item(RTBeamLimitingDeviceType=jaw, LeafJawPositions=[-50, 50]) for jaw in jaws
        ],
        GantryAngle=_decimal(beam.gantry_deg or 0),
        GantryRotationDirection="NONE",
        BeamLimitingDeviceAngle=_decimal(beam.collimator_deg or 0),
        BeamLimitingDeviceRotationDirection="NONE",
        PatientSupportAngle=_decimal(beam.couch_deg or 0),
        PatientSupportRotationDirection="NONE",
        TableTopEccentricAngle=0,
        TableTopEccentricRotationDirection="NONE",
        TableTopVerticalPosition=None,
        TableTopLongitudinalPosition=None,
        TableTopLateralPosition=None,
        IsocenterPosition=None if beam.isocentre_mm is None else [_decimal(v) for v in beam.isocentre_mm],
    )
    return _item(
        BeamNumber=beam.number,
        BeamName=_short(beam.name, 64),
        BeamType="STATIC",
        RadiationType="PHOTON",
        TreatmentMachineName="",
        PrimaryDosimeterUnit=beam.meterset_unit,
        TreatmentDeliveryType="TREATMENT",
        BeamLimitingDeviceSequence=[
            _item(RTBeamLimitingDeviceType=jaw, NumberOfLeafJawPairs=1) for jaw in jaws
        ],
        NumberOfWedges=0,
        NumberOfCompensators=0,
        NumberOfBoli=0,
        NumberOfBlocks=0,
        FinalCumulativeMetersetWeight=1,
        NumberOfControlPoints=2,
        ControlPointSequence=[start, _item(ControlPointIndex=1, CumulativeMetersetWeight=1)],
    )


def _encoded(file: Dataset, seed: Seed, content: Sequence[bytes]) -> bytes:
    digest = hashlib.sha256(b"".join(content)).hexdigest()
    about = [str(element.value) for element in file if element.VR in ("UI", "LO", "SH", "DA")]
    file.SOPInstanceUID = new_uid() if seed is None else new_uid(seed, digest, about)
    file.SeriesInstanceUID = new_uid("series", file.SOPInstanceUID)
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    written = io.BytesIO()
    file.save_as(written, enforce_file_format=True)
    return written.getvalue()


def _reference(sop_class: str, data: bytes) -> Dataset:
    header = read_header(Source.from_bytes("", data))
    assert header, "only RT objects are referred to"
    return _item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=header.uid)


def _roi_type(name: str) -> str:
    standard = standard_name(name)
    if standard in TARGET_CLASSES:
        return "CTV" if standard == "ITV" else str(standard)
    return "EXTERNAL" if standard == "Body" else "ORGAN"


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    item.update(attributes)
    return item


def _decimal(value: float) -> str:
    """A decimal string has at most 16 characters."""
    return f"{value:.9g}"


def _short(text: str, most_bytes: int) -> str:
    """A backslash would start a second value."""
    return text.replace("\\", "/").encode()[:most_bytes].decode(errors="ignore")
