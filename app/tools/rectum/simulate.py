"""Simulated prostate patients with repeat scans, as DICOM files."""

from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from app.formats.dicom.new_files import new_uid
from app.formats.dicom.writing import dose_file, plan_file, registration_file, structure_set_file
from app.formats.patient import Patient
from app.toolkit.contract.demo_kit import DemoKit, Example, write_zip
from app.tools.rectum.schemas import Alignment
from app.tools.rectum.simulated_anatomy import FRACTIONS, PRESCRIPTION_GY, Anatomy

_ALIGNMENTS: tuple[Alignment, ...] = ("frame_of_reference", "registration", "prostate_centroid")
_FIRST_DAY = date(2025, 3, 3)
_HOOKED_SHARE = 0.08
PAPER_PATIENTS = 37


def patient_files(
    number: int,
    seed: int = 0,
    *,
    scans: int | None = None,
    alignment: Alignment | None = None,
    hooked: bool | None = None,
) -> dict[str, bytes]:
    """A planning scan with its plan and dose, and its repeat scans: 8 to 11 in all, unless told."""
    random = np.random.default_rng([seed, number])
    usual_hook, usual_scans = random.random() < _HOOKED_SHARE, int(random.integers(8, 12))
    anatomy = Anatomy.draw(random, usual_hook if hooked is None else hooked)
    alignment = alignment or _ALIGNMENTS[number % len(_ALIGNMENTS)]
    patient = Patient(f"SIM-RECTUM-{seed}-{number:03}", f"Simulated, Rectum {number:02}", "1955-01-01")
    planning_frame, slice_mm = new_uid("frame", patient.id), random.choice([2.0, 2.5, 3.0])
    planned = np.eye(4)
    planned[:3, 3] = random.normal([0, 20, -40], [8, 25, 60])

    files = {}
    for index in range(scans or usual_scans):
        frame, placement, day = planning_frame, planned, _FIRST_DAY + timedelta(index and 10 + 3 * index)
        if index and alignment != "frame_of_reference":
            frame = new_uid("frame", patient.id, index)
            placement = _set_up(random, alignment == "registration")
            if alignment == "registration":
                matrix = planned @ np.linalg.inv(placement)
                files[f"REG.{index:02}.dcm"] = registration_file(
                    patient, planning_frame, frame, matrix, date=_FIRST_DAY, simulated=True, seed=frame
                )
        label = f"Repeat {index}" if index else "Planning"
        structures = anatomy.scan(random, slice_mm, placement)
        files[f"RS.{index:02}.dcm"] = structure_set_file(
            patient, structures, frame, label=label, date=day, simulated=True, seed=seed
        )
    files["RP.dcm"] = plan_file(
        patient,
        planning_frame,
        structure_set=files["RS.00.dcm"],
        prescription_gy=PRESCRIPTION_GY,
        fractions=FRACTIONS,
        label="Prostate 60",
        date=_FIRST_DAY,
        simulated=True,
        seed=seed,
    )
    dose = anatomy.dose(planned[:3, 3])
    files["RD.dcm"] = dose_file(
        patient, dose, planning_frame, plan=files["RP.dcm"], date=_FIRST_DAY, simulated=True, seed=seed
    )
    return files


def _set_up(random: np.random.Generator, pitched: bool) -> np.ndarray:
    matrix, angle = np.eye(4), np.radians(random.normal(0, 1.5)) * pitched
    matrix[1:3, 1:3] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    matrix[:3, 3] = random.normal(0, [10, 30, 60])
    return matrix


def write_samples(
    folder: Path, count: int = PAPER_PATIENTS, seed: int = 0, scans: int | None = None
) -> list[Path]:
    """A folder for each patient."""
    places = [folder / f"rectum-{number:03}" for number in range(1, count + 1)]
    for number, place in enumerate(places, 1):
        place.mkdir(parents=True, exist_ok=True)
        for name, data in patient_files(number, seed, scans=scans).items():
            (place / name).write_bytes(data)
    return places


def _demo_samples(folder: Path) -> dict[str, str]:
    samples = {
        "rectum-planning-scan.zip": (71, 1, "A simulated prostate plan with its dose, and no repeat scan"),
        "rectum-repeat-scans.zip": (73, 4, "A simulated prostate plan with three registered repeat scans"),
    }
    for name, (number, scans, _) in samples.items():
        write_zip(folder / name, patient_files(number, scans=scans, hooked=False).items())
    return {name: about for name, (*_, about) in samples.items()}


DEMO = DemoKit(
    tool="rectum",
    samples=_demo_samples,
    examples=(Example("rectum.estimate", {}, "rectum-repeat-scans.zip"),),
    cohort=partial(write_samples, count=20, scans=6),
    training_options={"name": "Rectum shape, from simulated patients"},
)
