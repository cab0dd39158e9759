import io

import pydicom
import pytest

from app.dosimetry.reference_plan.intent import FULL_ARC_DEG, NINE_FIELDS_DEG
from app.formats.dicom import writing
from app.formats.dicom.plan import Beam, read_plan
from app.formats.patient import Patient
from app.formats.sources import Source
from app.notices import collecting
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.schemas import TechniqueChoice
from app.toolkit.dose_prediction.technique import choose_technique, is_stereotactic


@pytest.mark.parametrize(
    ("gy", "fractions", "target_cc", "in_liver", "expected"),
    [
        (70, 35, 20, False, False),
        (25, 5, 10, False, True),
        (25, 5, 1100, False, False),  # short-course rectum
        (27.5, 5, 700, True, True),
        (30, 10, 200, True, False),
        (50, None, 160, True, True),
        (20, None, 3, False, True),
        (70, None, 50, False, False),
    ],
)
def test_the_regimen_and_the_target_say_whether_a_plan_is_stereotactic(
    gy, fractions, target_cc, in_liver, expected
):
    assert is_stereotactic(Regimen(gy, fractions), target_cc, in_liver) is expected


@pytest.fixture
def technique_of(tmp_path):
    def technique(angles_deg, edit=lambda _: None, couch_deg=0):
        beams = [Beam(number, "", angle, couch_deg) for number, angle in enumerate(angles_deg, 1)]
        file = pydicom.dcmread(
            io.BytesIO(writing.plan_file(Patient(id="T"), "1.2.3", fractions=5, beams=beams))
        )
        edit(file)
        file.save_as(tmp_path / "RP.dcm")
        return choose_technique(TechniqueChoice(), read_plan(Source.from_path(tmp_path / "RP.dcm")), False)[0]

    return technique


def test_fields_keep_their_angles_unless_they_are_not_coplanar(technique_of):
    assert technique_of([300, 60, 60, 180]).gantry_deg == (60, 180, 300)
    assert technique_of([300, 60], couch_deg=45).gantry_deg == FULL_ARC_DEG


def test_a_partial_arc_stays_within_its_span(technique_of):
    def turn(file):
        start, stop = file.BeamSequence[0].ControlPointSequence
        start.GantryRotationDirection, stop.GantryAngle = "CW", 30

    technique = technique_of([200], turn)
    assert technique.is_arc and not any(30 < angle < 200 for angle in technique.gantry_deg)


def test_a_prone_patients_anterior_is_at_180_degrees(technique_of):
    def prone(file):
        file.PatientSetupSequence = [pydicom.Dataset()]
        file.PatientSetupSequence[0].PatientPosition = "HFP"

    assert technique_of([0, 90], prone).gantry_deg == (180, 270)


def test_another_modality_is_pointed_out_and_lends_no_beams(technique_of):
    with collecting() as notices:
        technique = technique_of([0], lambda file: setattr(file.BeamSequence[0], "RadiationType", "ELECTRON"))
    assert technique.gantry_deg == NINE_FIELDS_DEG and [each.code for each in notices] == ["other_modality"]
