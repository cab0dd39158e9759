"""The tool's second analysis: every organ's achievable DVH, before there is a plan."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from app.errors import InputError
from app.formats.cases.case import Case
from app.notices import collecting, ranked
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import choice_of
from app.toolkit.contract.results import SIMULATED_MODEL
from app.toolkit.dose_prediction.marks import marks_of
from app.toolkit.dose_prediction.organ_model import OrganModel
from app.toolkit.protocols.choosing import library
from app.toolkit.protocols.judging import unconfirmed
from app.tools.plan.display import prediction as display
from app.tools.plan.method.intent import as_planning, protocol_for, read_intent
from app.tools.plan.method.prediction import predict
from app.tools.plan.model import Parameters, ProtocolModel
from app.tools.plan.schemas import CheckInputs, PredictionInputs


def _case(context: Context) -> Case:
    if context.case is None:
        raise InputError("No files were given.", "Give the patient's RTSTRUCT.")
    return context.case


def slots_for(
    inputs: CheckInputs | PredictionInputs, context: Context, active: Mapping[str, Parameters]
) -> list[str]:
    """The active model that covers the patient. Of several, that of their protocol or else of most plans."""
    if not active or context.case is None:
        return []
    planning = as_planning(inputs)
    try:
        intent = read_intent(context.case, planning, context.aliases)
        protocol = protocol_for(intent, planning, library(context.protocols))
    except InputError:
        return []  # The analysis itself says what is wrong.
    name = protocol.name if protocol else None

    def merit(slot: str) -> tuple[bool, int]:
        return active[slot].protocol == name, sum(fit.plans for fit in active[slot].organs.values())

    covering = [slot for slot, each in active.items() if each.scope.covers(intent.case, intent.matcher, name)]
    return sorted(covering, key=merit)[-1:]


def models_of(context: Context) -> list[OrganModel]:
    """This tool's own model for the patient, and then the other tools'."""
    return [*([ProtocolModel(context.model)] if context.model else []), *context.organ_models]


def settle(inputs: PredictionInputs, context: Context) -> PredictionInputs:
    """The inputs with the structure set and each target's dose named, so that a record states them."""
    case = _case(context)
    targets = read_intent(case, inputs, context.aliases).case.targets
    settled = {
        "structure_set": choice_of(case, case.structure_set(inputs.structure_set)),
        "target": tuple(f"{each.structure.name}={each.dose_gy:g}" for each in targets),
    }
    return inputs.model_copy(update=settled)


def run_prediction(inputs: PredictionInputs, context: Context) -> Answer:
    case = _case(context)
    with collecting() as noticed:
        intent = read_intent(case, inputs, context.aliases)
        protocol = protocol_for(intent, inputs, library(context.protocols))
        predicted = predict(intent, protocol, inputs, models_of(context))
    notices = ranked([*noticed, *unconfirmed(protocol)])
    predicted = replace(predicted, result=predicted.result.model_copy(update={"warnings": tuple(notices)}))
    marks = marks_of(
        case.simulated or SIMULATED_MODEL in notices,
        "reference_plan" in predicted.result.basis.values(),
        any(each.code.endswith("_outside_range") for each in notices),
    )
    return Answer(
        predicted.result, partial(display.present, predicted, marks), partial(display.files, predicted, marks)
    )
