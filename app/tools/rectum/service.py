"""The estimate for one patient: what the page, the API and the command all call."""

from functools import partial
from typing import Any, Literal

from app.dosimetry.radiobiology import declared
from app.errors import ConflictError, InputError
from app.formats.cases.case import Case
from app.notices import Notice, report
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.regimen import Regimen, plan_regimen, settle_regimen
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.display.export import export
from app.tools.rectum.display.pictures import slice_sections
from app.tools.rectum.display.result import present
from app.tools.rectum.follow_up import finding
from app.tools.rectum.method import applicability
from app.tools.rectum.method.dose import dose_figures, interval
from app.tools.rectum.method.estimation import Estimate, estimate, own_estimate, population_of, prior_for
from app.tools.rectum.method.forecast import Forecast, Treatment, forecast
from app.tools.rectum.method.scans import Scan, Series, read_series
from app.tools.rectum.method.surface import as_shape, rms_mm, volume_cc
from app.tools.rectum.schemas import (
    ESTIMATOR_NAMES,
    MIN_PATIENTS,
    EstimateInputs,
    EstimateResult,
    Method,
    ScanInputs,
    ScanUsed,
    ShapeParameters,
)

# A plan's own dose peaks within these multiples of its highest prescription.
_LEAST_PEAK, _MOST_PEAK = 0.9, 1.6
_ENOUGH_OWN_SCANS = 5
_SCAN_LEFT_OUT = {"no_rectum", "copied_scan", "same_scan", "other_length"}

Fields = dict[str, Any]  # some of an EstimateResult's


def run(inputs: EstimateInputs, context: Context) -> Answer:
    """Estimate the patient's mean rectum, its coverage volume and its dose."""
    case, model = context.case, context.model
    assert case is not None, "the analysis needs a case"
    if model is None and inputs.method not in ("auto", "own_scans"):
        cause = f"The method “{ESTIMATOR_NAMES[inputs.method]}” needs a population model, and there is none."
        raise InputError(cause, "Leave the method automatic, for the patient's own mean.", field="method")
    # The coverage probability only picks a level of the coverage map, so editing it recomputes nothing else.
    asked = inputs.model_dump_json(exclude={"coverage_pct"})
    key = asked, model and model.sha256(), frozenset(context.aliases.items())
    worked, figures = case.kept.get(("rectum estimate", key), partial(_estimated, case, inputs, context))
    slices = partial(case.kept.get, ("rectum slices", key), partial(slice_sections, worked))
    covered = worked.coverage_volume(inputs.coverage_pct)
    if covered.is_empty:
        message = f"The coverage volume is empty: no point is in it in {inputs.coverage_pct}% of fractions."
        report(Notice(code="empty_coverage", message=message))
    result = EstimateResult(coverage_structure=covered.name, coverage_cc=covered.volume_cc, **figures)
    used = None if result.method == "own_scans" else model
    return Answer(
        result,
        present=lambda: present(result, worked, used, slices()),
        files=partial(export, case, worked, covered, used),
        finding=partial(finding, case, worked, model) if len(result.scans) > 1 else None,
    )


def _estimated(case: Case, inputs: EstimateInputs, context: Context) -> tuple[Forecast, Fields]:
    """The forecast, and every field of the result but the coverage volume's."""
    series, model = _series(case, inputs, context), context.model
    if model is None or inputs.method == "own_scans":
        found, basis = _from_own_scans(series, has_model=model is not None)
    else:
        found, basis = _from_population(series, model, inputs.method)
    found = found.moved(series.anchor_mm)
    worked, samples = forecast(series, found, _treatment(case, inputs))
    volumes_cc = [volume_cc(as_shape(each)) for each in samples.courses]
    return worked, {
        **basis,
        "scans": tuple(map(_described, series.scans)),
        "planning_cc": series.planning.rectum.volume_cc,
        "mean_cc": interval(worked.mean.volume_cc, volumes_cc, found.stretch),
        "shift_mm": rms_mm(as_shape(found.mean) - series.planning.shape),
        "fractions": worked.treatment.fractions,
        **dose_figures(worked, samples),
    }


def _series(case: Case, inputs: EstimateInputs, context: Context) -> Series:
    left_out = [case.structure_set(choice) for choice in inputs.leave_out]
    planning = case.structure_set(inputs.structure_set)
    if planning in left_out:
        cause = "The planning scan can't be left out."
        raise InputError(cause, "Choose another planning scan first.", field="leave_out")
    if inputs.method == "shrinkage":
        left_out = [each for each in case.structure_sets if each is not planning]
    asked = inputs.model_dump_json(include=set(ScanInputs.model_fields))
    key = "rectum scans", asked, frozenset(left_out), frozenset(context.aliases.items())
    return case.kept.get(key, partial(read_series, case, inputs, context.aliases, left_out))


def _from_population(
    series: Series, model: ModelFile[ShapeParameters], wanted: Literal["auto", Method]
) -> tuple[Estimate, Fields]:
    """An estimate with the population model, and how it was reached."""
    population, settings = population_of(model.parameters), model.parameters.settings
    vectors = series.vectors()
    prior = prior_for(vectors[0], population)
    doubts = tuple(applicability.check(series, model, prior))
    by_default: Method = settings.several_scans if len(vectors) > 1 else "shrinkage"
    method: Method = by_default if wanted == "auto" else wanted
    if (prior.mean != population.mean).any():
        message = (
            "Either this rectum or the population's mean bends back caudally at the top, and the other "
            "doesn't. Beyond that bend the estimate keeps the patient's own shape."
        )
        report(Notice(code="own_shape_kept", message=message, severity="note"))
    weights = {"shrinkage": settings.shrinkage, "niw": settings.kappa / (settings.kappa + len(vectors))}
    return estimate(method, vectors, prior, settings), {
        "method": method,
        "population_weight": weights.get(method),
        "population_distance_mm": rms_mm(vectors[0] - prior.mean),
        "warnings": doubts,
    }


def _from_own_scans(series: Series, has_model: bool) -> tuple[Estimate, Fields]:
    count = len(series.scans)
    if count == 1:
        unused = "".join(f" {each.message}" for each in series.notices if each.code in _SCAN_LEFT_OUT)
        cause = f"There is only one usable scan, and an estimate from one needs a population model.{unused}"
        other = f"train a model on at least {MIN_PATIENTS} patients with repeat scans"
        remedy = (
            "Add a second structure set with the rectum contoured on a repeat CT or CBCT, or "
            f"{'leave the method automatic' if has_model else other}."
        )
        raise ConflictError(cause, remedy)
    message = f"This is the patient's own mean and variation in {count} scans, with no population model."
    few = count < _ENOUGH_OWN_SCANS
    if few:
        message += " So few scans understate daily motion: the coverage volume is likely to be too small."
    label = Notice(code="own_scans", message=message, severity="caution" if few else "note")
    doubts = (*applicability.unlike_scans(series), label)
    basis = {
        "method": "own_scans",
        "population_weight": 0,
        "population_distance_mm": None,
        "warnings": doubts,
    }
    return own_estimate(series.vectors()), basis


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
