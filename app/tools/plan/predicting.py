"""The tool's second analysis: every organ's achievable DVH, before there is a plan."""

from dataclasses import replace
from functools import partial

from app.errors import InputError
from app.formats.cases.case import Case
from app.notices import collecting
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import choice_of
from app.toolkit.contract.results import SIMULATED_MODEL
from app.toolkit.dose_prediction.display import marks_of
from app.toolkit.protocols.choosing import library
from app.toolkit.protocols.judging import unconfirmed
from app.tools.plan.display import prediction as display
from app.tools.plan.method.intent import protocol_for, read_intent
from app.tools.plan.method.prediction import predict
from app.tools.plan.schemas import PredictionInputs


def _case(context: Context) -> Case:
    if context.case is None:
        raise InputError("No files were given.", "Give the patient's RTSTRUCT.")
    return context.case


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
        predicted = predict(intent, protocol, inputs, context.organ_models)
    notices = sorted([*noticed, *unconfirmed(protocol)], key=lambda each: each.severity == "note")
    predicted = replace(predicted, result=predicted.result.model_copy(update={"warnings": tuple(notices)}))
    marks = marks_of(
        case.simulated or SIMULATED_MODEL in notices,
        "reference_plan" in predicted.result.basis.values(),
        any(each.code.endswith("_outside_range") for each in notices),
    )
    return Answer(
        predicted.result, partial(display.present, predicted, marks), partial(display.files, predicted, marks)
    )
