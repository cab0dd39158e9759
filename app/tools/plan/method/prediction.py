"""Every organ's achievable DVH: from a trained model that covers the patient, or else the reference plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from app.errors import InputError
from app.notices import Notice, collecting, report
from app.toolkit.contract.results import SIMULATED_MODEL
from app.toolkit.dose_prediction.estimate import UNCALIBRATED, Estimate, place_goals
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.organ_model import UNTESTED, OrganModel
from app.toolkit.dose_prediction.planning import PlanningCase, unknown_organs
from app.toolkit.protocols.matching import Matcher
from app.toolkit.protocols.protocol import Protocol
from app.tools.plan.method.intent import Intent, goals_for, with_named_organs
from app.tools.plan.schemas import ModelUsed, PlanPrediction, PredictionInputs


@dataclass(frozen=True)
class Predicted:
    """A prediction's result, with the curves that its pictures and files are made from."""

    result: PlanPrediction
    forecasts: Mapping[str, Forecast]


def model_forecasts(
    case: PlanningCase, matcher: Matcher, models: Sequence[OrganModel], wanted: Sequence[str] = ()
) -> tuple[PlanningCase, dict[str, tuple[Forecast, OrganModel]]]:
    """The case with the models' organs, and the first model's forecast of each of those that are wanted."""
    found: dict[str, tuple[Forecast, OrganModel]] = {}
    whole = case
    for model in models:
        own, standards = case, {}
        for standard in model.scope.organs:
            try:
                own, (name,) = with_named_organs(own, matcher, [standard])
            except InputError:
                continue
            standards[name] = standard
        for name, standard in standards.items():
            if name not in found and (not wanted or name in wanted):
                found[name] = model.forecast(own, name, standard), model
                whole = whole.with_organ(own.organs[name].structure, own.standards[name])
    return whole, found


def predict(
    intent: Intent, protocol: Protocol | None, inputs: PredictionInputs, models: Sequence[OrganModel]
) -> Predicted:
    matcher = intent.matcher
    case, asked = with_named_organs(intent.case, matcher, [name for name in inputs.organ if name])
    case, goals, unplaced = place_goals(case, goals_for(protocol, inputs, case.regimen), matcher)
    suiting = [
        model for model in models if model.covers(intent.case, matcher, protocol.name if protocol else None)
    ]
    with collecting() as noticed:
        with_models, modelled = model_forecasts(intent.case, matcher, suiting, asked and [*asked, *goals])
    report(*_one_of_each_kind(noticed))
    case = replace(
        case,
        organs={**with_models.organs, **case.organs},
        standards={**with_models.standards, **case.standards},
    )
    case = case if asked else _with_unknown_organs(case, matcher)
    if not case.organs:
        remedy = f"Name them among: {', '.join(matcher.names)}."
        raise InputError("No organ at risk was recognised.", remedy, field="organ")
    estimate = Estimate(case, goals, inputs, intent.plan)
    shown = asked or list(case.organs)
    forecasts = {
        name: modelled[name][0] if name in modelled else estimate.forecast(name) for name in (*shown, *goals)
    }
    used = {name: model.file for name, (_, model) in modelled.items()}
    _report_evidence(
        forecasts, [each for each in models if each not in suiting and _shares_organs(each, case)]
    )
    if any(file.origin == "simulated" for file in used.values()):
        report(SIMULATED_MODEL)
    traded = with_named_organs(case, matcher, [inputs.spare])[1][0] if inputs.spare else estimate.hardest()
    lines = [line for name, own in goals.items() for line in case.predicted_goals(name, forecasts[name], own)]
    result = PlanPrediction(
        organs={name: forecasts[name].doses_gy(case.top_gy) for name in shown},
        basis={name: forecast.basis for name, forecast in forecasts.items()},
        models={name: ModelUsed.of(file, forecasts[name].method) for name, file in used.items()},
        volumes_cc={name: case.organs[name].structure.volume_cc for name in forecasts},
        prescription_gy=case.top_gy,
        fractions=case.regimen.fractions,
        child_pugh=inputs.child_pugh,
        protocol=protocol and protocol.stamp,
        goals=(*lines, *unplaced),
        reference_plan=estimate.summary(traded),
        objectives=tuple(
            each for name in shown for each in case.objectives(name, forecasts[name], goals.get(name, ()))
        ),
    )
    return Predicted(result, forecasts)


def _one_of_each_kind(notices: Sequence[Notice]) -> Iterator[Notice]:
    """The notices, with the cautions of extrapolation for every organ joined into one for each reason."""
    reasons: dict[str, list[str]] = {}
    for notice in notices:
        if notice.message.endswith(UNTESTED):
            reasons.setdefault(notice.code, []).append(notice.message.removesuffix(UNTESTED))
        else:
            yield notice
    yield from (Notice(code=code, message="".join(own) + UNTESTED) for code, own in reasons.items())


def _with_unknown_organs(case: PlanningCase, matcher: Matcher) -> PlanningCase:
    """The case with the organs whose names aren't known. Their dose is read, but they steer nothing."""
    assert matcher.structure_set
    taken = {*case.organs, *(each.structure.name for each in case.targets)}
    unknown = [
        each for each in unknown_organs(matcher.structure_set, matcher.aliases) if each.name not in taken
    ]
    for structure in unknown:
        case = case.with_organ(structure, structure.name, weight=0)
    if unknown:
        names = ", ".join(f"“{each.name}”" for each in unknown)
        message = (
            f"Not recognised, and so not spared: {names}. Name an organ, or give it a goal, to spare it."
        )
        report(Notice(code="organs_not_spared", message=message))
    return case


def _report_evidence(forecasts: Mapping[str, Forecast], unsuited: Sequence[OrganModel]) -> None:
    if any(each.basis == "reference_plan" for each in forecasts.values()):
        report(UNCALIBRATED)
    for model in unsuited:
        message = f"“{model.file.name}” isn't used: its plans had another regimen, protocol or site."
        report(Notice(code="model_not_used", message=message, severity="note"))


def _shares_organs(model: OrganModel, case: PlanningCase) -> bool:
    return any(standard.partition("-")[0] in case.standards.values() for standard in model.scope.organs)
