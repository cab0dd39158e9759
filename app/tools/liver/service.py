"""The tool's three analyses: the rings, the achievable dose, and the check of a plan."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.names import standard_name
from app.notices import Notice, report
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import named
from app.toolkit.contract.regimen import Regimen, case_regimen
from app.toolkit.dose_prediction.technique import intended_plan
from app.toolkit.protocols.judging import CHOICES, missed
from app.tools.liver import outcome
from app.tools.liver.display import exports
from app.tools.liver.display import result as presentation
from app.tools.liver.method.checking import check
from app.tools.liver.method.planned import read_planned
from app.tools.liver.method.prediction import Patient, predict, rings_result, wanted_structures
from app.tools.liver.method.predictor import Parameters
from app.tools.liver.method.structures import Contoured, Structures, contoured, organ_of
from app.tools.liver.schemas import (
    TYPED_RING_FIELDS,
    CheckInputs,
    PredictionInputs,
    required_prescription,
)


def _contoured(inputs: Structures, context: Context) -> Contoured:
    if context.case is None:
        raise InputError("No files were given.", "Give the patient's DICOM RT files.")
    wanted = wanted_structures(context)
    if not context.model or wanted.high_target or not named(inputs.high_target):
        return contoured(context.case, inputs, wanted, context.aliases)
    message = f"The model was trained without a high-dose target, so “{inputs.high_target}” isn't used."
    report(Notice(code="high_target_unused", message=message))
    return contoured(context.case, inputs.model_copy(update={"high_target": None}), wanted, context.aliases)


def slots_for(
    inputs: PredictionInputs | CheckInputs, context: Context, active: Mapping[str, Parameters]
) -> list[str]:
    """The active models of the patient's organ and fractions. With none, the reference plan answers.

    The dose doesn't choose a model, since doses are predicted over the prescription.
    """
    by_organ = {slot: organ_of(each.definition.organ).casefold() for slot, each in active.items()}
    organ = organ_of(wanted_structures(context).organ).casefold()
    if inputs.organ and (standard_name(inputs.organ) or inputs.organ.casefold() in by_organ.values()):
        organ = organ_of(inputs.organ).casefold()
    slots = [slot for slot in active if by_organ[slot] == organ]
    fractions = inputs.fractions or (_planned_fractions(inputs, context.case) if slots else None)
    if not fractions:
        return slots
    stating = [slot for slot in slots if fractions in active[slot].fraction_counts]
    return stating or [slot for slot in slots if not active[slot].fraction_counts]


def _planned_fractions(inputs: PredictionInputs | CheckInputs, case: Case | None) -> int | None:
    """The RTPLAN's number of fractions, if it is of the prescription in use. The analysis says any fault."""
    if case and case.plans:
        with suppress(InputError):
            planned = case_regimen(case, case.structure_set(inputs.structure_set), inputs.plan, Regimen())
            return None if planned.differs_from(Regimen(inputs.prescription_gy)) else planned.fractions
    return None


def run_rings(inputs: Structures, context: Context) -> Answer:
    found = _contoured(inputs, context)
    result = rings_result(found.anatomy.rings, found, found.definition)
    return Answer(result, partial(presentation.of_rings, result, found))


def run_prediction(inputs: PredictionInputs, context: Context) -> Answer:
    regimen = Regimen(inputs.prescription_gy, inputs.fractions)
    if context.case is None:
        found, plan, rings = None, None, inputs.typed_rings()
        if rings is None:
            remedy = "Give the patient's contours, or the twenty ring volumes."
            raise InputError("Ring volumes are missing.", remedy, field="ring_volumes_cc")
        organ = organ_of(wanted_structures(context).organ)
        if inputs.organ and organ_of(inputs.organ).casefold() != organ.casefold():
            cause = f"Typed rings are taken as those of {organ}, not “{inputs.organ}”."
            raise InputError(cause, "Leave the organ out, or use a model for this one.", field="organ")
    else:
        for field in (name for name in TYPED_RING_FIELDS if getattr(inputs, name) is not None):
            remedy = "Leave it out, or leave out the files."
            label = PredictionInputs.model_fields[field].title
            raise InputError(f"“{label}” is typed, but the contours give it.", remedy, field=field)
        found = _contoured(inputs, context)
        rings = found.anatomy.rings
        regimen = _intended_regimen(regimen, context.case, found, inputs.plan, context)
        plan = intended_plan(context.case, found.structure_set, inputs.plan)
    if context.model or found:
        required_prescription(regimen.prescription_gy)
    predicted = predict(Patient(rings, regimen, found, plan), inputs, context, for_planning=True)
    result = predicted.result
    if not found and (names := ", ".join(dict.fromkeys(goal.structure for goal in predicted.goals.others))):
        message = f"The goals for {names} are not predicted, since they need contours."
        report(Notice(code="goals_not_predicted", message=message, severity="note"))
    return Answer(
        result, partial(presentation.of_prediction, predicted, found), partial(exports.files, predicted)
    )


def _models_fractions(context: Context) -> int | None:
    return context.model.parameters.fractions if context.model else None


def _intended_regimen(
    typed: Regimen, case: Case, found: Contoured, plan: str | None, context: Context
) -> Regimen:
    """What was typed, completed from the RTPLAN. With another prescription, its fractions aren't used."""
    must_choose = plan or typed.prescription_gy is None
    if not must_choose and len(case.plans_for(found.structure_set)) != 1:
        return typed
    planned = case_regimen(case, found.structure_set, plan, Regimen())
    same_dose = planned.prescription_gy and not planned.differs_from(Regimen(typed.prescription_gy))
    fractions = typed.fractions or (planned.fractions if same_dose else None)
    regimen = Regimen(typed.prescription_gy or planned.prescription_gy, fractions)
    used = regimen._replace(fractions=fractions or _models_fractions(context))
    if planned.differs_from(used):
        code = "fractions_differ" if same_dose or not planned.prescription_gy else "prescription_differs"
        report(Notice(code=code, message=f"This is for {used}, but the plan in the files is {planned}."))
    return regimen


def run_check(inputs: CheckInputs, context: Context) -> Answer:
    found, case = _contoured(inputs, context), context.case
    assert case is not None
    found.require_sound()
    planned = read_planned(case, found, inputs)
    assumed = None if planned.regimen.fractions else _models_fractions(context)
    if assumed and any(plan.fraction_counts not in ((), (assumed,)) for plan in case.plans):
        cause = f"This plan's number of fractions is unknown, and an RTPLAN's is not the model's {assumed}."
        raise InputError(cause, "Enter it.", field="fractions")
    regimen = Regimen(planned.prescription_gy, planned.regimen.fractions)
    predicted = predict(
        Patient(found.anatomy.rings, regimen, found, planned.dvhs.plan), inputs, context, for_planning=False
    )
    result = check(predicted, planned, inputs, context)
    return Answer(
        result,
        partial(presentation.of_check, result, predicted, planned),
        partial(exports.files, predicted, planned),
        choices=CHOICES,
        to_justify={"approved": missed(result.goals)},
        finding=partial(outcome.of_check, result, planned, case.simulated, context.aliases),
    )
