"""Calibrating the reference plan to a clinic's plans: the candidates, their cross-validation and the band."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.charts import Axis, Chart, Series, nth_look
from app.toolkit.dose_prediction.band import FEWEST_PATIENTS, Band, held_out_coverage
from app.toolkit.dose_prediction.curves import SCORED_COLUMNS, Floats, never_rising, scored_mse
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.learning.corrections import (
    Correction,
    CurveCorrection,
    ProcessCorrection,
    VoxelCorrection,
)
from app.toolkit.dose_prediction.learning.examples import Examples

FEWEST_PLANS = 5
CORRECTED = "Reference plan, corrected"
CORRECTIONS: dict[str, Callable[[Examples, np.random.Generator], Correction]] = {
    "curve": CurveCorrection.fit,
    "voxel": VoxelCorrection.fit,
    "second voxel": VoxelCorrection.fit,  # on other landmarks, which is cheaper than twice as many
    "process": ProcessCorrection.fit,
}
# Each candidate is the average of these corrections. Too few plans to choose on get the first.
ON_REFERENCE = {
    CORRECTED: ("curve", "voxel"),
    "Ensemble on the reference plan": ("curve", "voxel", "second voxel", "process"),
}
_FOLDS = 5
_CURVE_SIZES, _CURVE_DRAWS, _MOST_TESTED = (5, 10, 20, 40, 80, 160), 3, 20


class Calibration(Frozen):
    """The regressions that are averaged for one organ, with their 90% band."""

    method: str = Field(max_length=200)
    parts: tuple[Annotated[Correction, Field(discriminator="type")], ...] = Field(min_length=1, max_length=8)
    band: Band

    def predict(self, patients: Examples) -> Floats:
        return _average(self.parts, patients)

    def forecast(self, patient: Examples) -> Forecast:
        expected = self.predict(patient)[0]
        return Forecast(self.method, expected, *self.band.edges(expected), band=self.band)


@dataclass(frozen=True)
class Calibrated:
    """A calibration, with each plan's prediction by corrections that were fitted and chosen without it."""

    calibration: Calibration
    held_out: Floats

    def figures(self, examples: Examples, prescriptions_gy: Floats) -> dict[str, Any]:
        """Its held-out figures. Squared errors are of dose over the prescription."""
        achieved, held_out = examples.curves, self.held_out
        return {
            "chosen": self.calibration.method,
            "mse": scored_mse(held_out, achieved),
            "uncorrected_mse": scored_mse(examples.reference, achieved),
            "coverage": float(held_out_coverage(held_out, achieved)[SCORED_COLUMNS].mean()),
            "mean_dose_error_gy": float(np.mean(np.abs(held_out - achieved)[:, -1] * prescriptions_gy)),
        }


def calibrate(examples: Examples, random: np.random.Generator) -> Calibrated:
    is_few = len(examples) < FEWEST_PATIENTS
    candidates = {CORRECTED: ON_REFERENCE[CORRECTED]} if is_few else ON_REFERENCE
    names = list(dict.fromkeys(name for parts in candidates.values() for name in parts))
    # With few plans each is a fold of its own, so that each fit has nearly all the plans.
    fold = np.argsort(np.argsort(examples.curves[:, -1])) % (len(examples) if is_few else _FOLDS)
    by_part = {name: np.empty_like(examples.curves) for name in names}
    for out in (fold == number for number in np.unique(fold)):
        for name in names:
            by_part[name][out] = _average([CORRECTIONS[name](examples[~out], random)], examples[out])
    curves = {
        method: np.mean([by_part[name] for name in parts], axis=0) for method, parts in candidates.items()
    }
    chosen, held_out = choose(curves, examples.curves, fold)
    parts = tuple(CORRECTIONS[name](examples, random) for name in candidates[chosen])
    band = Band.calibrate(held_out, examples.curves)
    return Calibrated(Calibration(method=chosen, parts=parts, band=band), held_out)


def choose(curves: Mapping[str, Floats], achieved: Floats, fold: np.ndarray) -> tuple[str, Floats]:
    """The candidate with the least held-out error, and each fold's curves from the best on the others."""

    def best_on(these: np.ndarray) -> str:
        return min(curves, key=lambda name: scored_mse(curves[name][these], achieved[these]))

    nested = np.empty_like(achieved)
    for out in (fold == number for number in np.unique(fold)):
        nested[out] = curves[best_on(~out)][out]
    return best_on(fold >= 0), nested


def learning_curve(
    examples: Examples, held_out: Floats, random: np.random.Generator
) -> list[dict[str, float]]:
    """The error against the number of plans: none, drawn subsets, and the cross-validation of them all.

    A subset's error is scaled from its gain over the reference plan on the plans that it was tested on.
    """
    uncorrected = scored_mse(examples.reference, examples.curves)
    points = [{"plans": 0, "mse": uncorrected}]
    for size in (size for size in _CURVE_SIZES if size <= 0.7 * len(examples)):
        errors = np.zeros(2)
        for order in (random.permutation(len(examples)) for _ in range(_CURVE_DRAWS)):
            known, new = examples[order[:size]], examples[order[size : size + _MOST_TESTED]]
            parts = [CORRECTIONS[name](known, random) for name in ON_REFERENCE[CORRECTED]]
            errors += scored_mse(_average(parts, new), new.curves), scored_mse(new.reference, new.curves)
        points.append({"plans": size, "mse": uncorrected * float(errors[0] / max(errors[1], 1e-12))})
    return [*points, {"plans": len(examples), "mse": scored_mse(held_out, examples.curves)}]


def learning_chart(curves: Mapping[str, Sequence[Mapping[str, float]]]) -> Chart:
    """Learning curves, by label."""
    series = []
    for index, (label, points) in enumerate(curves.items()):
        ink, stroke = nth_look(index)
        plans = tuple(each["plans"] for each in points)
        errors_pct = tuple(round(100 * each["mse"] ** 0.5, 2) for each in points)
        series.append(Series(label=label, x=plans, y=errors_pct, mark="line+points", ink=ink, stroke=stroke))
    return Chart(
        title="Error against the number of plans",
        description="The held-out error of D10% to D90% and Dmean. At no plans, it is the reference plan's.",
        x=Axis(label="Training plans", low=0),
        y=Axis(label="RMS error (% of the prescription)", low=0),
        series=tuple(series),
    )


def _average(parts: Sequence[Correction], examples: Examples) -> Floats:
    return np.mean([never_rising(part.predict(examples)) for part in parts], axis=0)
