"""A small planned case whose DVHs are plain arithmetic: cubes in a dose of 40 Gy + 1 Gy/mm along x."""

import numpy as np

from app.formats.dicom.writing import dose_file, plan_file, structure_set_file
from app.formats.patient import Patient
from tests.support.pelvis import FRAME
from tests.support.shapes import dose_from, prism, translated

CUBE = prism(10, np.arange(-9, 10, 2))
# Means of 50 and 30 Gy; a quarter of the third is above the dose grid.
STRUCTURES = {"PTV": (10, 0, 0), "=Rectum<b>": (-10, 0, 0), "Lung": (0, 0, 26)}


def planned_files(patient_id="T-1", plans=(("Plan A", 1),)):
    """`plans` has each plan's label and the factor on its dose."""
    patient = Patient(patient_id, "Test Phantom", "1950-01-01")
    structures = [translated(CUBE, offset).renamed(name) for name, offset in STRUCTURES.items()]
    files = {"RS.dcm": structure_set_file(patient, [*structures, CUBE.empty("CTV")], FRAME, simulated=True)}
    for number, (label, factor) in enumerate(plans):
        plan = plan_file(
            patient, FRAME, structure_set=files["RS.dcm"], prescription_gy=50, fractions=25, label=label
        )
        dose = dose_from(lambda x, y, z: 40 + x).scaled(factor)
        files |= {f"RP{number}.dcm": plan, f"RD{number}.dcm": dose_file(patient, dose, FRAME, plan=plan)}
    return files


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder
