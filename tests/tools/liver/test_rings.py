import json

import numpy as np
import pytest

from app.dosimetry.geometry.booleans import difference, union
from app.dosimetry.geometry.structure import Structure
from app.tools.liver.method.rings import Anatomy
from app.tools.liver.paper import EDGES_MM
from tests.support.commands import foredose
from tests.support.shapes import ring

SLICES_MM = np.arange(-130.25, 131, 0.5)


def sphere(radius_mm, x_mm=0):
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    planes = SLICES_MM[np.abs(SLICES_MM) < radius_mm]
    contours = [ring(circle * np.sqrt(radius_mm**2 - z**2) + (x_mm, 0), z) for z in planes]
    return Structure.from_contours("Sphere", contours, SLICES_MM)


def test_concentric_spheres_match_their_closed_form():
    rings = Anatomy(difference(sphere(130), sphere(15)), sphere(20)).rings

    whole = 130**3 - 15**3
    assert rings.organ_cc == pytest.approx(4 / 3 * np.pi * whole / 1000, rel=0.001)
    assert rings.inside_target_fraction == pytest.approx((20**3 - 15**3) / whole, abs=0.0005)
    assert rings.fractions == pytest.approx(np.diff((20 + EDGES_MM) ** 3) / whole, abs=0.001)


def test_each_part_of_the_organ_belongs_to_the_nearest_lesion():
    rings = Anatomy(sphere(80), union(sphere(10, -35), sphere(10, 35))).rings

    # The rings of the two lesions stay apart, and inside the organ, for 25 mm.
    assert rings.fractions[:5] == pytest.approx(2 * np.diff((10 + EDGES_MM[:6]) ** 3) / 80**3, abs=0.0015)


def test_an_organ_past_the_last_ring_is_in_none():
    rings = Anatomy(sphere(10, 130), sphere(10)).rings
    assert (sum(rings.fractions), rings.beyond_fraction) == (0, 1)


def test_a_real_liver_matches_exact_polygon_operations(shared_data):
    key = json.loads((shared_data / "keys/geometry.json").read_text())["dicom/liver_and_ptv"]

    (found,) = foredose("liver", "rings", shared_data / "dicom/liver_and_ptv", "--json").lines

    assert found["organ_cc"] == pytest.approx(key["organ_cc"], abs=0.1)
    assert found["inside_target_fraction"] == pytest.approx(key["inside_target_fraction"], abs=0.0015)
    assert found["ring_fractions"] == pytest.approx(key["ring_fractions"], abs=0.0015)
    assert "“GTVp” lies outside “LIVER”" in found["warnings"][0]["message"]
