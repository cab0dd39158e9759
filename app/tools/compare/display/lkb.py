"""How an LKB fit reads, and its exports."""

import numpy as np

from app.formats.tables.csv_export import write_csv
from app.toolkit.contract.results import Interval
from app.toolkit.display.charts import Axis, Chart, Series
from app.toolkit.display.numbers import significant
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table
from app.toolkit.display.provenance import left_out_csv, provenance_sections
from app.tools.compare.lkb_schemas import LkbResult, LkbStudy
from app.tools.compare.method.lkb_fit import Fits
from app.tools.compare.paper import RESAMPLES, Values, percentile_interval

_DOSE_GROUPS = 5


def _ends(interval: Interval) -> str:
    return f"95% interval {significant(interval.low)} to {significant(interval.high)}"


def present(study: LkbStudy, result: LkbResult, geud_gy: Values, fit: Fits, resampled: Fits) -> Presentation:
    def key(label: str, interval: Interval, unit: str = "", held: bool = False) -> KeyNumber:
        note = "held, not fitted" if held else _ends(interval)
        return KeyNumber(label=label, value=significant(interval.value), unit=unit, note=note)

    td50, held = f"{significant(result.td50_gy.value)} Gy", study.fixed_n is not None
    headline = (
        f"In these {result.patients:,} patients, {result.events:,} of them with the event, the "
        f"risk reaches 50% at a {study.structure} gEUD of {td50} ({_ends(result.td50_gy)})."
    )
    basis = {
        "Model": f"NTCP = Φ((gEUD − {td50}) / ({significant(result.m.value)} × {td50}))",
        "gEUD": f"(Σ vᵢ·Dᵢ^(1/n))^n, of doses in 2 Gy fractions with α/β {study.alpha_beta_gy:g} Gy",
        "Fit": f"Maximum likelihood; the log-likelihood is {significant(result.log_likelihood)}",
        "Intervals": f"From {RESAMPLES:,} resamples of patients, with random seed {study.seed}",
        "Limits": "The three parameters belong together. The fit ignores follow-up time, and isn't "
        "validated on other patients.",
    }
    return Presentation(
        headline=headline,
        numbers=(
            key("TD50", result.td50_gy, "Gy"),
            key("m", result.m),
            key("n", result.n, held=held),
            key("EUD exponent, 1/n", result.eud_a, held=held),
        ),
        sections=(
            Section(blocks=_response(study, geud_gy, fit, resampled)),
            *provenance_sections(study),
            Section(title="Basis", blocks=(Facts(items=tuple(basis.items())),)),
        ),
    )


def _response(study: LkbStudy, geud_gy: Values, fit: Fits, resampled: Fits) -> tuple[Chart, Table]:
    events = np.array([each.event for each in study.patients])
    doses_gy = np.linspace(geud_gy.min(), geud_gy.max(), 60)
    low, high = 100 * percentile_interval(resampled.probability(doses_gy))
    fifths = np.array_split(np.argsort(geud_gy), _DOSE_GROUPS)
    curve = Series(
        label="Fitted",
        x=tuple(doses_gy.round(3)),
        y=tuple(100 * fit.probability(doses_gy)[:, 0].round(5)),
        low=tuple(low.round(3)),
        high=tuple(high.round(3)),
        spread_label="95% band at this n",
    )
    observed = Series(
        label="Observed, by fifth of patients",
        x=tuple(geud_gy[each].mean() for each in fifths),
        y=tuple(100 * events[each].mean() for each in fifths),
        mark="points",
        ink="orange",
    )
    chart = Chart(
        title="Dose response",
        description="The fitted risk against gEUD, beside the share of patients who had the event.",
        x=Axis(label="gEUD in 2 Gy fractions (Gy)"),
        y=Axis(label="NTCP (%)", low=0, high=100),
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
        title="Events by dose", columns=("gEUD (Gy)", "Patients", "Observed", "Expected"), rows=rows
    )


def exports(study: LkbStudy, result: LkbResult, geud_gy: Values, fit: Fits) -> dict[str, bytes]:
    parameters = (
        [name, *dict(getattr(result, name)).values(), study.seed, study.simulated]
        for name in ("n", "m", "td50_gy", "eud_a")
    )
    patients = (
        [each.patient, int(each.event), each.fractions, float(dose_gy), float(risk), study.simulated]
        for each, dose_gy, risk in zip(study.patients, geud_gy, fit.probability(geud_gy)[:, 0], strict=True)
    )
    return {
        "parameters.csv": write_csv(["parameter", "value", "low", "high", "seed", "simulated"], parameters),
        "patients.csv": write_csv(
            ["patient", "outcome", "fractions", "geud_gy", "ntcp", "simulated"], patients
        ),
        **left_out_csv(study),
    }
