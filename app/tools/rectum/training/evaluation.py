"""The paper's evaluation: each patient, left out of the model, against the mean of their later scans."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from app.toolkit.models.trainer import Progress
from app.tools.rectum.method.coverage import Coverage, voxels_of
from app.tools.rectum.method.dose import VoxelDoses, measures
from app.tools.rectum.method.similarity import Reference
from app.tools.rectum.method.surface import Floats, Lattice, as_shape, rms_mm
from app.tools.rectum.paper import estimate, shrinkage
from app.tools.rectum.schemas import PAPER_SHRINKAGE, ShapeRow
from app.tools.rectum.training.rows import dose_of, vectors_of
from app.tools.rectum.training.tuning import Tuning

DOSE_LEVELS_GY = np.arange(2.5, 100.1, 2.5)
_PROBABILITY_BINS = 10
_SAMPLES = 40


@dataclass
class Evaluation:
    """Figures are listed by candidate and measure, one for each patient. Dose figures are errors."""

    one_scan: dict[str, dict[str, list[float]]] = field(default_factory=lambda: defaultdict(_by_measure))
    several_scans: dict[str, dict[str, list[float]]] = field(default_factory=lambda: defaultdict(_by_measure))
    dose: dict[str, dict[str, list[float]]] = field(default_factory=lambda: defaultdict(_by_measure))
    dvh_points: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    # For each tenth of coverage probability: the voxels in it, and the sums of what was said and seen.
    coverage: Floats = field(default_factory=lambda: np.zeros((3, _PROBABILITY_BINS)))


def _by_measure() -> dict[str, list[float]]:
    return defaultdict(list)


def evaluate_folds(rows: Sequence[ShapeRow], tuning: Tuning, progress: Progress) -> Evaluation:
    found = Evaluation()
    for index, (row, fold, settings) in enumerate(zip(rows, tuning.folds, tuning.fold_settings, strict=True)):
        progress(index / len(rows), f"Comparing shapes for patient {index + 1} of {len(rows)}")
        scans, used = vectors_of(row), tuning.several
        # What the fold's coordinates leave out of a scan (a turn, the finest detail) is put back unchanged.
        origins = scans - fold.scans @ tuning.basis
        origin = origins[0]
        shrunk = estimate("shrinkage", fold.scans, fold.population, settings)
        reduced = {
            "shrinkage": shrunk.mean,
            "paper_shrinkage": shrinkage(fold.scans[0], fold.population, PAPER_SHRINKAGE).mean,
            "variational": estimate("variational", fold.scans[:1], fold.population, settings).mean,
        }
        candidates = {"planning": scans[0]} | {k: origin + v @ tuning.basis for k, v in reduced.items()}
        compare_shapes(candidates, scans[1:], found.one_scan)
        _compare_doses(row, {key: candidates[key] for key in ("planning", "shrinkage")}, scans[1:], found)
        found.coverage += coverage_tally(origin + shrunk.sample(_SAMPLES) @ tuning.basis, scans[1:])
        if 1 < used < len(scans):
            candidates = {"average": scans[:used].mean(axis=0)}
            for method in ("niw", "variational"):
                mean = estimate(method, fold.scans[:used], fold.population, settings).mean
                candidates[method] = origins[:used].mean(axis=0) + mean @ tuning.basis
            compare_shapes(candidates, scans[used:], found.several_scans)
    return found


def compare_shapes(
    candidates: dict[str, Floats], later: Floats, into: dict[str, dict[str, list[float]]]
) -> None:
    truth = later.mean(axis=0)
    reference = Reference(as_shape(truth))
    for key, vector in candidates.items():
        figures = vars(reference.compare(as_shape(vector))) | {"rms_mm": rms_mm(vector - truth)}
        for measure, value in figures.items():
            into[key][measure].append(value)


def _compare_doses(row: ShapeRow, candidates: dict[str, Floats], later: Floats, found: Evaluation) -> None:
    if (dose := dose_of(row)) is None:
        return
    vectors = np.array([later.mean(axis=0), *candidates.values()])
    lattice = Lattice.around(vectors.reshape(-1, 3))
    voxels = voxels_of(lattice, vectors)
    truth, *others = map(VoxelDoses(dose, lattice, voxels).dvh, voxels)
    for key, dvh in zip(candidates, others, strict=True):
        found.dvh_points[key].append(
            100 * (dvh.fraction_at(DOSE_LEVELS_GY) - truth.fraction_at(DOSE_LEVELS_GY))
        )
        for name, measure in measures().items():
            found.dose[key][name].append(measure(dvh) - measure(truth))


def coverage_tally(sampled: Floats, later: Floats) -> Floats:
    """A map from the sampled shapes against the later scans, over the voxels that the map reaches."""
    lattice = Lattice.around(sampled.reshape(-1, 3), later.reshape(-1, 3))
    said, seen = (
        Coverage.of(lattice, voxels_of(lattice, each)).probability.ravel() for each in (sampled, later)
    )
    reached = np.flatnonzero(said)
    said, seen = said[reached], seen[reached]
    bins = np.minimum(said * _PROBABILITY_BINS, _PROBABILITY_BINS - 1).astype(int)
    return np.array([np.bincount(bins, weights, _PROBABILITY_BINS) for weights in (None, said, seen)])
