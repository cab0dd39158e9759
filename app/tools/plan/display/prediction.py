"""How a prediction for every organ reads, and its files."""

from collections.abc import Iterator

from app.dosimetry.protocols.goals import LIVER_FUNCTIONS
from app.formats.tables.csv_export import write_csv
from app.toolkit.contract.regimen import Regimen
from app.toolkit.display.charts import Axis, Chart, Guide, Mark
from app.toolkit.display.looks import look_of
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table, Text
from app.toolkit.dose_prediction import display
from app.toolkit.dose_prediction.curves import MEAN, OUTPUTS
from app.toolkit.dose_prediction.objectives import objective_files
from app.toolkit.protocols.display import goal_marks
from app.tools.plan.method.prediction import Predicted
from app.tools.plan.schemas import PlanPrediction

_MOST_CURVES, _MOST_BANDS = 12, 3


def present(predicted: Predicted, marks: list[str]) -> Presentation:
    result = predicted.result
    missed = display.missed_words(result.goals)
    goals = display.goals_table(result.protocol.label if result.protocol else "Goals", result.goals)
    sections = [
        Section(blocks=(*goals, _chart(predicted), _organs_table(result))),
        *display.reference_sections(result.reference_plan),
    ]
    if result.objectives:
        objectives = display.objectives_table(result.objectives, marks)
        sections.append(
            Section(title="Optimisation objectives", blocks=(objectives,), folded=len(objectives.rows) > 12)
        )
    return Presentation(
        headline=f"{_opening(result, 'Extrapolation' in marks)} {missed or _met_words(result)}".strip(),
        tone="caution" if missed or "Extrapolation" in marks else "neutral",
        numbers=tuple(_numbers(result)),
        sections=(*sections, _basis(result)),
    )


def _opening(result: PlanPrediction, extrapolation: bool) -> str:
    organs, regimen = counted(len(result.organs), "organ"), Regimen(result.prescription_gy, result.fractions)
    modelled = sum(result.basis[name] == "model" for name in result.organs)
    if not modelled:
        return f"Physics estimate, not yet calibrated: the achievable doses of {organs} at {regimen}."
    rest = len(result.organs) - modelled
    sources = "from trained models"
    if rest:
        sources = f"{modelled} {sources} and {rest} from the uncalibrated reference plan"
    opening = "Extrapolation: the" if extrapolation else "The"
    return f"{opening} achievable doses of {organs} at {regimen}, {sources}."


def _met_words(result: PlanPrediction) -> str:
    judged = sum(goal.predicted is not None for goal in result.goals)
    unknown = sum(goal.predicted is None and not goal.is_excused for goal in result.goals)
    within = f"The estimate is within the limit for {counted(judged, 'goal')}." if judged else ""
    return within + (f" {counted(unknown, 'goal')} can't be evaluated." if unknown else "")


def _numbers(result: PlanPrediction) -> Iterator[KeyNumber]:
    note = f"In {counted(result.fractions, 'fraction')}" if result.fractions else ""
    yield KeyNumber(label="Highest prescription", value=f"{result.prescription_gy:.4g}", unit="Gy", note=note)
    if judged := [goal for goal in result.goals if goal.predicted]:
        within = sum(not display.is_missed(goal) for goal in judged)
        yield KeyNumber(
            label="Organ goals within reach", value=f"{within} of {len(judged)}", note="By the estimate"
        )


def _by_dose(result: PlanPrediction) -> list[str]:
    return sorted(result.organs, key=lambda name: -result.organs[name][MEAN].value)


def _chart(predicted: Predicted) -> Chart:
    result, series = predicted.result, []
    with_goals = {goal.structure for goal in result.goals}
    names = sorted(_by_dose(result), key=lambda name: name not in with_goals)[:_MOST_CURVES]
    marks: list[Mark] = []
    for name in names:
        ink, stroke = look_of(name)
        forecast, banded = predicted.forecasts[name], len(names) <= _MOST_BANDS
        series.append(display.dvh_series(name, forecast, result.prescription_gy, ink, stroke, banded))
        marks += goal_marks(
            (goal for goal in result.goals if goal.structure == name), result.volumes_cc[name], ink
        )
    left_out = f" ({len(names)} of {len(result.organs)} organs)" if len(names) < len(result.organs) else ""
    return Chart(
        title=f"Achievable DVHs{left_out}" + ". A triangle marks a goal's limit" * bool(marks),
        description="The predicted share of each organ that receives at least each dose.",
        x=Axis(label="Dose (Gy)", low=0),
        y=Axis(label="Volume (%)", low=0, high=100),
        series=tuple(series),
        marks=tuple(marks),
        guides=(Guide(axis="x", value=result.prescription_gy, label="Prescription"),),
    )


def _organs_table(result: PlanPrediction) -> Table:
    rows = (
        {"Organ": name}
        | {
            display.metric_words(m): display.band_words(result.organs[name][m])
            for m in (MEAN, "D0%[Gy]", "D50%[Gy]")
        }
        | {"From": display.SOURCE_WORDS[result.basis[name]]}
        for name in _by_dose(result)
    )
    return display.table("Achievable doses, in Gy, with their bands", rows)


def _basis(result: PlanPrediction) -> Section:
    by_model: dict[str, list[str]] = {}
    for organ, model in result.models.items():
        by_model.setdefault(f"“{model.name}” ({model.origin}, SHA-256 {model.sha256[:12]})", []).append(organ)
    facts = {
        "Protocol": result.protocol and result.protocol.citation,
        "Liver function": result.child_pugh and LIVER_FUNCTIONS[result.child_pugh],
        "Models": "; ".join(f"{model} for {', '.join(organs)}" for model, organs in by_model.items()),
        **display.reference_facts(result.reference_plan),
    }
    items = tuple((label, words) for label, words in facts.items() if words)
    limits = (*display.MODEL_LIMITS * bool(result.models), *display.REFERENCE_LIMITS)
    return Section(title="Basis", blocks=(Facts(items=items), Text(paragraphs=limits)))


def files(predicted: Predicted, marks: list[str]) -> dict[str, bytes]:
    result, note = predicted.result, ["; ".join(marks)] if marks else []
    rows = (
        [name, metric, *(round(float(each) * result.prescription_gy, 3) for each in doses), own.basis, *note]
        for name, own in predicted.forecasts.items()
        for metric, *doses in zip(OUTPUTS, own.expected, own.low, own.high, strict=True)
    )
    header = ["structure", "metric", "predicted_gy", "low_gy", "high_gy", "basis", *["note"] * len(note)]
    return {"predicted-dvhs.csv": write_csv(header, rows)} | objective_files(result.objectives, marks)
