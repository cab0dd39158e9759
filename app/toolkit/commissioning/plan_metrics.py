"""Conformity, fall-off and homogeneity, EQD2 and BED, and a sum of plans, against closed forms."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from app.dosimetry.metrics import parse_metric
from app.dosimetry.phantoms import Cylinder, LinearDose, RadialDose, Sphere
from app.formats.cases.case import Case
from app.toolkit.commissioning.checks import Check, Trial, near, same
from app.toolkit.commissioning.phantom_cases import (
    case_of,
    contoured,
    course_files,
    registration_of,
    spheres_overlap_cc,
    through_dicom,
)
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import summarise

_ROD = Cylinder(10, 40)
# The earlier scan's x axis is the present one's z axis, and its origin is at (3, -2, 10).
_TURN = np.array([[0, 0, -1, 3], [0, 1, 0, -2], [1, 0, 0, 10], [0, 0, 0, 1.0]])


def _checks(case: Case, expected: Mapping[str, float], share: float, **asked: Any) -> Iterator[Check]:
    (found,) = summarise(case, DvhRequest(structure=("PTV",), metric=tuple(expected), **asked)).structures
    for text, value in expected.items():
        unit = parse_metric(text).shown_unit
        yield near(text, value, found.metrics[text], float(f"{share * value:.1g}"), unit)


def _conformity() -> Iterator[Check]:
    target, dose = Sphere(15), RadialDose(62.5, 38, (4, 0, 0))
    full, half = (Sphere(dose.radius_mm(gy)) for gy in (50, 25))
    covered_cc = spheres_overlap_cc(15, dose.radius_mm(50), 4)
    expected = {
        "CI_RTOG": full.volume_cc / target.volume_cc,
        "CI_Paddick": covered_cc**2 / (target.volume_cc * full.volume_cc),
        "R50%": half.volume_cc / target.volume_cc,
        "GI": half.volume_cc / full.volume_cc,
        "D2cm[%]": 2 * dose.gy_at(15 + 20 - 4),
        "HI_RTOG": 62.5 / 50,
    }
    drawn = contoured({"PTV": target}, 1)
    yield from _checks(through_dicom(drawn, dose.grid(44, 1), (50, 5)), expected, 0.01)
    (cut,) = summarise(through_dicom(drawn, dose.grid(26), (50, 5)), DvhRequest(metric=("R50%",))).structures
    yield same("R50% on a grid that cuts it", "not evaluable", cut.metrics["R50%"] or "not evaluable")


def _conversions() -> Iterator[Check]:
    case = through_dicom(contoured({"PTV": _ROD}, 2), LinearDose(50, 1, 2).grid(_ROD), (50, 5))
    mean_bed_gy = 50 + (50**2 + 40**2 / 12) / (5 * 3)
    expected = {
        "HI": (69.2 - 30.8) / 50,
        "gEUD(a=-10)": ((30**-9 - 70**-9) / (9 * 40)) ** -0.1,
        "Mean(α/β=3)[BEDGy]": mean_bed_gy,
        "Mean(α/β=3)[EQD2Gy]": mean_bed_gy * 3 / 5,
        "D95%(α/β=10)[EQD2Gy]": 32 * (32 / 5 + 10) / 12,
        "V180EQD2Gy(α/β=3)[%]": 25,  # 60 Gy in 5 fractions
    }
    yield from _checks(case, expected, 0.002)


def _registered_sum() -> Iterator[Check]:
    present = course_files(contoured({"PTV": _ROD}, 2), LinearDose(30, 0.5, 2).grid(_ROD), (30, 5))
    earlier = course_files([], LinearDose(50, 1, 0).grid(Sphere(32), 3), (50, 25), "Earlier", "earlier")
    case = case_of(present | earlier | registration_of("earlier", _TURN))

    # At a height z, from -20 to 20 mm, the plans give 30 + z / 2 and 40 + z Gy.
    def mean_eqd2_gy(middle_gy: float, range_gy: float, fractions: int) -> float:
        return (3 * middle_gy + (middle_gy**2 + range_gy**2 / 12) / fractions) / 5

    expected = {
        "Mean[Gy]": 70,
        "D5%[Gy]": 39 + 58,
        "Mean(α/β=3)[EQD2Gy]": mean_eqd2_gy(30, 20, 5) + mean_eqd2_gy(40, 40, 25),
        "Max(α/β=3)[EQD2Gy]": mean_eqd2_gy(40, 0, 5) + mean_eqd2_gy(60, 0, 25),
    }
    yield from _checks(case, expected, 0.002, add_plan=("Earlier",))


TRIALS = (
    Trial(
        "Conformity and dose fall-off",
        "A sphere of radius 15 mm, prescribed 50 Gy. The dose peaks at 62.5 Gy, 4 mm off its centre, and "
        "falls as a parabola to nothing at 38 mm, on a 1 mm grid. Expected: the closed form.",
        _conformity,
    ),
    Trial(
        "Homogeneity, gEUD, EQD2 and BED",
        "A cylinder that receives 30 to 70 Gy along its axis, in 5 fractions. Expected: the closed form.",
        _conversions,
    ),
    Trial(
        "A sum of two plans",
        "A cylinder that receives 20 to 40 Gy in 5 fractions, and 20 to 60 Gy in 25 on an earlier scan, "
        "which a registration turns and shifts. Expected: the closed form.",
        _registered_sum,
    ),
)
