"""The published spacer models, from typed volumes and from contours."""

from collections.abc import Iterator
from typing import Any

from app.dosimetry.phantoms import Cylinder
from app.formats.cases.case import Case
from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same, same_volume
from app.toolkit.commissioning.phantom_cases import circles_overlap_mm2, contoured, through_dicom
from app.toolkit.contract.analysis import Context
from app.tools.spacer.model import published_model
from app.tools.spacer.tool import ASSESSMENT

# Rectum, CTV and overlap; Pre-RV55 and ΔRV55, each with its interval's half-width; the decision.
_WORKED = (
    ((79.2, 39.9, 2.4), (5.27, 3.03), (4.06, 2.88), "spacer"),
    ((100, 40, 1.0), (2.40, 3.10), (1.83, 2.94), "no spacer (ω1)"),
    ((100, 40, 2.0), (3.77, 3.05), (2.93, 2.90), "no spacer (ω2)"),
    ((60, 45, 4.5), (11.62, 3.23), (8.98, 3.07), "spacer"),
)


def _assess(*volumes_cc: float, case: Case | None = None, **values: Any) -> Any:
    values |= dict(zip(("rectum_cc", "ctv_cc", "overlap_cc"), volumes_cc, strict=False))
    return result_of(ASSESSMENT, values, Context(published_model(), case=case))


def _decision(result: Any) -> str:
    step = f" ({result.stopped_at.replace('omega', 'ω')})" if result.stopped_at else ""
    return result.decision.replace("_", " ") + step


def _at_the_means() -> Iterator[Check]:
    for variant in 2, 1:
        result = _assess(79.2, 0.623 * 79.2, 0.034 * 79.2, variant=variant, distance_cm=2.18)
        yield near(f"Model {variant}: Pre-RV55", 5.9, result.pre_rv55_pct.value, 0.25, "%")
        yield near(f"Model {variant}: ΔRV55", 4.5, result.delta_rv55_pct.value, 0.25, "%")


def _worked() -> Iterator[Check]:
    for volumes_cc, pre, delta, decision in _WORKED:
        result, given = _assess(*volumes_cc), ", ".join(f"{cc:g}" for cc in volumes_cc) + " cc"
        for name, (value, half_width), found in (
            ("Pre-RV55", pre, result.pre_rv55_pct),
            ("ΔRV55", delta, result.delta_rv55_pct),
        ):
            yield near(f"{given}: {name}", value, found.value, 0.01, "%")
            yield near(f"{given}: {name}, 95% half-width", half_width, found.high - found.value, 0.01, "%")
        yield same(f"{given}: decision", decision, _decision(result))
    result = _assess(100, 50, 4, variant=1, distance_cm=2)
    yield near("Model 1, 100, 50, 4 cc and 2 cm: Pre-RV55", 6.645, result.pre_rv55_pct.value, 0.01, "%")
    yield near("Model 1, 100, 50, 4 cc and 2 cm: ΔRV55", 4.57, result.delta_rv55_pct.value, 0.01, "%")
    yield same("No overlap", "not applicable", _decision(_assess(80, 40, 0)))
    other = _assess(80, 40, 2.4, prescription_gy=36.25, fractions=5)
    yield same("36.25 Gy in 5 fractions", "not applicable", _decision(other))
    conventional = _assess(100, 40, 2, prescription_gy=78, fractions=39)
    yield near("78 Gy in 39, 100, 40 and 2 cc: V70Gy", 3.77, conventional.pre_rv55_pct.value, 0.01, "%")


def _from_contours() -> Iterator[Check]:
    rectum, ctv, ptv = Cylinder(16, 100, (0, 36, 0)), Cylinder(18, 40), Cylinder(25, 52)
    result = _assess(case=through_dicom(contoured({"Rectum": rectum, "CTV": ctv, "PTV": ptv}, 2)))
    overlap_cc = circles_overlap_mm2(16, 25, 36) * ptv.height_mm / 1000
    x, c = 100 * overlap_cc / rectum.volume_cc, 100 * ctv.volume_cc / rectum.volume_cc
    yield same_volume("Rectum", rectum.volume_cc, result.rectum_cc)
    yield same_volume("CTV", ctv.volume_cc, result.ctv_cc)
    yield same_volume("Overlap", overlap_cc, result.overlap_cc)
    yield near("Pre-RV55", 0.67 + 1.37 * x + 0.009 * c, result.pre_rv55_pct.value, 0.05, "%")
    yield near("ΔRV55", 0.73 + 1.10 * x, result.delta_rv55_pct.value, 0.05, "%")
    yield same("Decision", "spacer", _decision(result))


PART = "Rectal spacer"
TRIALS = (
    Trial(
        "The paper's mean patient",
        "Paetkau et al. 2020. A least-squares model gives the mean outcome at the mean inputs, but for the "
        "rounding of its printed coefficients.",
        _at_the_means,
    ),
    Trial(
        "Typed volumes",
        "Rectum, CTV and overlap, with the paper's cut-offs. Expected: the printed equations, and intervals "
        "derived from the paper's summary statistics.",
        _worked,
    ),
    Trial(
        "From contours",
        "Cylinders on 2 mm slices: a rectum of radius 16 mm, whose axis is 36 mm behind that of a PTV of "
        "radius 25 mm. Expected: the closed form, in the printed equations.",
        _from_contours,
    ),
)
