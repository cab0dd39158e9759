"""A training run as tables and plots."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from app.toolkit.display.charts import Axis, Chart, Ink, Series
from app.toolkit.display.numbers import fixed
from app.toolkit.display.presentation import Block, Section, Table, Text
from app.toolkit.dose_prediction.band import FEWEST_PATIENTS
from app.toolkit.dose_prediction.curves import METRIC_COLUMNS
from app.toolkit.dose_prediction.display import MSE_NOTE, method_words, table
from app.toolkit.dose_prediction.learning.calibration import learning_chart
from app.toolkit.dose_prediction.learning.cohort import left_out_table, pooling_table
from app.toolkit.protocols.display import metric_words
from app.tools.liver.method.regressions import Patients
from app.tools.liver.paper import FOLDS, METRICS, Floats
from app.tools.liver.training.validation import Fitted

_PARTS = {
    "training": "Training",
    "validation": "Validation",
    "test": "Test",
    "all": "All",
    "cross_validated": f"{FOLDS}-fold",
}
_INKS: dict[str, Ink] = {"training": "blue", "validation": "green", "test": "orange"}
_RINGS_SHOWN = 5  # as in the paper
_MOST_POINTS = 400


def sections(figures: Mapping[str, Any], fitted: Fitted, patients: Patients) -> Iterator[Section]:
    best = fitted.best
    scatter = {"Held-out patients": (patients.curves[best.patients, -1], best.nested[:, -1], "blue")}
    yield Section(
        title="Cross-validation",
        blocks=(
            _summary(figures),
            _candidates(figures),
            _by_metric(figures),
            *_evidence(figures),
            _regression("Mean dose, held out", scatter, half_width=False),
        ),
    )
    yield Section(title="Plans to review", blocks=tuple(_review(figures)))
    yield Section(title="The analysis of Zhang 2024", blocks=tuple(_papers_tables(figures)))
    predicted, achieved = fitted.networks.metrics(patients), patients.curves[:, METRIC_COLUMNS]
    plots = [
        _regression(
            f"{metric_words(metric)}: R = {fixed(figures['network'][metric]['r']['all'], 3)}",
            {
                _PARTS[name]: (achieved[these, i], predicted[these, i], _INKS[name])
                for name, these in vars(fitted.split).items()
            },
        )
        for i, metric in enumerate(METRICS)
    ]
    yield Section(title="The network's regression plots", blocks=tuple(plots), folded=True)


def few_sections(figures: Mapping[str, Any]) -> Iterator[Section]:
    """The report of a cohort that only corrects the reference plan."""
    summary = (
        f"The reference plan was corrected with {figures['compared_on']} plans. With each left out in turn, "
        f"the MSE was {figures['mse']:.4f}, against {figures['uncorrected_mse']:.4f} uncorrected. "
        f"The mean dose was off by {figures['mean_dose_error_gy']:.2f} Gy on average, "
        f"and the interval held {figures['coverage']:.0%} of the doses."
    )
    later = (
        f"The neural network, the other candidates and the search for outliers need {FEWEST_PATIENTS} plans."
    )
    yield Section(title="Cross-validation", blocks=(Text(paragraphs=(summary, later)), *_evidence(figures)))
    if left_out := tuple(left_out_table(figures)):
        yield Section(title="Plans to review", blocks=left_out)


def _evidence(figures: Mapping[str, Any]) -> Iterator[Block]:
    if figures["learning_curve"]:
        yield learning_chart({"Held-out error": figures["learning_curve"]})
    yield from pooling_table(figures)


def _summary(figures: Mapping[str, Any]) -> Text:
    def words(found: Mapping[str, Any]) -> str:
        return (
            f"{method_words(found['chosen'])}. On {found['compared_on']} held-out patients the mean dose "
            f"was off by {found['metrics']['Mean[Gy]']['error_gy']:.2f} Gy on average, and the 90% interval "
            f"held {found['coverage']:.0%} of the doses."
        )

    paragraphs, rings = [f"Chosen: {words(figures)}"], figures["from_rings"]
    if rings["candidates"].keys() != figures["candidates"].keys():
        paragraphs.append(f"For typed rings: {words(rings)}")
    return Text(paragraphs=tuple(paragraphs))


def _candidates(figures: Mapping[str, Any]) -> Table:
    rows = (
        {
            "Candidate": method_words(name) + (" (chosen)" if name == figures["chosen"] else ""),
            "MSE": fixed(own["mse"], 5),
            "Mean dose: R": fixed(own["mean_dose_r"], 3),
            "Mean dose: absolute error (Gy)": fixed(own["mean_dose_error_gy"], 2),
        }
        for name, own in figures["candidates"].items()
    )
    note = f"{FOLDS} folds by patient. {MSE_NOTE}"
    return table("Candidates", rows, note)


def _by_metric(figures: Mapping[str, Any]) -> Table:
    rows = (
        {
            "Metric": metric_words(metric),
            "R": fixed(own["r"], 3),
            "MSE": fixed(own["mse"], 5),
            "Mean absolute error (Gy)": fixed(own["error_gy"], 2),
            "Interval width (Gy)": fixed(own["band_width_gy"], 2),
            "Inside the interval": f"{own['coverage']:.0%}",
        }
        for metric, own in figures["metrics"].items()
    )
    note = "Both the choice of candidate and the interval are scored on patients that they didn't see."
    return table("The model, by metric", rows, note)


def _review(figures: Mapping[str, Any]) -> Iterator[Block]:
    outliers = [
        {
            "Case": str(own["case"]),
            "Prescription (Gy)": f"{own['prescription_gy']:g}",
            "Mean (Gy)": fixed(own["mean_gy"]),
            "Predicted (Gy)": fixed(own["predicted_mean_gy"]),
            "Why": own["reason"],
        }
        for own in figures["outliers"]
    ]
    note = (
        "They were kept. A case's number is its place among the cohort's usable rows. "
        "Review each, and train again without any that is wrong."
    )
    yield (
        table("Outlying plans", outliers, note) if outliers else Text(paragraphs=("No plan is an outlier.",))
    )
    yield from left_out_table(figures)


def _papers_tables(figures: Mapping[str, Any]) -> Iterator[Table]:
    def marked(r: float | None, p: float | None) -> str:
        return fixed(r, 3) + ("" if p is None or p >= 0.05 else "*" if p >= 0.01 else "**")

    yield Table(
        title="Correlation of dose with ring volume",
        columns=("Metric", *(f"Ring {number + 1}" for number in range(_RINGS_SHOWN))),
        rows=tuple(
            (metric_words(metric), *map(marked, own["r"][:_RINGS_SHOWN], own["p"]))
            for metric, own in figures["correlations"].items()
        ),
        note="Pearson's r. * P < 0.05; ** P < 0.01. A dash means that the values never vary.",
    )
    for key, title, decimals in ("r", "The network's R", 3), ("mse", "The network's MSE", 5):
        yield Table(
            title=title,
            columns=("Metric", *_PARTS.values()),
            rows=tuple(
                (metric_words(metric), *(fixed(own[key][part], decimals) for part in _PARTS))
                for metric, own in figures["network"].items()
            ),
            note=f"The best of {figures['starts']} starts. "
            f"Only Test and {FOLDS}-fold are of patients that played no part in the fit.",
        )


def _regression(
    title: str, groups: Mapping[str, tuple[Floats, Floats, Any]], half_width: bool = True
) -> Chart:
    def shown(values: Floats) -> tuple[float, ...]:
        return tuple(values[:: 1 + len(values) // _MOST_POINTS].round(4).tolist())

    achieved = np.concatenate([x for x, _, _ in groups.values()])
    ends = shown(np.array([achieved.min(), achieved.max()]))
    points = [
        Series(label=name, x=shown(x), y=shown(y), mark="points", ink=ink)
        for name, (x, y, ink) in groups.items()
    ]
    return Chart(
        title=title,
        description="Predicted against achieved dose for each plan. Points on the dashed line are exact.",
        x=Axis(label="Achieved dose / prescription"),
        y=Axis(label="Predicted dose / prescription"),
        series=(Series(label="Exact", x=ends, y=ends, ink="grey", stroke="dashed"), *points),
        half_width=half_width,
    )
