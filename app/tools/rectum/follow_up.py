"""Repeat scans as an outcome: what the planning scan alone predicted, against what they then showed."""

import numpy as np

from app.formats.cases.case import Case
from app.toolkit.contract.analysis import Finding, Observation
from app.toolkit.display.presentation import Table, Text
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.method.dose import MEASURES, dvhs_of, evaluable, interval
from app.tools.rectum.method.estimation import estimate, population_of, prior_for
from app.tools.rectum.method.forecast import COURSES_SAMPLED, Forecast
from app.tools.rectum.method.surface import as_shape, shape_dice, volume_cc
from app.tools.rectum.schemas import BAND, ShapeParameters
from app.tools.rectum.training.rows import row_of

_QUANTITIES = {
    "volume_cc": ("Rectal volume", "cc"),
    "eud_gy": ("Rectal EUD", "Gy"),
    "d5_gy": ("Rectal D5%", "Gy"),
}


def finding(case: Case, worked: Forecast, model: ModelFile[ShapeParameters] | None) -> Finding:
    """The prediction from the planning scan beside the repeat scans' mean shape, and a row for a cohort."""
    series, dose = worked.series, worked.treatment.dose
    row = row_of(case, series, dose).model_dump(mode="json")
    if model is None:
        kept = Text(paragraphs=("These scans can be collected into a cohort, to train a population model.",))
        return Finding(blocks=(kept,), row=row)
    population = prior_for(series.vectors()[0], population_of(model.parameters))
    later = np.array([scan.shape.ravel() for scan in series.scans[1:]])
    first = estimate("shrinkage", series.vectors(), population, model.parameters.settings).moved(
        series.anchor_mm
    )
    # The samples are averages over as many days as were scanned, so the interval is for what is observed.
    shapes = np.vstack([later.mean(axis=0), first.mean, first.sample(COURSES_SAMPLED, len(later))])
    figures = {"volume_cc": [volume_cc(as_shape(each)) for each in shapes]}
    if dose and evaluable(worked.mean, dose):
        dvhs = dvhs_of(dose, shapes)
        figures |= {key: list(map(measure, dvhs)) for key, measure in MEASURES.items()}
    observations, rows = [], []
    for key, (observed, predicted, *sampled) in figures.items():
        (quantity, unit), band = _QUANTITIES[key], interval(predicted, sampled)
        bounds = {"low": band.low, "high": band.high, "level": BAND}
        observations.append(
            Observation(quantity=quantity, unit=unit, predicted=predicted, observed=observed, **bounds)
        )
        expected = f"{predicted:.1f} ({band.low:.1f} to {band.high:.1f})"
        rows.append((f"{quantity} ({unit})", expected, f"{observed:.1f}"))

    truth = as_shape(shapes[0])
    before, after = shape_dice(series.planning.shape, truth), shape_dice(as_shape(first.mean), truth)
    table = Table(
        title="Check of the model: its prediction from the planning scan alone, against the repeat scans",
        columns=("Measure", f"Predicted ({BAND:.0%} interval)", "Mean shape of the repeat scans"),
        rows=tuple(rows),
        note=f"Dice with that mean shape: the prediction {after:.2f}, the planning shape {before:.2f}.",
    )
    return Finding(
        blocks=(table,),
        observations=tuple(observations),
        tallies={"Dice of the planning shape": before, "Dice of the estimate": after},
        row=row,
    )
