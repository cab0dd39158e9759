"""Against analytic values, Eclipse, and exact polygon operations, on files from real planning systems."""

import json

import numpy as np
import pytest
import shapely
from pytest import approx

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.booleans import intersection
from app.dosimetry.geometry.distances import signed_distance_mm
from app.dosimetry.geometry.margins import crop
from app.dosimetry.geometry.sampling import sample
from tests.support.references import eclipse_dvhs, load, nelms_errors_pct


@pytest.fixture
def key(shared_data):
    return json.loads((shared_data / "keys" / "geometry.json").read_text())


def test_nelms_2015(shared_data):
    fine, coarse = (np.abs(list(errors.values())) for errors in nelms_errors_pct().values())
    assert len(fine) == len(coarse) == 195
    assert fine.max() < 1.5
    assert (coarse > 3).sum() <= 9


def test_the_prostate_phantom_agrees_with_eclipse(shared_data):
    structures, dose = load("prostate_phantom_eclipse")
    for name, theirs in eclipse_dvhs().items():
        structure = structures.structure(name)
        assert structure.volume_cc == approx(theirs.volume_cc, rel=0.015)
        if name == "BODY":
            # It fills the scan, and Eclipse's figures are those of a body with no end caps there.
            structure = crop(structure, structure.z_mm[0], structure.z_mm[-1])
            assert structure.volume_cc == approx(theirs.volume_cc, rel=0.002)
        assert compute_dvh(structure, dose).mean_gy == approx(theirs.mean_gy, rel=0.005)


# The key takes the first case's 1.988 mm slices as 2 mm.
@pytest.mark.parametrize(
    ("case", "scale"), [("prostate_eclipse", 1.9884 / 2), ("prostate_phantom_eclipse", 1)]
)
def test_volumes_and_overlaps(key, case, scale):
    structure = load(case)[0].structure
    for name, volume_cc in key[f"dicom/{case}"]["volume_cc"].items():
        assert structure(name).volume_cc == approx(volume_cc * scale, rel=0.001)
    for name, overlap_cc in key[f"dicom/{case}"]["overlap_with_Rectum_cc"].items():
        assert intersection(structure("Rectum"), structure(name)).volume_cc == approx(overlap_cc, abs=0.003)


def test_liver_rings(key):
    key, structure = key["dicom/liver_and_ptv"], load("liver_and_ptv")[0].structure
    points_mm, weights_cc = sample(structure("LIVER"))
    distances_mm = signed_distance_mm(points_mm, structure("PTV4140"))
    rings_cc, _ = np.histogram(distances_mm, [-np.inf, *range(0, 101, 5)], weights=weights_cc)
    assert weights_cc.sum() == approx(key["organ_cc"], abs=0.05)
    assert rings_cc / key["organ_cc"] == approx(
        [key["inside_target_fraction"], *key["ring_fractions"]], abs=0.001
    )


@pytest.mark.parametrize("case", ["brain_pinnacle", "head_neck_pinnacle", "small_shapes_eclipse", "breast"])
def test_areas_with_keyholes_and_slivers_agree_with_shapely(shared_data, case):
    structures = load(case)[0]
    for structure in map(structures.structure, structures.names):
        areas_mm2 = [
            shapely.area(np.bitwise_xor.reduce([_filled(ring) for ring in structure.outlines_at(z_mm)]))
            for z_mm in structure.z_mm[::3]
        ]
        assert structure.outlines.areas_mm2[::3] == approx(np.array(areas_mm2), rel=1e-3, abs=0.05)


def _filled(ring):
    return shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)
