"""The tool's two analyses: a plan against a protocol, and every organ's achievable DVH before planning."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

from app.dosimetry.protocols.derived import steps_of
from app.errors import InputError
from app.formats.cases.added_plans import main_plan
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import plan_dvhs, plans_of
from app.formats.names import standard_name
from app.notices import Notice, collecting, ranked
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import NO_STRUCTURE, choice_of
from app.toolkit.contract.regimen import plan_regimen
from app.toolkit.contract.results import SIMULATED_MODEL
from app.toolkit.dose_prediction.marks import marks_of
from app.toolkit.protocols.choosing import fitting, library
from app.toolkit.protocols.goal_text import parse_goals
from app.toolkit.protocols.judging import CHOICES, every_name, missed, unconfirmed
from app.toolkit.protocols.matching import Matcher
from app.toolkit.protocols.protocol import Protocol
from app.tools.plan import hindsight
from app.tools.plan.display import exports, prediction
from app.tools.plan.display.result import present
from app.tools.plan.method.checking import Checked, check
from app.tools.plan.method.intent import as_planning, protocol_for, read_intent
from app.tools.plan.method.prediction import predict
from app.tools.plan.method.reading import protocol_of, read_plan, structure_set_of
from app.tools.plan.model import Parameters, models_of
from app.tools.plan.schemas import CheckInputs, PlanCheck, PredictionInputs


def _case(context: Context) -> Case:
    if context.case is None:
        raise InputError("No files were given.", "Give the DICOM RT files, or a plan's DVH export.")
    return context.case


def settle_check(inputs: CheckInputs, context: Context) -> CheckInputs:
    """The inputs with their structure set named, so that a record says which contours it is of."""
    case = _case(context)
    scan, plan = main_plan(case, inputs.structure_set, inputs.plan, inputs.add_plan)
    found = structure_set_of(case, scan, plan)
    return inputs.model_copy(update={"structure_set": found and choice_of(case, found), "plan": plan})


def offers(context: Context) -> dict[str, dict[str, str]]:
    """The protocols that fit any plan of a case, by its regimen and its structures' names."""
    found = {}
    for candidate in plans_of(_case(context)):
        planned = plan_regimen(candidate.plan, highest_level=True)
        regimen = planned._replace(prescription_gy=planned.prescription_gy or candidate.prescription_gy)
        matcher = Matcher(candidate.structures, aliases=context.aliases)
        for protocol in fitting(library(context.protocols), matcher, regimen):
            found[protocol.name] = {"protocol": protocol.name}
    return found


def run_check(inputs: CheckInputs, context: Context) -> Answer:
    with collecting() as noticed:
        plan = read_plan(_case(context), inputs, context.aliases)
        protocol = protocol_of(plan, inputs, context)
        checked = check(plan.under(protocol, inputs.target), protocol, parse_goals(inputs.goal))
        achievable = hindsight.achievable(checked, protocol, inputs, context) if inputs.achievable else []
    other = None
    if inputs.compare_plan:
        with collecting() as also_noticed:
            other = _compared(checked, protocol, inputs, context)
        noticed += [_about(other, each) for each in also_noticed if each not in noticed]
    # The result shows the regimen, so no note repeats it.
    noticed = [each for each in noticed if not each.code.endswith("regimen_from_plan")]
    used = dict.fromkeys(goal.protocol_structure for goal in checked.result.goals)
    result = PlanCheck(
        **dict(checked.result),
        protocol=protocol and protocol.stamp,
        child_pugh=inputs.child_pugh,
        structures={name: plan.matcher.derivation(name) for name in used if not plan.matcher.absence(name)},
        added=plan.dose.added,
        compared=other and other.result,
        achievable=tuple(achievable),
        warnings=tuple(ranked([*noticed, *unconfirmed(protocol)])),
    )
    return Answer(
        result,
        partial(present, result, checked, other),
        partial(exports.files, result, _case(context).simulated),
        choices=CHOICES,
        finding=partial(hindsight.finding, checked, protocol, inputs, context),
        to_justify={"approved": missed(result.goals)},
        confirmed=_confirmed(plan.matcher, used),
    )


def _confirmed(matcher: Matcher, wanted: Iterable[str]) -> dict[str, list[str]]:
    """The structures that the user chose, where they stand for a name and not for an expression."""
    chosen = (part for name in wanted for part in matcher.parts(name) if part.casefold() in matcher.chosen)
    return {part: matcher.find(part) for part in chosen if standard_name(part) or not steps_of(part)}


def _compared(first: Checked, protocol: Protocol | None, inputs: CheckInputs, context: Context) -> Checked:
    """The second plan under the same goals."""
    case, own = _case(context), first.plan.dose.dvhs
    try:
        scan = structure_set_of(case, None, inputs.compare_plan)
    except InputError:
        scan = own.structure_set
    changes = {"plan": inputs.compare_plan, "structure_set": scan and choice_of(case, scan)}
    try:
        # Its structures may have other names, and are then matched by those.
        with collecting():
            names = {name.casefold() for name in every_name(plan_dvhs(case, scan, inputs.compare_plan))}
        choices = [
            line for line in inputs.structure if _named(line.partition("=")[2], {*names, NO_STRUCTURE})
        ]
        targets = [line for line in inputs.target if _named(line.rpartition("=")[0], names)]
        plan = read_plan(case, inputs.model_copy(update={**changes, "structure": choices}), context.aliases)
        second = check(plan.under(protocol, targets), protocol, parse_goals(inputs.goal))
    except InputError as error:
        cause = f"For the plan beside it: {error.cause}"
        raise type(error)(cause, error.remedy, field="compare_plan", file=error.file) from None
    if plan.dose.dvhs.dose is own.dose and plan.dose.dvhs.exported is own.exported:
        raise InputError("That is the plan being checked.", "Choose another.", field="compare_plan")
    return second


def _named(typed: str, names: Collection[str]) -> bool:
    return typed.strip().casefold() in names


def _about(other: Checked, notice: Notice) -> Notice:
    """A notice that says it is about the second plan."""
    name = f"“{other.result.plan}”"
    message = notice.message if name in notice.message else f"For {name}: {notice.message}"
    return notice.model_copy(update={"code": f"compared_{notice.code}", "message": message})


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


def settle_prediction(inputs: PredictionInputs, context: Context) -> PredictionInputs:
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
    files = partial(prediction.files, predicted, marks)
    return Answer(predicted.result, partial(prediction.present, predicted, marks), files)
