"""Fitting the population model to a cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.errors import InputError
from app.formats.limits import Limit
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.rectum.method.applicability import REFUSED_FROM_MM, REFUSED_VOLUME_FACTOR
from app.tools.rectum.method.estimation import CAUDAL_ANCHOR, comparable_mean, population_of, prior_for
from app.tools.rectum.method.surface import as_shape, length_mm, median_mm, rms_mm, spread_mm, volume_cc
from app.tools.rectum.model import CHECK_INPUTS, KIND, parameters_of
from app.tools.rectum.paper import Floats, Population, fit_population, shrinkage
from app.tools.rectum.schemas import MIN_PATIENTS, Distances, ShapeParameters, ShapeRow, TrainingOptions
from app.tools.rectum.training.evaluation import compare_shapes, evaluate_folds, no_figures
from app.tools.rectum.training.report import MEASURES, report, validation
from app.tools.rectum.training.rows import vectors_of
from app.tools.rectum.training.tuning import tune

_LEAST_MOTION_MM = 0.05
_USUAL_DISTANCES = 4
_COHORT_SCANS = Limit(10_000, "scans in the cohort", "Keep the most recent patients.")
_OUTLIER = "The rectum's shape or volume on one scan is far outside the other patients'. Check its contours."


def fit(rows: Sequence[ShapeRow], options: TrainingOptions, progress: Progress) -> ModelFile[ShapeParameters]:
    """Fit the population, tune its settings, and evaluate it by leaving each patient out."""
    _COHORT_SCANS.check(sum(row.scans for row in rows), None)
    outliers = unsuited(rows)
    far = [rows[index] for index in outliers]
    rows = [row for index, row in enumerate(rows) if index not in outliers]
    if len(rows) < MIN_PATIENTS:
        besides = f", besides {len(far)} with a shape far outside the rest" if far else ""
        raise InputError(
            f"A model needs at least {MIN_PATIENTS} patients with repeat scans, "
            f"and there are {len(rows)}{besides}.",
            "Add patients. The paper used 37, with 8 to 11 scans each.",
        )
    progress(0, "Fitting the population")
    patients = _Patients(rows)
    population = fit_population(patients)
    if spread_mm(population.within) < _LEAST_MOTION_MM:
        raise InputError(
            "The rectums don't change from scan to scan, so the contours must be copies.",
            "Use structure sets in which the rectum was contoured on each scan.",
        )
    tuning = tune(
        patients, population, CAUDAL_ANCHOR, options, lambda done, doing: progress(0.05 + 0.35 * done, doing)
    )
    evaluation = evaluate_folds(rows, tuning, lambda done, doing: progress(0.4 + 0.55 * done, doing))
    progress(0.95, "Writing the report")

    volumes, lengths = [row.planning_cc for row in rows], [length_mm(row.shapes.values()[0]) for row in rows]
    counts = sorted({min(row.scans for row in rows), max(row.scans for row in rows)})
    figures = validation(rows, far, tuning, evaluation)
    return KIND.build(
        parameters_of(population, tuning.settings, _usual_distance(patients, population)),
        CHECK_INPUTS,
        name=options.name,
        source="Fitted by the method of Rørtveit et al. 2021.",
        patients=len(rows),
        input_ranges={"planning_cc": _rounded_range(volumes), "length_mm": _rounded_range(lengths)},
        conditions={"Scans": f"{figures['scans']} ({' to '.join(map(str, counts))} per patient)"},
        validation=figures,
        report=report(figures),
    )


def unsuited(rows: Sequence[ShapeRow]) -> dict[int, str]:
    """The patients whom training leaves out: the outliers, by each scan's distance from the median shape."""
    typical = np.median([row.shapes.values()[0].flatten() for row in rows], axis=0)
    typical_cc = np.median([row.planning_cc for row in rows])
    distances_mm, factors = [], []
    for scans in map(vectors_of, rows):
        offsets = scans - typical
        distances_mm.append([median_mm(each) for each in offsets - CAUDAL_ANCHOR.of(offsets)])
        ratios = [volume_cc(as_shape(each)) / typical_cc for each in scans]
        factors.append(max(*ratios, 1 / min(ratios)))
    limit_mm = max(REFUSED_FROM_MM, _USUAL_DISTANCES * np.median(np.concatenate(distances_mm)))
    return {
        index: _OUTLIER
        for index, (own_mm, factor) in enumerate(zip(distances_mm, factors, strict=True))
        if max(own_mm) > limit_mm or factor > REFUSED_VOLUME_FACTOR
    }


class _Patients(Sequence[Floats]):
    """Each patient's scans, without any bend that the cohort's mean lacks. One is decoded at a time."""

    def __init__(self, rows: Sequence[ShapeRow]) -> None:
        self.rows = rows
        self.rough_mean = np.mean([vectors_of(row).mean(axis=0) for row in rows], axis=0)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        scans = vectors_of(self.rows[index])
        return scans - (comparable_mean(scans[0], self.rough_mean) - self.rough_mean)


def _usual_distance(patients: Sequence[Floats], population: Population) -> Distances:
    """How far a planning shape can be from the population's mean, and be like the cohort's."""
    # The factor makes up for the patient's own part in the mean, which a new patient won't have.
    offsets = [(scans[0] - population.mean) * len(patients) / (len(patients) - 1) for scans in patients]
    return Distances(
        rms_mm=_usual_limit([rms_mm(each) for each in offsets]),
        median_mm=_usual_limit([median_mm(each) for each in offsets]),
    )


def _usual_limit(distances_mm: Sequence[float]) -> float:
    return float(np.ceil(max(*distances_mm, np.mean(distances_mm) + 3 * np.std(distances_mm, ddof=1))))


def _rounded_range(values: Sequence[float]) -> tuple[float, float]:
    """The range, widened to multiples of five so that neither end is one patient's own measurement."""
    return float(np.floor(min(values) / 5) * 5), float(np.ceil(max(values) / 5) * 5)


def score(model: ModelFile[ShapeParameters], rows: Sequence[ShapeRow]) -> dict[str, float]:
    """The estimate from each patient's planning scan, against the mean of their later scans."""
    population = population_of(model.parameters)
    figures = no_figures()
    for scans in map(vectors_of, rows):
        mean = shrinkage(scans[0], prior_for(scans[0], population), model.parameters.settings.shrinkage)
        compare_shapes({"estimate": mean}, scans[1:], figures)
    return {MEASURES[key]: float(np.mean(values)) for key, values in figures["estimate"].items()}
