"""Volumes, DVHs, margins and radiobiology against closed forms."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from app.dosimetry.geometry.booleans import difference, intersection
from app.dosimetry.geometry.distances import signed_distance_mm
from app.dosimetry.geometry.margins import Margins, expand, shrink, wall
from app.dosimetry.phantoms import Cone, Cylinder, Ellipsoid, LinearDose, Solid, Sphere
from app.dosimetry.radiobiology import RECTUM_LKB, geud, ntcp
from app.toolkit.commissioning.checks import Check, Trial, near, same, same_volume
from app.toolkit.commissioning.phantom_cases import contoured, spheres_overlap_cc, through_dicom
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import case_dvhs, summarise

# Off the origin and off the dose grid's points, so that a shifted or mirrored axis shows.
_CENTRE_MM = (7.3, -4.6, 0.0)
_DOSE_GY, _SHARE_PCT = 0.1, 0.5  # the tolerances: in 1 Gy/mm, the first is 0.1 mm


def _dvh(solid: Solid, gradient: LinearDose, slice_mm: float, grid_mm: float) -> Iterator[Check]:
    grid = gradient.grid(Sphere(max(solid.half_size_mm) + 9), grid_mm)
    case = through_dicom(contoured({"Phantom": solid}, slice_mm), grid)
    expected = {
        "Mean[Gy]": gradient.mean_gy(solid),
        **{f"D{pct}%[Gy]": gradient.dose_covering(solid, pct / 100) for pct in (95, 50, 5)},
        "D1cc[Gy]": gradient.dose_covering(solid, 1 / solid.volume_cc),
    }
    (found,) = summarise(case, DvhRequest(metric=(*expected, "V42Gy[%]"))).structures
    yield same_volume("Volume", solid.volume_cc, found.volume_cc)
    for metric, gy in expected.items():
        yield near(metric.removesuffix("[Gy]"), gy, found.metrics[metric], _DOSE_GY, "Gy")
    yield near(
        "V42Gy", 100 * gradient.fraction_receiving(solid, 42), found.metrics["V42Gy[%]"], _SHARE_PCT, "%"
    )


def _dvh_trial(solid: Solid, size: str, gradient: LinearDose, slice_mm: float, grid_mm: float) -> Trial:
    return Trial(
        f"{type(solid).__name__} in a gradient along {'xyz'[gradient.axis]}",
        f"{size}, on {slice_mm:g} mm slices. The dose is {gradient.origin_gy:g} Gy at the origin and changes "
        f"by {gradient.gy_per_mm:+g} Gy/mm, on a {grid_mm:g} mm grid. Expected: the closed form.",
        partial(_dvh, solid, gradient, slice_mm, grid_mm),
    )


def _radius_mm(volume_cc: float) -> float:
    return math.cbrt(750 * volume_cc / math.pi)


def _geometry() -> Iterator[Check]:
    solids = {
        "Large": Sphere(20),
        "Beside": Sphere(15, (20, 0, 0)),
        "Core": Sphere(10),
        "Rod": Cylinder(15, 40),
    }
    drawn = contoured(solids, 1)
    read = through_dicom([*drawn, difference(drawn[0], drawn[2]).renamed("Hollow")]).structure_set()
    large, beside, hollow, rod = map(read.structure, ("Large", "Beside", "Hollow", "Rod"))
    yield same_volume(
        "20 mm, with a 10 mm hole", Sphere(20).volume_cc - Sphere(10).volume_cc, hollow.volume_cc
    )
    overlap_cc = intersection(large, beside).volume_cc
    yield same_volume("Overlap of 20 and 15 mm, 20 mm apart", spheres_overlap_cc(20, 15, 20), overlap_cc)
    (distance_mm,) = signed_distance_mm(np.array([30.0, 40, 0]), large)
    yield near("To the surface of 20 mm, from 50 mm", 30, distance_mm, 0.1, "mm")
    yield near(
        "20 mm grown by 5 mm: radius", 25, _radius_mm(expand(large, Margins.uniform(5)).volume_cc), 0.1, "mm"
    )
    yield near("20 mm shrunk by 3 mm: radius", 17, _radius_mm(shrink(large, 3).volume_cc), 0.1, "mm")
    wall_cc = Cylinder(15, 40).volume_cc - Cylinder(12, 34).volume_cc
    yield same_volume("3 mm wall of a cylinder, 15 by 40 mm", wall_cc, wall(rod, 3).volume_cc)


def _outside_the_grid() -> Iterator[Check]:
    solid = Cylinder(10, 80)
    case = through_dicom(contoured({"Phantom": solid}, 2), LinearDose(40, 1, 0).grid(Sphere(12), 2, 6))
    (found,) = summarise(case, DvhRequest(metric=("Mean[Gy]",))).structures
    yield same_volume("Volume", solid.volume_cc, found.volume_cc)
    yield near("Share inside the grid", 38 / 80, found.covered_fraction, 0.005)
    yield same("Mean", "not evaluable", "not evaluable" if found.withheld else found.metrics["Mean[Gy]"])


def _radiobiology() -> Iterator[Check]:
    solid = Cylinder(10, 40)
    sloping, uniform = (
        case_dvhs(through_dicom(contoured({"Phantom": solid}, 2), dose.grid(solid)), DvhRequest())
        .curves[0]
        .dvh
        for dose in (LinearDose(50, 1, 2), LinearDose(60, 0, 2))
    )
    assert sloping and uniform
    yield near(
        "gEUD, a = 10, of 30 to 70 Gy", ((70**11 - 30**11) / (11 * 40)) ** 0.1, geud(sloping, 10), 0.05, "Gy"
    )
    yield near("EQD2 of 60 Gy in 20, α/β 3 Gy", 72, geud(uniform, 1, 20, 3), 0.05, "Gy")
    expected_pct = 50 * math.erfc((76.9 - 72) / (0.13 * 76.9) / math.sqrt(2))
    yield near("Rectal NTCP of 60 Gy in 20", expected_pct, 100 * ntcp(uniform, RECTUM_LKB, 20), 0.2, "%")


TRIALS = (
    _dvh_trial(Sphere(12, _CENTRE_MM), "Radius 12 mm", LinearDose(40, 1, 0), 1, 2),
    _dvh_trial(Cylinder(12, 24, _CENTRE_MM), "Radius 12 mm and height 24 mm", LinearDose(40, -1, 1), 2, 3),
    _dvh_trial(Cone(12, 24, _CENTRE_MM), "Radius 12 mm and height 24 mm", LinearDose(45, 1, 2), 1, 2),
    _dvh_trial(
        Ellipsoid((24, 17, 22), _CENTRE_MM), "Semi-axes 24, 17 and 22 mm", LinearDose(40, -1, 2), 2, 2.5
    ),
    Trial(
        "Holes, overlaps and margins",
        "Spheres, by their radii, on 1 mm slices. Expected: the closed form. Margins start from the corners "
        "of the slices' slabs, which stand out from the sphere, so their tolerance is half a slice.",
        _geometry,
    ),
    Trial(
        "A structure that leaves the dose grid",
        "A cylinder of radius 10 mm and height 80 mm, of which the grid covers 38 mm.",
        _outside_the_grid,
    ),
    Trial(
        "Radiobiology",
        "A cylinder in a gradient along its axis, and in a uniform dose. Expected: the closed form, with "
        "TD50 76.9 Gy and m 0.13 (Michalski et al. 2010).",
        _radiobiology,
    ),
)
