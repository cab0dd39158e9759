"""The public test cases, and the reference values of Nelms et al. 2015 and of Eclipse."""

import csv

import numpy as np

from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.metrics import evaluate
from app.formats.cases.intake import find_cases
from app.formats.dicom.dose import DoseFile
from app.formats.dicom.structure_set import StructureSet
from app.formats.sources import Source
from tests.support.environment import SHARED_DATA

PHANTOM_STRUCTURES = ("BODY", "Bladder", "Femoral Head Lt", "Femoral Head RT", "PTV", "Rectum")


def load(name):
    (case,) = find_cases([SHARED_DATA / "dicom" / name]).cases
    return case.structure_set(), case.dose(case.structure_set())


def nelms_errors_pct():
    """For each test, the error of every value by (structure file, dose file, metric)."""
    errors = {"1": {}, "2": {}}
    with (SHARED_DATA / "keys" / "nelms.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        test, shape, dose = (row.pop(key) for key in ("test", "structure_file", "dose_file"))
        structures = StructureSet(Source.from_path(SHARED_DATA / "nelms" / shape))
        (name,) = (name for name in structures.names if not structures.is_empty(name))
        dvh = compute_dvh(
            structures.structure(name), DoseFile(Source.from_path(SHARED_DATA / "nelms" / dose)).grid()
        )
        # The volume counts once for the two gradients on a grid.
        volume_cc = float(row.pop("volume_cc"))
        errors[test][shape, dose.replace("SupInf", "AntPost"), "Volume"] = 100 * (
            dvh.volume_cc / volume_cc - 1
        )
        for metric, value in row.items():
            errors[test][shape, dose, metric] = 100 * (evaluate(dvh, metric) / float(value) - 1)
    return errors


def eclipse_dvhs():
    with (SHARED_DATA / "keys" / "prostate_phantom_eclipse_dvh.csv").open() as file:
        header, *rows = csv.reader(file)
    table = np.array([row[:12] for row in rows], float)
    # One of the file's doses is misprinted, and its steps are even.
    dose_gy = np.arange(len(table)) * table[1, 0]
    return {
        name: Dvh.from_cumulative(dose_gy, table[:, 2 * i + 1] / 100, float(header[2 * i + 1].split()[-2]))
        for i, name in enumerate(PHANTOM_STRUCTURES)
    }
