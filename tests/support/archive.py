"""Small, coarse liver patients whose structures can be given any names: a department's archive."""

from dataclasses import replace

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure
from app.formats.dicom import writing
from app.formats.patient import Patient
from tests.support.shapes import ring

USUAL = {"liver": "Liver", "gtv": "GTV", "ptv": "PTV"}
_SLICES_MM = np.arange(-60.0, 61, 5)
_CORNERS = 12
_ANATOMIES_MM = (
    (5, 10, 57),
    (15, 12, 60),
    (25, 14, 63),
)  # the tumour's offset and radius; the liver's radius


def patient_id(number):
    return f"SIM-ARCHIVE-{number:04}"


def _cylinder(name, radius_mm, half_mm, x_mm=0.0):
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    outline = radius_mm * np.column_stack([np.cos(angles), np.sin(angles)]) + (x_mm, 0)
    return Structure.from_contours(
        name, [ring(outline, z) for z in _SLICES_MM if abs(z) <= half_mm], _SLICES_MM
    )


def liver_cc(radius_mm):
    """The volume of a liver of this radius: a regular 12-gon, on 17 slices 5 mm apart."""
    return 3 * radius_mm**2 * 85 / 1000


def files(
    number, *, plans=("Clinical",), fractions=5, radius_mm=None, extra=(), seed=0, patient=None, **names
):
    """One patient's files by name. `names` rename the liver, gtv or ptv; `extra` are further PTVs' names."""
    names = USUAL | names
    # Reference plans are slow and are kept by shape, so patients share a few anatomies and differ in dose.
    x_mm, gtv_mm, liver_mm = _ANATOMIES_MM[number % len(_ANATOMIES_MM)]
    liver_mm, fall_mm = radius_mm or liver_mm, np.random.default_rng(number).uniform(14, 18)
    ptv = _cylinder(names["ptv"], gtv_mm + 5, 15, x_mm)
    structures = [
        _cylinder("Couch", 20, 5, 150),
        _cylinder(names["liver"], liver_mm, 40),
        _cylinder(names["gtv"], gtv_mm, 10, x_mm),
        ptv,
        *(replace(ptv, name=name) for name in extra),
    ]
    patient = patient or Patient(patient_id(number), f"Simulated, Archive {number}")
    frame = writing.new_uid("archive", number)
    common = {"date": "2026-01-05", "simulated": True}
    contours = writing.structure_set_file(patient, structures, frame, label="Planning", seed=seed, **common)
    made = {"RS.dcm": contours}
    axis = np.arange(-100.0, 101, 8)
    z, y, x = np.meshgrid(axis[5:-5], axis, axis, indexing="ij")
    beyond_mm = np.hypot(np.maximum(np.hypot(x - x_mm, y) - gtv_mm - 9, 0), np.maximum(abs(z) - 22, 0))
    for count, label in enumerate(plans):
        plan = writing.plan_file(
            patient,
            frame,
            structure_set=contours,
            prescription_gy=50,
            fractions=fractions,
            label=label,
            **common,
        )
        grid = DoseGrid.regular(
            52 * np.exp(-beyond_mm / (fall_mm + 10 * count)), (-100, -100, -60), (8, 8, 8)
        )
        made[f"RP.{label}.dcm"] = plan
        made[f"RD.{label}.dcm"] = writing.dose_file(patient, grid, frame, plan=plan, **common)
    return {f"{number:04}/{name}": data for name, data in made.items()}
