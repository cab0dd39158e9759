"""The dose to shapes that the rectum may take. The dose itself is taken to stay where it was planned."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, MetricUnavailable, compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.radiobiology import RECTUM_LKB, ntcp
from app.notices import Notice, collecting, report
from app.toolkit.contract.results import Interval
from app.tools.rectum.method.forecast import Forecast, Samples
from app.tools.rectum.method.surface import Indices, Lattice
from app.tools.rectum.paper import Floats, d5_gy, eud_gy
from app.tools.rectum.schemas import BAND, DoseFigure, DvhBand

Measure = Callable[[Dvh], float]

MEASURES: dict[str, Measure] = {"eud_gy": eud_gy, "d5_gy": d5_gy}  # by their keys in the result
_TAILS = ((1 - BAND) / 2, (1 + BAND) / 2)
_BINS = 256
_WHOLLY_COVERED = 0.995


def dvhs_of_voxels(dose: DoseGrid, lattice: Lattice, shapes: Sequence[Indices]) -> list[Dvh]:
    """The DVH of each of many shapes, from one look-up of the dose.

    Beyond the grid its edge continues. Callers give a figure only where that can't matter to the estimate.
    """
    needed = np.zeros(lattice.size, bool)
    for voxels in shapes:
        needed[voxels] = True
    places = np.flatnonzero(needed)
    # At the voxels' centres, a gradient along an axis would give a DVH of steps.
    scatter = np.random.default_rng(0).uniform(-0.5, 0.5, (len(places), 3)) * lattice.voxel_mm
    dose_gy = np.maximum(dose.nearest(lattice.points_mm(places) + scatter)[0], 0)
    # Edges by rank as well as by dose, so that a hot spot nearby doesn't make the bins coarse.
    by_rank = np.sort(dose_gy)[:: len(dose_gy) // _BINS + 1]
    edges_gy = np.union1d(np.linspace(0, float(dose_gy.max()) + 1e-3, _BINS), by_rank)
    bins = np.zeros(lattice.size, np.int16)
    bins[places] = np.searchsorted(edges_gy, dose_gy, side="right") - 1
    counts = (np.bincount(bins[voxels], minlength=len(edges_gy)) for voxels in shapes)
    return [Dvh.from_cumulative(edges_gy, each[::-1].cumsum()[::-1] / each.sum()) for each in counts]


def dvhs_of(dose: DoseGrid, vectors: Floats) -> list[Dvh]:
    """The DVH of each shape, given one a row."""
    lattice = Lattice.around(vectors.reshape(-1, 3))
    return dvhs_of_voxels(dose, lattice, lattice.voxels_of(vectors))


def evaluable(rectum: Structure, dose: DoseGrid) -> bool:
    """Whether the dose grid covers enough of a rectum to give its EUD and D5%."""
    dvh = compute_dvh(rectum, dose)
    with collecting():
        return all(_figure(dvh, measure, rectum.name) is not None for measure in MEASURES.values())


def _band(value: Any, samples: Sequence[Any], stretch: float) -> Floats:
    """The ends of the samples' central `BAND`, widened to hold `value` and then stretched about it."""
    low, high = np.quantile(samples, _TAILS, axis=0)
    return value + stretch * np.array([np.minimum(low - value, 0), np.maximum(high - value, 0)])


def interval(value: float, samples: Sequence[float], stretch: float = 1, most: float = np.inf) -> Interval:
    """A value with the interval that its samples give, between 0 and `most`."""
    low, high = np.clip(_band(value, samples, stretch), 0, max(most, value))
    return Interval(value=value, low=low, high=high)


def _ntcp_interval(value_pct: float, samples_pct: Sequence[float], stretch: float) -> Interval:
    """NTCP with its interval, which is stretched on the probit scale, where NTCP is linear in dose."""
    value, *samples = ndtri(np.clip(np.array([value_pct, *samples_pct]) / 100, 1e-15, 1 - 1e-15))
    low, high = 100 * ndtr(_band(value, samples, stretch))
    return Interval(value=value_pct, low=min(low, value_pct), high=max(high, value_pct))


def dose_figures(worked: Forecast, samples: Samples) -> dict[str, Any]:
    """The result's EUD, D5%, NTCP and DVH, by their keys. There are none without a dose."""
    dose, fractions, lattice = worked.treatment.dose, worked.treatment.fractions, worked.coverage.lattice
    if dose is None:
        return {}
    planned, estimated = compute_dvh(worked.series.planning.rectum, dose), compute_dvh(worked.mean, dose)
    sampled = dvhs_of_voxels(dose, lattice, [*lattice.voxels_of(samples.courses), *samples.days])
    courses, days = sampled[: len(samples.courses)], sampled[len(samples.courses) :]
    measures, stretch = dict(MEASURES), samples.stretch
    if fractions:
        measures["ntcp_pct"] = lambda dvh: 100 * ntcp(dvh, RECTUM_LKB, fractions)
    figures = {}
    for key, measure in measures.items():
        before = _figure(planned, measure, "Planning rectum")
        value = _figure(estimated, measure, "Estimated rectum")
        spread_of = _ntcp_interval if key == "ntcp_pct" else partial(interval, most=dose.max_gy)
        spread = None if value is None else spread_of(value, [measure(dvh) for dvh in courses], stretch)
        figures[key] = DoseFigure(planned=before, estimated=spread)
    return {**figures, "dvh": _dvh_band(planned, estimated, courses, days, stretch)}


def _figure(dvh: Dvh, measure: Measure, whose: str) -> float | None:
    try:
        return measure(dvh)
    except MetricUnavailable as error:
        report(Notice(code="dose_withheld", message=f"{whose}: {error}"))
        return None


def _dvh_band(
    planned: Dvh, estimated: Dvh, courses: Sequence[Dvh], days: Sequence[Dvh], stretch: float
) -> DvhBand | None:
    """The curves at those doses, if any, where a part outside the dose grid can't change them."""
    top_gy = 1.03 * max(planned.dose_gy[-1], estimated.dose_gy[-1])
    step_gy = next((step for step in (0.1, 0.25, 0.5, 1, 2, 5) if top_gy <= 200 * step), top_gy / 200)
    levels_gy = np.arange(0, top_gy + 2 * step_gy, step_gy)
    if cut_off := [dvh for dvh in (planned, estimated) if dvh.covered_fraction < _WHOLLY_COVERED]:
        known_from_gy = max(dvh.uncovered_limit_gy for dvh in cut_off)
        levels_gy = levels_gy[levels_gy > known_from_gy]
        given = f"given only above {known_from_gy:.0f} Gy" if known_from_gy < top_gy else "not evaluable"
        message = f"{cut_off[0].outside_share} of the rectum is outside the dose grid, so its DVH is {given}."
        report(Notice(code="partly_covered", message=message))
        if known_from_gy >= top_gy:
            return None

    def curve(dvh: Dvh) -> Floats:
        return 100 * dvh.fraction_at(levels_gy)

    def band(middle: Floats, curves: list[Floats]) -> Floats:
        """Its edges are DVHs too: within 0 to 100%, and never rising with dose."""
        low, high = np.clip(_band(middle, curves, stretch), 0, 100)
        return np.array([np.minimum.accumulate(low), np.maximum.accumulate(high[::-1])[::-1]])

    low, high = band(curve(estimated), list(map(curve, courses)))
    daily = list(map(curve, days))
    daily_low, daily_high = band(np.mean(daily, axis=0), daily)
    columns = {
        "dose_gy": levels_gy,
        "planned_pct": curve(planned),
        "estimated_pct": curve(estimated),
        "low_pct": low,
        "high_pct": high,
        "daily_mean_pct": np.mean(daily, axis=0),
        "daily_low_pct": daily_low,
        "daily_high_pct": daily_high,
    }
    return DvhBand(**{name: tuple(values.round(3).tolist()) for name, values in columns.items()})
