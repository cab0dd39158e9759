"""One patient's prediction: from the model where there is one, and otherwise from the reference plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.dosimetry.protocols.goals import Goal
from app.errors import InputError
from app.formats.dicom.plan import Plan
from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.mapping import NO_STRUCTURE
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.dose_prediction.curves import MEAN
from app.toolkit.dose_prediction.estimate import UNCALIBRATED
from app.toolkit.dose_prediction.forecast import Forecast, predicted_goals
from app.toolkit.dose_prediction.objectives import objectives_of
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.dose_prediction.schemas import PredictedGoal
from app.toolkit.models.model_file import ModelFile
from app.toolkit.protocols.judging import unjudged
from app.toolkit.protocols.matching import Matcher, parse_choices
from app.toolkit.protocols.prescriptions import is_target
from app.tools.liver.method import applicability
from app.tools.liver.method.goals import GoalsInForce, goals_in_force
from app.tools.liver.method.predictor import Cases, Parameters, forecast_patient, highest_prescription_gy
from app.tools.liver.method.reference import Steered, planning_case, steered
from app.tools.liver.method.rings import ring_distances
from app.tools.liver.method.structures import Contoured, Definition, organ_of
from app.tools.liver.paper import Rings
from app.tools.liver.schemas import MeanAtPrescription, PatientInputs, Policy, Prediction, SimilarCase

_SIMILAR_CASES = 5
_USUAL_PRESCRIPTIONS_GY = (27.5, 30, 35, 40, 45, 50)  # those of RTOG 1112, in five fractions


@dataclass(frozen=True)
class Predicted:
    """A prediction's result, with what its display and a plan check need besides."""

    result: Prediction
    forecast: Forecast | None
    goals: GoalsInForce  # its `own` are in the order of `result.goals`
    parameters: Parameters | None
    simulated: bool


@dataclass(frozen=True)
class Patient:
    """What a prediction is made from. Typed rings have no contours and no plan."""

    rings: Rings
    regimen: Regimen
    found: Contoured | None = None
    plan: Plan | None = None


def policy_of(context: Context) -> Policy:
    return context.policy or Policy()


def wanted_structures(context: Context) -> Definition:
    return context.model.parameters.definition if context.model else Definition()


def ring_fields(rings: Rings, found: Contoured | None, wanted: Definition) -> dict[str, Any]:
    anatomy = found.anatomy if found else None
    return {
        "organ": found.organ if found else organ_of(wanted.organ),
        "definition": found.definition if found else wanted,
        "organ_cc": rings.organ_cc,
        "inside_target_fraction": rings.inside_target_fraction,
        "ring_fractions": rings.fractions,
        "beyond_rings_fraction": rings.beyond_fraction,
        "target_cc": anatomy.target.volume_cc if anatomy else None,
        "high_target_cc": anatomy.high_target.volume_cc if anatomy and anatomy.high_target else None,
    }


def predict(patient: Patient, inputs: PatientInputs, context: Context, *, for_planning: bool) -> Predicted:
    """The achievable dose. `for_planning` adds the other organs, the trade-off and other prescriptions."""
    model, rings, found = context.model, patient.rings, patient.found
    parameters: Parameters | None = model.parameters if model else None
    gy = patient.regimen.prescription_gy
    regimen = Regimen(gy, patient.regimen.fractions or (parameters.fractions if parameters else None))
    fields = ring_fields(rings, found, wanted_structures(context))
    organ, warnings = fields["organ"], list(found.notices if found else ())
    goals = goals_in_force(organ, fields["definition"], regimen, inputs, context)
    fields |= {"prescription_gy": gy, "fractions": regimen.fractions, "child_pugh": inputs.child_pugh}
    fields["protocol"] = goals.protocol and goals.protocol.stamp
    fields["goals"] = tuple(PredictedGoal.of(unjudged(goal, organ)) for goal in goals.own)

    outlook, reference = None, None
    if parameters and (reasons := list(applicability.misfits(parameters, regimen.fractions, found))):
        warnings += reasons
    elif found or model:
        assert gy
        if found:
            found.require_sound()
        case = planning_case(found, regimen, context.aliases) if found else None
        if found and case and (not model or for_planning):
            reference = _reference(found, case, goals, inputs, patient.plan, context, is_needed=not model)
        if model:
            outlook, cautions = _from_model(model, patient, regimen, case)
            warnings += cautions
        else:
            assert found and reference
            outlook = reference.estimate.forecast(found.definition.organ)
            # In a check it decides nothing, and mustn't crowd out what does.
            warnings.insert(
                0, UNCALIBRATED.model_copy(update={"severity": "caution" if for_planning else "note"})
            )
        fields |= _doses(outlook, goals.own, regimen, fields)
        fields["unusual_anatomy"] = any(each.code == "anatomy_outside_range" for each in warnings)
        if parameters:
            fields |= _from_training(parameters, outlook, goals.own, rings, regimen, fields)
        if reference and found:
            fields |= _from_reference(reference, found.definition.organ, regimen, fields, for_planning)
        if for_planning and organ == "Liver":
            fields["mean_by_prescription"] = tuple(
                _means(outlook, reference, goals.own, regimen, fields, parameters)
            )
    else:
        message = "No model is active, and the reference plan needs contours, so no dose is predicted."
        warnings.append(Notice(code="no_model", message=message, severity="note"))
    fields["extrapolation"] = any(notice.code.endswith("_outside_range") for notice in warnings)
    warnings += goals.notices
    simulated = bool((model and model.origin == "simulated") or (context.case and context.case.simulated))
    return Predicted(Prediction(**fields, warnings=tuple(warnings)), outlook, goals, parameters, simulated)


def _reference(
    found: Contoured,
    case: PlanningCase,
    goals: GoalsInForce,
    inputs: PatientInputs,
    plan: Plan | None,
    context: Context,
    is_needed: bool,
) -> Steered | None:
    """The reference plan. Beside a model, it is made only where there are other organs at risk."""
    is_required = any(not (goal.optional or is_target(goal.structure)) for goal in goals.others)
    if not (is_needed or is_required or len(case.organs) > 1):
        return None
    scan = found.structure_set
    drawn = [name for name in scan.names if not scan.is_empty(name)]
    # A check's choices may name curves of an export, which have no contours.
    choices = [line for line in inputs.structure if line.partition("=")[2].strip() in (*drawn, NO_STRUCTURE)]
    matcher = Matcher(drawn, scan, context.aliases, parse_choices(choices, drawn))
    return steered(found, case, goals, matcher, inputs, plan)


def _from_model(
    model: ModelFile[Parameters], patient: Patient, regimen: Regimen, case: PlanningCase | None
) -> tuple[Forecast, list[Notice]]:
    parameters, found = model.parameters, patient.found
    assert regimen.prescription_gy
    cautions = [
        *applicability.unusual_anatomy(model, patient.rings, found.anatomy.geometry if found else None),
        *applicability.unusual_conditions(parameters, regimen.prescription_gy, found),
        *_unstated_fractions(patient.regimen.fractions, parameters.fractions),
    ]
    anatomy = found.anatomy if found else None
    return forecast_patient(parameters, patient.rings, regimen, anatomy, case), cautions


def _unstated_fractions(given: int | None, trained: int | None) -> Iterator[Notice]:
    if trained and not given:
        message = f"The model's own {trained} fractions are assumed."
        yield Notice(code="fractions_assumed", message=message, severity="note")
    if given and not trained:
        message = f"The model doesn't state its number of fractions. Check that its plans had {given}."
        yield Notice(code="model_fractions_unknown", message=message)


def _doses(
    outlook: Forecast, goals: Sequence[Goal], regimen: Regimen, known: dict[str, Any]
) -> dict[str, Any]:
    """The result's fields that any forecast gives. `known` are the fields so far."""
    gy, organ_cc, target_cc = known["prescription_gy"], known["organ_cc"], known["target_cc"]
    name = known["definition"].organ_words
    return {
        "applicable": True,
        "basis": outlook.basis,
        "method": outlook.method,
        "predicted": outlook.doses_gy(gy),
        "goals": tuple(predicted_goals(goals, known["organ"], outlook, regimen, organ_cc, target_cc)),
        "objectives": tuple(objectives_of(name, outlook, gy, organ_cc, goals=goals, target_cc=target_cc)),
    }


def _from_training(
    parameters: Parameters,
    outlook: Forecast,
    goals: Sequence[Goal],
    rings: Rings,
    regimen: Regimen,
    known: dict[str, Any],
) -> dict[str, Any]:
    """The fields that only a model gives: its most similar plans, and the highest prescription."""
    gy, range_gy, cases = known["prescription_gy"], parameters.prescription_range_gy, parameters.cases
    found: dict[str, Any] = {"similar_cases": tuple(_similar(cases, rings, gy)) if cases else ()}
    if goals and not known["unusual_anatomy"] and not any(each.withheld for each in known["goals"]):
        found["highest_prescription_gy"] = highest_prescription_gy(
            goals, outlook, rings.organ_cc, range_gy, regimen.fractions, known["target_cc"]
        )
    return found


def _from_reference(
    reference: Steered, own: str, regimen: Regimen, known: dict[str, Any], for_planning: bool
) -> dict[str, Any]:
    """The reference plan's set-up and, for planning, the other organs' goals and objectives."""
    estimate = reference.estimate
    if not for_planning:
        return {"reference_plan": estimate.summary()}
    goals, objectives = [], list(known["objectives"])
    for name in (name for name in estimate.case.organs if name != own):
        forecast, steering = estimate.forecast(name), reference.others.get(name, ())
        goals += estimate.case.predicted_goals(name, forecast, steering)
        objectives += estimate.case.objectives(name, forecast, steering)
    traded = own if own in estimate.spared else estimate.hardest()
    return {
        "reference_plan": estimate.summary(traded),
        "other_goals": (*goals, *reference.unplaced),
        "objectives": tuple(objectives),
    }


def _means(
    outlook: Forecast,
    reference: Steered | None,
    goals: Sequence[Goal],
    regimen: Regimen,
    known: dict[str, Any],
    parameters: Parameters | None,
) -> Iterator[MeanAtPrescription]:
    """The achievable mean at each usual prescription. A model gives those within its range."""
    own_gy = known["prescription_gy"]
    lowest, highest = parameters.prescription_range_gy if parameters else (0.5 * own_gy, 2 * own_gy)
    mean_goal = next((goal for goal in goals if str(goal.metric) == MEAN and goal.is_upper), None)
    for gy in sorted({own_gy, *(each for each in _USUAL_PRESCRIPTIONS_GY if lowest <= each <= highest)}):
        mean = outlook.doses_gy(gy)[MEAN]
        if reference and not parameters:
            value, low, high = reference.estimate.mean_at(known["definition"].organ, gy)
            mean = Interval(value=value, low=low, high=high)
        try:
            limit_gy = mean_goal and mean_goal.at(gy, known["target_cc"]).limit.value
        except InputError:
            limit_gy = None
        yield MeanAtPrescription(prescription_gy=gy, mean_gy=mean, limit_gy=limit_gy)


def _similar(cases: Cases, rings: Rings, gy: float) -> Iterator[SimilarCase]:
    distances, doses = ring_distances(np.array(rings.fractions), cases.rings.values()), cases.doses.values()
    for i in np.argsort(distances)[:_SIMILAR_CASES]:
        yield SimilarCase(
            number=cases.numbers[i],
            ring_difference=distances[i],
            organ_cc=cases.organs_cc[i],
            prescription_gy=cases.prescriptions_gy[i],
            scaled_mean_gy=float(doses[i, -1]) * gy,
        )
