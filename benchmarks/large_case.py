"""A case far larger than usual: a 1 mm dose grid and 150 structures, with CT slices beside it."""

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.phantoms import Ellipsoid
from app.formats.dicom.writing import dose_file, plan_file, structure_set_file
from app.formats.patient import Patient
from tests.support.dicom_samples import encoded, image

FRAME = "1.2.826.0.1.3680043.8.498.1"


def large_case(patient_id="LARGE-1"):
    """Its files, as (name, bytes)."""
    patient, rng, slices_mm = Patient(patient_id), np.random.default_rng(0), np.arange(-99.5, 100)
    solids = {"Body": Ellipsoid((165, 120, 99)), "PTV": Ellipsoid((30, 25, 25))}
    for number in range(148):
        solids[f"Organ {number}"] = Ellipsoid(tuple(rng.uniform(8, 45, 3)), tuple(rng.uniform(-50, 50, 3)))
    structures = [
        Structure.from_contours(name, s.contours(slices_mm), slices_mm) for name, s in solids.items()
    ]
    z, y, x = np.ogrid[-100:101, -125:126, -170:171]
    dose = DoseGrid.regular(np.float32(62 * np.exp(-(x**2 + y**2 + z**2) / 9000)), (-170, -125, -100), 1)
    contours = structure_set_file(patient, structures, FRAME, simulated=True)
    plan = plan_file(patient, FRAME, structure_set=contours, prescription_gy=50, fractions=5)
    return [("RS.dcm", contours), ("RP.dcm", plan), ("RD.dcm", dose_file(patient, dose, FRAME, plan=plan))]


def ct_slices(count):
    dataset = image()
    dataset.add_new("PixelData", "OW", bytes(2 * 512 * 512))
    data = encoded(dataset)
    return [(f"CT{number}.dcm", data) for number in range(count)]
