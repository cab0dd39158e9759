"""The estimate for one patient: what the page, the API and the command all call."""

from functools import partial

from app.dosimetry.radiobiology import declared
from app.errors import ConflictError, InputError
from app.formats.cases.case import Case
from app.notices import Notice, report
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.regimen import Regimen, plan_regimen, settle_regimen
from app.tools.rectum.display.export import export
from app.tools.rectum.display.result import present
from app.tools.rectum.follow_up import finding
from app.tools.rectum.method import applicability
from app.tools.rectum.method.dose import dose_figures, interval
from app.tools.rectum.method.estimation import estimate, population_of, prior_for
from app.tools.rectum.method.forecast import Treatment, forecast
from app.tools.rectum.method.scans import Scan, read_series
from app.tools.rectum.method.surface import as_shape, rms_mm, volume_cc
from app.tools.rectum.schemas import EstimateInputs, EstimateResult, Method, ScanUsed

# A plan's own dose peaks within these multiples of its highest prescription.
_LEAST_PEAK, _MOST_PEAK = 0.9, 1.6


def run(inputs: EstimateInputs, context: Context) -> Answer:
    """Estimate the patient's mean rectum, its coverage volume and its dose."""
    case, model = context.case, context.model
    assert case is not None, "the analysis needs a case"
    if model is None:
        raise ConflictError(
            "No rectum model is active, and none is published.",
            "An admin can train one from patients with repeat scans, and have it approved.",
        )
    population, settings = population_of(model.parameters), model.parameters.settings
    left_out = [case.structure_set(choice) for choice in inputs.leave_out]
    planning = case.structure_set(inputs.structure_set)
    if planning in left_out:
        cause = "The planning scan can't be left out."
        raise InputError(cause, "Choose another planning scan first.", field="leave_out")
    if inputs.method == "shrinkage":
        left_out = [each for each in case.structure_sets if each is not planning]
    series = read_series(case, inputs, context.aliases, left_out)
    vectors = series.vectors()
    prior = prior_for(vectors[0], population)
    doubts = tuple(applicability.check(series, model, prior))
    by_default: Method = settings.several_scans if len(vectors) > 1 else "shrinkage"
    method: Method = by_default if inputs.method == "auto" else inputs.method

    if (prior.mean != population.mean).any():
        message = (
            "Either this rectum or the population's mean turns back at the top, and the other doesn't. "
            "Beyond that turn the estimate keeps the patient's own shape."
        )
        report(Notice(code="own_shape_kept", message=message, severity="note"))
    treatment = _treatment(case, inputs)
    worked = forecast(series, estimate(method, vectors, prior, settings), treatment, inputs.coverage_pct)
    if worked.coverage_volume.is_empty:
        message = f"No place is covered on {inputs.coverage_pct}% of days, so the coverage volume is empty."
        report(Notice(code="empty_coverage", message=message))
    weights = {"shrinkage": settings.shrinkage, "niw": settings.kappa / (settings.kappa + len(vectors))}
    result = EstimateResult(
        method=method,
        population_weight=weights.get(method),
        scans=tuple(map(_described, series.scans)),
        planning_cc=series.planning.rectum.volume_cc,
        mean_cc=interval(worked.mean.volume_cc, [volume_cc(as_shape(each)) for each in worked.courses]),
        shift_mm=rms_mm(as_shape(worked.estimate.mean) - series.planning.shape),
        population_distance_mm=rms_mm(vectors[0] - prior.mean),
        coverage_structure=worked.coverage_volume.name,
        coverage_cc=worked.coverage_volume.volume_cc,
        fractions=treatment.fractions,
        warnings=doubts,
        **dose_figures(worked),
    )
    return Answer(
        result,
        present=partial(present, result, worked, model),
        files=partial(export, case, worked, model),
        finding=partial(finding, case, worked, prior, settings) if len(vectors) > 1 else None,
    )


def _described(scan: Scan) -> ScanUsed:
    return ScanUsed(
        label=scan.label,
        date=scan.structure_set.study_date or scan.structure_set.date,
        structure=scan.rectum.name,
        alignment=scan.alignment,
        volume_cc=scan.rectum.volume_cc,
        fit_dice=scan.tube.dice,
    )


def _treatment(case: Case, inputs: EstimateInputs) -> Treatment:
    """The planning scan's dose, with the regimen of that dose's own plan."""
    chosen = case.plan_dose(case.structure_set(inputs.structure_set), inputs.plan)
    if chosen is None:
        message = "There is no dose (RTDOSE) for the planning scan, so only the shape is estimated."
        report(Notice(code="no_dose", message=message, severity="note"))
        return Treatment(fractions=inputs.fractions)
    plan, planned = chosen.plan, plan_regimen(chosen.plan, highest_level=True)
    if planned.brachytherapy:
        message = "The plan is brachytherapy, whose sources move with the tissue, so no dose is estimated."
        report(Notice(code="brachytherapy", message=message))
        return Treatment()
    try:
        dose = declared(chosen.grid(), inputs.rbe_weighted)
    except InputError as error:
        report(Notice(code="dose_unusable", message=f"Only the shape is estimated. {error}"))
        return Treatment(fractions=inputs.fractions or planned.fractions)
    if planned.prescription_gy and not _LEAST_PEAK < dose.max_gy / planned.prescription_gy < _MOST_PEAK:
        message = (
            f"The plan is {planned}, but the dose peaks at {dose.max_gy:.1f} Gy, so the plan's fractions are "
            "not used. Check that the RTDOSE is this plan's, and of the whole course."
        )
        report(Notice(code="dose_unlike_plan", message=message))
        plan, planned = None, Regimen()
    regimen = settle_regimen(plan, Regimen(planned.prescription_gy, inputs.fractions), highest_level=True)
    if not regimen.fractions:
        message = "NTCP needs the number of fractions. Enter it, or add the dose's RTPLAN."
        report(Notice(code="no_fractions", message=message, severity="note"))
    return Treatment(dose, regimen.prescription_gy, regimen.fractions)
