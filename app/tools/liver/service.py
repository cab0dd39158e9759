"""The three questions: what are the rings, what dose is achievable, and is this plan that good?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from app.errors import InputError
from app.notices import Notice
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import named
from app.tools.liver import outcome
from app.tools.liver.display import exports
from app.tools.liver.display import result as presentation
from app.tools.liver.method.checking import check
from app.tools.liver.method.planned import (
    differs,
    read_planned,
    require_same_fractions,
    required_prescription,
)
from app.tools.liver.method.prediction import Question, policy_of, predict, ring_fields, wanted_structures
from app.tools.liver.method.structures import Contoured, Structures, contoured, organ_of
from app.tools.liver.schemas import (
    TYPED_RING_FIELDS,
    CheckInputs,
    PredictionInputs,
    RingsResult,
    is_plausible,
)


def _contoured(inputs: Structures, context: Context) -> Contoured:
    if context.case is None:
        raise InputError("No files were given.", "Give the patient's DICOM RT files.")
    wanted = wanted_structures(context)
    if not context.model or wanted.high_target or not named(inputs.high_target):
        return contoured(context.case, inputs, wanted, context.aliases)
    found = contoured(context.case, inputs.model_copy(update={"high_target": None}), wanted, context.aliases)
    message = f"The model was trained without a high-dose target, so “{inputs.high_target}” isn't used."
    return replace(found, notices=(*found.notices, Notice(code="high_target_unused", message=message)))


def run_rings(inputs: Structures, context: Context) -> Answer:
    found = _contoured(inputs, context)
    result = RingsResult(**ring_fields(found.anatomy.rings, found, found.definition), warnings=found.notices)
    return Answer(result, partial(presentation.of_rings, result, found))


def run_prediction(inputs: PredictionInputs, context: Context) -> Answer:
    gy, fractions = inputs.prescription_gy, inputs.fractions
    notices: list[Notice] = []
    if context.case is None:
        found, rings = None, inputs.typed_rings()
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
            raise InputError(f"{field} is typed, but the contours give it.", remedy, field=field)
        found = _contoured(inputs, context)
        rings = found.anatomy.rings
        gy, fractions, notices = _regimen(inputs, context, found)
    if context.model:
        gy = required_prescription(gy, None)
    predicted = predict(Question(rings, found, gy, fractions, inputs.child_pugh), context, notices)
    return Answer(
        predicted.result,
        partial(presentation.of_prediction, predicted, found),
        partial(exports.files, predicted),
    )


def _regimen(
    inputs: PredictionInputs, context: Context, found: Contoured
) -> tuple[float | None, int | None, list[Notice]]:
    """An RTPLAN fills in what wasn't typed. Another prescription than its own asks about another plan."""
    assert context.case is not None
    gy, fractions, model = inputs.prescription_gy, inputs.fractions, context.model
    must_choose = inputs.plan or (gy is None and model)
    if not must_choose and len(context.case.plans_for(found.structure_set)) != 1:
        return gy, fractions, []
    plan = context.case.plan(found.structure_set, inputs.plan)
    if plan is None:
        return gy, fractions, []
    notices = list(_other_prescription(gy, plan.prescription_gy))
    if gy is None and plan.prescription_gy and (model or is_plausible(plan.prescription_gy)):
        gy = required_prescription(None, plan.prescription_gy)
        message = f"The prescription, {gy:g} Gy, is that of the plan “{plan.label}”."
        notices.append(Notice(code="prescription_from_plan", message=message, severity="note"))
    if plan.prescription_gy and not differs(gy, plan.prescription_gy):
        fractions = fractions or plan.fractions
    used = fractions or (model.parameters.fractions if model else None)
    if used and plan.fractions not in (None, used):
        message = f"This is for {used} fractions, but the plan in the files has {plan.fractions}."
        notices.append(Notice(code="fractions_differ", message=message))
    return gy, fractions, notices


def run_check(inputs: CheckInputs, context: Context) -> Answer:
    found = _contoured(inputs, context)
    found.require_sound()
    assert context.case is not None
    planned = read_planned(context.case, found, inputs.plan, inputs.dvh_structure, inputs.dvh_plan)
    gy = planned.require_prescription(inputs.prescription_gy, found)
    fractions = require_same_fractions(inputs.fractions, planned.stated_fractions)
    notices = [*_other_prescription(gy, planned.stated_gy)]
    notices += [Notice(code="export_note", message=note, severity="note") for note in planned.notes]
    predicted = predict(
        Question(found.anatomy.rings, found, gy, fractions, inputs.child_pugh), context, notices
    )
    threshold_gy = policy_of(context).threshold_gy if inputs.threshold_gy is None else inputs.threshold_gy
    result = check(predicted, planned, threshold_gy, context.model)
    return Answer(
        result,
        partial(presentation.of_check, result, predicted, found, planned),
        partial(exports.files, predicted, planned),
        finding=partial(outcome.of_check, result, found, planned, context.case.simulated),
    )


def _other_prescription(gy: float | None, stated_gy: float | None) -> Iterator[Notice]:
    if differs(gy, stated_gy):
        message = f"This is for {gy:g} Gy, but the plan in the files prescribes {stated_gy:g} Gy."
        yield Notice(code="prescription_differs", message=message)
