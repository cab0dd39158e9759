"""Whether a patient's rectum is like those that the model was trained on."""

from collections.abc import Iterator

import numpy as np

from app.errors import InputError
from app.toolkit.model_file import ModelFile
from app.toolkit.results import Notice
from app.tools.rectum.model import spread_mm
from app.tools.rectum.population import Population
from app.tools.rectum.scans import Series
from app.tools.rectum.schemas import ShapeParameters
from app.tools.rectum.surface import length_mm, median_mm, rms_mm

_REFUSED_FROM_MM = 20
_RANGE_SLACK = 1.15
# Two scans of one patient differ by √2 times the day-to-day spread, on average.
_UNLIKE_SPREADS = 3 * 2**0.5
_RANGES = {"planning_cc": ("volume", "cc"), "length_mm": ("length", "mm")}


def check(series: Series, model: ModelFile[ShapeParameters], population: Population) -> Iterator[Notice]:
    planning, *repeats = series.vectors()
    offsets, usual = planning - population.mean, model.parameters.usual_distance
    # The median, so that an odd bend at one end doesn't rule out an ordinary rectum.
    if (typical_mm := median_mm(offsets)) > max(_REFUSED_FROM_MM, 2 * usual.median_mm):
        raise InputError(
            f"This shape is far outside the model's population: it is typically {typical_mm:.0f} mm from "
            f"their mean shape, and they were within {usual.median_mm:g} mm.",
            "Check that the structure is the rectum, contoured as the model's patients were.",
            field="rectum",
        )

    distances = {"median": (typical_mm, usual.median_mm), "RMS": (rms_mm(offsets), usual.rms_mm)}
    reasons = [
        f"its {kind} distance from their mean shape is {own:.1f} mm, and theirs at most {limit:g} mm"
        for kind, (own, limit) in distances.items()
        if own > limit
    ][:1]
    values = {"planning_cc": series.planning.rectum.volume_cc, "length_mm": length_mm(series.planning.shape)}
    for key, (what, unit) in _RANGES.items():
        low, high = model.input_ranges.get(key, (0, np.inf))
        if not low / _RANGE_SLACK <= values[key] <= high * _RANGE_SLACK:
            reasons.append(
                f"its {what} is {values[key]:.0f} {unit}, and theirs {low:.0f} to {high:.0f} {unit}"
            )
    if reasons:
        message = f"This rectum is outside the population of the model's patients: {'; '.join(reasons)}."
        yield Notice(code="outside_population", message=f"{message} The estimate is an extrapolation.")

    for scan, vector in zip(series.scans[1:], repeats, strict=True):
        if (apart_mm := rms_mm(vector - planning)) > _UNLIKE_SPREADS * spread_mm(population.within):
            yield Notice(
                code="unlike_planning_scan",
                message=f"The rectum on “{scan.structure_set.label}” is {apart_mm:.0f} mm from the planning "
                "shape, far more than daily motion. Check its patient, its contour and its alignment.",
            )
