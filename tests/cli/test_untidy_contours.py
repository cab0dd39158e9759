"""Each tool's command gives an untidy structure set the tidy one's result, and says what it assumed."""

import pydicom
import pytest
from pytest import approx

from app.dosimetry.phantoms import Cylinder, Sphere
from tests.support.commands import foredose
from tests.support.dicom_samples import encoded, structure_set
from tests.support.drawing import GLAND, UNTIDY, body, drawn, scan

SHARED = {
    "whole": None,
    "beside_finer_roi": None,
    "alternate_slices": "interpolated_slices",
    "undrawn_slices": "interpolated_slices",
    "tilted": "oblique_contours",
}
CONTOUR_CODES = {*SHARED.values(), "skipped_slices", "separate_pieces"}
PELVIS = {"Rectum": Cylinder(15, 80, (0, 36, 1)), "CTV": GLAND, "PTV": Sphere(30)}


def result(*words):
    ran = foredose(*words, "--json")
    assert ran.code == 0, ran.err
    return ran.lines[0]


def noticed(found):
    return {warning["code"] for warning in found["warnings"]} & CONTOUR_CODES


def pelvis(folder, change=list, rectum="Rectum"):
    rois = [(name.replace("Rectum", rectum), change(drawn(s, scan(2.5)))) for name, s in PELVIS.items()]
    path = folder / "RS.dcm"
    path.write_bytes(encoded(structure_set([*rois, body(2.5)])))
    return path


def with_rectum(path, folder):
    """A copy of a structure set with a rectum added, for the tools that need two structures."""
    file = pydicom.dcmread(path)
    contours = drawn(Cylinder(15, 60, (0, 36, 0)), scan(2.5))
    added = structure_set(
        [("Rectum", contours)], frame=file.StructureSetROISequence[0].ReferencedFrameOfReferenceUID
    )
    added.StructureSetROISequence[0].ROINumber = added.ROIContourSequence[0].ReferencedROINumber = 99
    file.StructureSetROISequence.extend(added.StructureSetROISequence)
    file.ROIContourSequence.extend(added.ROIContourSequence)
    file.save_as(folder / path.name)
    return folder / path.name


@pytest.mark.parametrize(("name", "code"), SHARED.items())
def test_the_same_gland_has_the_same_volume_in_every_tool(shared_data, tmp_path, name, code):
    path = with_rectum(shared_data / "untidy" / f"prostate_{name}.dcm", tmp_path)
    dvh = result("dvh", path, "--structure", "Prostate")
    seeds = result("seeds", "order", path)
    rings = result("liver", "rings", path, "--organ", "Prostate", "--target", "Rectum")
    spacer = result("spacer", "assess", path)
    volumes_cc = [dvh["structures"][0]["volume_cc"], seeds["volume_cc"], rings["organ_cc"], spacer["ctv_cc"]]
    assert volumes_cc == approx([50.8] * 4, rel=0.01)
    assert (seeds["recommended_order"], seeds["strength_u"]) == (76, approx(0.690, abs=0.003))
    assert [noticed(each) for each in (dvh, seeds, rings, spacer)] == [{code} - {None}] * 4


def test_overlapping_outlines_give_their_union(shared_data):
    found = result("dvh", shared_data / "untidy" / "overlapping_outlines.dcm")
    assert found["structures"][0]["volume_cc"] == approx(12)
    assert "overlapping_outlines" in [warning["code"] for warning in found["warnings"]]


@pytest.mark.parametrize(("change", "code"), UNTIDY.values(), ids=UNTIDY)
def test_the_spacer_and_the_liver_rings_match_the_tidy_file(tmp_path, change, code):
    for words, keys in (
        (("spacer", "assess"), ("rectum_cc", "ctv_cc", "overlap_cc")),
        (("liver", "rings", "--organ", "Rectum", "--target", "PTV"), ("organ_cc", "inside_target_fraction")),
    ):
        tidy, untidy = (result(*words, pelvis(tmp_path, each)) for each in (list, change))
        assert [untidy[key] for key in keys] == approx([tidy[key] for key in keys], rel=0.03)
        assert (noticed(tidy), noticed(untidy)) == (set(), {code})
    assert untidy["ring_fractions"] == approx(tidy["ring_fractions"], abs=0.015)


def test_an_organ_with_a_wide_gap_is_refused_and_the_other_structures_are_measured(tmp_path):
    path = pelvis(
        tmp_path, lambda contours: contours[:10] + contours[16:] if len(contours) > 30 else contours
    )
    ran = foredose("spacer", "assess", path)
    assert ran.code and "“Rectum” has no contour between z = -15.0 and 2.5 mm" in " ".join(ran.err.split())
    rectum, ctv, *_ = result("dvh", path)["structures"]
    assert (rectum["volume_cc"], ctv["volume_cc"]) == (None, approx(GLAND.volume_cc, rel=0.01))


def test_a_structure_in_pieces_is_refused_as_the_organ_whatever_its_name(tmp_path):
    path = pelvis(tmp_path, lambda each: each[:10] + each[16:] if len(each) > 30 else each, rectum="OAR 1")
    ran = foredose("spacer", "assess", path, "--rectum", "OAR 1")
    assert ran.code and "the organ is one piece" in " ".join(ran.err.split())
