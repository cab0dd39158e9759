"""The paper's evaluation: each patient, left out of the model, against the mean of their later scans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from app.toolkit.models.trainer import Progress
from app.tools.rectum.method.dose import MEASURES, dvhs_of
from app.tools.rectum.method.forecast import Coverage
from app.tools.rectum.method.surface import Lattice, as_shape, rms_mm, similarity
from app.tools.rectum.paper import Floats, dvh_error_points, shrinkage
from app.tools.rectum.schemas import ShapeRow
from app.tools.rectum.training.rows import dose_of, vectors_of
from app.tools.rectum.training.tuning import Tuning

DOSE_LEVELS_GY = np.arange(2.5, 100.1, 2.5)
_PROBABILITY_BINS = 10
_SAMPLES = 40


Figures = dict[str, dict[str, list[float]]]  # by candidate and measure, a value for each patient


def no_figures() -> Figures:
    return defaultdict(lambda: defaultdict(list))


@dataclass
class Evaluation:
    """Each candidate shape's similarity to the truth, and its errors in dose."""

    one_scan: Figures = field(default_factory=no_figures)
    several_scans: Figures = field(default_factory=no_figures)
    dose: Figures = field(default_factory=no_figures)
    dvh_points: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    # For each tenth of coverage probability: the voxels in it, and the sums of what was said and seen.
    coverage: Floats = field(default_factory=lambda: np.zeros((3, _PROBABILITY_BINS)))


def evaluate_folds(rows: Sequence[ShapeRow], tuning: Tuning, progress: Progress) -> Evaluation:
    found = Evaluation()
    folds = zip(rows, tuning.folds(), tuning.fold_settings, strict=True)
    for index, (row, fold, settings) in enumerate(folds):
        progress(index / len(rows), f"Comparing shapes for patient {index + 1} of {len(rows)}")
        scans, used = vectors_of(row), tuning.several
        # What the fold's coordinates leave out of a scan (a turn, the finest detail) is put back unchanged.
        origins = scans - fold.scans @ tuning.basis
        origin = origins[0]
        shrunk = fold.estimate("shrinkage", 1, settings)
        reduced = {
            "shrinkage": shrunk.mean,
            "paper_shrinkage": shrinkage(fold.scans[0], fold.population),
            "variational": fold.estimate("variational", 1, settings).mean,
        }
        candidates = {"planning": scans[0]} | {k: origin + v @ tuning.basis for k, v in reduced.items()}
        compare_shapes(candidates, scans[1:], found.one_scan)
        _compare_doses(row, {key: candidates[key] for key in ("planning", "shrinkage")}, scans[1:], found)
        found.coverage += coverage_tally(origin + shrunk.sample(_SAMPLES) @ tuning.basis, scans[1:])
        if 1 < used < len(scans):
            candidates = {"average": scans[:used].mean(axis=0)}
            for method in ("niw", "variational"):
                mean = fold.estimate(method, used, settings).mean
                candidates[method] = origins[:used].mean(axis=0) + mean @ tuning.basis
            compare_shapes(candidates, scans[used:], found.several_scans)
    return found


def compare_shapes(candidates: dict[str, Floats], later: Floats, into: Figures) -> None:
    """Add each candidate's similarity to the mean of the later scans."""
    truth = later.mean(axis=0)
    for key, vector in candidates.items():
        figures = similarity(as_shape(vector), as_shape(truth)) | {"rms_mm": rms_mm(vector - truth)}
        for measure, value in figures.items():
            into[key][measure].append(value)


def _compare_doses(row: ShapeRow, candidates: dict[str, Floats], later: Floats, found: Evaluation) -> None:
    if (dose := dose_of(row)) is None:
        return
    truth, *others = dvhs_of(dose, np.array([later.mean(axis=0), *candidates.values()]))
    for key, dvh in zip(candidates, others, strict=True):
        found.dvh_points[key].append(dvh_error_points(dvh, truth, DOSE_LEVELS_GY))
        for name, measure in MEASURES.items():
            found.dose[key][name].append(measure(dvh) - measure(truth))


def coverage_tally(sampled: Floats, later: Floats) -> Floats:
    """The coverage of sampled shapes against that of the later scans, summed in tenths of probability."""
    lattice = Lattice.around(sampled.reshape(-1, 3), later.reshape(-1, 3))
    said, seen = (
        Coverage.of(lattice, lattice.voxels_of(each)).probability.ravel() for each in (sampled, later)
    )
    reached = np.flatnonzero(said)
    said, seen = said[reached], seen[reached]
    bins = np.minimum(said * _PROBABILITY_BINS, _PROBABILITY_BINS - 1).astype(int)
    return np.array([np.bincount(bins, weights, _PROBABILITY_BINS) for weights in (None, said, seen)])
