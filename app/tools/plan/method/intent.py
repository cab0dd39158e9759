"""From a case and what was entered to what is to be planned: the targets' doses, regimen and goals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.dosimetry.protocols.goals import Goal
from app.dosimetry.reference_plan.intent import Target
from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, report
from app.toolkit.contract.regimen import Regimen, plan_regimen
from app.toolkit.dose_prediction.planning import (
    PlanningCase,
    drawn_matcher,
    named_levels,
    named_protocol,
    standard_of,
)
from app.toolkit.dose_prediction.technique import intended_plan
from app.toolkit.protocols.choosing import fitting, listed
from app.toolkit.protocols.goal_text import parse_goals
from app.toolkit.protocols.matching import Matcher
from app.toolkit.protocols.prescriptions import named_dose_gy, parse_targets
from app.toolkit.protocols.protocol import Protocol
from app.tools.plan.method.reading import NO_PROTOCOL
from app.tools.plan.schemas import CheckInputs, PlanningInputs, PredictionInputs

# An RTPLAN often states a reference point's dose, which in a stereotactic plan is well above the PTV's.
_SAME_COURSE, _SAME_DOSE = 0.3, 0.03
_LIKE_THIS = "Give each target with its dose in Gy, like --target"


@dataclass(frozen=True)
class Intent:
    """A patient before planning. Nothing in it comes from a dose file."""

    case: PlanningCase
    matcher: Matcher
    plan: Plan | None


def read_intent(case: Case, inputs: PlanningInputs, aliases: Mapping[str, str]) -> Intent:
    scan = case.structure_set(inputs.structure_set)
    matcher = drawn_matcher(scan, aliases, inputs.structure)
    plan = intended_plan(case, scan, inputs.plan)
    stated = {plan_regimen(each, highest_level=True) for each in ([plan] if plan else case.plans_for(scan))}
    planned = stated.pop() if len(stated) == 1 else Regimen()
    targets = _targets(scan, matcher, inputs, planned.prescription_gy)
    regimen = _regimen(max(each.dose_gy for each in targets), inputs.fractions, planned)
    return Intent(PlanningCase.of(scan, targets, regimen, aliases), matcher, plan)


def with_named_organs(
    case: PlanningCase, matcher: Matcher, names: Sequence[str]
) -> tuple[PlanningCase, list[str]]:
    """The case with these organs, each by its own name, TG-263's or a derivation; and their names in it."""
    found = []
    for wanted in names:
        matcher.require_clear(wanted)
        if error := matcher.absence(wanted):
            raise InputError(error.cause, f"Name one of: {', '.join(matcher.names)}.", field="organ")
        drawn = matcher.find(wanted)
        structure = matcher.drawn(drawn[0]) if len(drawn) == 1 else matcher.contours(wanted)
        case = case.with_organ(structure, standard_of(wanted, matcher.aliases) or wanted)
        if structure.name not in case.organs:
            raise InputError(f"“{structure.name}” is a target.", "Name an organ at risk.", field="organ")
        found.append(structure.name)
    return case, list(dict.fromkeys(found))


def _targets(
    scan: StructureSet, matcher: Matcher, inputs: PlanningInputs, planned_gy: float | None
) -> list[Target]:
    """The targets that were entered or, failing those, the PTVs, if their doses are beyond doubt."""
    lines = [line.strip() for line in inputs.target if line.strip()]
    typed = parse_targets([line for line in lines if "=" in line], "target")
    absent = _absent_levels(matcher, typed)
    targets = [Target(scan.structure(scan.exact_name(n)), gy) for n, gy in typed.items() if n not in absent]
    bare = [scan.exact_name(line) for line in lines if "=" not in line]
    if bare or not targets:
        names = bare or matcher.find("PTV")
        targets += _at_prescription(scan, names, inputs.prescription_gy or planned_gy, bool(bare))
    top_gy = max(each.dose_gy for each in targets)
    if inputs.prescription_gy and not math.isclose(top_gy, inputs.prescription_gy, rel_tol=_SAME_DOSE):
        cause = f"The highest target dose is {top_gy:g} Gy, not {inputs.prescription_gy:g} Gy."
        raise InputError(cause, "Correct it, or leave it out.", field="prescription_gy")
    if len({each.structure.name for each in targets}) + len(absent) < len(lines):
        raise InputError("A target is given twice.", "Give each once, with its total dose.", field="target")
    return targets


def _absent_levels(matcher: Matcher, typed: Mapping[str, float]) -> list[str]:
    """The lower dose levels that this patient lacks, as some in a batch do.

    A name could as well be mistyped, so that holds only where no PTV that is named for a dose is left over.
    """
    drawn, given = ({name.casefold() for name in names} for names in (matcher.names, typed))
    absent = [name for name, gy in typed.items() if name.casefold() not in drawn and gy < max(typed.values())]
    left_over = [name for name in matcher.find("PTV") if name.casefold() not in given]
    if not absent or not all(map(named_dose_gy, absent)) or any(map(named_dose_gy, left_over)):
        return []
    message = f"This patient has no {' or '.join(absent)}, so there is no such dose level."
    report(Notice(code="target_absent", message=message))
    return absent


def _at_prescription(
    scan: StructureSet, names: Sequence[str], gy: float | None, chosen: bool
) -> list[Target]:
    """Targets without a typed dose: at the levels that their names state, or else at the prescription."""
    if not names:
        remedy = f"{_LIKE_THIS} 'NAME=60'. The structures are: {', '.join(scan.names)}."
        raise InputError("No PTV was found.", remedy, field="target")
    if levels := named_levels(scan, names, gy):
        return levels
    if names[1:] and (not chosen or len(set(map(named_dose_gy, names)) - {None}) > 1):
        cause = f"There are several PTVs, and their doses aren't known ({', '.join(names)})."
        raise AmbiguousError(cause, f"{_LIKE_THIS} '{names[0]}={gy or 60:g}'.", field="target")
    if gy is None:
        cause = "The prescription is missing, and no RTPLAN states it."
        raise InputError(cause, "Enter the dose of the whole course, in Gy.", field="prescription_gy")
    return [Target(scan.structure(name), gy) for name in names]


def _regimen(top_gy: float, fractions: int | None, planned: Regimen) -> Regimen:
    """The top dose in the typed fractions, or else in the RTPLAN's if that is of about the same dose."""
    planned_gy = planned.prescription_gy or top_gy
    regimen = Regimen(top_gy, fractions)
    if not fractions and math.isclose(planned_gy, top_gy, rel_tol=_SAME_COURSE):
        regimen = regimen._replace(fractions=planned.fractions, fraction_groups=planned.fraction_groups)
    if not math.isclose(planned_gy, top_gy, rel_tol=_SAME_DOSE) or (
        fractions and not planned.admits(fractions)
    ):
        message = f"This is for {regimen}, but the plan in the files is {planned}."
        report(Notice(code="prescription_differs", message=message))
    return regimen


def protocol_for(intent: Intent, inputs: PredictionInputs, protocols: Sequence[Protocol]) -> Protocol | None:
    """The named protocol, or else the only one that fits. A prediction needs none."""
    regimen = intent.case.regimen
    if inputs.protocol not in (None, "", NO_PROTOCOL):
        protocol = named_protocol(protocols, str(inputs.protocol), regimen, inputs.child_pugh)
        if protocol.unknowns(regimen) or not protocol.admits_prescription(regimen.prescription_gy):
            message = f"“{protocol.name}” is for {protocol.whom}. Check that it holds for {regimen}."
            report(Notice(code="regimen_assumed", message=message))
        return protocol
    if inputs.protocol == NO_PROTOCOL or any(inputs.goal):
        return None
    found = fitting(protocols, intent.matcher, regimen, inputs.child_pugh)
    if found[1:]:
        message = f"No goals are used until you choose one of: {listed(found)}."
        report(Notice(code="protocols_fit", message=message))
    elif found:
        message = f"“{found[0].name}” is used, since it fits the regimen and the structures."
        report(Notice(code="protocol_fitted", message=message, severity="note"))
    return found[0] if len(found) == 1 else None


def goals_for(protocol: Protocol | None, inputs: PredictionInputs, regimen: Regimen) -> list[Goal]:
    """The protocol's and the typed goals that cover the patient. Those in doubt are reported."""
    written = [*(protocol.parsed_goals if protocol else ()), *parse_goals(inputs.goal)]
    possible = [goal for goal in written if goal.may_cover(regimen.fractions, inputs.child_pugh)]
    waiting = [goal for goal in possible if not goal.covers(regimen.fractions, inputs.child_pugh)]
    if waiting:
        lacks_function = not inputs.child_pugh and any(goal.liver_function for goal in waiting)
        missing = "the Child-Pugh class" if lacks_function else "the number of fractions"
        names = ", ".join(dict.fromkeys(goal.structure for goal in waiting))
        message = f"Goals for {names} aren't used until you give {missing}."
        report(Notice(code="goals_not_judged", message=message))
    return [goal for goal in possible if goal not in waiting]


def as_planning(inputs: CheckInputs | PredictionInputs) -> PredictionInputs:
    """A prediction's inputs, or those that a check shares with them."""
    shared = {name: value for name, value in inputs if name in PredictionInputs.model_fields}
    return PredictionInputs.model_construct(**shared)
