"""New RTSTRUCT, RTDOSE and RTPLAN files.

With a `seed`, the same content gives the same bytes. `date` is ISO text or a date, and today by default.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pydicom import DataElement, Dataset, uid

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure
from app.formats.dicom.new_contours import borrow_references, encoded_contour
from app.formats.dicom.new_files import (
    Date,
    Seed,
    decimal_string,
    encoded,
    new_file,
    new_item,
    new_uid,
    reference_to,
    short_string,
)
from app.formats.dicom.plan import Beam
from app.formats.dicom.structure_set import StructureSet
from app.formats.dicom.tags import TAGS
from app.formats.names import standard_name
from app.formats.patient import Patient
from app.formats.vocabulary import TARGET_CLASSES

_COLOURS = ((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (0, 114, 178), (213, 94, 0))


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
    """`like` lends its patient, study and image references, for import beside the original."""
    file = new_file(uid.RTStructureSetStorage, "RTSTRUCT", patient, frame_of_reference, date, simulated)
    file.StructureSetLabel = short_string(label, 16)
    file.StructureSetName = short_string(label, 64)
    file.StructureSetDate, file.StructureSetTime = file.InstanceCreationDate, ""
    file.ReferencedFrameOfReferenceSequence = [new_item(FrameOfReferenceUID=frame_of_reference)]
    images = borrow_references(file, like) if like else {}
    file.StructureSetROISequence, file.ROIContourSequence, file.RTROIObservationsSequence = [], [], []
    for number, structure in enumerate(structures, 1):
        file.StructureSetROISequence.append(
            new_item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame_of_reference,
                ROIName=short_string(structure.name, 64),
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        drawn = new_item(ReferencedROINumber=number, ROIDisplayColor=list(_COLOURS[number % len(_COLOURS)]))
        if contours := structure.contours():
            # pydicom makes an object of each number. Implicit VR writes no type, so bytes pass as OB.
            drawn.add(
                DataElement("ContourSequence", "OB", b"".join(encoded_contour(c, images) for c in contours))
            )
        file.ROIContourSequence.append(drawn)
        file.RTROIObservationsSequence.append(
            new_item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=(roi_types or {}).get(structure.name) or _roi_type(structure.name),
                ROIInterpreter="",
            )
        )
    file.ApprovalStatus = "UNAPPROVED"
    return encoded(file, seed)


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
    file = new_file(uid.RTPlanStorage, "RTPLAN", patient, frame_of_reference, date, simulated)
    file.RTPlanLabel = short_string(label, 16)
    file.RTPlanDate, file.RTPlanTime = file.InstanceCreationDate, ""
    file.RTPlanGeometry = "PATIENT" if structure_set else "TREATMENT_DEVICE"
    if structure_set:
        file.ReferencedStructureSetSequence = [reference_to(uid.RTStructureSetStorage, structure_set)]
    if prescription_gy:
        file.DoseReferenceSequence = [
            new_item(
                DoseReferenceNumber=1,
                DoseReferenceStructureType="SITE",
                DoseReferenceType="TARGET",
                TargetPrescriptionDose=decimal_string(prescription_gy),
            )
        ]
    group = new_item(
        FractionGroupNumber=1,
        NumberOfFractionsPlanned=fractions,
        NumberOfBeams=len(beams),
        NumberOfBrachyApplicationSetups=0,
    )
    if beams:
        group.ReferencedBeamSequence = [
            new_item(ReferencedBeamNumber=beam.number, BeamMeterset=decimal_string(beam.meterset or 0))
            for beam in beams
        ]
        file.BeamSequence = [_beam(beam) for beam in beams]
    file.FractionGroupSequence = [group]
    file.ApprovalStatus = "UNAPPROVED"
    return encoded(file, seed)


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
    file = new_file(uid.RTDoseStorage, "RTDOSE", patient, frame_of_reference, date, simulated)
    along_row_mm, down_column_mm, frames_mm = dose.offsets_mm
    file.InstanceNumber, file.SliceThickness = 1, None
    file.ImagePositionPatient = [decimal_string(value) for value in dose.origin_mm]
    file.ImageOrientationPatient = [decimal_string(value) for value in dose.axes[:2].ravel()]
    file.PixelSpacing = [decimal_string(down_column_mm[1]), decimal_string(along_row_mm[1])]
    file.GridFrameOffsetVector = [decimal_string(value) for value in frames_mm]
    file.FrameIncrementPointer = TAGS["GridFrameOffsetVector"]
    file.NumberOfFrames, file.Rows, file.Columns = dose.values_gy.shape
    file.SamplesPerPixel, file.PhotometricInterpretation, file.PixelRepresentation = 1, "MONOCHROME2", 0
    # Sixteen bits hold an external-beam dose to 2 mGy, but not one with a source's peak in it.
    bits = 16 if dose.max_gy < 130 else 32
    file.BitsAllocated, file.BitsStored, file.HighBit = bits, bits, bits - 1
    file.DoseUnits, file.DoseType, file.DoseSummationType = "GY", "PHYSICAL", "PLAN"
    file.DoseGridScaling = decimal_string(dose.max_gy / (0.999 * 2**bits) or 1)
    stored = np.rint(dose.values_gy.clip(0) / np.float64(file.DoseGridScaling)).astype(f"<u{bits // 8}")
    file.add(DataElement("PixelData", "OW", stored.tobytes()))
    # The standard wants a plan named, even where there is none to hand.
    absent = new_item(
        ReferencedSOPClassUID=uid.RTPlanStorage, ReferencedSOPInstanceUID=new_uid(stored.sum(), seed)
    )
    file.ReferencedRTPlanSequence = [reference_to(uid.RTPlanStorage, plan) if plan else absent]
    return encoded(file, seed)


def registration_file(
    patient: Patient,
    fixed_frame: str,
    moving_frame: str,
    matrix: np.ndarray,
    *,
    date: Date = None,
    simulated: bool = False,
    seed: Seed = None,
) -> bytes:
    """The parts of a spatial registration that say where one frame lies in the other."""

    def frame(frame_uid: str, values: np.ndarray) -> Dataset:
        step = new_item(
            FrameOfReferenceTransformationMatrixType="RIGID",
            FrameOfReferenceTransformationMatrix=[decimal_string(value) for value in values.ravel()],
        )
        return new_item(
            FrameOfReferenceUID=frame_uid, MatrixRegistrationSequence=[new_item(MatrixSequence=[step])]
        )

    file = new_file(uid.SpatialRegistrationStorage, "REG", patient, fixed_frame, date, simulated)
    file.RegistrationSequence = [frame(fixed_frame, np.eye(4)), frame(moving_frame, matrix)]
    return encoded(file, seed)


def _beam(beam: Beam) -> Dataset:
    jaws = ("X", "Y")
    start = new_item(
        ControlPointIndex=0,
        CumulativeMetersetWeight=0,
        NominalBeamEnergy=6,
        BeamLimitingDevicePositionSequence=[
            new_item(RTBeamLimitingDeviceType=jaw, LeafJawPositions=[-50, 50]) for jaw in jaws
        ],
        GantryAngle=decimal_string(beam.gantry_deg or 0),
        GantryRotationDirection="NONE",
        BeamLimitingDeviceAngle=decimal_string(beam.collimator_deg or 0),
        BeamLimitingDeviceRotationDirection="NONE",
        PatientSupportAngle=decimal_string(beam.couch_deg or 0),
        PatientSupportRotationDirection="NONE",
        TableTopEccentricAngle=0,
        TableTopEccentricRotationDirection="NONE",
        TableTopVerticalPosition=None,
        TableTopLongitudinalPosition=None,
        TableTopLateralPosition=None,
        IsocenterPosition=None
        if beam.isocentre_mm is None
        else [decimal_string(v) for v in beam.isocentre_mm],
    )
    return new_item(
        BeamNumber=beam.number,
        BeamName=short_string(beam.name, 64),
        BeamType="STATIC",
        RadiationType="PHOTON",
        TreatmentMachineName="",
        PrimaryDosimeterUnit=beam.meterset_unit,
        TreatmentDeliveryType="TREATMENT",
        BeamLimitingDeviceSequence=[
            new_item(RTBeamLimitingDeviceType=jaw, NumberOfLeafJawPairs=1) for jaw in jaws
        ],
        NumberOfWedges=0,
        NumberOfCompensators=0,
        NumberOfBoli=0,
        NumberOfBlocks=0,
        FinalCumulativeMetersetWeight=1,
        NumberOfControlPoints=2,
        ControlPointSequence=[start, new_item(ControlPointIndex=1, CumulativeMetersetWeight=1)],
    )


def _roi_type(name: str) -> str:
    standard = standard_name(name)
    if standard in TARGET_CLASSES:
        return "CTV" if standard == "ITV" else str(standard)
    return "EXTERNAL" if standard == "Body" else "ORGAN"
