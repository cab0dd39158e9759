"""Cylinders against a population of cylinders, where the answer is arithmetic."""

import numpy as np
import pytest

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError
from app.formats.dicom.writing import dose_file, registration_file, structure_set_file
from app.toolkit.contract.inputs import validate
from app.tools.rectum.schemas import ShapeRow
from app.tools.rectum.simulate import patient_files
from tests.support.rectum import FRAME, OTHER_FRAME, PATIENT, codes, scan, sloping_dose
from tests.support.shapes import translated


def exported(answer, case_of):
    return case_of(answer.files()).structure_set()


@pytest.mark.usefixtures("all_samples")
def test_one_scan_is_shrunk_in_the_patients_own_place(answer, cylinder, case_of):
    found = answer(scan(cylinder(15, centre_mm=(30, -200))))
    assert (found.result.method, found.result.population_weight, found.finding) == ("shrinkage", 0.2, None)
    assert found.result.mean_cc.value == pytest.approx(np.pi * 16**2 * 93 / 1000, rel=2e-3)
    written = exported(found, case_of)
    assert (written.names, written.frame_of_reference) == (["zRectum_Mean", "zRectum_Cov10"], FRAME)
    assert written.structure("zRectum_Mean").centroid_mm == pytest.approx([30, -200, 45], abs=0.01)
    # A day's y is off the planning scan's by √2 × 2 mm (SD), and the 10% level lies 1.28 SD out.
    reach_mm = written.structure("zRectum_Cov10").bounds_mm[1, 1] + 200
    assert reach_mm == pytest.approx(16 + 1.2816 * 8**0.5, abs=0.7)


@pytest.mark.usefixtures("all_samples")
def test_the_dvh_and_its_band_in_a_sloping_dose(answer, cylinder):
    found = answer(sloping_dose(scan(cylinder(15))))
    result, band = found.result, found.result.dvh
    # The hottest 5% of a disc lies beyond 0.8054 of its radius.
    assert result.d5_gy.planned == pytest.approx(40 + 0.8054 * 15, abs=0.05)
    d5, spread_gy = result.d5_gy.estimated, 1.645 * 2 * (1 + 1 / 20) ** 0.5
    assert d5.value == pytest.approx(40 + 0.8054 * 16, abs=0.05)
    assert (d5.low, d5.high) == pytest.approx((d5.value - spread_gy, d5.value + spread_gy), abs=0.5)

    u = np.linspace(-1, 1, 2001)
    dose_gy, share = 40 + 16 * u, np.sqrt(1 - u**2) / np.sqrt(1 - u**2).sum()
    assert result.eud_gy.estimated.value == pytest.approx((share @ dose_gy ** (1 / 0.09)) ** 0.09, abs=0.05)
    assert result.ntcp_pct.planned < result.ntcp_pct.estimated.value < result.ntcp_pct.estimated.high
    at = band.dose_gy.index(40)
    assert (band.estimated_pct[at], band.daily_mean_pct[at]) == pytest.approx((50, 50), abs=0.7)
    assert band.high_pct[at] == pytest.approx(100 * share[16 * u > -spread_gy].sum(), abs=2)
    assert band.daily_low_pct[at] < band.low_pct[at] < 50
    assert (
        f"no clear change from the plan: a gEUD of {result.eud_gy.estimated.value:.1f} Gy"
        in found.present().headline
    )


@pytest.mark.parametrize(("y_mm", "change"), [(12, "lower"), (-12, "higher")])
def test_the_headline_says_which_way_the_dose_will_differ(answer, cylinder, y_mm, change):
    files = sloping_dose(scan(cylinder(20)))
    for day in (2, 3, 4):
        files |= scan(cylinder(20, centre_mm=(day, y_mm)), day=day)
    assert f"likely to be {change} than planned" in answer(files).present().headline


def test_figures_that_can_not_be_known_are_withheld(answer, cylinder):
    cut_off = answer(sloping_dose(scan(cylinder()), top_mm=60))
    assert cut_off.result.eud_gy.estimated is None and cut_off.result.eud_gy.planned is None
    assert {"dose_withheld", "partly_covered"} <= codes(cut_off)
    assert cut_off.result.dvh is None
    assert cut_off.present().numbers[1].value == "Not evaluable"

    blank = dose_file(PATIENT, DoseGrid.regular(np.zeros((9, 9, 9)), (-40, -40, 0), 12), FRAME)
    shape_only = answer(scan(cylinder()) | {"RD.dcm": blank})
    assert shape_only.result.eud_gy is None and "dose_unusable" in codes(shape_only)

    files = sloping_dose(scan(cylinder()), fractions=None)
    assert answer(files).result.ntcp_pct is None and "no_fractions" in codes(answer(files))
    assert answer(files, fractions=5).result.ntcp_pct.planned > 50


@pytest.mark.parametrize("alignment", ["frame_of_reference", "registration", "prostate_centroid"])
def test_each_alignment_keeps_the_real_motion(answer, cylinder, case_of, alignment):
    prostate, moved = cylinder(20, range(21, 61, 3), (0, -40), "Prostate"), cylinder(20, centre_mm=(0, 9))
    files = scan(cylinder(20), prostate)
    if alignment == "frame_of_reference":
        files |= scan(moved, translated(prostate, [7, 0, 0]), day=2)
    else:
        offset_mm, matrix = np.array([50, -80, 30]), np.eye(4)
        # With a registration the prostate is off, to show which of the two was used.
        error_mm = 7 * (alignment == "registration")
        files |= scan(
            translated(moved, offset_mm), translated(prostate, offset_mm + error_mm), day=2, frame=OTHER_FRAME
        )
        if alignment == "registration":
            matrix[:3, 3] = -offset_mm
            files["REG.dcm"] = registration_file(PATIENT, FRAME, OTHER_FRAME, matrix)
    found = answer(files)
    assert [each.alignment for each in found.result.scans] == ["planning", alignment]
    centre_mm = exported(found, case_of).structure("zRectum_Mean").centroid_mm
    assert centre_mm == pytest.approx([0, 9 / 2.25, 45], abs=0.01)


@pytest.mark.parametrize("degrees", [12, 90, 180])
def test_a_registration_that_turns_the_scan_twists_no_points(answer, cylinder, case_of, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.array([[cos, -sin, 0, 40], [sin, cos, 0, -70], [0, 0, 1, 9], [0, 0, 0, 1]])
    there = [(each - matrix[:3, 3]) @ matrix[:3, :3] for each in cylinder(20, centre_mm=(0, 9)).contours()]
    files = scan(cylinder(20)) | scan(Structure.from_contours("Rectum", there), day=2, frame=OTHER_FRAME)
    found = answer(files | {"REG.dcm": registration_file(PATIENT, FRAME, OTHER_FRAME, matrix)})
    mean = exported(found, case_of).structure("zRectum_Mean")
    assert mean.centroid_mm == pytest.approx([0, 9 / 2.25, 45], abs=0.01)
    assert mean.volume_cc == pytest.approx(np.pi * 20**2 * 0.093, rel=2e-3)


def test_scans_that_can_not_be_aligned_are_refused(answer, cylinder):
    unrelated = scan(cylinder()) | scan(cylinder(16), day=2, frame=OTHER_FRAME)
    with pytest.raises(
        InputError, match=r"RS2.dcm: .*“Day 2”: It can't be aligned.*no frame of reference or registration"
    ):
        answer(unrelated)
    with pytest.raises(InputError, match="can't be aligned") as refusal:
        answer(scan(cylinder()) | scan(cylinder(), day=2, frame=OTHER_FRAME))
    assert refusal.value.field == "leave_out"
    assert len(answer(unrelated, leave_out=("Day 2",)).result.scans) == 1
    assert len(answer(unrelated, method="shrinkage").result.scans) == 1
    with pytest.raises(InputError, match="planning scan can't be left out"):
        answer(unrelated, leave_out=("Day 1",))
    with pytest.raises(InputError, match="rectum is 80 mm away"):
        answer(scan(cylinder()) | scan(cylinder(centre_mm=(80, 0)), day=2))

    targets = [cylinder(9, centre_mm=(0, -30), name=name) for name in ("CTV_6000", "CTV_4800")]
    two_targets = scan(cylinder(), *targets) | scan(cylinder(16), *targets, day=2, frame=OTHER_FRAME)
    with pytest.raises(AmbiguousError, match="CTV_6000, CTV_4800"):
        answer(two_targets)
    assert answer(two_targets, prostate="CTV_6000").result.scans[1].alignment == "prostate_centroid"


def test_a_fault_in_a_repeat_scan_names_its_file(answer, cylinder):
    with pytest.raises(InputError, match=r"RS2.dcm: Repeat scan “Day 2”: “Rectum” has no contour"):
        answer(scan(cylinder()) | scan(cylinder(planes_mm=[*range(0, 40, 3), *range(60, 90, 3)]), day=2))


def test_what_is_no_new_scan_does_not_count(answer, cylinder):
    first = scan(cylinder())
    files = first | scan(cylinder(), day=2) | scan(cylinder(name="Bladder"), day=3) | answer(first).files()
    found = answer(files)
    assert [each.label for each in found.result.scans] == ["Day 1"]
    assert [each.code for each in found.result.warnings] == ["copied_scan", "no_rectum", "no_dose"]


def test_a_rectum_that_changed_in_part_is_a_new_scan(answer, cylinder):
    lower, upper = cylinder(planes_mm=range(0, 55, 3)), cylinder(19, range(57, 91, 3))
    swollen = Structure.from_contours("Rectum", lower.contours() + upper.contours())
    found = answer(scan(cylinder()) | scan(swollen, day=2))
    assert len(found.result.scans) == 2 and "propagated" in codes(found)


def test_the_earliest_scan_is_the_planning_scan_unless_another_is_named(answer, cylinder):
    files = scan(cylinder(18), day=9) | scan(cylinder(16, name="RECTUM1"), day=2)
    assert [each.label for each in answer(files).result.scans] == ["Day 2", "Day 9"]
    assert [each.label for each in answer(files, structure_set="Day 9").result.scans] == ["Day 9", "Day 2"]
    same_day = scan(cylinder()) | {"other.dcm": scan(cylinder(17))["RS1.dcm"]}
    found = answer(same_day, every_set=True)
    assert "same_day" in codes(found)
    assert {each.label for each in found.result.scans} == {"Day 1 (RS1.dcm)", "Day 1 (other.dcm)"}


def test_of_one_days_scans_the_one_that_the_plan_names_is_the_planning_scan(answer, cylinder):
    earlier_label = structure_set_file(PATIENT, [cylinder(17)], FRAME, label="CBCT", date="2025-01-01")
    found = answer(sloping_dose(scan(cylinder())) | {"CBCT.dcm": earlier_label}, every_set=True)
    assert [each.label for each in found.result.scans] == ["Day 1", "CBCT"]


def test_shapes_outside_the_population(answer, cylinder):
    assert "outside_population" not in codes(answer(scan(cylinder(15))))
    thin = answer(scan(cylinder(9)))
    assert "outside_population" in codes(thin)
    assert thin.present().tone == "caution" and thin.present().headline.startswith("By extrapolation")
    with pytest.raises(InputError, match="far outside the model's population"):
        answer(scan(cylinder(50)))
    with pytest.raises(InputError, match=r"far outside.*Its volume is 7.30 cc"):
        answer(scan(cylinder(5)))
    assert "unlike_planning_scan" in codes(answer(scan(cylinder()) | scan(cylinder(30), day=2)))
    with pytest.raises(InputError, match=r"RS2.dcm: .*far outside the model's population"):
        answer(scan(cylinder()) | scan(cylinder(50), day=2))


def test_repeat_scans_are_an_outcome_of_the_first_scans_prediction(answer, cylinder):
    files = sloping_dose(scan(cylinder(15))) | scan(cylinder(17), day=2) | scan(cylinder(19), day=3)
    finding = answer(files).finding()
    volume, _, d5 = finding.observations
    assert (volume.predicted, volume.observed) == pytest.approx(
        np.pi * 0.093 * np.array([16, 18]) ** 2, rel=2e-3
    )
    assert (d5.predicted, d5.observed) == pytest.approx((40 + 0.8054 * 16, 40 + 0.8054 * 18), abs=0.3)
    assert d5.high - d5.low == pytest.approx(2 * 1.645 * 2 * 1.5**0.5, rel=0.15)
    assert validate(ShapeRow, finding.row).scans == 3


@pytest.mark.parametrize("method", ["shrinkage", "niw", "variational"])
def test_a_hooked_rectum_keeps_its_hook(estimated, case_of, method):
    found = estimated(patient_files(50, scans=3, hooked=True), method=method)
    assert {"turns_back", "own_shape_kept", "simulated_model"} <= codes(found)
    mean = exported(found, case_of).structure("zRectum_Mean")
    assert max(len(mean.outlines_at(z_mm)) for z_mm in mean.z_mm) == 2
    titles = [block.title.partition(" at ")[0] for block in found.present().sections[2].blocks]
    assert titles == [
        "Contours, sagittal",
        "Contours, axial",
        "Coverage probability, sagittal",
        "Coverage probability, axial",
    ]
