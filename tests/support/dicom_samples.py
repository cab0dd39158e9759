"""Small DICOM files, built with pydicom so that nothing here shares code with the reader under test."""

import io
import warnings
import zipfile

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from app.formats.cases.intake import find_cases
from app.formats.sources import Source

FRAME = "1.2.3.100"
STRUCTURE_SET_UID = "1.2.3.1"
PLAN_UID = "1.2.3.2"


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def _object(sop_class, modality, instance_uid, attributes):
    dataset = item(
        SOPClassUID=sop_class,
        SOPInstanceUID=instance_uid,
        Modality=modality,
        PatientID="P1",
        PatientName="Simulated^One",
        StudyInstanceUID="1.2.3.200",
        SeriesInstanceUID="1.2.3.201",
    )
    dataset.update(attributes)
    return dataset


def square(half_mm, z_mm, x_mm=0.0):
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    return [(x_mm + x * half_mm, y * half_mm, z_mm) for x, y in corners]


def box(half_mm=10.0, planes_mm=(-2, 0, 2)):
    """2.4 cc by default."""
    return [square(half_mm, z_mm) for z_mm in planes_mm]


def _contour(contour):
    kind, points = contour if isinstance(contour, tuple) else ("CLOSED_PLANAR", contour)
    data = [f"{value:.8g}" for value in np.ravel(points)]
    return item(ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=data)


def structure_set(rois=None, *, frame=FRAME, instance_uid=STRUCTURE_SET_UID, **attributes):
    """`rois` are (name, contours). A contour is its points, or (type, points). None is undrawn."""
    numbered = list(enumerate(rois or [("Box", box())], 1))
    contents = {
        "StructureSetLabel": "Scan",
        "ReferencedFrameOfReferenceSequence": [item(FrameOfReferenceUID=frame)],
        "StructureSetROISequence": [
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for number, (name, _) in numbered
        ],
        "ROIContourSequence": [
            item(ReferencedROINumber=number, ContourSequence=[_contour(each) for each in contours])
            for number, (_, contours) in numbered
            if contours is not None
        ],
        "RTROIObservationsSequence": [
            item(ReferencedROINumber=number, RTROIInterpretedType="ORGAN") for number, _ in numbered
        ],
    }
    return _object(uid.RTStructureSetStorage, "RTSTRUCT", instance_uid, contents | attributes)


def field_gy(points_mm):
    """Linear, with a different slope along each axis, so that any mix-up of axes shows."""
    return 40 + np.asarray(points_mm, float) @ [0.1, 0.2, 0.4]


def dose(
    *,
    uniform_gy=None,
    orientation=(1, 0, 0, 0, 1, 0),
    spacing_mm=(5, 5),
    offsets_mm=(0, 5, 10, 15, 20, 25, 30),
    absolute=False,
    bits=16,
    summation="PLAN",
    group=None,
    beams=(),
    plan_uid=PLAN_UID,
    **attributes,
):
    """Seven by nine pixels centred on the origin, holding `field_gy` or a uniform dose."""
    across, down = np.reshape(orientation, (2, 3))
    normal = np.cross(across, down)
    origin = -4 * spacing_mm[1] * across - 3 * spacing_mm[0] * down - offsets_mm[-1] / 2 * normal
    points = [
        [
            [origin + c * spacing_mm[1] * across + r * spacing_mm[0] * down + o * normal for c in range(9)]
            for r in range(7)
        ]
        for o in offsets_mm
    ]
    values_gy = field_gy(points) if uniform_gy is None else np.full((len(offsets_mm), 7, 9), uniform_gy)
    scaling = 0.001 if values_gy.max() < 65 else 0.5
    reference = item(ReferencedSOPClassUID=uid.RTPlanStorage, ReferencedSOPInstanceUID=plan_uid)
    if group:
        parts = [item(ReferencedBeamNumber=number) for number in beams]
        reference.ReferencedFractionGroupSequence = [
            item(ReferencedFractionGroupNumber=group, ReferencedBeamSequence=parts)
        ]
    contents = {
        "FrameOfReferenceUID": FRAME,
        "ImagePositionPatient": origin.tolist(),
        "ImageOrientationPatient": list(orientation),
        "PixelSpacing": list(spacing_mm),
        "GridFrameOffsetVector": [float(origin[2] + o * normal[2]) if absolute else o for o in offsets_mm],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "NumberOfFrames": len(offsets_mm),
        "Rows": 7,
        "Columns": 9,
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
        "DoseUnits": "GY",
        "DoseType": "PHYSICAL",
        "DoseSummationType": summation,
        "DoseGridScaling": scaling,
        "ReferencedRTPlanSequence": [reference],
        "PixelData": np.rint(values_gy / scaling).astype(f"<u{bits // 8}").tobytes(),
    }
    instance_uid = uid.generate_uid(entropy_srcs=[repr((uniform_gy, group, beams, plan_uid, attributes))])
    return _object(uid.RTDoseStorage, "RTDOSE", instance_uid, contents | attributes)


def planes_of(file, series="1.2.3.201"):
    """One file for each frame, each with a scaling of its own."""
    frames = np.frombuffer(file.PixelData, "<u2").reshape(-1, 7, 9)
    normal = np.cross(*np.reshape(file.ImageOrientationPatient, (2, 3)))
    planes = []
    for number, (frame, offset_mm) in enumerate(zip(frames, file.GridFrameOffsetVector, strict=True), 1):
        plane = dose(bits=32, SOPInstanceUID=f"{series}.{number}", SeriesInstanceUID=series)
        del plane.NumberOfFrames, plane.GridFrameOffsetVector
        plane.ImageOrientationPatient = file.ImageOrientationPatient
        plane.ImagePositionPatient = (np.array(file.ImagePositionPatient) + offset_mm * normal).tolist()
        plane.DoseGridScaling = round(0.001 / 2**number, 12)
        plane.PixelData = (frame.astype("<u4") * 2**number).tobytes()
        planes.append(plane)
    return planes


def beam(number, kind="TREATMENT", unit="MU"):
    start = item(GantryAngle=10 * number, PatientSupportAngle=0, IsocenterPosition=[1, 2, 3])
    return item(
        BeamNumber=number,
        BeamName=f"B{number}",
        TreatmentDeliveryType=kind,
        PrimaryDosimeterUnit=unit,
        ControlPointSequence=[start],
    )


def plan(groups=((20, {1: 100, 2: 200}),), *, targets=(("SITE", 60),), instance_uid=PLAN_UID, **attributes):
    """`groups` are (fractions, metersets by beam number)."""
    contents = {
        "RTPlanLabel": "Plan A",
        "FrameOfReferenceUID": FRAME,
        "DoseReferenceSequence": [
            item(DoseReferenceStructureType=kind, DoseReferenceType="TARGET", TargetPrescriptionDose=dose_gy)
            for kind, dose_gy in targets
        ],
        "FractionGroupSequence": [
            item(
                FractionGroupNumber=number,
                NumberOfFractionsPlanned=fractions,
                NumberOfBeams=len(metersets),
                ReferencedBeamSequence=[
                    item(ReferencedBeamNumber=key, BeamMeterset=value) for key, value in metersets.items()
                ],
            )
            for number, (fractions, metersets) in enumerate(groups, 1)
        ],
        "BeamSequence": [beam(number) for _, metersets in groups for number in sorted(metersets)],
        "ReferencedStructureSetSequence": [item(ReferencedSOPInstanceUID=STRUCTURE_SET_UID)],
    }
    return _object(uid.RTPlanStorage, "RTPLAN", instance_uid, contents | attributes)


def registration(fixed_frame, moving_frame, *matrices, instance_uid="1.2.3.9"):
    steps = [item(FrameOfReferenceTransformationMatrix=np.ravel(matrix).tolist()) for matrix in matrices]
    moving = item(FrameOfReferenceUID=moving_frame, MatrixRegistrationSequence=[item(MatrixSequence=steps)])
    contents = {"FrameOfReferenceUID": fixed_frame, "RegistrationSequence": [moving]}
    return _object(uid.SpatialRegistrationStorage, "REG", instance_uid, contents)


def image():
    return _object(uid.CTImageStorage, "CT", "1.2.3.50", {"Rows": 1})


def encoded(dataset, syntax=uid.ImplicitVRLittleEndian, *, delimited=False):
    """`syntax` None gives a bare data set. `delimited` gives sequences and items no length."""
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = delimited
            for each in element.value:
                each.is_undefined_length_sequence_item = delimited
    written = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        if syntax is None:
            pydicom.dcmwrite(written, dataset, implicit_vr=True, little_endian=True)
        else:
            dataset.file_meta = FileMetaDataset()
            dataset.file_meta.TransferSyntaxUID = syntax
            pydicom.dcmwrite(written, dataset, enforce_file_format=True)
    return written.getvalue()


def sources(*files):
    """Named 1.dcm, 2.dcm and so on."""
    return [
        Source.from_bytes(f"{number}.dcm", file if isinstance(file, bytes) else encoded(file))
        for number, file in enumerate(files, 1)
    ]


def case_of(*files):
    intake = find_cases(sources(*files))
    if intake.errors:
        raise intake.errors[0]
    (case,) = intake.cases
    return case


def zipped(files, method=zipfile.ZIP_DEFLATED):
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w", method) as archive:
        for name, file in files.items():
            archive.writestr(name, file if isinstance(file, bytes) else encoded(file))
    return written.getvalue()
