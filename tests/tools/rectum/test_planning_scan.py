"""Which structure set is the planning scan, however the files are dated."""

import io

import numpy as np
import pydicom
import pytest

from app.dosimetry.dose import DoseGrid
from app.formats.dicom.writing import dose_file, plan_file, registration_file, structure_set_file
from app.formats.patient import Patient
from app.tools.rectum.method.planning_scan import planning_notices, planning_scan

PATIENT = Patient("P1", "Simulated, Cylinder")
FIRST, SECOND = "1.2.1", "1.2.2"


@pytest.fixture(scope="module")
def scans(cylinder):
    """Two structure sets with no date but those given. The second is always the planning scan."""

    def make(labels=("A", "B"), dates=({}, {})):
        files = {}
        for number, (frame, label, tags) in enumerate(zip((FIRST, SECOND), labels, dates, strict=True)):
            rectum = cylinder(planes_mm=(0, 3))
            file = pydicom.dcmread(io.BytesIO(structure_set_file(PATIENT, [rectum], frame, label=label)))
            for element in file:
                if element.VR in ("DA", "TM"):
                    element.value = ""
            file.update(tags)
            file.save_as(buffer := io.BytesIO())
            files[f"RS{number}.dcm"] = buffer.getvalue()
        return files

    return make


def chosen(case):
    planning = planning_scan(case)
    return planning.frame_of_reference, [each.code for each in planning_notices(case, planning)]


@pytest.mark.parametrize(
    "tag", ["StudyDate", "StructureSetDate", "SeriesDate", "ContentDate", "InstanceCreationDate"]
)
def test_any_date_shows_the_earliest(scans, case_of, tag):
    files = scans(("Plan", "B"), ({tag: "20250102"}, {tag: "20250101"}))
    assert chosen(case_of(files)) == (SECOND, [])


@pytest.mark.parametrize("tag", ["StudyTime", "StructureSetTime", "SeriesTime"])
def test_on_one_day_the_time_shows_it(scans, case_of, tag):
    dates = [{"StudyDate": "20250101", tag: time} for time in ("140000", "093000")]
    assert chosen(case_of(scans(dates=dates))) == (SECOND, [])


def test_without_dates_the_plan_decides(scans, case_of):
    files = scans()
    files["RP.dcm"] = plan_file(PATIENT, SECOND, structure_set=files["RS1.dcm"])
    assert chosen(case_of(files)) == (SECOND, [])


def test_weaker_signs_decide_with_a_caution(scans, case_of):
    dose = dose_file(PATIENT, DoseGrid.regular(np.ones((2, 2, 2)), (0, 0, 0), 2), SECOND)
    for files in (
        scans() | {"RD.dcm": dose},
        scans() | {"REG.dcm": registration_file(PATIENT, SECOND, FIRST, np.eye(4))},
        scans(("CBCT1", "pCT")),
        scans(("CT 10", "CT 2")),
        scans(dates=({}, {"StudyDate": "20250101"})),
        scans(("B", "A"), ({"StudyDate": "20250101"}, {"StudyDate": "20250101", "StudyTime": "0900"})),
        scans(("B", "A"), ({"StudyTime": "0800"}, {"StudyTime": "0900"})),
    ):
        assert chosen(case_of(files)) == (SECOND, ["undated_scans"])
