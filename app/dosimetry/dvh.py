"""The cumulative dose-volume histogram, as a curve that is straight between its points."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from app.dosimetry.dose import DoseGrid
from app.dosimetry.exposure import expose
from app.dosimetry.geometry.outlines import ranks
from app.dosimetry.geometry.structure import Structure
from app.errors import InputError

# The curve keeps its points by volume, closest together at both ends, so no hot spot costs it resolution.
_TAIL = np.geomspace(1e-7, 0.02, 120)
_KEPT_FRACTIONS = np.concatenate([_TAIL, np.linspace(0.02, 0.98, 961)[1:-1], 1 - _TAIL[::-1]])
MATERIAL_SHARE = 0.01
MATERIAL_GY = 0.01


class MetricUnavailable(InputError):
    """This DVH can't give that number."""


@dataclass(frozen=True, eq=False)
class Dvh:
    """A cumulative DVH: volume_fraction[i] of the whole structure is known to receive at least dose_gy[i].

    The curve falls from `covered_fraction` to zero. Where it is vertical, a dose repeats. The rest of the
    structure is outside the dose grid, and receives anything from nothing to `uncovered_limit_gy`.
    """

    dose_gy: np.ndarray
    volume_fraction: np.ndarray
    volume_cc: float | None
    covered_mean_gy: float
    covered_fraction: float = 1.0
    edge_gy: float | None = None  # the highest dose where the structure leaves the grid
    effective: bool = False  # as in DoseGrid

    @classmethod
    def from_samples(cls, dose_gy: ArrayLike, weights_cc: ArrayLike) -> "Dvh":
        """The DVH of weighted dose samples. A dose of NaN marks a sample outside the dose grid."""
        dose, weights = np.asarray(dose_gy), np.asarray(weights_cc, float)
        volume_cc = float(weights.sum())
        if not volume_cc > 0:
            raise MetricUnavailable("The structure is empty, so it has no DVH.", "Choose another structure.")
        covered = 1.0
        if (unknown := np.isnan(dose)).any():
            dose, weights = dose[~unknown], weights[~unknown]
            covered = float(weights.sum()) / volume_cc
        if not covered:
            return cls(np.zeros(1), np.zeros(1), volume_cc, np.nan, 0.0)
        dose, order = _ascending(dose)
        weights = weights[order]
        colder_cc = weights.cumsum()
        kept = np.minimum(colder_cc.searchsorted(_KEPT_FRACTIONS * colder_cc[-1]), len(dose) - 1)
        kept = np.concatenate([kept[:1], kept[1:][kept[1:] > kept[:-1]]])
        colder = (colder_cc[kept] - weights[kept] / 2) / colder_cc[-1]
        return cls(
            np.concatenate([[min(dose[0], 0), dose[0]], dose[kept], dose[-1:]]),
            np.concatenate([[1, 1], 1 - colder, [0]]) * covered,
            volume_cc,
            float(np.einsum("i,i", dose, weights) / colder_cc[-1]),
            covered,
        )

    @classmethod
    def from_cumulative(
        cls, dose_gy: ArrayLike, volume_fraction: ArrayLike, volume_cc: float | None = None
    ) -> "Dvh":
        """The DVH in a planning system's table. One that starts below 100% at 0 Gy is partly covered."""
        dose, fraction = np.asarray(dose_gy, float), np.asarray(volume_fraction, float)
        remedy = "Export the cumulative DVH again, over the whole dose range."
        if len(dose) < 2 or dose.shape != fraction.shape or not np.isfinite([dose, fraction]).all():
            raise InputError("The DVH needs at least two rows, each with a dose and a volume.", remedy)
        order = np.lexsort([-fraction, dose])
        dose, fraction = dose[order], fraction[order]
        if dose[0] < 0 or fraction.min() < -1e-3 or fraction.max() > 1.005 or np.diff(fraction).max() > 1e-3:
            raise InputError(
                "The DVH is not cumulative: its volume must fall from 100% as the dose rises.", remedy
            )
        fraction = np.minimum.accumulate(np.clip(fraction, 0, 1))
        if fraction[0] > 0.9995:  # Rounding in the export.
            fraction[fraction == fraction[0]] = 1
        if dose[0] > 0:
            dose, fraction = np.append(0, dose), np.append(1, fraction)
        if fraction[-1] > 0:
            # The last row of most exports is the last bin that holds any volume.
            dose, fraction = np.append(dose, 2 * dose[-1] - dose[-2]), np.append(fraction, 0)
        end = int(np.argmax(fraction == 0)) + 1
        dose, fraction = dose[:end], fraction[:end]
        mean_gy = float(np.trapezoid(fraction, dose) / fraction[0]) if fraction[0] else np.nan
        return cls(dose, fraction, volume_cc, mean_gy, float(fraction[0]))

    @property
    def mean_gy(self) -> float:
        return self.settled("The mean dose", lambda whole: whole.covered_mean_gy)

    @property
    def uncovered_limit_gy(self) -> float:
        """The most that the uncovered part is taken to receive. Dose can rise outwards, so it is generous."""
        highest_gy = float(self.dose_gy[-1])
        return max(2 * (highest_gy if self.edge_gy is None else self.edge_gy), 0.1 * highest_gy, 1.0)

    @property
    def outside_share(self) -> str:
        """The uncovered part, in words."""
        outside_pct = 100 * (1 - self.covered_fraction)
        return f"{outside_pct:.3g}%" if outside_pct >= 0.1 else "under 0.1%"

    def differential(self) -> tuple[np.ndarray, np.ndarray]:
        """Doses, and the fraction of the whole structure at each. They add up to the covered fraction."""
        fraction, width_gy = -np.diff(self.volume_fraction), np.diff(self.dose_gy)
        # A table's wide rows are split, since powers of dose are far from straight across them.
        parts = np.where(fraction > 0, 1 + 1000 * width_gy / (width_gy.sum() or 1), 0).astype(np.intp)
        row = np.repeat(np.arange(len(parts)), parts)
        along = (ranks(parts) + 0.5) / parts[row]
        return self.dose_gy[row] + width_gy[row] * along, fraction[row] / parts[row]

    def fraction_at(self, dose_gy: ArrayLike) -> np.ndarray:
        """The fraction that is known to receive at least each dose."""
        # Doses are stored to seven digits: a plateau at 59.999996 Gy does receive 60 Gy.
        return np.interp(np.asarray(dose_gy, float) * (1 - 2e-7) - 1e-12, self.dose_gy, self.volume_fraction)

    def dose_at(self, fraction: ArrayLike) -> np.ndarray:
        """The highest dose that is known to cover each fraction."""
        wanted = np.maximum(np.asarray(fraction, float) - 1e-13, 0)
        return np.interp(wanted, self.volume_fraction[::-1], self.dose_gy[::-1])

    def settled(
        self, label: str, measure: Callable[["Dvh"], float], negligible: float = MATERIAL_GY
    ) -> float:
        """A measure of the whole structure, provided that its uncovered part can't change it materially."""
        if self.covered_fraction == 1:
            return float(measure(self))
        if self.covered_fraction > 0:
            one, other = measure(self._completed(0)), measure(self._completed(self.uncovered_limit_gy))
            if abs(one - other) <= max(MATERIAL_SHARE * min(one, other), negligible):
                return float(one + other) / 2
        raise MetricUnavailable(
            f"{label} is not evaluable: {self.outside_share} of the structure is outside the dose grid, "
            "which could change it.",
            "Calculate the dose on a grid that covers the whole structure.",
        )

    def _completed(self, dose_gy: float) -> "Dvh":
        """The DVH as it would be if the uncovered part received this dose."""
        rest = 1 - self.covered_fraction
        split = np.searchsorted(self.dose_gy, dose_gy)
        there = float(self.fraction_at(dose_gy))
        return Dvh(
            np.concatenate([self.dose_gy[:split], [dose_gy, dose_gy], self.dose_gy[split:]]),
            np.concatenate(
                [self.volume_fraction[:split] + rest, [there + rest, there], self.volume_fraction[split:]]
            ),
            self.volume_cc,
            self.covered_mean_gy * self.covered_fraction + dose_gy * rest,
            effective=self.effective,
        )


def _ascending(dose_gy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The doses in order, and where each came from."""
    ascending = dose_gy.astype(float)
    if dose_gy.dtype != np.float32:
        order = ascending.argsort()
        return ascending[order], order
    # Widening leaves 29 bits spare, and a sort that carries the index in them is twice as fast as argsort.
    bits = ascending.view(np.int64)
    bits |= np.arange(len(bits))
    ascending.sort()
    order = bits & (2**29 - 1)
    bits ^= order
    return ascending, order


def compute_dvh(structure: Structure, dose: DoseGrid) -> Dvh:
    structure.require_volume()
    dose_gy, covered, weights_cc, extremes_gy = expose(structure, dose)
    dvh = Dvh.from_samples(np.where(covered, dose_gy, np.nan), weights_cc)
    curve_gy = dvh.dose_gy
    if dvh.covered_fraction:
        curve_gy[:2] = np.minimum(curve_gy[:2], extremes_gy.min(initial=np.inf))
        curve_gy[-1] = extremes_gy.max(initial=curve_gy[-1])
    edge_gy = float(dose_gy[~covered].max(initial=0))
    return replace(dvh, volume_cc=structure.volume_cc, edge_gy=edge_gy, effective=dose.effective)
