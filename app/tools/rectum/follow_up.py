"""Repeat scans as an outcome: what the planning scan alone predicted, against what they then showed."""

from typing import TYPE_CHECKING

import numpy as np

from app.dosimetry.dvh import MetricUnavailable, compute_dvh
from app.toolkit.contract.analysis import Finding, Observation
from app.toolkit.display.presentation import Table
from app.tools.rectum.method.coverage import voxels_of
from app.tools.rectum.method.dose import VoxelDoses, interval, measures
from app.tools.rectum.method.forecast import COURSES_SAMPLED, Forecast, placed
from app.tools.rectum.method.population import Population
from app.tools.rectum.method.similarity import shape_dice
from app.tools.rectum.method.surface import Floats, Lattice, as_shape, volume_cc
from app.tools.rectum.paper import estimate
from app.tools.rectum.schemas import BAND, Settings
from app.tools.rectum.training.rows import row_of

if TYPE_CHECKING:
    from app.formats.cases.case import Case

_QUANTITIES = {
    "volume_cc": ("Rectal volume", "cc"),
    "eud_gy": ("Rectal EUD", "Gy"),
    "d5_gy": ("Rectal D5%", "Gy"),
}


def finding(case: "Case", worked: Forecast, population: Population, settings: Settings) -> Finding:
    series = worked.series
    later = np.array([scan.shape.ravel() for scan in series.scans[1:]])
    first = placed(estimate("shrinkage", series.vectors(), population, settings), series)
    # The samples are averages over as many days as were scanned, so the interval is for what is observed.
    shapes = np.vstack([later.mean(axis=0), first.mean, first.sample(COURSES_SAMPLED, len(later))])
    observations, rows = [], []
    for key, (observed, predicted, *sampled) in _figures(shapes, worked).items():
        (quantity, unit), band = _QUANTITIES[key], interval(predicted, sampled)
        bounds = {"low": band.low, "high": band.high, "level": BAND}
        observations.append(
            Observation(quantity=quantity, unit=unit, predicted=predicted, observed=observed, **bounds)
        )
        rows.append(
            (
                f"{quantity} ({unit})",
                f"{predicted:.1f} ({band.low:.1f} to {band.high:.1f})",
                f"{observed:.1f}",
            )
        )

    before, after = (
        shape_dice(each, as_shape(shapes[0])) for each in (series.planning.shape, as_shape(first.mean))
    )
    table = Table(
        title="The planning scan's prediction against the repeat scans",
        columns=("Measure", f"Predicted ({BAND:.0%} interval)", "Mean shape of the repeat scans"),
        rows=tuple(rows),
        note=f"Dice with that mean shape: the prediction {after:.2f}, the planning shape {before:.2f}.",
    )
    return Finding(
        blocks=(table,),
        observations=tuple(observations),
        tallies={"Dice of the planning shape": before, "Dice of the estimate": after},
        row=row_of(case, series, worked.treatment.dose).model_dump(mode="json"),
    )


def _figures(shapes: Floats, worked: Forecast) -> dict[str, list[float]]:
    figures = {"volume_cc": [volume_cc(as_shape(each)) for each in shapes]}
    if (dose := worked.treatment.dose) is None:
        return figures
    lattice = Lattice.around(shapes.reshape(-1, 3))
    voxels = voxels_of(lattice, shapes)
    dvhs, whole = list(map(VoxelDoses(dose, lattice, voxels).dvh, voxels)), compute_dvh(worked.mean, dose)
    for key, measure in measures().items():
        try:
            measure(whole)
        except MetricUnavailable:
            continue  # the result says why
        figures[key] = [measure(dvh) for dvh in dvhs]
    return figures
