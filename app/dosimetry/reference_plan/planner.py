"""Optimising a reference plan, and reading DVHs from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.geometry.sampling import Samples, sample
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.band import BandedDvh
from app.dosimetry.reference_plan.beams import Beamlets, assumed_bounds_mm, cross_section
from app.dosimetry.reference_plan.grid import Grid
from app.dosimetry.reference_plan.intent import Limit, Organ, Target, Technique, require_weight
from app.dosimetry.reference_plan.objective import (
    HOMOGENEOUS,
    STEREOTACTIC,
    LimitTerm,
    OrganTerm,
    Sampled,
    TargetTerm,
)
from app.errors import InputError, LimitError

MOST_TARGETS, MOST_ORGANS = 50, 100
WIDEST_MM, LONGEST_MM = 800, 2200
STEPS = 80
_ADAPT_FROM, _ADAPT_EVERY = 15, 5
# The cost of a deliverable plan, as shares of an even field's fluence: what leaks through closed leaves over
# a modulated delivery, and the least that a beamlet which points at a target adds to that. An arc passes each
# direction only briefly, so it modulates less than a field.
LEAKAGE, LEAST_IN_FIELD, LEAST_IN_ARC = 0.04, 0.18, 0.26
# Beamlets widen with the targets, so that a large plan takes hardly longer than a small one.
_NARROWEST_MM, _BEAMLETS_ACROSS, _MOST_ACROSS = 3.0, 12, 45
_VOXELS_PER_BEAMLET = 1.8
_TARGET_POINTS, _ORGAN_POINTS = (400, 12_000), (200, 5_000)
_ALL_ORGANS_POINTS = 100_000


@dataclass(frozen=True, eq=False)
class ReferencePlan:
    """An estimate of the achievable dose. It is no treatment plan, and its grid is never exported."""

    dose: DoseGrid
    top_gy: float
    technique: Technique
    coverage: tuple[float, ...]  # each target's D95% over its prescription

    def dvh(self, structure: Structure) -> Dvh:
        """The DVH of a target, an organ or a part of one."""
        return compute_dvh(structure, self.dose)

    def banded(self, organ: Structure) -> BandedDvh:
        """An organ's DVH, with the band of the reference plan's errors on public plans."""
        return BandedDvh.around(self.dvh(organ), self.top_gy, self.technique)


class Planner:
    """One patient's beamlets and sample points, from which plans are optimised."""

    def __init__(
        self,
        targets: Sequence[Target],
        organs: Sequence[Organ],
        technique: Technique,
        body: Structure | None = None,
    ) -> None:
        bounds_mm = _checked_bounds_mm(targets, organs, body)
        self.targets, self.organs, self.technique, self.body = targets, organs, technique, body
        self.top_gy = max(target.dose_gy for target in targets)
        self._style = STEREOTACTIC if technique.stereotactic else HOMOGENEOUS
        width_mm = _beamlet_mm([target.structure for target in targets])
        voxel_mm = width_mm / _VOXELS_PER_BEAMLET

        samples = [_sample(target.structure, voxel_mm, _TARGET_POINTS) for target in targets]
        target_mm = np.concatenate([each.points_mm for each in samples])
        if body is None:
            bounds_mm.append(assumed_bounds_mm(target_mm))
        else:
            _require_inside(body, targets, samples)
        fewest, most = _ORGAN_POINTS[0], min(_ORGAN_POINTS[1], _ALL_ORGANS_POINTS // max(len(organs), 1))
        samples += [_sample(organ.structure, voxel_mm, (fewest, most)) for organ in organs]
        points_mm = np.concatenate([each.points_mm for each in samples])
        sampled = _ranked(samples, points_mm, targets)
        self._target_points, self._organ_points = sampled[: len(targets)], sampled[len(targets) :]

        self._grid = grid = Grid.around(target_mm, bounds_mm, voxel_mm)
        tissue = cross_section(grid, target_mm, body)
        self._beamlets = beamlets = Beamlets.aimed_at(target_mm, technique.gantry_deg, width_mm, grid, tissue)
        pixels, self._to_points = grid.interpolation(points_mm)
        self._from_points = self._to_points.T
        self._in_slice = beamlets.in_slice.take(pixels, axis=1)
        # The squared dose over all tissue is a quadratic form in the fluence, so it needs no points.
        self._row_overlaps = _overlaps(beamlets.along_z.T, np.gradient(grid.z_mm) / 1000)
        self._column_overlaps = _overlaps(beamlets.in_slice, grid.areas_mm2 * tissue)

    def plan(
        self, sparing: float | Mapping[str, float] = 1.0, limits: Mapping[str, Sequence[Limit]] | None = None
    ) -> ReferencePlan:
        """The plan in which `sparing` multiplies the weight of every organ, or of those that it names.

        `limits`, by the organ's name, take the place of all the organs' own.
        """
        names = [organ.structure.name for organ in self.organs]
        factors = sparing if isinstance(sparing, Mapping) else dict.fromkeys(names, sparing)
        for name, factor in factors.items():
            require_weight(factor)
            if name not in names:
                raise InputError(f"{name} is not an organ of this plan.", "Choose one of its organs.")
        targets = [
            TargetTerm(points, target.dose_gy / self.top_gy, self._style)
            for target, points in zip(self.targets, self._target_points, strict=True)
        ]
        target_cc = float(sum(points.free_cc.sum() for points in self._target_points))
        organs: list[OrganTerm | LimitTerm] = []
        for organ, points in zip(self.organs, self._organ_points, strict=True):
            organs.append(OrganTerm(points, organ, factors.get(organ.structure.name, 1), target_cc))
            own = organ.limits if limits is None else limits.get(organ.structure.name, ())
            organs += [LimitTerm(points, limit, self.top_gy, target_cc) for limit in own]

        fluence = self._optimise(targets, organs)
        doses = self._doses(fluence)
        coverage = np.array([term.coverage(doses[term.points.part]) for term in targets])
        scale = 1 / min(each for each, term in zip(coverage, targets, strict=True) if term.prescribed == 1)
        dose_gy = self._beamlets.dose(fluence * np.float32(scale * self.top_gy))
        np.minimum(dose_gy, self.technique.highest_dose * self.top_gy, out=dose_gy)
        return ReferencePlan(
            self._grid.dose(dose_gy), self.top_gy, self.technique, tuple((coverage * scale).tolist())
        )

    def _optimise(self, targets: list[TargetTerm], organs: list[OrganTerm | LimitTerm]) -> np.ndarray:
        """The fluence after a fixed number of accelerated projected gradient steps (FISTA).

        Each beamlet's step is one over its row sum of the Hessian's bound, which can't overshoot.
        """
        terms: list[TargetTerm | OrganTerm | LimitTerm] = [*targets, *organs]
        can_open = self._beamlets.can_open.astype(np.float32)
        open_doses = self._doses(can_open)
        curvatures = np.zeros_like(open_doses)
        for term in terms:
            curvatures[term.points.part] += term.curvature
        step = can_open / np.maximum(self._gradient(can_open, curvatures * open_doses), 1e-12)

        even = np.mean(
            [t.prescribed / np.median(open_doses[t.points.part]) for t in targets], dtype=np.float32
        )
        least = even * (LEAKAGE + (LEAST_IN_ARC if self.technique.is_arc else LEAST_IN_FIELD) * can_open)
        fluence = ahead = np.maximum(even * can_open, least)
        for count in range(STEPS):
            doses = self._doses(ahead)
            if count >= _ADAPT_FROM and count % _ADAPT_EVERY == 0:
                for target in targets:
                    target.adapt(doses[target.points.part])
            slopes = np.zeros_like(doses)
            for term in terms:
                slopes[term.points.part] += term.slope(doses[term.points.part])
            previous, fluence = fluence, np.maximum(ahead - step * self._gradient(ahead, slopes), least)
            ahead = fluence + count / (count + 3) * (fluence - previous)
        return fluence

    def _doses(self, fluence: np.ndarray) -> np.ndarray:
        """The dose at every sample point."""
        return self._to_points @ (self._beamlets.along_z @ (fluence @ self._in_slice)).ravel()

    def _gradient(self, fluence: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The cost's gradient in the fluence, given its slope in the dose at every sample point."""
        along_z = self._beamlets.along_z
        on_grid = (self._from_points @ slopes).reshape(len(along_z), -1)
        tissue = self._row_overlaps @ fluence @ self._column_overlaps
        return along_z.T @ on_grid @ self._in_slice.T + self._style.tissue_cost * tissue


def _checked_bounds_mm(
    targets: Sequence[Target], organs: Sequence[Organ], body: Structure | None
) -> list[np.ndarray]:
    """The box of every structure. It raises for a request that is empty or too large."""
    if not targets:
        raise InputError("A reference plan needs a target.", "Name a target and its dose.", field="target")
    if len(targets) > MOST_TARGETS or len(organs) > MOST_ORGANS:
        cause = f"A reference plan takes at most {MOST_TARGETS} targets and {MOST_ORGANS} organs."
        raise LimitError(cause, "Choose fewer structures.")
    structures = [*(target.structure for target in targets), *(organ.structure for organ in organs)]
    bounds_mm = [structure.bounds_mm for structure in structures + ([body] if body else [])]
    if (np.ptp(bounds_mm, axis=(0, 1)) > (WIDEST_MM, WIDEST_MM, LONGEST_MM)).any():
        cause = f"The structures span more than {WIDEST_MM} mm in a slice, or {LONGEST_MM} mm in length."
        raise LimitError(cause, "Remove stray contours, or leave out the structure that has them.")
    return bounds_mm


def _require_inside(body: Structure, targets: Sequence[Target], samples: Sequence[Samples]) -> None:
    for target, (points_mm, _) in zip(targets, samples, strict=True):
        if body.contains(points_mm[::10]).mean() < 0.5:
            raise InputError(
                f"Most of {target.structure.name} lies outside the body outline, {body.name}.",
                "Choose another body outline, or none.",
                field="body",
            )


def _beamlet_mm(targets: Sequence[Structure]) -> float:
    side_mm = 10 * sum(target.volume_cc for target in targets) ** (1 / 3)
    span_mm = np.ptp([target.bounds_mm for target in targets], axis=(0, 1)) / (1, 1, 2)
    return float(max(_NARROWEST_MM, side_mm / _BEAMLETS_ACROSS, span_mm.max() / _MOST_ACROSS))


def _sample(structure: Structure, voxel_mm: float, counts: tuple[int, int]) -> Samples:
    return sample(structure, int(np.clip(1000 * structure.volume_cc / voxel_mm**3, *counts)))


def _ranked(samples: Sequence[Samples], points_mm: np.ndarray, targets: Sequence[Target]) -> list[Sampled]:
    """The samples of the targets and then the organs. A point counts only for the hottest target it is in."""
    stops = np.cumsum([len(each.weights_cc) for each in samples])
    parts = [slice(stop - len(each.weights_cc), stop) for stop, each in zip(stops, samples, strict=True)]
    is_free, is_outranked = np.ones((2, len(points_mm)), bool)
    for index in sorted(range(len(targets)), key=lambda index: -targets[index].dose_gy):
        structure = targets[index].structure
        is_outranked[parts[index]] = False
        low, high = structure.bounds_mm
        near = is_outranked & is_free & ((low <= points_mm) & (points_mm <= high)).all(axis=1)
        is_free[near] = ~structure.contains(points_mm[near])
    return [
        Sampled(part, each.weights_cc.astype(np.float32), is_free[part])
        for part, each in zip(parts, samples, strict=True)
    ]


def _overlaps(profiles: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The integral of the product of every two profiles, each a row of values over cells of these sizes."""
    roots = np.sqrt(sizes, dtype=np.float32)
    parts = np.array_split(np.flatnonzero(sizes), 8)  # one at a time, to spare memory
    weighted = (profiles[:, cells] * roots[cells] for cells in parts)
    return np.asarray(sum(part @ part.T for part in weighted))
