"""Optimisation objectives from predicted DVHs, as a table and as a RayStation script."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from app.dosimetry.metrics import MetricUnavailable
from app.dosimetry.protocols.goals import Goal
from app.dosimetry.reference_plan.intent import Limit
from app.toolkit.dose_prediction.curves import DECILES_PCT, MEAN, METRICS
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.marks import marked_csv
from app.toolkit.dose_prediction.schemas import Objective

# Shares of the top prescription. Lower doses are scatter, which no optimiser steers, and higher ones are
# those of the overlap with the target.
_LEAST_POINT, _LEAST_MEAN, _MOST_POINT, _LEAST_STEP = 0.1, 0.05, 0.95, 0.04

_SCRIPT = """\
# Optimisation objectives from Foredose, for RayStation's scripting. They are for one patient: check
# that the open plan is that patient's. Doses are in cGy for the whole course. Every weight is 1.
{marks}
from connect import CompositeAction, get_current

# Where an ROI has another name in RayStation, change it on the right.
ROI_NAMES = {{
{names}
}}
# The structure, the function's type, its dose level and its percent volume.
OBJECTIVES = [
{objectives}
]

known = [roi.Name for roi in get_current("Case").PatientModel.RegionsOfInterest]
missing = [name for name in ROI_NAMES.values() if name not in known]
if missing:
    raise ValueError("Nothing was added. Create these ROIs, or edit ROI_NAMES: " + ", ".join(missing))
optimizations = list(get_current("Plan").PlanOptimizations)
if len(optimizations) != 1:
    raise ValueError("Nothing was added. The doses are the whole course's, so use a plan with one beam set.")

with CompositeAction("Add objectives from Foredose"):
    for structure, kind, dose_cgy, percent in OBJECTIVES:
        added = optimizations[0].AddOptimizationFunction(FunctionType=kind, RoiName=ROI_NAMES[structure])
        added.DoseFunctionParameters.DoseLevel = dose_cgy
        added.DoseFunctionParameters.Weight = 1
        if kind == "MaxDvh":
            added.DoseFunctionParameters.PercentVolume = percent
        if kind == "MaxEud":
            added.DoseFunctionParameters.EudParameterA = 1  # the mean dose
"""


def limit_of(goal: Goal, organ_cc: float, prescription_gy: float, target_cc: float | None) -> Limit | None:
    """The limit that a goal sets on physical dose, if it is one that a plan can be steered by."""
    metric = goal.metric
    is_plain = metric.lies_on_dvh or (metric.kind == "Mean" and not metric.conversion)
    if is_plain and goal.is_upper != (metric.kind == "CV"):
        with suppress(MetricUnavailable):
            value = goal.at(prescription_gy, target_cc).limit.value
            return Limit.of_goal(metric, value, organ_cc, prescription_gy)
    return None


def objectives_of(
    structure: str,
    forecast: Forecast,
    top_gy: float,
    organ_cc: float | None,
    *,
    serial: bool = False,
    goals: Sequence[Goal] = (),
    target_cc: float | None = None,
) -> Iterator[Objective]:
    """An organ's objectives: the points of its DVH that can be steered, and the goals that are at risk."""
    doses_gy = forecast.doses_gy(top_gy)

    def objective(pct: float | None, dose_gy: float, ambitious_gy: float, is_goal: bool = False) -> Objective:
        return Objective(
            structure=structure,
            metric=MEAN if pct is None else f"D{pct:.3g}%[Gy]",
            volume_pct=pct,
            volume_cc=organ_cc * pct / 100 if organ_cc and pct is not None else None,
            dose_gy=dose_gy,
            ambitious_gy=ambitious_gy,
            source="protocol" if is_goal else forecast.basis,
        )

    last_gy = float("inf")
    for pct, metric in zip(DECILES_PCT[:-1], METRICS, strict=False):
        dose = doses_gy[metric]
        is_useful = dose.value < _MOST_POINT * top_gy if pct else serial
        if is_useful and _LEAST_POINT * top_gy <= dose.value <= last_gy - _LEAST_STEP * top_gy:
            yield objective(pct, dose.value, dose.low)
            last_gy = dose.value
    if _LEAST_MEAN * top_gy <= (mean := doses_gy[MEAN]).value < _MOST_POINT * top_gy:
        yield objective(None, mean.value, mean.low)
    high = forecast.dvhs(top_gy, organ_cc).high
    for goal in goals if organ_cc else ():
        assert organ_cc
        if (limit := limit_of(goal, organ_cc, top_gy, target_cc)) and (limit.volume_cc or 0) < organ_cc:
            share = None if limit.volume_cc is None else limit.volume_cc / organ_cc
            if (high.covered_mean_gy if share is None else high.dose_at(share)) > limit.dose_gy:
                yield objective(share and round(100 * share, 2), limit.dose_gy, limit.dose_gy, is_goal=True)


def objective_files(objectives: Sequence[Objective], marks: Sequence[str]) -> dict[str, bytes]:
    """The objectives by file name. Each row, and the script, carries the marks."""
    if not objectives:
        return {}
    columns = ("structure", "type", "metric", "volume_pct", "volume_cc", "dose_gy", "ambitious_gy", "source")
    rows = ([(dict(each) | {"type": "upper"})[column] for column in columns] for each in objectives)
    return {
        "objectives.csv": marked_csv(columns, rows, marks, decimals=2),
        "objectives-raystation.py": raystation_script(objectives, marks).encode("ascii", "replace"),
    }


def raystation_script(objectives: Sequence[Objective], marks: Sequence[str]) -> str:
    """A script that adds the objectives to the open plan. Names are escaped, so that they stay text."""

    def function(each: Objective) -> str:
        kind = "MaxEud" if each.volume_pct is None else "MaxDvh" if each.volume_pct else "MaxDose"
        return f'    (u{each.structure!a}, "{kind}", {round(100 * each.dose_gy)}, {each.volume_pct}),'

    names = dict.fromkeys(each.structure for each in objectives)
    return _SCRIPT.format(
        marks="".join(f"# {mark}\n" for mark in marks),
        names="\n".join(f"    u{name!a}: u{name!a}," for name in names),
        objectives="\n".join(map(function, objectives)),
    )
