import numpy as np
import pytest

from app.errors import AmbiguousError, InputError
from app.notices import collecting
from tests.support.dicom_samples import beam, case_of, dose, item, plan, registration, structure_set


def read(*arguments, **attributes):
    return case_of(plan(*arguments, **attributes)).plans[0]


@pytest.mark.parametrize(
    ("targets", "prescription_gy"),
    [
        ([("SITE", 60)], 60),
        ([("SITE", 60), ("COORDINATES", 61.3)], 60),
        ([("SITE", 60), ("VOLUME", 60)], 60),
        ([("COORDINATES", 43)], 43),
        ([("SITE", 60), ("SITE", 54)], None),
        ([("SITE", None)], None),
        ([], None),
    ],
)
def test_a_prescription_is_never_guessed(targets, prescription_gy):
    assert read(targets=targets).prescription_gy == prescription_gy


def test_several_fraction_groups_have_no_one_number_of_fractions():
    found = read([(25, {1: 1}), (7, {2: 1})])
    assert (found.fractions, [group.fractions for group in found.fraction_groups]) == (None, [25, 7])


def test_metersets_are_joined_on_beam_number_and_setup_beams_are_left_out():
    beams = [beam(9, "SETUP"), beam(2), beam(8), beam(1, unit="MINUTE")]
    found = read([(5, {1: 4.5, 9: 3, 2: 200, 8: None})], BeamSequence=beams)
    assert [(b.number, b.meterset, b.meterset_unit, b.gantry_deg) for b in found.beams] == [
        (1, 4.5, "MINUTE", 10),
        (2, 200, "MU", 20),
    ]
    assert found.beams[0].isocentre_mm == (1, 2, 3)


def test_a_setup_beams_dose_is_neither_needed_nor_added():
    file = plan([(5, {1: 100, 9: 3})], BeamSequence=[beam(1), beam(9, "SETUP")])
    doses = [dose(uniform_gy=gy, summation="BEAM", group=1, beams=[n]) for n, gy in ((1, 30), (9, 1))]
    for given in (doses, doses[:1]):
        case = case_of(structure_set(), file, *given)
        assert case.dose(case.structure_set()).max_gy == pytest.approx(30)


def test_a_plan_for_another_scan_is_refused():
    case = case_of(structure_set(instance_uid="1.8", frame="1.9"), plan())
    with pytest.raises(InputError, match=r"2\.dcm: This plan is in another frame"):
        case.plan(case.structure_set())


def test_an_edited_copy_with_the_same_uid_is_a_second_plan():
    case = case_of(structure_set(), plan(), plan([(20, {1: 110, 2: 220})]))
    assert case.plan(case.structure_set(), "3.dcm").beams[0].meterset == 110
    with pytest.raises(AmbiguousError, match=r"Plan A \(2\.dcm\)"):
        case.plan(case.structure_set())


SHIFT = np.array([[1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])
TURN = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def test_registrations_chain_and_invert():
    case = case_of(
        registration("1.1", "1.2", SHIFT, TURN), registration("1.1", "1.3", SHIFT, instance_uid="1.8")
    )
    assert case.transform("1.2", "1.1") @ [1, 0, 0, 1] == pytest.approx([0, 6, 0, 1])
    assert case.transform("1.1", "1.2") @ [0, 6, 0, 1] == pytest.approx([1, 0, 0, 1])
    assert case.transform("1.2", "1.3") @ [1, 0, 0, 1] == pytest.approx([-5, 6, 0, 1])
    assert case.transform("1.7", "1.7") == pytest.approx(np.eye(4))
    assert case.transform("1.1", "1.7") is None


@pytest.mark.parametrize(("image_uid", "codes"), [("1.2.50", []), ("1.2.51", ["registration_unused"])])
def test_a_registration_that_names_only_images_is_used_or_reported(image_uid, codes):
    repeat, file = structure_set(frame="1.2"), registration("1.1", "1.2", SHIFT)
    repeat.ROIContourSequence[0].ContourSequence[0].ContourImageSequence = [
        item(ReferencedSOPInstanceUID="1.2.50")
    ]
    del file.RegistrationSequence[0].FrameOfReferenceUID
    file.RegistrationSequence[0].ReferencedImageSequence = [item(ReferencedSOPInstanceUID=image_uid)]
    with collecting() as noticed:
        matrix = case_of(repeat, file).transform("1.2", "1.1")
    assert [notice.code for notice in noticed] == codes
    assert matrix is None if codes else matrix == pytest.approx(SHIFT)


def test_registrations_that_disagree_or_scale_are_refused():
    rivals = registration("1.1", "1.2", SHIFT), registration("1.1", "1.2", TURN, instance_uid="1.8")
    with pytest.raises(AmbiguousError, match="disagree"):
        case_of(*rivals).transform("1.2", "1.1")
    with pytest.raises(InputError, match="isn't rigid"):
        case_of(registration("1.1", "1.2", np.diag([2, 1, 1, 1]))).transform("1.2", "1.1")


@pytest.mark.parametrize("left_out", ["BeamSequence", "FractionGroupSequence", "ReferencedBeamSequence"])
def test_beams_are_added_and_missed_where_a_plan_lists_them_only_once(left_out):
    sparse = plan()
    delattr(sparse if left_out in sparse else sparse.FractionGroupSequence[0], left_out)
    beams = [dose(uniform_gy=number, summation="BEAM", group=1, beams=[number]) for number in (1, 2)]
    case = case_of(structure_set(), sparse, *beams)
    assert case.dose(case.structure_set()).max_gy == pytest.approx(3)
    case = case_of(structure_set(), sparse, beams[0])
    with pytest.raises(InputError, match=r"beam 2 .* is missing"):
        case.dose(case.structure_set())
