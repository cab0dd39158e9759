"""Simulated liver SBRT patients as DICOM files, and the liver tool's part of the demo."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from app.formats.dicom import writing
from app.formats.dicom.plan import Beam
from app.formats.patient import Patient
from app.toolkit.contract.demo_kit import DemoKit, Example, write_files, write_zip
from app.tools.liver.paper import FRACTIONS, PAPER_PATIENTS
from app.tools.liver.simulated_patients import LiverPatient, simulate_patient

_DATE = "2026-01-05"
_DEMO_SEED = 2024


def dicom_files(simulated: LiverPatient, label: str, seed: int, with_dose: bool = True) -> dict[str, bytes]:
    """The structure set, the plan and its dose, by file name. `label` tells patients apart."""
    patient = Patient(id=f"SIM-LIVER-{label}", name=f"Simulated, Liver {label}")
    frame = writing.new_uid("liver", label, seed)
    structures = simulated.structures
    isocentre_mm = tuple(structures[-1].centroid_mm.round(1).tolist())
    beams = [
        Beam(number, f"G{angle:.0f}", angle, 0, 0, isocentre_mm=isocentre_mm)
        for number, angle in enumerate(simulated.technique.gantry_deg, 1)
    ]
    contours = writing.structure_set_file(
        patient, structures, frame, label="Liver SBRT", date=_DATE, simulated=True, seed=seed
    )
    plan = writing.plan_file(
        patient,
        frame,
        structure_set=contours,
        prescription_gy=simulated.prescription_gy,
        fractions=FRACTIONS,
        beams=beams,
        label="IMRT" if simulated.liver_weight else "Wide margin",
        date=_DATE,
        simulated=True,
        seed=seed,
    )
    files = {"RS.dcm": contours, "RP.dcm": plan}
    if with_dose:
        dose = simulated.dose()
        files["RD.dcm"] = writing.dose_file(
            patient, dose, frame, plan=plan, date=_DATE, simulated=True, seed=seed
        )
    return files


def write_samples(folder: Path, count: int = PAPER_PATIENTS, seed: int = 0) -> list[Path]:
    """A folder of DICOM files for each patient."""
    folders = []
    for number in range(1, count + 1):
        simulated = simulate_patient(np.random.default_rng([seed, number]))
        label = f"{seed}-{number:03}" if seed else f"{number:03}"
        folders.append(write_files(folder / f"liver-{label}", dicom_files(simulated, label, seed)))
    return folders


def _demo_samples(folder: Path) -> dict[str, str]:
    def patient(number: int, lesions: int, prescription_gy: float) -> LiverPatient:
        simulated = simulate_patient(np.random.default_rng([_DEMO_SEED, number]), lesions)
        return replace(simulated, prescription_gy=prescription_gy)

    samples = {
        "liver-contours.zip": (patient(1, 2, 45), False, "Two liver lesions, contoured and not yet planned"),
        "liver-good-plan.zip": (patient(2, 1, 50), True, "A liver lesion with an optimised plan"),
        "liver-poor-plan.zip": (patient(3, 1, 50).poorly_planned(), True, "A liver lesion with a poor plan"),
    }
    for label, (name, (simulated, with_dose, _)) in zip("ABC", samples.items(), strict=True):
        write_zip(folder / name, dicom_files(simulated, label, _DEMO_SEED, with_dose).items())
    return {name: words for name, (_, _, words) in samples.items()}


DEMO = DemoKit(
    tool="liver",
    samples=_demo_samples,
    examples=(
        Example("liver.prediction", {"child_pugh": "A"}, "liver-contours.zip"),
        Example("liver.check", {"child_pugh": "A"}, "liver-good-plan.zip"),
        Example("liver.check", {"child_pugh": "A"}, "liver-poor-plan.zip"),
    ),
    cohort=partial(write_samples, count=20),
    training_options={"name": "Simulated liver SBRT", "starts": 5},
)
