"""Asking for a patient's reference plans, and reading DVHs from them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.geometry.sampling import sample
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.band import BandedDvh
from app.dosimetry.reference_plan.intent import Limit, Organ, Target, Technique
from app.dosimetry.reference_plan.optimiser import Optimiser, Optimum
from app.errors import InputError, LimitError

MOST_TARGETS, MOST_ORGANS = 50, 100
WIDEST_MM, LONGEST_MM = 800, 2200
# A patient's plans are asked for again at each edit of a form, and when the result is saved. These keep about
# twenty plans of a liver, and 20 MB of DVHs.
KEPT_BYTES, KEPT_DVHS = 40_000_000, 1000


def share_inside(part: Structure, whole: Structure) -> float:
    """The share of one structure's volume that lies inside another."""
    points_mm, weights_cc = sample(part, 2000)
    return float(weights_cc[whole.contains(points_mm)].sum() / weights_cc.sum())


@dataclass(frozen=True, eq=False)
class ReferencePlan:
    """An estimate of the achievable dose. It is no treatment plan, and its grid is never exported."""

    request: Hashable  # all that decides its dose over the top prescription
    optimum: Optimum
    top_gy: float
    technique: Technique

    @property
    def dose(self) -> DoseGrid:
        return replace(self.optimum.dose, values_gy=self.top_gy * self.optimum.dose.values_gy)

    def dvh(self, structure: Structure) -> Dvh:
        """The DVH of a target, an organ or a part of one."""
        dvh, top_gy = self._relative_dvh(structure), self.top_gy
        mean_gy, edge_gy = top_gy * dvh.covered_mean_gy, dvh.edge_gy and top_gy * dvh.edge_gy
        return replace(dvh, dose_gy=top_gy * dvh.dose_gy, covered_mean_gy=mean_gy, edge_gy=edge_gy)

    @cached(LRUCache(KEPT_DVHS), key=lambda plan, each: (plan.request, each.fingerprint), lock=Lock())
    def _relative_dvh(self, structure: Structure) -> Dvh:
        dvh = compute_dvh(structure, self.optimum.dose)
        dvh.volume_fraction.flags.writeable = False  # Every caller gets this same array.
        return dvh

    def banded(self, organ: Structure) -> BandedDvh:
        """An organ's DVH, with the band of the reference plan's errors on public plans."""
        return BandedDvh.around(self.dvh(organ), self.top_gy, self.technique)


@dataclass(frozen=True, eq=False)
class Planner:
    """One patient's structures and beams, for which plans are optimised."""

    targets: Sequence[Target]
    organs: Sequence[Organ]
    technique: Technique
    body: Structure | None = None

    def __post_init__(self) -> None:
        if not self.targets:
            raise InputError(
                "A reference plan needs a target.", "Name a target and its dose.", field="target"
            )
        if len(self.targets) > MOST_TARGETS or len(self.organs) > MOST_ORGANS:
            cause = f"A reference plan takes at most {MOST_TARGETS} targets and {MOST_ORGANS} organs."
            raise LimitError(cause, "Choose fewer structures.")
        span_mm = np.ptp([each.bounds_mm for each in self._structures], axis=(0, 1))
        if (span_mm > (WIDEST_MM, WIDEST_MM, LONGEST_MM)).any():
            cause = f"The structures span more than {WIDEST_MM} mm in a slice, or {LONGEST_MM} mm in length."
            raise LimitError(cause, "Remove stray contours, or leave out the structure that has them.")
        for target in self.targets:
            if self.body and share_inside(target.structure, self.body) < 0.5:
                cause = f"Most of {target.structure.name} lies outside the body outline, {self.body.name}."
                raise InputError(cause, "Choose another body outline, or none.", field="body")

    @property
    def top_gy(self) -> float:
        return max(target.dose_gy for target in self.targets)

    def plan(
        self, sparing: float | Mapping[str, float] = 1.0, limits: Mapping[str, Sequence[Limit]] | None = None
    ) -> ReferencePlan:
        """The plan in which `sparing` multiplies the weight of every organ, or of those that it names.

        `limits`, by the organ's name, take the place of all the organs' own.
        """
        names = [organ.structure.name for organ in self.organs]
        factors = sparing if isinstance(sparing, Mapping) else dict.fromkeys(names, sparing)
        for name in factors.keys() - names:
            raise InputError(f"{name} is not an organ of this plan.", "Choose one of its organs.")
        organs = [
            replace(
                organ,
                weight=organ.weight * factors.get(name, 1),
                limits=organ.limits if limits is None else tuple(limits.get(name, ())),
            )
            for name, organ in zip(names, self.organs, strict=True)
        ]
        return ReferencePlan(self._request(organs), self._optimum(organs), self.top_gy, self.technique)

    @property
    def _structures(self) -> list[Structure]:
        targets, organs = ([each.structure for each in part] for part in (self.targets, self.organs))
        return [*targets, *organs, *filter(None, [self.body])]

    @cached_property
    def _optimiser(self) -> Optimiser:
        return Optimiser(self.targets, self.organs, self.technique, self.body)

    def _request(self, organs: Sequence[Organ]) -> Hashable:
        """All that decides a plan's dose over its top prescription. Names and that prescription don't."""

        def relative(dose_gy: float) -> float:
            return round(dose_gy / self.top_gy, 9)

        return (
            tuple(each.fingerprint for each in self._structures),
            tuple(relative(target.dose_gy) for target in self.targets),
            tuple((organ.serial, organ.weight) for organ in organs),
            tuple(tuple((relative(each.dose_gy), each.volume_cc) for each in o.limits) for o in organs),
            self.technique,
        )

    @cached(LRUCache(KEPT_BYTES, lambda optimum: optimum.dose.values_gy.nbytes), key=_request, lock=Lock())
    def _optimum(self, organs: Sequence[Organ]) -> Optimum:
        optimum = self._optimiser.optimum(organs)
        optimum.dose.values_gy.flags.writeable = False  # Every caller gets this same array.
        return optimum
