"""Optimising the fluence of a reference plan. Doses are over the top prescription."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.sampling import sample
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.beams import Beamlets, assumed_bounds_mm, cross_section
from app.dosimetry.reference_plan.grid import Grid
from app.dosimetry.reference_plan.intent import Organ, Target, Technique
from app.dosimetry.reference_plan.objective import (
    HOMOGENEOUS,
    STEREOTACTIC,
    LimitTerm,
    OrganTerm,
    Sampled,
    TargetTerm,
)

STEPS = 80
_ADAPT_FROM, _ADAPT_EVERY = 15, 5
# The organs' cost changes slowly, and they cover most of the grid. Unless a limit is exceeded, its gradient
# is kept for some steps, which moves no dose by more than a few thousandths of the prescription.
_ORGANS_EVERY = 8
# The cost of a deliverable plan, as shares of an even field's fluence: what leaks through closed leaves over
# a modulated delivery, and the least that a beamlet which points at a target adds to that. An arc passes each
# direction only briefly, so it modulates less than a field.
LEAKAGE, LEAST_IN_FIELD, LEAST_IN_ARC = 0.04, 0.18, 0.26
# Beamlets widen with the targets, so that a large plan takes hardly longer than a small one.
_NARROWEST_MM, _BEAMLETS_ACROSS, _MOST_ACROSS = 3.0, 12, 45
_VOXELS_PER_BEAMLET = 1.8
_TARGET_POINTS, _ORGAN_POINTS = (400, 12_000), (200, 5_000)
_ALL_ORGANS_POINTS = 100_000


class Optimum(NamedTuple):
    """A plan's dose, scaled until the targets of the top dose level are just covered."""

    dose: DoseGrid
    coverage: tuple[float, ...]  # each target's D95% over its prescription


class _Influence:
    """The linear map from a fluence to the dose at some structures' sample points."""

    def __init__(self, structures: Sequence[Sampled], grid: Grid, beamlets: Beamlets) -> None:
        points_mm = np.concatenate([np.empty((0, 3)), *(each.points_mm for each in structures)])
        stops = np.cumsum([len(each.points_mm) for each in structures])
        self._parts = {
            each: slice(stop - len(each.points_mm), stop)
            for each, stop in zip(structures, stops, strict=True)
        }
        pixels, self._to_points = grid.interpolation(points_mm)
        self._from_points = self._to_points.T
        self._along_z, self._in_slice = beamlets.along_z, beamlets.in_slice.take(pixels, axis=1)

    def doses(self, fluence: np.ndarray) -> dict[Sampled, np.ndarray]:
        doses = self._to_points @ (self._along_z @ (fluence @ self._in_slice)).ravel()
        return {each: doses[part] for each, part in self._parts.items()}

    def gradient(self, slopes: Iterable[tuple[Sampled, np.ndarray]]) -> np.ndarray:
        """A cost's gradient in the fluence, given its slopes in the dose at the structures' points."""
        total = np.zeros(self._to_points.shape[0], np.float32)
        for each, slope in slopes:
            total[self._parts[each]] += slope
        on_grid = (self._from_points @ total).reshape(len(self._along_z), -1)
        return self._along_z.T @ on_grid @ self._in_slice.T


class Optimiser:
    """One patient's beamlets and sample points."""

    def __init__(
        self, targets: Sequence[Target], organs: Sequence[Organ], technique: Technique, body: Structure | None
    ) -> None:
        self._targets, self._technique = targets, technique
        self._style = STEREOTACTIC if technique.stereotactic else HOMOGENEOUS
        width_mm = _beamlet_mm([target.structure for target in targets])
        voxel_mm = width_mm / _VOXELS_PER_BEAMLET

        # A point counts only for the hottest target that it is in.
        ranked = sorted(targets, key=lambda target: -target.dose_gy)
        self._target_points = [
            _sampled(target.structure, voxel_mm, _TARGET_POINTS, ranked[: ranked.index(target)])
            for target in targets
        ]
        counts = _ORGAN_POINTS[0], min(_ORGAN_POINTS[1], _ALL_ORGANS_POINTS // max(len(organs), 1))
        self._organ_points = [_sampled(organ.structure, voxel_mm, counts, ranked) for organ in organs]

        target_mm = np.concatenate([each.points_mm for each in self._target_points])
        bounds_mm = [body.bounds_mm if body else assumed_bounds_mm(target_mm)]
        bounds_mm += (target.structure.bounds_mm for target in targets)
        bounds_mm += (organ.structure.bounds_mm for organ in organs)
        self._grid = grid = Grid.around(target_mm, bounds_mm, voxel_mm)
        tissue = cross_section(grid, target_mm, body)
        self._beamlets = beamlets = Beamlets.aimed_at(target_mm, technique.gantry_deg, width_mm, grid, tissue)
        self._in_targets = _Influence(self._target_points, grid, beamlets)
        self._in_organs = _Influence(self._organ_points, grid, beamlets)
        # The squared dose over all tissue is a quadratic form in the fluence, so it needs no points.
        self._row_overlaps = _overlaps(beamlets.along_z.T, np.gradient(grid.z_mm) / 1000)
        self._column_overlaps = _overlaps(beamlets.in_slice, grid.areas_mm2 * tissue)

    def optimum(self, organs: Sequence[Organ]) -> Optimum:
        """The plan for the patient's organs, with these weights and limits."""
        top_gy = max(target.dose_gy for target in self._targets)
        targets = [
            TargetTerm(points, target.dose_gy / top_gy, self._style)
            for target, points in zip(self._targets, self._target_points, strict=True)
        ]
        target_cc = float(sum(points.free_cc.sum() for points in self._target_points))
        sparing: list[OrganTerm | LimitTerm] = []
        for organ, points in zip(organs, self._organ_points, strict=True):
            sparing.append(OrganTerm(points, organ, target_cc))
            sparing += [LimitTerm(points, limit, top_gy, target_cc) for limit in organ.limits]

        fluence = self._fluence(targets, sparing)
        doses = self._in_targets.doses(fluence)
        coverage = np.array([term.coverage(doses[term.points]) for term in targets])
        scale = 1 / min(each for each, term in zip(coverage, targets, strict=True) if term.prescribed == 1)
        dose = np.minimum(self._beamlets.dose(fluence * np.float32(scale)), self._technique.highest_dose)
        return Optimum(self._grid.dose(dose), tuple((coverage * scale).tolist()))

    def _fluence(self, targets: list[TargetTerm], organs: list[OrganTerm | LimitTerm]) -> np.ndarray:
        """The fluence after a fixed number of accelerated projected gradient steps (FISTA).

        Each beamlet's step is one over its row sum of the Hessian's bound, which can't overshoot.
        """
        can_open = self._beamlets.can_open.astype(np.float32)
        doses = self._in_targets.doses(can_open) | self._in_organs.doses(can_open)
        row_sums = self._tissue_gradient(can_open)
        for influence, terms in (self._in_targets, targets), (self._in_organs, organs):
            row_sums += influence.gradient(
                (term.points, term.curvature * doses[term.points]) for term in terms
            )
        step = can_open / np.maximum(row_sums, 1e-12)

        even = np.mean(
            [term.prescribed / np.median(doses[term.points]) for term in targets], dtype=np.float32
        )
        least = even * (LEAKAGE + (LEAST_IN_ARC if self._technique.is_arc else LEAST_IN_FIELD) * can_open)
        fluence = ahead = np.maximum(even * can_open, least)
        is_exceeded = False
        for count in range(STEPS):
            if is_exceeded or count % _ORGANS_EVERY == 0:
                sparing, is_exceeded = self._organs_gradient(ahead, organs)
            doses = self._in_targets.doses(ahead)
            if count >= _ADAPT_FROM and count % _ADAPT_EVERY == 0:
                for term in targets:
                    term.adapt(doses[term.points])
            covering = self._in_targets.gradient((t.points, t.slope(doses[t.points])) for t in targets)
            gradient = covering + sparing + self._tissue_gradient(ahead)
            previous, fluence = fluence, np.maximum(ahead - step * gradient, least)
            ahead = fluence + count / (count + 3) * (fluence - previous)
        return fluence

    def _organs_gradient(
        self, fluence: np.ndarray, terms: list[OrganTerm | LimitTerm]
    ) -> tuple[np.ndarray, bool]:
        """The gradient of the organs' cost, and whether any limit adds to it."""
        doses = self._in_organs.doses(fluence)
        slopes = {term: term.slope(doses[term.points]) for term in terms}
        is_exceeded = any(slope.any() for term, slope in slopes.items() if isinstance(term, LimitTerm))
        return self._in_organs.gradient((term.points, slope) for term, slope in slopes.items()), is_exceeded

    def _tissue_gradient(self, fluence: np.ndarray) -> np.ndarray:
        return self._style.tissue_cost * (self._row_overlaps @ fluence @ self._column_overlaps)


def _beamlet_mm(targets: Sequence[Structure]) -> float:
    side_mm = 10 * sum(target.volume_cc for target in targets) ** (1 / 3)
    span_mm = np.ptp([target.bounds_mm for target in targets], axis=(0, 1)) / (1, 1, 2)
    return float(max(_NARROWEST_MM, side_mm / _BEAMLETS_ACROSS, span_mm.max() / _MOST_ACROSS))


def _sampled(
    structure: Structure, voxel_mm: float, counts: tuple[int, int], outranking: Sequence[Target]
) -> Sampled:
    """About a point for each voxel of a structure, within `counts`. Those in `outranking` are not free."""
    points_mm, weights_cc = sample(structure, int(np.clip(1000 * structure.volume_cc / voxel_mm**3, *counts)))
    is_free = np.ones(len(points_mm), bool)
    for target in outranking:
        low, high = target.structure.bounds_mm
        near = is_free & ((low <= points_mm) & (points_mm <= high)).all(axis=1)
        is_free[near] = ~target.structure.contains(points_mm[near])
    return Sampled(points_mm, weights_cc.astype(np.float32), is_free)


def _overlaps(profiles: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The integral of the product of every two profiles, each a row of values over cells of these sizes."""
    roots = np.sqrt(sizes, dtype=np.float32)
    parts = np.array_split(np.flatnonzero(sizes), 8)  # one at a time, to spare memory
    weighted = (profiles[:, cells] * roots[cells] for cells in parts)
    return np.asarray(sum(part @ part.T for part in weighted))
