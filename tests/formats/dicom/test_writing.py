import io
import subprocess

import numpy as np
import pydicom
import pytest
from pydicom import uid

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure
from app.formats.dicom.plan import Beam
from app.formats.dicom.writing import dose_file, new_uid, plan_file, structure_set_file
from app.formats.patient import Patient
from tests.support import dicom_samples
from tests.support.dicom_samples import FRAME, box, case_of, item
from tests.support.environment import program

PATIENT = Patient("S1", "Simulated, Prostäte 01", "1950-01-02")
BEAMS = (Beam(1, "G40", 40, 0, 10, 120.5, "MU", (1, 2, 3)),)
HOLLOW = Structure.from_contours("PTV", [np.array(contour) for contour in box() + box(5)])
GRID = DoseGrid.regular(np.arange(60.0).reshape(3, 4, 5), (-4, -3, -2), (2, 3, 4))


def files(**options):
    options = {"date": "2024-05-06", "seed": 1} | options
    structures = structure_set_file(PATIENT, [HOLLOW, Structure.from_contours("Empty", [])], FRAME, **options)
    plan = plan_file(
        PATIENT, FRAME, structure_set=structures, prescription_gy=60, fractions=20, beams=BEAMS, **options
    )
    return structures, plan, dose_file(PATIENT, GRID, FRAME, plan=plan, **options)


def copy_of_an_export():
    original = dicom_samples.structure_set(PatientName="Simulated^One^M^Dr", StudyID="7")
    image = {"ReferencedSOPClassUID": uid.CTImageStorage, "ReferencedSOPInstanceUID": "1.2.3.77"}
    original.ROIContourSequence[0].ContourSequence[0].ContourImageSequence = [item(**image)]
    series = item(SeriesInstanceUID="1.2.3.76", ContourImageSequence=[item(**image, ReferencedFrameNumber=1)])
    original.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence = [
        item(
            ReferencedSOPClassUID="1.2.840.10008.3.1.2.3.1",
            ReferencedSOPInstanceUID="1.2.3.200",
            RTReferencedSeriesSequence=[series],
        )
    ]
    case = case_of(original)
    return structure_set_file(case.patient, [HOLLOW], FRAME, like=case.structure_set())


def test_what_is_written_is_read_back():
    case = case_of(*files(simulated=True))
    found = case.structure_set()
    plan = case.plan(found)
    assert (case.patient, case.simulated, found.date) == (PATIENT, True, "2024-05-06")
    assert (found.structure("PTV").volume_cc, found.is_empty("Empty")) == (pytest.approx(1.8), True)
    assert (plan.prescription_gy, plan.fractions, plan.beams) == (60, 20, BEAMS)
    assert case.dose(found).at([0, 3, 2]) == pytest.approx(32, abs=1e-3)
    assert not case_of(*files()).simulated


def test_pydicom_reads_the_same_points_and_voxels():
    structures, _, dose = (pydicom.dcmread(io.BytesIO(data)) for data in files())
    points = [np.reshape(c.ContourData, (-1, 3)) for c in structures.ROIContourSequence[0].ContourSequence]
    np.testing.assert_allclose(points, HOLLOW.contours())
    np.testing.assert_allclose(dose.pixel_array * dose.DoseGridScaling, GRID.values_gy, atol=1e-3)
    assert dose.PixelSpacing == [3, 2]


def test_a_seed_repeats_the_bytes_and_different_files_never_share_a_uid():
    assert files() == files()
    every = [*files(), *files(seed=2), *files(seed=None), *files(seed=None), *files(date="2024-05-07")]
    assert len({pydicom.dcmread(io.BytesIO(data)).SOPInstanceUID for data in every}) == len(every)
    assert uid.UID(new_uid()).is_valid


def test_a_new_structure_set_refers_to_the_originals_patient_study_and_images():
    file = pydicom.dcmread(io.BytesIO(copy_of_an_export()))
    assert (file.PatientName, file.StudyInstanceUID, file.StudyID) == ("Simulated^One^M^Dr", "1.2.3.200", "7")
    first = file.ROIContourSequence[0].ContourSequence[0]
    assert first.ContourImageSequence[0].ReferencedSOPInstanceUID == "1.2.3.77"
    assert file.SOPInstanceUID != dicom_samples.STRUCTURE_SET_UID


def test_dciodvfy_finds_no_error(tmp_path):
    for data in (*files(), copy_of_an_export(), plan_file(PATIENT, FRAME), dose_file(PATIENT, GRID, FRAME)):
        (tmp_path / "file.dcm").write_bytes(data)
        report = subprocess.run([program("dciodvfy"), tmp_path / "file.dcm"], capture_output=True, text=True)
        assert "RT" in report.stderr
        assert "Error" not in report.stderr
