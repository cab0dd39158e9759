"""One patient's files for the rectum tool, with shapes and a dose whose answers are arithmetic."""

import io

import numpy as np
import pydicom

from app.dosimetry.dose import DoseGrid
from app.formats.dicom.writing import dose_file, plan_file, structure_set_file
from app.formats.patient import Patient

PATIENT = Patient("P1", "Simulated, Cylinder")
FRAME, OTHER_FRAME = "1.2.3", "1.2.4"


def scan(*structures, day=1, frame=FRAME):
    data = structure_set_file(PATIENT, structures, frame, label=f"Day {day}", date=f"2025-01-{day:02}")
    return {f"RS{day}.dcm": data}


def sloping_dose(planning, fractions=20, top_mm=120, **plan_values):
    """40 Gy at y = 0, falling by 1 Gy a millimetre."""
    y_mm = np.arange(-40, 41, 2.0)
    grid = DoseGrid.regular((40 - y_mm)[:, None] * np.ones((top_mm // 2 + 11, 1, 41)), (-40, -40, -20), 2)
    plan = plan_file(PATIENT, FRAME, structure_set=planning["RS1.dcm"], fractions=fractions, **plan_values)
    return planning | {"RP.dcm": plan, "RD.dcm": dose_file(PATIENT, grid, FRAME, plan=plan)}


def edited(data, **tags):
    """A DICOM file with some attributes changed."""
    file = pydicom.dcmread(io.BytesIO(data))
    file.update(tags)
    file.save_as(written := io.BytesIO())
    return written.getvalue()


def codes(answer):
    return {notice.code for notice in answer.result.warnings}
