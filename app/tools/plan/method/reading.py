"""From a case and what was entered to the plan that is checked, and its protocol."""

from collections.abc import Mapping

from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.cases.choices import matching
from app.formats.cases.plan_dvhs import PlanDvhs, dvh_choices, plan_dvhs
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, report
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.planned import planned_dose
from app.toolkit.contract.regimen import Regimen, plan_regimen, settle_regimen
from app.toolkit.protocols.choosing import by_name, fitting, library, listed
from app.toolkit.protocols.judging import PlanUnderCheck, every_name
from app.toolkit.protocols.matching import Matcher, parse_choices
from app.toolkit.protocols.protocol import Protocol
from app.tools.plan.schemas import CheckInputs

NO_PROTOCOL = "(none)"  # the user's word that only the typed goals count


def structure_set_of(case: Case, choice: str | None, plan: str | None) -> StructureSet | None:
    """The chosen structure set, or else the one that the plan was made on. A DVH export needs none."""
    if not case.structure_sets and case.dvh_exports:
        return None
    if not choice and len(case.structure_sets) > 1:
        options = {each: case.dose_options(each) for each in case.structure_sets}
        dosed = [each for each, doses in options.items() if (matching(doses, plan) if plan else doses)]
        if len(dosed) == 1:
            return dosed[0]
    return case.structure_set(choice)


def every_plan(case: Case) -> dict[str, str]:
    """The label of each plan that has DVHs, on any scan, under the key that chooses it."""
    everywhere = (dvh_choices(case, scan) for scan in (*case.structure_sets, None))
    return {key: label for choices in everywhere for key, label in choices.items()}


def stated_regimen(dvhs: PlanDvhs) -> Regimen:
    """What a plan's files state, at its highest dose level."""
    planned = plan_regimen(dvhs.plan, highest_level=True)
    return planned._replace(prescription_gy=planned.prescription_gy or dvhs.exported_gy)


def read_plan(case: Case, inputs: CheckInputs, aliases: Mapping[str, str]) -> PlanUnderCheck:
    structure_set = structure_set_of(case, inputs.structure_set, inputs.plan)
    dvhs = plan_dvhs(case, structure_set, inputs.plan)
    typed = Regimen(inputs.prescription_gy, inputs.fractions)
    regimen = settle_regimen(dvhs.plan, typed, exported_gy=dvhs.exported_gy, highest_level=True)
    dose = planned_dose(case, dvhs, inputs, regimen.fractions)
    matcher = Matcher(dvhs.names, structure_set, aliases, parse_choices(inputs.structure, every_name(dvhs)))
    return PlanUnderCheck(dose, matcher, regimen, {}, inputs.child_pugh, inputs.rbe_weighted)


def protocol_of(plan: PlanUnderCheck, inputs: CheckInputs, context: Context) -> Protocol | None:
    """The named protocol; none if only goals were typed; or else the one that fits the plan."""
    protocols = library(context.protocols)
    if inputs.protocol not in (None, "", NO_PROTOCOL):
        return by_name(protocols, str(inputs.protocol))
    if any(inputs.goal):
        return None
    if inputs.protocol == NO_PROTOCOL:
        raise InputError("There is nothing to check.", "Choose a protocol, or type goals.", field="goal")
    found = fitting(protocols, plan.matcher, plan.regimen, inputs.child_pugh)
    if len(found) > 1:
        cause = f"{len(found)} protocols fit this plan."
        raise AmbiguousError(cause, f"Choose one of: {listed(found)}.", field="protocol")
    if not found:
        cause = f"No protocol is known to fit this plan ({str(plan.regimen) or 'its regimen is not stated'})."
        raise InputError(cause, f"Type goals, or choose one of: {listed(protocols)}.", field="protocol")
    message = f"“{found[0].name}” is used, since it fits the plan's regimen and structures."
    report(Notice(code="protocol_fitted", message=message, severity="note"))
    return found[0]
