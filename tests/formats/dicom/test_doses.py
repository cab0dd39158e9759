import io
import shutil
import subprocess

import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import FileMetaDataset

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.errors import AmbiguousError, InputError
from tests.support.dicom_samples import (
    PLAN_UID,
    STRUCTURE_SET_UID,
    box,
    case_of,
    dose,
    encoded,
    field_gy,
    item,
    plan,
    planes_of,
    structure_set,
)

POINTS_MM = np.array([[0, 0, 0], [7, -3, 5], [-9, 8, -11], [2.5, 11, 9]])
ANONYMISED_PLAN = plan(
    instance_uid="1.9", ReferencedStructureSetSequence=[item(ReferencedSOPInstanceUID="1.8")]
)


def grid_of(*files, choice=None):
    case = case_of(structure_set(), *files)
    return case.dose(case.structure_set(), choice)


def part(dose_gy, *beams, group=1, summation="BEAM"):
    return dose(uniform_gy=dose_gy, summation=summation, group=group, beams=beams)


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param({}, id="head first"),
        pytest.param({"orientation": (-1, 0, 0, 0, 1, 0)}, id="feet first"),
        pytest.param({"orientation": (-1, 0, 0, 0, -1, 0)}, id="prone"),
        pytest.param({"orientation": (0, -1, 0, 1, 0, 0)}, id="decubitus"),
        pytest.param({"spacing_mm": (7, 3)}, id="oblong pixels"),
        pytest.param({"absolute": True}, id="absolute offsets"),
        pytest.param({"absolute": True, "orientation": (-1, 0, 0, 0, 1, 0)}, id="absolute, feet first"),
        pytest.param({"offsets_mm": (0, -10, -20, -30)}, id="descending"),
        pytest.param({"offsets_mm": (0, 2, 11, 12, 30)}, id="uneven"),
        pytest.param({"bits": 32}, id="32 bits"),
    ],
)
def test_the_dose_is_where_the_file_puts_it(layout):
    np.testing.assert_allclose(grid_of(dose(**layout)).at(POINTS_MM), field_gy(POINTS_MM), atol=2e-3)


def test_big_endian_and_compressed_voxels():
    big, packed, written = dose(), dose(), io.BytesIO()
    big.PixelData = np.frombuffer(big.PixelData, "<u2").astype(">u2").tobytes()
    packed.file_meta = FileMetaDataset()
    packed.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    packed.compress(uid.RLELossless)
    packed.save_as(written, enforce_file_format=True)
    for data in (encoded(big, uid.ExplicitVRBigEndian), written.getvalue()):
        np.testing.assert_allclose(grid_of(data).at(POINTS_MM), field_gy(POINTS_MM), atol=2e-3)


def fine_32_bit_dose():
    """Both 16-bit words of each voxel are in use, as in a planning system's export."""
    file = dose(bits=32, DoseGridScaling=0.001 / 40_503)
    file.PixelData = (np.frombuffer(file.PixelData, "<u4") * 40_503).astype("<u4").tobytes()
    return file


@pytest.mark.parametrize("swapped", ["u2", "u4"])
def test_32_bit_big_endian_voxels_are_read_in_either_word_order(swapped):
    file = fine_32_bit_dose()
    file.PixelData = np.frombuffer(file.PixelData, f"<{swapped}").astype(f">{swapped}").tobytes()
    grid = grid_of(encoded(file, uid.ExplicitVRBigEndian))
    np.testing.assert_allclose(grid.at(POINTS_MM), field_gy(POINTS_MM), atol=2e-3)


@pytest.mark.skipif(not shutil.which("dcmconv"), reason="DCMTK is not installed")
def test_a_dose_made_big_endian_by_dcmtk_is_unchanged(shared_data, tmp_path):
    original = shared_data / "dicom/breast/RD.dcm"
    subprocess.run(["dcmconv", "+tb", original, tmp_path / "RD.dcm"], check=True)
    before, after = (case_of(path.read_bytes()).doses[0].grid() for path in (original, tmp_path / "RD.dcm"))
    np.testing.assert_array_equal(after.values_gy, before.values_gy)


def test_big_endian_voxels_whose_word_order_is_in_doubt_are_refused():
    with pytest.raises(InputError, match="byte order"):
        grid_of(encoded(dose(bits=32, uniform_gy=2), uid.ExplicitVRBigEndian))


@pytest.mark.parametrize("orientation", [(1, 0, 0, 0, 1, 0), (-1, 0, 0, 0, 1, 0), (1, 0, 0, 0, 0, -1)])
def test_one_plane_a_file_is_one_dose(orientation):
    grid = grid_of(plan(), *planes_of(dose(orientation=orientation))[::-1])
    np.testing.assert_allclose(grid.at(POINTS_MM), field_gy(POINTS_MM), atol=2e-3)


def test_a_missing_plane_is_refused():
    planes = planes_of(dose())
    with pytest.raises(InputError, match="gap of 10 mm"):
        grid_of(*planes[:3], *planes[4:])


def test_two_calculations_stored_by_plane_are_two_doses():
    with pytest.raises(AmbiguousError, match="2 doses"):
        grid_of(*planes_of(dose()), *planes_of(dose(uniform_gy=5), "1.7"))


def test_a_single_plane_beside_the_volume_is_not_offered():
    assert grid_of(dose(uniform_gy=46), planes_of(dose())[0]).max_gy == pytest.approx(46)


def test_a_dose_of_another_frame_is_a_stray():
    case = case_of(structure_set(), dose(), dose(FrameOfReferenceUID="1.9"))
    assert [source.name for source in case.stray_doses] == ["3.dcm"]


def test_a_structure_partly_outside_the_grid_keeps_its_volume_and_has_no_mean():
    case = case_of(structure_set([("Long", box(10, range(0, 69, 2)))]), dose())
    found = case.structure_set()
    dvh = compute_dvh(found.structure("Long"), case.dose(found))
    assert (dvh.volume_cc, dvh.covered_fraction) == (pytest.approx(28), pytest.approx(18.5 / 70, abs=0.01))
    with pytest.raises(MetricUnavailable, match="outside the dose grid"):
        evaluate(dvh, "Mean[Gy]")


def test_a_structure_smaller_than_a_voxel_has_an_interpolated_dose():
    case = case_of(structure_set([("Dot", box(0.5, (1, 2)))]), dose())
    dvh = compute_dvh(case.structure_set().structure("Dot"), case.dose(case.structure_set()))
    assert dvh.mean_gy == pytest.approx(40.6, abs=0.005)
    assert 0.5 < evaluate(dvh, "D5%[Gy]") - evaluate(dvh, "D95%[Gy]") < 1.1


def test_a_sources_peak_dose_is_kept():
    assert grid_of(dose(uniform_gy=19_000)).max_gy == 19_000


@pytest.mark.parametrize(
    ("files", "total_gy"),
    [
        pytest.param([plan(), part(10, 1), part(25, 2)], 35, id="each beam once"),
        pytest.param([plan(), part(35, 1, 2)], 35, id="all beams in one file"),
        pytest.param([plan(), part(10, 1), part(25, 2), part(0, 1, 2)], 35, id="an all-zero placeholder"),
        pytest.param([plan(), part(10, 1), part(10, 1), part(25, 2)], 35, id="one file given twice"),
        pytest.param([plan(), part(10, 1), dose(uniform_gy=36)], 36, id="the total beside a beam"),
        pytest.param([plan(), part(30, summation="FRACTION")], 30, id="FRACTION is all fractions"),
        pytest.param([part(30, summation="FRACTION")], 30, id="FRACTION without its plan"),
        pytest.param([plan(), part(3, summation="FRACTION_SESSION")], 60, id="a session is one fraction"),
        pytest.param(
            [
                plan([(25, {1: 1}), (5, {2: 1})]),
                part(2, 1, summation="BEAM_SESSION"),
                part(3, 2, group=2, summation="BEAM_SESSION"),
            ],
            65,
            id="sessions of two groups",
        ),
        pytest.param(
            [
                plan([(25, {1: 1}), (5, {2: 1})]),
                *(part(10 * g, group=g, summation="FRACTION") for g in (1, 2)),
            ],
            30,
            id="two fraction groups",
        ),
        pytest.param([ANONYMISED_PLAN, part(10, 1), part(25, 2)], 35, id="broken references"),
        pytest.param([dose(uniform_gy=50, DoseUnits="CGY")], 0.5, id="cGy"),
    ],
)
def test_the_parts_of_a_plan_are_added(files, total_gy):
    assert grid_of(*files).at([0, 0, 0]) == pytest.approx(total_gy)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ([plan(), part(10, 1)], "beam 2 .* is missing"),
        ([plan(), part(10, 1), part(0, 2)], "beam 2 .* is missing or zero"),
        ([plan(), part(10, 1), part(11, 1), part(25, 2)], "beam 1 .* more than once"),
        ([plan(), part(10, 1), part(25, 2), part(1, 7)], "beam 7 .* doesn't treat"),
        ([part(10, 1), part(25, 2)], "only the plan tells"),
        ([plan(instance_uid="1.9"), part(10, 1), part(25, 2)], "only the plan tells"),
        ([plan([(25, {1: 1}), (5, {2: 1})]), part(50, summation="FRACTION")], "fraction group 2 .* missing"),
        ([part(14, group=2, summation="FRACTION")], "only the plan tells"),
        ([part(2, summation="FRACTION_SESSION")], "number of fractions"),
        ([plan(), part(2, 1, summation="CONTROL_POINT")], "not a plan's whole dose"),
        ([plan(), dose(DoseUnits="RELATIVE")], "relative units"),
        ([dose(uniform_gy=0)], "zero everywhere"),
        ([dose(DoseType="ERROR")], "difference between doses"),
        ([dose(offsets_mm=(0,))], "single plane"),
        ([dose(offsets_mm=(0,), ImagePositionPatient=[1e308, 0, 0])], "ImagePositionPatient"),
        ([dose(DoseGridScaling=None)], "DoseGridScaling"),
        ([dose(Rows=6)], "don't match the size"),
        ([dose(offsets_mm=(7, 12, 17))], "frame offsets"),
        ([dose(FrameOfReferenceUID="1.9")], r"2\.dcm: .* another frame of reference"),
        ([plan(), dose(FrameOfReferenceUID="1.9")], r"3\.dcm: .* another frame of reference"),
    ],
)
def test_a_dose_that_is_not_a_plans_whole_dose_in_gy_says_why(files, why):
    with pytest.raises(InputError, match=why):
        grid_of(*files)


def test_two_plans_are_never_added():
    files = [plan(), plan(instance_uid="1.7", RTPlanLabel="Boost"), dose(uniform_gy=46)]
    files.append(dose(uniform_gy=14, plan_uid="1.7"))
    case = case_of(structure_set(), *files)
    found = case.structure_set()
    assert case.dose_choices(found) == {"1.7": "Boost", PLAN_UID: "Plan A"}
    assert (case.dose(found, "boost").max_gy, case.dose(found, PLAN_UID).max_gy) == pytest.approx((14, 46))
    assert case.plan_dose(found, "Boost").plan is case.plan(found, "1.7")
    for ask in (case.dose, case.plan):
        with pytest.raises(AmbiguousError, match="“Boost”, “Plan A”"):
            ask(found)


@pytest.mark.parametrize("other", [dose(uniform_gy=14), dose(uniform_gy=14, plan_uid="1.7")])
def test_a_second_dose_is_a_choice_even_without_a_plan_of_its_own(other):
    files = [plan(), dose(uniform_gy=46), other]
    assert grid_of(*files, choice="4.dcm").max_gy == pytest.approx(14)
    with pytest.raises(AmbiguousError, match="2 doses"):
        grid_of(*files)


def test_references_decide_between_structure_sets_in_one_frame():
    other_plan = plan(
        instance_uid="1.7", ReferencedStructureSetSequence=[item(ReferencedSOPInstanceUID="1.5")]
    )
    doses = [dose(uniform_gy=46), dose(uniform_gy=14, plan_uid="1.7")]
    case = case_of(structure_set(), structure_set(instance_uid="1.5"), plan(), other_plan, *doses)
    assert case.dose(case.structure_set("1.5")).max_gy == pytest.approx(14)
    assert case.plan(case.structure_set(STRUCTURE_SET_UID)).uid == PLAN_UID


def test_an_anonymiser_that_broke_every_reference_leaves_the_frame_to_go_by():
    case = case_of(structure_set(instance_uid="1.8"), plan(instance_uid="1.9"), dose(uniform_gy=46))
    assert case.dose(case.structure_set()).max_gy == pytest.approx(46)
    assert case.plan_dose(case.structure_set()).plan.fractions == 20


@pytest.mark.parametrize(
    ("kind", "volumes_cc"), [("CUMULATIVE", (8, 8, 4, 0)), ("DIFFERENTIAL", (0, 4, 4, 0))]
)
def test_a_file_of_dvhs_alone_gives_them_but_no_grid(kind, volumes_cc):
    stored = item(
        DVHReferencedROISequence=[item(ReferencedROINumber=1, DVHROIContributionType="INCLUDED")],
        DVHType=kind,
        DoseUnits="GY",
        DVHDoseScaling=10,
        DVHVolumeUnits="CM3",
        DVHData=[value for volume in volumes_cc for value in (1, volume)],
    )
    file = dose(DVHSequence=[stored])
    del file.PixelData, file.Rows, file.Columns
    case = case_of(structure_set(), plan(), file)
    found = case.structure_set()
    dvh = case.stored_dvhs(found)["Box"]
    assert (dvh.volume_cc, dvh.mean_gy, case.plan_dose(found).has_grid) == (8, pytest.approx(20), False)
    with pytest.raises(InputError, match="only DVHs"):
        case.dose(found)
