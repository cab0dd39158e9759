"""An estimate as a headline, key numbers, pictures and its basis."""

import numpy as np

from app.dosimetry.radiobiology import RECTUM_LKB
from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import counted, fixed
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table, Text
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.display.card import EQUATIONS, LIMITS, OWN_SCANS_LIMITS
from app.tools.rectum.display.pictures import Views, dvh_chart
from app.tools.rectum.method.forecast import COURSES_SAMPLED, DAYS_SAMPLED, Forecast
from app.tools.rectum.method.surface import spread_mm
from app.tools.rectum.schemas import (
    ALIGNMENT_NAMES,
    BAND,
    ESTIMATOR_NAMES,
    MEAN_NAME,
    DvhBand,
    EstimateResult,
    ShapeParameters,
)

_DOUBTFUL = {"outside_population", "unlike_planning_scan"}


def present(
    result: EstimateResult, worked: Forecast, model: ModelFile[ShapeParameters] | None
) -> Presentation:
    views = Views(worked)
    planes = views.main_planes_mm().items()
    pictures = [draw(view, at_mm) for draw in (views.contours, views.coverage) for view, at_mm in planes]
    slices = [views.contours("axial", views.axial_mm(share)) for share in (0.85, 0.6, 0.35, 0.1)]
    sections = [
        Section(title="Shape", blocks=tuple(pictures)),
        Section(title="More slices", blocks=tuple(slices), folded=True),
    ]
    if result.dvh:
        rectum = views.planning.name
        sections += [
            Section(
                title="Dose", blocks=(dvh_chart(result.dvh, rectum, daily=False), _dvh_table(result.dvh))
            ),
            Section(
                title="Dose from day to day", blocks=(dvh_chart(result.dvh, rectum, daily=True),), folded=True
            ),
        ]
    sections += [
        Section(title="Scans and export", blocks=(_scans(result), _exported(result))),
        Section(title="Basis", blocks=_basis(result, worked, model)),
    ]
    doubtful = any(notice.code in _DOUBTFUL for notice in result.warnings)
    return Presentation(
        headline=_headline(result),
        tone="caution" if doubtful else "neutral",
        numbers=_numbers(result),
        sections=tuple(sections),
    )


def _headline(result: EstimateResult) -> str:
    expected, planned = f"{result.mean_cc.value:.0f} cc", f"{result.planning_cc:.0f} cc"
    if (eud := result.eud_gy) and eud.estimated and eud.planned is not None:
        expected += f" with an EUD of {eud.estimated.value:.1f} Gy"
        planned += f" and {eud.planned:.1f} Gy"
    if result.method == "own_scans":
        scans = len(result.scans)
        return f"The patient's own mean rectum over {scans} scans is {expected}, against {planned} planned."
    outside = any(notice.code == "outside_population" for notice in result.warnings)
    opening = "By extrapolation, the" if outside else "The"
    return (
        f"{opening} rectum's mean shape in treatment is estimated at {expected}, against {planned} planned."
    )


def _figure(value: float) -> str:
    """A value to one decimal, with "<0.1" for a small one, since a small risk isn't none."""
    return "<0.1" if value < 0.05 else fixed(value)


def _numbers(result: EstimateResult) -> tuple[KeyNumber, ...]:
    def number(label: str, unit: str, planned: float | None, found: Interval | None) -> KeyNumber:
        before = "" if planned is None else f" (planned {_figure(planned)})"
        if found is None:
            return KeyNumber(label=label, value="Not evaluable", note=f"See the warnings{before}")
        note = f"{BAND:.0%} interval {_figure(found.low)} to {_figure(found.high)}{before}"
        return KeyNumber(label=label, value=_figure(found.value), unit=unit, note=note)

    doses = ("EUD", "Gy", result.eud_gy), ("D5%", "Gy", result.d5_gy), ("NTCP", "%", result.ntcp_pct)
    return (
        number("Volume", "cc", result.planning_cc, result.mean_cc),
        *(number(label, unit, each.planned, each.estimated) for label, unit, each in doses if each),
    )


def _dvh_table(band: DvhBand) -> Table:
    top_gy = band.dose_gy[-1]
    step_gy = next((step for step in (1, 2, 5, 10, 20) if top_gy <= 9 * step), top_gy / 8)
    rows = []
    for level_gy in np.arange(step_gy, top_gy, step_gy):
        curves = band.planned_pct, band.estimated_pct, band.low_pct, band.high_pct
        planned, estimated, low, high = (np.interp(level_gy, band.dose_gy, curve) for curve in curves)
        if level_gy >= band.dose_gy[0] and max(planned, high) > 0:
            rows.append((f"V{level_gy:g}Gy", fixed(planned), fixed(estimated), f"{low:.1f} to {high:.1f}"))
    columns = ("Volume (%)", "Planned", "Estimated", f"{BAND:.0%} interval")
    return Table(title="Dose-volume values", columns=columns, rows=tuple(rows))


def _scans(result: EstimateResult) -> Table:
    return Table(
        title="Scans used",
        columns=("Structure set", "Date", "Structure", "Volume (cc)", "Aligned by"),
        rows=tuple(
            (s.label, s.date or "Not stated", s.structure, f"{s.volume_cc:.1f}", ALIGNMENT_NAMES[s.alignment])
            for s in result.scans
        ),
    )


def _exported(result: EstimateResult) -> Facts:
    share = int(result.coverage_structure[-2:])
    covered = (
        f"{result.coverage_cc:.1f} cc: every point that the rectum occupies on at least {share}% of days"
    )
    mean = f"{result.mean_cc.value:.1f} cc: the estimated mean shape"
    title = "In the exported structure set, which replaces no contour"
    return Facts(title=title, items=((MEAN_NAME, mean), (result.coverage_structure, covered)))


def _basis(
    result: EstimateResult, worked: Forecast, model: ModelFile[ShapeParameters] | None
) -> tuple[Facts | Text, ...]:
    count, weight, lkb = len(result.scans), result.population_weight, RECTUM_LKB
    scans = "the planning shape" if count == 1 else f"the mean of {count} scans"
    equations = EQUATIONS[result.method]
    if model and weight is not None:
        worked_out = f"     = {1 - weight:.3f} × {scans} + {weight:.3f} × the population's mean"
        equations = equations[0], worked_out
    facts = {
        "Method": f"{ESTIMATOR_NAMES[result.method]}, from {counted(count, 'scan')}",
        "Change from the planning shape": f"{result.shift_mm:.1f} mm RMS",
        "Uncertainty of the mean shape": f"{spread_mm(worked.estimate.doubt):.1f} mm RMS",
        "Motion from day to day": f"{spread_mm(worked.estimate.daily):.1f} mm RMS",
        "Shapes sampled": f"{DAYS_SAMPLED} days for coverage, and {COURSES_SAMPLED} courses for intervals",
    }
    if model:
        usual = f"up to {model.parameters.usual_distance.rms_mm:g} mm in the model's patients"
        facts["Distance from the population's mean"] = f"{result.population_distance_mm:.1f} mm RMS ({usual})"
    if result.eud_gy:
        facts["EUD"] = f"gEUD of the physical dose, not EQD2, with a = 1/{lkb.n:g}"
    if result.ntcp_pct:
        values = f"n {lkb.n:g}, m {lkb.m:g}, TD50 {lkb.td50_gy:g} Gy, α/β {lkb.alpha_beta_gy:g} Gy"
        facts["NTCP"] = f"Lyman-Kutcher-Burman (Michalski 2010): {values}, {result.fractions} fractions"
    return (
        Facts(items=tuple(facts.items())),
        Text(paragraphs=equations, verbatim=True),
        Text(title="Limits", paragraphs=LIMITS if model else OWN_SCANS_LIMITS),
    )
