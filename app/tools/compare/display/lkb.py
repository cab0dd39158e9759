"""How an NTCP or TCP fit reads, and its exports."""

from dataclasses import dataclass

import numpy as np
import scipy

from app.formats.tables.csv_export import write_csv
from app.toolkit.contract.results import Interval
from app.toolkit.display.charts import Axis, Chart, Series
from app.toolkit.display.numbers import significant
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table
from app.toolkit.display.provenance import left_out_csv, provenance_sections
from app.tools.compare.lkb_schemas import Endpoint, LkbResult, LkbStudy
from app.tools.compare.method.lkb_fit import Fits
from app.tools.compare.paper import RESAMPLES, Values, percentile_interval

_DOSE_GROUPS = 5


@dataclass(frozen=True)
class Terms:
    """An endpoint's words."""

    model: str
    dose: str
    event: str
    events: str
    others: str
    exponent: str
    searched: str


TERMS: dict[Endpoint, Terms] = {
    "complication": Terms(
        "NTCP", "TD50", "the complication", "events", "patients without the event", "n", "0.01 to 1"
    ),
    "control": Terms("TCP", "TCD50", "tumour control", "controlled tumours", "failures", "a", "−100 to −1"),
}


def _ends(interval: Interval) -> str:
    return f"95% CI {significant(interval.low)} to {significant(interval.high)}"


def present(study: LkbStudy, result: LkbResult, geud_gy: Values, fit: Fits, resampled: Fits) -> Presentation:
    def key(label: str, interval: Interval, unit: str = "", held: bool = False) -> KeyNumber:
        note = "fixed, not fitted" if held else _ends(interval)
        return KeyNumber(label=label, value=significant(interval.value), unit=unit, note=note)

    terms, held = TERMS[study.endpoint], study.held_n is not None
    td50 = f"{significant(result.td50_gy.value)} Gy"
    headline = (
        f"{terms.model} reaches 50% at a {study.structure} gEUD of {td50} in EQD2 ({_ends(result.td50_gy)}). "
        f"The fit is to {result.patients:,} patients, of whom {result.events:,} had {terms.event}."
    )
    basis = {
        "Model": f"{terms.model} = Φ((gEUD − {terms.dose}) / (m × {terms.dose})), "
        f"with {terms.dose} = {td50} and m = {significant(result.m.value)}",
        "gEUD": f"(Σ vᵢ·Dᵢ^a)^(1/a){'' if study.is_control else ', with a = 1/n'}. "
        f"Doses are in EQD2, with α/β = {study.used_alpha_beta_gy:g} Gy.",
        "γ50": "The normalised slope at 50%, 1/(m·√(2π))",
        "Fit": f"Maximum likelihood; the log-likelihood is {significant(result.log_likelihood)}",
        "95% CIs": f"From {RESAMPLES:,} bootstrap resamples of patients, with random seed {study.seed}. "
        f"The chart's band holds {terms.exponent} at its value above.",
        "Limitations": "The parameters are correlated, so use them only as a set. The fit ignores "
        "follow-up time, and isn't validated on other patients.",
    }
    shape = [key("Slope parameter m", result.m), key("Volume parameter n", result.n, held=held)]
    if study.is_control and result.gamma50:
        shape = [key("γ50", result.gamma50)]
    return Presentation(
        headline=headline,
        numbers=(
            key(terms.dose, result.td50_gy, "Gy"),
            *shape,
            key("gEUD exponent a", result.eud_a, held=held),
        ),
        sections=(
            Section(blocks=_response(study, geud_gy, fit, resampled)),
            *provenance_sections(study),
            Section(title="Basis", blocks=(Facts(items=tuple(basis.items())),)),
        ),
    )


def _response(study: LkbStudy, geud_gy: Values, fit: Fits, resampled: Fits) -> tuple[Chart, Table]:
    events = np.array([each.event for each in study.patients])
    terms = TERMS[study.endpoint]
    doses_gy = np.linspace(geud_gy.min(), geud_gy.max(), 60)
    low, high = 100 * percentile_interval(resampled.probability(doses_gy))
    fifths = np.array_split(np.argsort(geud_gy), _DOSE_GROUPS)
    curve = Series(
        label="Fitted",
        x=tuple(doses_gy.round(3)),
        y=tuple(100 * fit.probability(doses_gy)[:, 0].round(5)),
        low=tuple(low.round(3)),
        high=tuple(high.round(3)),
        spread_label="95% confidence band",
    )
    rates = [scipy.stats.binomtest(int(events[each].sum()), len(each)).proportion_ci() for each in fifths]
    observed = Series(
        label="Observed, with exact 95% CI",
        x=tuple(geud_gy[each].mean() for each in fifths),
        y=tuple(100 * events[each].mean() for each in fifths),
        low=tuple(100 * rate.low for rate in rates),
        high=tuple(100 * rate.high for rate in rates),
        mark="points",
        ink="orange",
    )
    chart = Chart(
        title="Dose response",
        description=f"The fitted {terms.model} against gEUD, beside the observed rate of {terms.event}.",
        x=Axis(label="gEUD in EQD2 (Gy)"),
        y=Axis(label=f"{terms.model} (%)", low=-2, high=102),
        series=(curve, observed),
    )
    rows = tuple(
        (
            f"{geud_gy[each].min():.1f} to {geud_gy[each].max():.1f}",
            str(len(each)),
            str(events[each].sum()),
            f"{fit.probability(geud_gy[each]).sum():.1f}",
        )
        for each in fifths
    )
    return chart, Table(
        title=f"Observed and predicted number with {terms.event}, by quintile of gEUD",
        columns=("gEUD (Gy)", "Patients", "Observed", "Predicted"),
        rows=rows,
    )


def exports(study: LkbStudy, result: LkbResult, geud_gy: Values, fit: Fits) -> dict[str, bytes]:
    parameters = (
        [name, *dict(getattr(result, name)).values(), study.seed, study.simulated]
        for name in ("n", "m", "td50_gy", "eud_a", "gamma50")
    )
    patients = (
        [each.patient, int(each.event), each.fractions, float(dose_gy), float(risk), study.simulated]
        for each, dose_gy, risk in zip(study.patients, geud_gy, fit.probability(geud_gy)[:, 0], strict=True)
    )
    return {
        "parameters.csv": write_csv(["parameter", "value", "low", "high", "seed", "simulated"], parameters),
        "patients.csv": write_csv(
            ["patient", "outcome", "fractions", "geud_gy", TERMS[study.endpoint].model.lower(), "simulated"],
            patients,
        ),
        **left_out_csv(study),
    }
