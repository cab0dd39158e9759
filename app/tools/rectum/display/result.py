"""An estimate as a headline, key numbers, pictures and its basis."""

import numpy as np

from app.dosimetry.radiobiology import RECTUM_LKB
from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import counted, fixed
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table, Text
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.display.card import EVIDENCE, LIMITS, OWN_SCANS_LIMITS
from app.tools.rectum.display.pictures import dvh_chart
from app.tools.rectum.method.forecast import COURSES_SAMPLED, DAYS_SAMPLED, Forecast
from app.tools.rectum.schemas import (
    ALIGNMENT_NAMES,
    BAND,
    ESTIMATOR_NAMES,
    MEAN_NAME,
    DvhBand,
    EstimateResult,
    ShapeParameters,
)

_NTCP = "NTCP, late grade ≥ 2"
_DOUBTFUL = {"outside_population", "unlike_planning_scan"}


def present(
    result: EstimateResult, worked: Forecast, model: ModelFile[ShapeParameters] | None, slices: list[Section]
) -> Presentation:
    sections = []
    if result.dvh:
        course, daily = (dvh_chart(result.dvh, result.scans[0].structure, daily) for daily in (False, True))
        sections += [
            Section(title="Dose", blocks=(course, _dvh_table(result.dvh, with_model=model is not None))),
            Section(title="Dose in a single fraction", blocks=(daily,), folded=True),
        ]
    sections += [
        *slices,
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
    """Whether the dose will differ from the plan's, judged by gEUD's interval; without a dose, the volume."""
    volume = f"{result.mean_cc.value:.0f} cc (planned {result.planning_cc:.0f} cc)"
    finding = f"the mean rectal volume during treatment is estimated at {volume}"
    if (eud := result.eud_gy) and eud.estimated and eud.planned is not None:
        change = "shows no clear change from the plan"
        if not eud.estimated.low <= eud.planned <= eud.estimated.high:
            change = (
                f"is likely to be {'lower' if eud.estimated.value < eud.planned else 'higher'} than planned"
            )
        dose = f"{eud.estimated.value:.1f} Gy (planned {eud.planned:.1f} Gy)"
        finding = f"rectal dose during treatment {change}: a gEUD of {dose}"
    if result.method == "own_scans":
        return f"For the patient's own mean rectum over {len(result.scans)} scans, {finding}."
    if any(notice.code == "outside_population" for notice in result.warnings):
        return f"By extrapolation, {finding}."
    return f"{finding[0].upper()}{finding[1:]}."


def _figure(value: float) -> str:
    """A value to one decimal, with "<0.1" for a small one, since a small risk isn't none."""
    return "<0.1" if value < 0.05 else fixed(value)


def _numbers(result: EstimateResult) -> tuple[KeyNumber, ...]:
    def number(label: str, unit: str, planned: float | None, found: Interval | None) -> KeyNumber:
        before = "" if planned is None else f"Planned {_figure(planned)}; "
        if found is None:
            return KeyNumber(label=label, value="Not evaluable", note=f"{before}see the cautions")
        note = f"{before}{BAND:.0%} interval {_figure(found.low)} to {_figure(found.high)}"
        return KeyNumber(label=label, value=_figure(found.value), unit=unit, note=note)

    doses = ("gEUD", "Gy", result.eud_gy), ("D5%", "Gy", result.d5_gy), (_NTCP, "%", result.ntcp_pct)
    return (
        number("Mean volume", "cc", result.planning_cc, result.mean_cc),
        *(number(label, unit, each.planned, each.estimated) for label, unit, each in doses if each),
    )


def _dvh_table(band: DvhBand, with_model: bool) -> Table:
    top_gy = band.dose_gy[-1]
    step_gy = next((step for step in (1, 2, 5, 10, 20) if top_gy <= 9 * step), top_gy / 8)
    rows = []
    for level_gy in np.arange(step_gy, top_gy, step_gy):
        curves = band.planned_pct, band.estimated_pct, band.low_pct, band.high_pct
        planned, estimated, low, high = (np.interp(level_gy, band.dose_gy, curve) for curve in curves)
        if level_gy >= band.dose_gy[0] and max(planned, high) > 0:
            rows.append((f"V{level_gy:g}Gy", fixed(planned), fixed(estimated), f"{low:.1f} to {high:.1f}"))
    columns = ("Metric", "Planned (%)", "Estimated (%)", f"{BAND:.0%} interval")
    return Table(title="Dose-volume values", columns=columns, rows=tuple(rows), note=EVIDENCE * with_model)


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
        f"{result.coverage_cc:.1f} cc: every point that the rectum occupies in at least {share}% of fractions"
    )
    mean = f"{result.mean_cc.value:.1f} cc: the estimated mean shape"
    title = "Structures for export (existing contours are unchanged)"
    return Facts(title=title, items=((MEAN_NAME, mean), (result.coverage_structure, covered)))


def _basis(
    result: EstimateResult, worked: Forecast, model: ModelFile[ShapeParameters] | None
) -> tuple[Facts | Text, ...]:
    count, weight, lkb = len(result.scans), result.population_weight, RECTUM_LKB
    scans = "the planning shape" if count == 1 else f"the mean of {count} scans"
    if model is None:
        equation = f"{scans}, point by point"
    elif weight is None:
        equation = (
            f"a blend of {scans} and the population's mean shape. The population counts most in the ways "
            "that a rectum changes from day to day. The model card has the equations."
        )
    else:
        equation = f"{1 - weight:.3f} × {scans} + {weight:.3f} × the population's mean shape"
    facts = {
        "Method": f"{ESTIMATOR_NAMES[result.method]}, from {counted(count, 'scan')}",
        "Estimated shape": equation[0].upper() + equation[1:],
        "Change from the planning shape": f"{result.shift_mm:.1f} mm RMS",
        "Uncertainty of the mean shape": f"{worked.doubt_mm:.1f} mm RMS",
        "Motion from day to day": f"{worked.daily_mm:.1f} mm RMS",
        "Shapes sampled": f"{DAYS_SAMPLED} fractions for coverage, {COURSES_SAMPLED} courses for intervals",
    }
    if model:
        usual = f"up to {model.parameters.usual_distance.rms_mm:g} mm in the model's patients"
        facts["Distance from the population's mean"] = f"{result.population_distance_mm:.1f} mm RMS ({usual})"
    if result.eud_gy:
        facts["gEUD"] = f"Of the physical dose, not EQD2, with a = {1 / lkb.n:.1f}"
    if result.ntcp_pct:
        values = f"n {lkb.n:g}, m {lkb.m:g}, TD50 {lkb.td50_gy:g} Gy, α/β {lkb.alpha_beta_gy:g} Gy"
        facts["NTCP"] = (
            "Late rectal toxicity or bleeding of grade ≥ 2, by Lyman-Kutcher-Burman (Michalski 2010): "
            f"{values}, {result.fractions} fractions"
        )
    return (
        Facts(items=tuple(facts.items())),
        Text(title="Limits", paragraphs=LIMITS if model else OWN_SCANS_LIMITS),
    )
