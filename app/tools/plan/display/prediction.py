"""How a prediction for every organ reads, and its files."""

from collections.abc import Iterator

from app.dosimetry.protocols.goals import LIVER_FUNCTIONS
from app.toolkit.contract.regimen import Regimen
from app.toolkit.display.charts import Chart, Mark
from app.toolkit.display.looks import look_of
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import KeyNumber, Presentation, Section, Table, Text
from app.toolkit.dose_prediction import display
from app.toolkit.dose_prediction.curves import MEAN, OUTPUTS
from app.toolkit.dose_prediction.marks import EXTRAPOLATION, marked_csv
from app.toolkit.dose_prediction.objectives import objective_files
from app.toolkit.protocols.display import goal_marks, metric_words, unevaluable_words
from app.tools.plan.method.prediction import Predicted
from app.tools.plan.schemas import PlanPrediction

_MOST_CURVES, _MOST_BANDS = 12, 3
_SHOWN = (MEAN, "D0%[Gy]", "D50%[Gy]")


def present(predicted: Predicted, marks: list[str]) -> Presentation:
    result = predicted.result
    is_doubted = EXTRAPOLATION in marks or any(map(display.is_missed, result.goals))
    goals = display.outlook_table(result.protocol, result.goals)
    sections = [
        Section(blocks=(*goals, _chart(predicted), _organs_table(result))),
        *display.reference_sections(result.reference_plan, result.goals),
    ]
    if result.objectives:
        objectives = display.objectives_table(result.objectives, marks)
        sections.append(
            Section(title="Optimisation objectives", blocks=(objectives,), folded=len(objectives.rows) > 12)
        )
    return Presentation(
        headline="Extrapolation. " * (EXTRAPOLATION in marks) + _headline(result),
        tone="caution" if is_doubted else "neutral",
        numbers=tuple(_numbers(result)),
        sections=(*sections, _basis(result)),
    )


def _headline(result: PlanPrediction) -> str:
    regimen, needed = Regimen(result.prescription_gy, result.fractions), _needed(result)
    judged = [goal for goal in result.goals if goal.predicted]
    if missed := display.out_of_reach_words(judged):
        finding = f"At {regimen}, {missed}"
    elif 0 < len(judged) < needed:
        look = "look" if judged[1:] else "looks"
        finding = f"{len(judged)} of {needed} organ goals {look} achievable at {regimen}."
    elif judged:
        which = {1: "The organ goal looks", 2: "Both organ goals look"}
        finding = f"{which.get(len(judged), f'All {len(judged)} organ goals look')} achievable at {regimen}."
    else:
        finding = f"These are the achievable doses of {counted(len(result.organs), 'organ')} at {regimen}."
    unknown = unevaluable_words(goal for goal in result.goals if not goal.predicted)
    estimated = sum(basis == "reference_plan" for basis in result.basis.values())
    if estimated == len(result.basis):
        return f"Uncalibrated estimate. {finding} {unknown}".strip()
    partly = f"For {counted(estimated, 'organ')}, the estimate is uncalibrated." if estimated else ""
    return " ".join(filter(None, [finding, unknown, partly]))


def _numbers(result: PlanPrediction) -> Iterator[KeyNumber]:
    yield display.prescription_number("Highest prescription", result.prescription_gy, result.fractions)
    if judged := [goal for goal in result.goals if goal.predicted]:
        within = sum(not display.is_missed(goal) for goal in judged)
        yield KeyNumber(label="Organ goals within reach", value=f"{within} of {_needed(result)}")


def _needed(result: PlanPrediction) -> int:
    """The number of goals, without those of absent optional structures."""
    return sum(not goal.is_excused for goal in result.goals)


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
        series.append(display.predicted_series(name, forecast, result.prescription_gy, ink, stroke, banded))
        goals = (goal for goal in result.goals if goal.structure == name)
        marks += goal_marks(goals, result.volumes_cc[name], ink)
    some = f" of {len(names)} of {len(result.organs)} organs" if len(names) < len(result.organs) else ""
    return display.dvh_chart(f"Achievable DVHs{some}", series, marks, result.prescription_gy)


def _organs_table(result: PlanPrediction) -> Table:
    rows = (
        {"Organ": name}
        | {metric_words(metric): display.band_words(result.organs[name][metric]) for metric in _SHOWN}
        | {"From": display.SOURCE_WORDS[result.basis[name]]}
        for name in _by_dose(result)
    )
    return display.table("Achievable doses, in Gy, with their 90% intervals", rows)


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
    limits = (*display.MODEL_LIMITS * bool(result.models), *display.REFERENCE_LIMITS)
    return Section(title="Basis", blocks=(display.facts(facts), Text(paragraphs=limits)))


def files(predicted: Predicted, marks: list[str]) -> dict[str, bytes]:
    result, gy = predicted.result, predicted.result.prescription_gy
    rows = (
        [name, metric, *(gy * each for each in doses), own.basis]
        for name, own in predicted.forecasts.items()
        for metric, *doses in zip(OUTPUTS, own.expected, own.low, own.high, strict=True)
    )
    header = ["structure", "metric", "predicted_gy", "low_gy", "high_gy", "basis"]
    dvhs = marked_csv(header, rows, marks, decimals=3)
    return {"predicted-dvhs.csv": dvhs} | objective_files(result.objectives, marks)
