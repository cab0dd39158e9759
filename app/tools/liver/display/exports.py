"""The files that come with a record. Each row says so when it is simulated or uncalibrated."""

from collections.abc import Iterable

from app.toolkit.dose_prediction.curves import OUTPUTS
from app.toolkit.dose_prediction.marks import marked_csv, marks_of
from app.toolkit.dose_prediction.objectives import objective_files
from app.tools.liver.method.planned import Planned
from app.tools.liver.method.prediction import Predicted
from app.tools.liver.paper import EDGES_MM


def marks_for(predicted: Predicted) -> list[str]:
    result = predicted.result
    uncalibrated = "reference_plan" in (result.basis, *(each.source for each in result.objectives))
    return marks_of(predicted.simulated, uncalibrated, result.extrapolation)


def files(predicted: Predicted, planned: Planned | None = None) -> dict[str, bytes]:
    result, outlook = predicted.result, predicted.forecast
    marks = marks_for(predicted)
    rings = (
        (i + 1, EDGES_MM[i], EDGES_MM[i + 1], share, result.organ_cc and share * result.organ_cc)
        for i, share in enumerate(result.ring_fractions)
    )
    made = {"rings.csv": marked_csv(("ring", "from_mm", "to_mm", "fraction", "volume_cc"), rings, marks, 4)}
    if outlook and result.prescription_gy:
        columns: dict[str, Iterable[object]] = {"metric": OUTPUTS}
        for name, curve in ("predicted", outlook.expected), ("low", outlook.low), ("high", outlook.high):
            columns[f"{name}_gy"] = curve * result.prescription_gy
        if planned:
            columns["planned_gy"] = planned.doses_gy()[0].values()
        made["predicted-dvh.csv"] = marked_csv(list(columns), zip(*columns.values(), strict=True), marks, 4)
    return made | objective_files(result.objectives, marks)
