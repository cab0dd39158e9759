"""The estimate for one patient: what the page, the API and the command all call."""

from functools import partial
from typing import TYPE_CHECKING, Any

from app.dosimetry.dvh import compute_dvh
from app.errors import ConflictError, InputError
from app.notices import Notice
from app.toolkit.contract.analysis import Answer, Context
from app.tools.rectum.display.export import export
from app.tools.rectum.display.result import present
from app.tools.rectum.follow_up import finding
from app.tools.rectum.method import applicability
from app.tools.rectum.method.coverage import voxels_of
from app.tools.rectum.method.dose import VoxelDoses, dose_figures, dvh_band, interval
from app.tools.rectum.method.forecast import Forecast, Treatment, forecast
from app.tools.rectum.method.prior import prior_for
from app.tools.rectum.method.scans import Scan, read_series
from app.tools.rectum.method.surface import as_shape, rms_mm, volume_cc
from app.tools.rectum.model import population_of
from app.tools.rectum.paper import estimate
from app.tools.rectum.schemas import EstimateInputs, EstimateResult, Method, ScanUsed, Settings

if TYPE_CHECKING:
    from app.formats.cases.case import Case


def run(inputs: EstimateInputs, context: Context) -> Answer:
    case, model = context.case, context.model
    assert case is not None, "the analysis needs a case"
    if model is None:
        raise ConflictError(
            "No rectum model is active, and none is published.",
            "An admin can train one from patients with repeat scans, and have it approved.",
        )
    population, settings = population_of(model.parameters), model.parameters.settings
    left_out = [case.structure_set(choice) for choice in inputs.leave_out]
    if case.structure_set(inputs.structure_set) in left_out:
        cause = "The planning scan can't be left out."
        raise InputError(cause, "Choose another planning scan first.", field="leave_out")
    repeats = [each for each in case.structure_sets if each not in left_out]
    series = read_series(case, inputs, context.aliases, () if inputs.method == "shrinkage" else repeats)
    vectors = series.vectors()
    prior = prior_for(vectors[0], population)
    notices = [*applicability.check(series, model, prior), *series.notices]
    by_default: Method = settings.several_scans if len(vectors) > 1 else "shrinkage"
    method: Method = by_default if inputs.method == "auto" else inputs.method

    if (prior.mean != population.mean).any():
        message = (
            "Either this rectum or the population's mean turns back at the top, and the other doesn't. "
            "Beyond that turn the estimate keeps the patient's own shape."
        )
        notices.append(Notice(code="own_shape_kept", message=message, severity="note"))
    treatment = _treatment(case, inputs, notices)
    worked = forecast(series, estimate(method, vectors, prior, settings), treatment, inputs.coverage_pct)
    if worked.coverage_volume.is_empty:
        message = f"No place is covered on {inputs.coverage_pct}% of days, so the coverage volume is empty."
        notices.append(Notice(code="empty_coverage", message=message))
    dose = _dose(worked, notices)
    result = EstimateResult(
        method=method,
        population_weight=_population_weight(method, len(vectors), settings),
        scans=tuple(map(_described, series.scans)),
        planning_cc=series.planning.rectum.volume_cc,
        mean_cc=interval(worked.mean.volume_cc, [volume_cc(as_shape(each)) for each in worked.courses]),
        shift_mm=rms_mm(as_shape(worked.estimate.mean) - series.planning.shape),
        population_distance_mm=rms_mm(vectors[0] - prior.mean),
        coverage_structure=worked.coverage_volume.name,
        coverage_cc=worked.coverage_volume.volume_cc,
        fractions=treatment.fractions,
        warnings=tuple(notices),
        **dose,
    )
    return Answer(
        result,
        present=partial(present, result, worked, model),
        files=partial(export, case, worked, model),
        finding=partial(finding, case, worked, prior, settings) if len(vectors) > 1 else None,
    )


def _population_weight(method: Method, scans: int, settings: Settings) -> float | None:
    return {"shrinkage": settings.shrinkage, "niw": settings.kappa / (settings.kappa + scans)}.get(method)


def _described(scan: Scan) -> ScanUsed:
    return ScanUsed(
        label=scan.label,
        date=scan.structure_set.study_date or scan.structure_set.date,
        structure=scan.rectum.name,
        alignment=scan.alignment,
        volume_cc=scan.rectum.volume_cc,
        fit_dice=scan.tube.dice,
    )


def _treatment(case: "Case", inputs: EstimateInputs, notices: list[Notice]) -> Treatment:
    planning = case.structure_set(inputs.structure_set)
    chosen = case.plan_dose(planning, inputs.plan)
    # Without a dose, which of several plans is meant changes nothing worth a question.
    plan = chosen.plan if chosen else None
    if plan and plan.is_brachy:
        message = "The plan is brachytherapy, whose sources move with the tissue, so no dose is estimated."
        notices.append(Notice(code="brachytherapy", message=message))
        return Treatment(None, None, None)
    planned = plan.fractions if plan else None
    if inputs.fractions and planned and inputs.fractions != planned:
        message = f"The plan has {planned} fractions, and NTCP uses the {inputs.fractions} that were entered."
        notices.append(Notice(code="other_fractions", message=message))
    if chosen is None:
        message = "There is no dose (RTDOSE) for the planning scan, so only the shape is estimated."
        notices.append(Notice(code="no_dose", message=message, severity="note"))
    elif not (inputs.fractions or planned):
        message = "NTCP needs the number of fractions, which no plan states. Enter it, or add the RTPLAN."
        notices.append(Notice(code="no_fractions", message=message, severity="note"))
    dose = None
    try:
        dose = chosen.grid() if chosen else None
    except InputError as error:
        notices.append(Notice(code="dose_unusable", message=f"Only the shape is estimated. {error}"))
    return Treatment(dose, plan.prescription_gy if plan else None, inputs.fractions or planned)


def _dose(worked: Forecast, notices: list[Notice]) -> dict[str, Any]:
    dose, lattice = worked.treatment.dose, worked.coverage.lattice
    if dose is None:
        return {}
    planned, estimated = compute_dvh(worked.series.planning.rectum, dose), compute_dvh(worked.mean, dose)
    courses = voxels_of(lattice, worked.courses)
    doses = VoxelDoses(dose, lattice, [*courses, *worked.days])
    sampled = [doses.dvh(voxels) for voxels in courses]
    figures, withheld = dose_figures(planned, estimated, sampled, worked.treatment.fractions)
    notices += withheld
    if (covered := min(planned.covered_fraction, estimated.covered_fraction)) < 0.995:
        message = f"The dose grid covers only {covered:.0%} of the rectum. The curves count only that part."
        notices.append(Notice(code="partly_covered", message=message))
    return {**figures, "dvh": dvh_band(planned, estimated, doses, courses, worked.days) if covered else None}
