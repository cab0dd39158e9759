"""Whether a patient's rectum is like those that the model was trained on."""

from collections.abc import Iterator

import numpy as np

from app.errors import InputError
from app.notices import Notice
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.ranges import outside_range
from app.tools.rectum.method.estimation import CAUDAL_ANCHOR
from app.tools.rectum.method.scans import Scan, Series, about_repeat
from app.tools.rectum.method.surface import length_mm, median_mm, rms_mm, spread_mm
from app.tools.rectum.paper import Floats, Population
from app.tools.rectum.schemas import ShapeParameters

REFUSED_FROM_MM = 20
REFUSED_VOLUME_FACTOR = 5
_RANGE_SLACK = 0.15
# Two scans of one patient differ by √2 times the day-to-day spread, on average.
_UNLIKE_SPREADS = 3 * 2**0.5
_UNLIKE_WITHOUT_MODEL_MM = 20
# Each range's name and unit, and the factor beyond it at which a shape is refused.
_RANGES = {"planning_cc": ("Its volume", "cc", REFUSED_VOLUME_FACTOR), "length_mm": ("Its length", "mm", 2)}


def check(series: Series, model: ModelFile[ShapeParameters], population: Population) -> Iterator[Notice]:
    """Cautions about scans outside the population. One that is far outside is refused."""
    planning, *repeats = series.vectors()
    if reasons := _differences(series.planning, planning - population.mean, model):
        message = (
            f"This rectum is outside the model's population, so the estimate is an extrapolation. {reasons}"
        )
        yield Notice(code="outside_population", message=message)

    for scan, vector in zip(series.scans[1:], repeats, strict=True):
        # Only for its refusal: a repeat scan weighs as much in the estimate as the planning scan does.
        with about_repeat(scan.structure_set):
            _differences(scan, vector - CAUDAL_ANCHOR.of(vector - planning) - population.mean, model)
    yield from unlike_scans(series, _UNLIKE_SPREADS * spread_mm(population.within))


def unlike_scans(series: Series, limit_mm: float = _UNLIKE_WITHOUT_MODEL_MM) -> Iterator[Notice]:
    """A caution for each repeat scan that is farther than `limit_mm` (RMS) from the planning shape."""
    for scan in series.scans[1:]:
        if (apart_mm := rms_mm(scan.shape - series.planning.shape)) > limit_mm:
            yield Notice(
                code="unlike_planning_scan",
                message=f"The rectum on “{scan.label}” is {apart_mm:.0f} mm from the planning "
                "shape, far more than daily motion. Check its patient, its contour and its alignment.",
            )


def _differences(scan: Scan, offsets: Floats, model: ModelFile[ShapeParameters]) -> str:
    """The sentences that say how a scan is outside the population. One that is far outside is refused."""
    usual, reasons = model.parameters.usual_distance, []
    distances = ("median", median_mm(offsets), usual.median_mm), ("RMS", rms_mm(offsets), usual.rms_mm)
    for kind, own, limit in distances:
        if own > limit:
            reasons.append(
                f"It is {own:.1f} mm ({kind}) from the mean shape; the cohort was within {limit:g} mm."
            )
    # Only the median refuses, so that an odd bend at one end doesn't rule out an ordinary rectum.
    far = median_mm(offsets) > max(REFUSED_FROM_MM, 2 * usual.median_mm)
    values = {"planning_cc": scan.rectum.volume_cc, "length_mm": length_mm(scan.shape)}
    for key, (label, unit, factor) in _RANGES.items():
        low, high = model.input_ranges.get(key, (0, np.inf))
        if reason := outside_range(label, values[key], (low, high), unit, _RANGE_SLACK):
            reasons.append(reason)
            far = far or not low / factor <= values[key] <= high * factor
    if far:
        cause = f"This shape is far outside the model's population. {' '.join(reasons)}"
        remedy = "Check that the structure is the rectum, contoured as the model's patients were."
        raise InputError(cause, remedy, field="rectum" if scan.alignment == "planning" else None)
    return " ".join(reasons)
