"""Whether a patient's rectum is like those that the model was trained on."""

from collections.abc import Iterator

import numpy as np

from app.errors import InputError
from app.notices import Notice
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.method.population import Population
from app.tools.rectum.method.prior import caudal_anchor
from app.tools.rectum.method.scans import Scan, Series, about_repeat
from app.tools.rectum.method.surface import Floats, length_mm, median_mm, rms_mm
from app.tools.rectum.model import spread_mm
from app.tools.rectum.schemas import ShapeParameters

REFUSED_FROM_MM = 20
REFUSED_VOLUME_FACTOR = 5
_RANGE_SLACK = 1.15
# Two scans of one patient differ by √2 times the day-to-day spread, on average.
_UNLIKE_SPREADS = 3 * 2**0.5
# Each range's name and unit, and the factor beyond it at which a shape is refused.
_RANGES = {"planning_cc": ("volume", "cc", REFUSED_VOLUME_FACTOR), "length_mm": ("length", "mm", 2)}


def check(series: Series, model: ModelFile[ShapeParameters], population: Population) -> Iterator[Notice]:
    planning, *repeats = series.vectors()
    if reasons := _differences(series.planning, planning - population.mean, model):
        message = f"This rectum is outside the population of the model's patients: {'; '.join(reasons)}."
        yield Notice(code="outside_population", message=f"{message} The estimate is an extrapolation.")

    for scan, vector in zip(series.scans[1:], repeats, strict=True):
        # Only for its refusal: a repeat scan weighs as much in the estimate as the planning scan does.
        with about_repeat(scan.structure_set):
            _differences(scan, vector - caudal_anchor().of(vector - planning) - population.mean, model)
        if (apart_mm := rms_mm(vector - planning)) > _UNLIKE_SPREADS * spread_mm(population.within):
            yield Notice(
                code="unlike_planning_scan",
                message=f"The rectum on “{scan.label}” is {apart_mm:.0f} mm from the planning "
                "shape, far more than daily motion. Check its patient, its contour and its alignment.",
            )


def _differences(scan: Scan, offsets: Floats, model: ModelFile[ShapeParameters]) -> list[str]:
    """How the scan is outside the population. One that is far outside is refused."""
    usual = model.parameters.usual_distance
    reasons: list[str] = []
    far = False
    for kind, own, limit in (
        ("median", median_mm(offsets), usual.median_mm),
        ("RMS", rms_mm(offsets), usual.rms_mm),
    ):
        if own > limit and not reasons:
            reasons.append(
                f"it is {own:.1f} mm ({kind}) from their mean shape, and they were within {limit:g} mm"
            )
            # Only the median refuses, so that an odd bend at one end doesn't rule out an ordinary rectum.
            far = kind == "median" and own > max(REFUSED_FROM_MM, 2 * limit)
    values = {"planning_cc": scan.rectum.volume_cc, "length_mm": length_mm(scan.shape)}
    for key, (what, unit, refused_from) in _RANGES.items():
        low, high = model.input_ranges.get(key, (0, np.inf))
        beyond = low / values[key] if values[key] < low else values[key] / max(high, 1)
        if beyond > _RANGE_SLACK:
            reasons.append(f"its {what} is {values[key]:.0f} {unit}, and theirs {low:.0f} to {high:.0f}")
            far = far or beyond > refused_from
    if far:
        cause = f"This shape is far outside the model's population: {'; '.join(reasons)}."
        remedy = "Check that the structure is the rectum, contoured as the model's patients were."
        raise InputError(cause, remedy, field="rectum" if scan.alignment == "planning" else None)
    return reasons
