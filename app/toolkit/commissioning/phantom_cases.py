"""Phantoms as a planning system would export them, and the closed forms for two that overlap."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.phantoms import Solid
from app.formats.cases.case import Case
from app.formats.cases.intake import find_cases
from app.formats.dicom.plan import Beam
from app.formats.dicom.writing import dose_file, new_uid, plan_file, registration_file, structure_set_file
from app.formats.patient import Patient
from app.formats.sources import Source

SCAN = "commissioning"
PATIENT = Patient("SIM-PHANTOM", "Simulated, Phantom")
_REACH_MM = 200


def contoured(solids: Mapping[str, Solid], slice_mm: float) -> list[Structure]:
    """The solids as structures on one scan, whose slabs meet at z = 0."""
    slices_mm = np.arange(-_REACH_MM, _REACH_MM, slice_mm) + slice_mm / 2
    return [Structure.from_contours(name, s.contours(slices_mm), slices_mm) for name, s in solids.items()]


def through_dicom(
    structures: Sequence[Structure], dose: DoseGrid | None = None, regimen: tuple[float, int] = (60, 20)
) -> Case:
    """A case made by writing RTSTRUCT, RTPLAN and RTDOSE files and reading them back as an upload is."""
    return case_of(course_files(structures, dose, regimen))


def course_files(
    structures: Sequence[Structure],
    dose: DoseGrid | None,
    regimen: tuple[float, int | None],
    label: str = "Foredose",
    scan: str = SCAN,
    patient: Patient = PATIENT,
    beams: Sequence[Beam] = (),
) -> dict[str, bytes]:
    """One plan's DICOM files, by name. Plans with the same `scan` share a frame of reference."""
    frame, (gy, fractions) = new_uid(scan), regimen
    contours = structure_set_file(patient, structures, frame, simulated=True) if structures else None
    plan = plan_file(
        patient,
        frame,
        structure_set=contours,
        prescription_gy=gy,
        fractions=fractions,
        beams=beams,
        label=label,
        simulated=True,
    )
    voxels = dose and dose_file(patient, dose, frame, plan=plan, simulated=True)
    files = {"RS": contours, "RP": plan, "RD": voxels}
    return {f"{kind}.{label}.dcm": data for kind, data in files.items() if data}


def registration_of(scan: str, matrix: np.ndarray) -> dict[str, bytes]:
    """The file that takes another scan's points into the usual one."""
    return {
        f"REG.{scan}.dcm": registration_file(PATIENT, new_uid(SCAN), new_uid(scan), matrix, simulated=True)
    }


def case_of(files: Mapping[str, bytes]) -> Case:
    intake = find_cases(Source.from_bytes(name, data) for name, data in files.items())
    if intake.errors:
        raise intake.errors[0]
    return intake.cases[0]


def circles_overlap_mm2(r_mm: float, s_mm: float, apart_mm: float) -> float:
    """The area common to two circles that cross."""
    halves = (
        math.acos((apart_mm**2 + a**2 - b**2) / (2 * apart_mm * a)) for a, b in ((r_mm, s_mm), (s_mm, r_mm))
    )
    return sum(a**2 * (half - math.sin(2 * half) / 2) for a, half in zip((r_mm, s_mm), halves, strict=True))


def spheres_overlap_cc(r_mm: float, s_mm: float, apart_mm: float) -> float:
    if apart_mm <= abs(r_mm - s_mm):
        return 4 / 3 * math.pi * min(r_mm, s_mm) ** 3 / 1000
    depth_mm = max(r_mm + s_mm - apart_mm, 0)
    rest_mm2 = apart_mm**2 + 2 * apart_mm * (r_mm + s_mm) - 3 * (r_mm - s_mm) ** 2
    return math.pi * depth_mm**2 * rest_mm2 / (12 * apart_mm) / 1000
