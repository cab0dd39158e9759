"""A small structure set for tests of what every tool shares."""

import numpy as np

from app.dosimetry.geometry.structure import Structure
from app.formats.dicom.writing import structure_set_file
from app.formats.patient import Patient

FRAME = "1.2.826.0.1.3680043.8.498.1"


def cylinder(name, y_mm, radius_mm, half_length_mm):
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    ring = np.column_stack([radius_mm * np.cos(angles), y_mm + radius_mm * np.sin(angles)])
    slices = np.arange(-half_length_mm, half_length_mm + 1, 2.0)
    return Structure.from_contours(name, [np.column_stack([ring, np.full(48, z)]) for z in slices])


def pelvis_file(patient_id="T-1", rectum="Rectum", rectum_radius_mm=15, name="Test Phantom", frame=FRAME):
    structures = [
        cylinder(rectum, 36, rectum_radius_mm, 44),
        cylinder("CTV", 0, 20, 16),
        cylinder("PTV", 0, 26, 22),
    ]
    seed = f"{patient_id} {rectum} {rectum_radius_mm}"
    patient = Patient(patient_id, name, "1950-01-01")
    return structure_set_file(patient, structures, frame, label="Pelvis", simulated=True, seed=seed)
