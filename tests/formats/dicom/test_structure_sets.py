import numpy as np
import pytest
from pydicom import uid

from app.dosimetry.dvh import compute_dvh
from app.errors import AmbiguousError, InputError
from tests.support.dicom_samples import box, case_of, dose, encoded, item, square, structure_set


def read(*rois, **attributes):
    return case_of(structure_set(rois, **attributes)).structure_set()


def keyhole(z_mm):
    outer, inner = square(10, z_mm), square(5, z_mm)
    return [*outer, outer[0], inner[0], *inner[::-1]]


def bow_tie(z_mm):
    return [(0, 0, z_mm), (10, 0, z_mm), (10, 10, z_mm), (0, 0, z_mm), (-10, 0, z_mm), (-10, -10, z_mm)]


PLANES_MM = (-2, 0, 2)


@pytest.mark.parametrize(
    ("contours", "area_mm2"),
    [
        pytest.param(box(), 400, id="plain"),
        pytest.param(box() + box(5), 300, id="nested hole"),
        pytest.param([keyhole(z) for z in PLANES_MM], 300, id="keyhole"),
        pytest.param([("CLOSEDPLANAR_XOR", each) for each in box() + box(5)], 300, id="xor"),
        pytest.param(box() + [square(2, z, x_mm=30) for z in PLANES_MM], 416, id="island"),
        pytest.param(box() + box(5) + box(2), 316, id="island in a hole"),
        pytest.param(box() + box(), 400, id="duplicates"),
        pytest.param([bow_tie(z) for z in PLANES_MM], 100, id="self-touching"),
        pytest.param(box(10, (-2.001, 0.001, 2)) + box(5, (-2, 0, 2.001)), 300, id="jitter"),
        pytest.param(
            [*box(), ("POINT", [(0, 0, 1)]), ("OPEN_PLANAR", square(3, 1)), [(0, 0, 5)], square(1, 7)[:2]],
            400,
            id="points, open and short contours",
        ),
    ],
)
def test_three_slices_of_2_mm_are_filled_even_odd(contours, area_mm2):
    assert read(("A", contours)).structure("A").volume_cc == pytest.approx(area_mm2 * 6 / 1000, rel=1e-3)


@pytest.mark.parametrize(
    ("scan_mm", "planes_mm", "height_mm"),
    [
        pytest.param((0, 2, 4, 9, 14), (2, 4, 9), 2 + 3.5 + 5, id="uneven slices"),
        pytest.param((0, 3, 6), (3,), 3, id="one plane"),
        pytest.param(range(0, 21, 2), (0, 2, 18, 20), 8, id="two lesions"),
    ],
)
def test_slabs_come_from_the_slices_of_the_whole_structure_set(scan_mm, planes_mm, height_mm):
    found = read(("A", box(10, planes_mm)), ("Body", box(50, scan_mm)))
    assert found.slices_mm.tolist() == list(scan_mm)
    assert found.structure("A").volume_cc == pytest.approx(0.4 * height_mm)


@pytest.mark.parametrize("contours", [[], None, [("POINT", [(0, 0, 0)])]])
def test_an_empty_structure_has_no_dose(contours):
    case = case_of(structure_set([("A", contours), ("B", box())]), dose())
    found = case.structure_set()
    assert (found.is_empty("A"), found.is_empty("B")) == (True, False)
    with pytest.raises(InputError, match="empty"):
        compute_dvh(found.structure("A"), case.dose(found))


def test_sequences_are_joined_on_roi_number():
    file = structure_set([("Small", box(5)), ("Large", box(10))])
    file.RTROIObservationsSequence[0].RTROIInterpretedType = "PTV"
    file.ROIContourSequence.reverse()
    file.RTROIObservationsSequence.reverse()
    found = case_of(file).structure_set()
    assert (found.structure("Small").volume_cc, found.roi_type("Small")) == (pytest.approx(0.6), "PTV")


def test_repeated_and_blank_names_carry_their_number():
    found = read(("PTV", box(5)), ("PTV", box()), ("", box()), ("Rectum", box()))
    assert found.names == ["PTV (ROI 1)", "PTV (ROI 2)", "ROI 3", "Rectum"]
    assert found.structure("PTV (ROI 2)").volume_cc == pytest.approx(2.4)
    assert found.structure("rectum").name == "Rectum"
    with pytest.raises(AmbiguousError, match=r"PTV \(ROI 1\), PTV \(ROI 2\)\."):
        found.structure("PTV")
    with pytest.raises(InputError, match="ROI 3, Rectum"):
        found.structure("Liver")


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Vésicule"),
        ("ISO_IR 192", "Hígado 肝"),
        ("ISO_IR 144", "Печень"),
        (["", "ISO 2022 IR 87"], "直腸"),
    ],
)
def test_names_are_read_in_the_files_character_set(character_set, name):
    assert read((name, box()), SpecificCharacterSet=character_set).names == [name]


def test_an_oblique_structure_is_measured_and_spoils_no_other():
    tilted = [[(x, y, z + 0.3 * y) for x, y, z in contour] for contour in box()]
    found = read(("Tilted", tilted), ("Box", box()))
    assert found.structure("Box").volume_cc == pytest.approx(2.4)
    assert found.structure("Tilted").volume_cc == pytest.approx(2.4)  # A shear keeps the volume.


@pytest.mark.parametrize("delimited", [False, True])
@pytest.mark.parametrize(
    "syntax",
    [
        None,
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
    ],
)
def test_every_encoding_gives_the_same_points(syntax, delimited):
    found = case_of(encoded(structure_set(), syntax, delimited=delimited)).structure_set()
    np.testing.assert_array_equal(found.contours("Box"), box())


def test_a_wrongly_declared_syntax_and_trailing_padding_are_read():
    bare = encoded(structure_set(), None)
    explicit = encoded(structure_set(), uid.ExplicitVRLittleEndian)
    meta = explicit[: 144 + int.from_bytes(explicit[140:144], "little")]
    for data in (meta + bare, explicit + bytes(3), explicit + bytes(512), explicit[132:]):
        assert case_of(data).structure_set().structure("Box").volume_cc == pytest.approx(2.4)


def test_contour_data_over_64_kb_arrives_as_un():
    angles = np.linspace(0, 2 * np.pi, 3500, endpoint=False)
    rings = [[(10 * np.cos(a), 10 * np.sin(a), z) for a in angles] for z in (0, 2)]
    data = encoded(structure_set([("A", rings)]), uid.ExplicitVRLittleEndian)
    assert b"\x06\x30\x50\x00UN" in data
    assert case_of(data).structure_set().structure("A").volume_cc == pytest.approx(0.4 * np.pi, rel=1e-4)


@pytest.mark.parametrize("damage", [b"10\\  \\0", b"10\\1x\\0", b"10\\nan\\", b"10,10,0", b"1e99\\10"])
def test_a_bad_coordinate_is_refused_by_structure(damage):
    data = encoded(structure_set([("A", box()), ("B", box(5))])).replace(b"\\10\\10\\0", b"\\" + damage, 1)
    found = case_of(data).structure_set()
    assert found.structure("B").volume_cc == pytest.approx(0.6)
    with pytest.raises(InputError, match="contour of “A”"):
        found.structure("A")


def test_a_contour_with_fewer_points_than_it_declares_is_refused():
    file = structure_set()
    file.ROIContourSequence[0].ContourSequence[1].NumberOfContourPoints = 40
    with pytest.raises(InputError, match="cut short"):
        case_of(file).structure_set().structure("Box")


def test_a_structure_from_another_frame_of_reference_is_refused():
    file = structure_set([("A", box()), ("B", box()), ("OnMR", box(10, (1, 7)))])
    file.StructureSetROISequence[2].ReferencedFrameOfReferenceUID = "1.9"
    file.ReferencedFrameOfReferenceSequence.insert(0, item(FrameOfReferenceUID="1.9"))
    found = case_of(file).structure_set()
    assert found.structure("A").volume_cc == pytest.approx(2.4)
    with pytest.raises(InputError, match="another frame"):
        found.structure("OnMR")


def test_several_structure_sets_are_in_order_of_their_scans_and_need_a_choice():
    late = structure_set(instance_uid="1.5", StructureSetLabel="Week 2", StudyDate="20240210")
    early = structure_set(StudyDate="20240101", StructureSetDate="20240601")
    case = case_of(late, early)
    assert [each.label for each in case.structure_sets] == ["Scan", "Week 2"]
    assert case.structure_set("week 2") is case.structure_set("1.5")
    with pytest.raises(AmbiguousError, match="“Scan”, “Week 2”"):
        case.structure_set()
