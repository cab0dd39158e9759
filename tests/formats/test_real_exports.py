"""The public exports of real planning systems, against pydicom and the systems' own figures."""

import re

import numpy as np
import pydicom
import pytest

from app.errors import AmbiguousError, InputError
from app.formats.cases.intake import find_cases
from app.formats.names import candidates


@pytest.fixture
def case_in(shared_data):
    def find(path):
        intake = find_cases([shared_data / path])
        assert (intake.errors, intake.skipped, len(intake.cases)) == ([], [], 1)
        intake.cases[0].check()
        return intake.cases[0]

    return find


# The folder; the first plan's prescription, fractions and treatment beams; and the files of each total dose.
CASES = [
    ("beam_doses_oncentra", None, 5, 3, [["RD", "RD3", "RD4"]]),
    ("brain_pinnacle", None, 5, 2, [["RD"]]),
    ("brain_two_plans_raystation", None, 5, 8, [["RD2"], ["RD"]]),
    ("breast", 14, 7, 4, [["RD"]]),
    ("head_neck_pinnacle", None, None, 6, [["RD"]]),
    ("liver_and_ptv", 41.4, 23, 7, []),
    ("prostate_eclipse", 46, 23, 5, []),
    ("prostate_ldr_oncentra", None, 1, 0, [["RD"]]),
    ("prostate_phantom_eclipse", 46, 23, 4, [["RD"]]),
]


@pytest.mark.parametrize(("folder", "prescription_gy", "fractions", "beams", "totals"), CASES)
def test_plans_and_doses_are_linked(case_in, shared_data, folder, prescription_gy, fractions, beams, totals):
    case = case_in(f"dicom/{folder}")
    found = case.structure_set()
    plan = case.plans_for(found)[0]
    assert (plan.prescription_gy, plan.fractions, len(plan.beams)) == (prescription_gy, fractions, beams)
    assert plan.is_brachy == ("ldr" in folder)
    for choice, names in zip(case.dose_choices(found), totals, strict=True):
        files = [pydicom.dcmread(shared_data / "dicom" / folder / f"{name}.dcm") for name in names]
        expected_gy = sum(file.pixel_array * float(file.DoseGridScaling) for file in files)
        values_gy = case.dose(found, choice).values_gy
        assert (values_gy.max(), values_gy.mean()) == pytest.approx(
            (expected_gy.max(), expected_gy.mean()), 1e-5
        )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("folder", [*(row[0] for row in CASES), "small_shapes_eclipse"])
def test_every_contour_is_the_one_that_pydicom_reads(case_in, shared_data, folder):
    found = case_in(f"dicom/{folder}").structure_set()
    for roi in pydicom.dcmread(shared_data / "dicom" / folder / "RS.dcm").ROIContourSequence:
        expected = [
            [float(text) for text in contour.get_item("ContourData").value.strip(b"\0").split(b"\\")]
            for contour in roi.get("ContourSequence", [])
            if contour.ContourGeometricType == "CLOSED_PLANAR" and contour.NumberOfContourPoints >= 3
        ]
        name = found.name_of(roi.ReferencedROINumber)
        assert [contour.ravel().tolist() for contour in found.contours(name)] == expected
        assert found.structure(name).volume_cc >= 0


@pytest.mark.parametrize(
    "folder", ["empty_dose_oncentra", "feet_first_dose", "no_preamble_monaco", "two_plans_brainlab"]
)
def test_a_folder_without_contours_says_so(case_in, folder):
    with pytest.raises(InputError, match=r"R[DP]\.dcm.*no structure set"):
        case_in(f"dicom/{folder}").structure_set()


def test_what_those_folders_hold_is_read(case_in):
    assert case_in("dicom/empty_dose_oncentra").doses[0].grid() is None
    # Feet first: x and z both fall from the first voxel, at (99.9, -99.4, 100).
    bounds_mm = case_in("dicom/feet_first_dose").doses[0].grid().bounds_mm
    np.testing.assert_allclose(bounds_mm, [[-100.1, -99.38, -100], [99.9, 100.62, 100]], atol=0.01)
    (monaco,) = case_in("dicom/no_preamble_monaco").plans
    assert [beam.meterset for beam in monaco.beams] == [157.238693, 158.782211]
    assert [plan.prescription_gy for plan in case_in("dicom/two_plans_brainlab").plans] == [43, 40]


def test_two_techniques_need_a_choice(case_in):
    case = case_in("dicom/brain_two_plans_raystation")
    with pytest.raises(AmbiguousError, match="“VMAT, 2018-04-05 12:08”, “imrt 4, 2018-04-05 11:47”"):
        case.dose(case.structure_set())


def test_stored_dvhs_have_the_means_that_eclipse_states(case_in, shared_data):
    case = case_in("dicom/breast")
    found = case.structure_set()
    stored = case.stored_dvhs(found)
    for each in pydicom.dcmread(shared_data / "dicom/breast/RD.dcm").DVHSequence:
        name = found.name_of(each.DVHReferencedROISequence[0].ReferencedROINumber)
        # The stated mean is a percentage of 14 Gy. The body's differs from its own curve's by 2 cGy.
        assert stored[name].mean_gy == pytest.approx(
            each.DVHMeanDose * 0.14, abs=0.025 if name == "BODY" else 0.005
        )


@pytest.mark.parametrize(
    ("folder", "standard", "expected"),
    [
        ("prostate_eclipse", "CTV", ["CTV4600^higher", "CTV4600"]),
        ("prostate_eclipse", "PTV", ["PTV4600^higher", "PTV4000"]),
        ("prostate_phantom_eclipse", "CTV", ["CTV"]),
        ("prostate_phantom_eclipse", "Rectum", ["Rectum"]),
        ("prostate_ldr_oncentra", "CTV", ["target"]),
        ("prostate_ldr_oncentra", "PTV", []),
        ("prostate_ldr_oncentra", "Rectum", ["rectum"]),
        ("liver_and_ptv", "Liver", ["LIVER"]),
        ("head_neck_pinnacle", "PTV", ["PTV1_50Gy", "PTV2_14 G", "PTV3_6 Gy"]),
        ("head_neck_pinnacle", "BrachialPlex_L", ["Brachial Plexus_L"]),
    ],
)
def test_real_names_are_matched(case_in, folder, standard, expected):
    assert candidates(case_in(f"dicom/{folder}").structure_set().names, standard) == expected


@pytest.mark.parametrize(
    ("name", "curves"),
    [
        ("eclipse15_absolute.txt", 2),
        ("eclipse15_relative.txt", 32),
        ("eclipse15_uncertainty_plans.txt", 3),
        ("eclipse_abdomen.dvh", 10),
        ("eclipse_abdomen_relative_dose.dvh", 10),
        ("eclipse_plan_comparison.txt", 10),
        ("eclipse_plan_sum.txt", 1),
    ],
)
def test_eclipse_means_match_their_headers(case_in, name, curves):
    (export,) = case_in(f"dvh_text/{name}").dvh_exports
    stated = re.findall(r"Mean Dose \[(.*)\]: (\d+\.(\d+))", export.source.read().decode("latin-1"))
    assert len(export.curves) == curves
    assert stated
    for curve, (unit, mean, decimals) in zip(export.curves, stated, strict=False):
        unit_gy = {"Gy": 1, "cGy": 0.01}.get(unit) or curve.prescription_gy / 100
        mean_gy, rounding_gy = float(mean) * unit_gy, 0.51 * 10 ** -len(decimals) * unit_gy
        assert curve.dvh.mean_gy == pytest.approx(mean_gy, abs=rounding_gy)
        of_curve_gy = np.trapezoid(curve.dvh.volume_fraction, curve.dvh.dose_gy)
        assert of_curve_gy == pytest.approx(
            mean_gy, abs=rounding_gy + np.median(np.diff(curve.dvh.dose_gy)) / 2
        )


@pytest.mark.parametrize(
    ("name", "system", "curves", "structure", "dose_gy", "volume_pct"),
    [
        ("monaco_prostate.txt", "Monaco", 18, "Bladder1", 5.775, 99.893),
        ("raystation.dvh", "RayStation", 24, "PetEdge", 62.82987 - 1e-6, 0.027),
        ("tomotherapy.csv", "TomoTherapy", 33, "Brainstem_PRV05", 1.650109804, 88.119738),
        ("spreadsheet_prostate.csv", "Table", 3, "PTV", 63.6, 0.0218314),
    ],
)
def test_other_exports_give_back_their_rows(case_in, name, system, curves, structure, dose_gy, volume_pct):
    (export,) = case_in(f"dvh_text/{name}").dvh_exports
    dvh = next(curve.dvh for curve in export.curves if curve.structure == structure)
    assert (export.system, len(export.curves), dvh.volume_cc) == (system, curves, None)
    assert 100 * dvh.fraction_at(dose_gy) == pytest.approx(volume_pct, abs=1e-3)
