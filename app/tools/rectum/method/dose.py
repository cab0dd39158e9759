"""The dose to shapes that the rectum may take. The dose itself is taken to stay where it was planned."""

from collections.abc import Callable, Sequence

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, MetricUnavailable
from app.dosimetry.metrics import evaluate, parse_metric
from app.dosimetry.radiobiology import RECTUM_LKB, geud, ntcp
from app.notices import Notice
from app.toolkit.contract.results import Interval
from app.tools.rectum.method.surface import Floats, Indices, Lattice
from app.tools.rectum.schemas import BAND, DoseFigure, DvhBand

Measure = Callable[[Dvh], float]

_D5 = parse_metric("D5%[Gy]")
_TAILS = ((1 - BAND) / 2, (1 + BAND) / 2)
_BINS = 256


def measures(fractions: int | None = None) -> dict[str, Measure]:
    """By their keys in the result. EUD is of the physical dose; NTCP converts it to 2 Gy fractions."""
    found: dict[str, Measure] = {
        "eud_gy": lambda dvh: geud(dvh, 1 / RECTUM_LKB.n),
        "d5_gy": lambda dvh: evaluate(dvh, _D5),
    }
    if fractions:
        found["ntcp_pct"] = lambda dvh: 100 * ntcp(dvh, RECTUM_LKB, fractions)
    return found


class VoxelDoses:
    """The dose in a lattice's voxels, looked up and binned once for the DVHs of many shapes.

    Beyond the grid its edge continues. Callers give a figure only where that can't matter to the estimate.
    """

    def __init__(self, dose: DoseGrid, lattice: Lattice, shapes: Sequence[Indices]) -> None:
        needed = np.zeros(lattice.size, bool)
        for voxels in shapes:
            needed[voxels] = True
        places = np.flatnonzero(needed)
        # At the voxels' centres, a gradient along an axis would give a DVH of steps.
        scatter = np.random.default_rng(0).uniform(-0.5, 0.5, (len(places), 3)) * lattice.voxel_mm
        dose_gy, covered = dose.nearest(lattice.points_mm(places) + scatter)
        dose_gy, top_gy = np.maximum(dose_gy, 0), max(float(dose_gy.max()), 0) + 1e-3
        # Edges by rank as well as by dose, so that a hot spot nearby doesn't make the bins coarse.
        by_rank = np.sort(dose_gy)[:: len(dose_gy) // _BINS + 1]
        self._edges_gy = np.union1d(np.linspace(0, top_gy, _BINS), by_rank)
        self._bins = np.zeros(lattice.size, np.int16)
        self._bins[places] = np.searchsorted(self._edges_gy, dose_gy, side="right") - 1
        self._covered = np.ones(lattice.size, bool)
        self._covered[places] = covered

    def _at_least(self, voxels: Indices) -> Floats:
        return np.bincount(self._bins[voxels], minlength=len(self._edges_gy))[::-1].cumsum()[::-1]

    def dvh(self, voxels: Indices) -> Dvh:
        return Dvh.from_cumulative(self._edges_gy, self._at_least(voxels) / len(voxels))

    def curve_pct(self, voxels: Indices, levels_gy: Floats) -> Floats:
        """The share of the shape that is known to receive each level."""
        known = self._at_least(voxels[self._covered[voxels]])
        return 100 * np.interp(levels_gy, self._edges_gy, known) / len(voxels)


def interval(value: float, samples: Sequence[float]) -> Interval:
    low, high = np.quantile(samples, _TAILS)
    return Interval(value=value, low=min(low, value), high=max(high, value))


def dose_figures(
    planned: Dvh, estimated: Dvh, sampled: Sequence[Dvh], fractions: int | None
) -> tuple[dict[str, DoseFigure], list[Notice]]:
    notices: dict[str, Notice] = {}

    def of(dvh: Dvh, measure: Measure, whose: str) -> float | None:
        try:
            return measure(dvh)
        except MetricUnavailable as error:
            notices[whose + error.cause] = Notice(code="dose_withheld", message=f"{whose}: {error}")
            return None

    figures = {}
    for key, measure in measures(fractions).items():
        before, value = of(planned, measure, "Planning rectum"), of(estimated, measure, "Estimated rectum")
        spread = None if value is None else interval(value, [measure(dvh) for dvh in sampled])
        figures[key] = DoseFigure(planned=before, estimated=spread)
    return figures, list(notices.values())


def dvh_band(
    planned: Dvh, estimated: Dvh, doses: VoxelDoses, courses: Sequence[Indices], days: Sequence[Indices]
) -> DvhBand:
    top_gy = 1.03 * max(planned.dose_gy[-1], estimated.dose_gy[-1])
    step_gy = next((step for step in (0.1, 0.25, 0.5, 1, 2, 5) if top_gy <= 200 * step), top_gy / 200)
    levels_gy = np.arange(0, top_gy + 2 * step_gy, step_gy)
    curve = 100 * estimated.fraction_at(levels_gy)
    over_course, on_a_day = (
        [doses.curve_pct(each, levels_gy) for each in shapes] for shapes in (courses, days)
    )
    (low, high), (daily_low, daily_high) = (
        np.quantile(each, _TAILS, axis=0) for each in (over_course, on_a_day)
    )
    columns = {
        "dose_gy": levels_gy,
        "planned_pct": 100 * planned.fraction_at(levels_gy),
        "estimated_pct": curve,
        "low_pct": np.minimum(low, curve),
        "high_pct": np.maximum(high, curve),
        "daily_mean_pct": np.mean(on_a_day, axis=0),
        "daily_low_pct": daily_low,
        "daily_high_pct": daily_high,
    }
    return DvhBand(**{name: tuple(values.round(3).tolist()) for name, values in columns.items()})
