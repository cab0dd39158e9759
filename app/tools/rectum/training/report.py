"""The validation of a trained model: its figures, and how they read. All are averages over patients."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # it loads scipy.stats, which is slow, on first use
from numpy.typing import ArrayLike

from app.toolkit.display.charts import Axis, Chart, Guide, Ink, Series, Stroke
from app.toolkit.display.numbers import counted, formatted, p_value
from app.toolkit.display.presentation import Block, Facts, Section, Table, Text
from app.tools.rectum.paper import DVH_RANGE_GY, SHRINKAGE
from app.tools.rectum.schemas import ALIGNMENT_NAMES, METHOD_NAMES, POINTS, REMARKS, RINGS, ShapeRow
from app.tools.rectum.training.evaluation import DOSE_LEVELS_GY, Evaluation
from app.tools.rectum.training.tuning import Tuning, best_shrinkage

MEASURES = {
    "dice": "Dice",
    "hausdorff_mm": "Hausdorff distance (mm)",
    "local_distance_mm": "Bidirectional local distance (mm)",
    "rms_mm": "RMS error of the points (mm)",
}
_CANDIDATES: dict[str, str] = {
    "planning": "Planning shape",
    "paper_shrinkage": f"Shrinkage with the papers' λ of {SHRINKAGE}",
    "average": "Patient's own mean",
    **{str(key): name for key, name in METHOD_NAMES.items()},
}
_DOSE_MEASURES = {
    "dvh_52_to_65_gy_points": "DVH at 52.5 to 65 Gy (percentage points)",
    "eud_gy": "gEUD (Gy)",
    "d5_gy": "D5% (Gy)",
}
_ERRORS = ("Bias", "Mean absolute error")
_FEW_PATIENTS = 15


def validation(
    rows: Sequence[ShapeRow], far: Sequence[ShapeRow], tuning: Tuning, found: Evaluation
) -> dict[str, Any]:
    """What `train --json` prints. Each `p` is Wilcoxon's, against the first candidate of its table."""
    weights = np.linspace(0, 1, 41).round(3).tolist()
    voxels, said, seen = found.coverage[:, found.coverage[0] > 0]
    return {
        "patients": len(rows),
        "scans": sum(row.scans for row in rows),
        # Rounded, so that it points to a row of the cohort without being a patient's own measurement.
        "outliers_planning_cc": [round(row.planning_cc, -1) for row in far],
        "alignments": dict(Counter(how for row in rows for how in row.alignments)),
        "remarks": dict(Counter(code for row in rows for code in row.remarks)),
        "lambda": tuning.settings.shrinkage,
        "best_lambda": best_shrinkage(tuning.squared_error),
        "lambda_curve": {
            "lambda": weights,
            "rms_mm": np.sqrt(tuning.squared_error(np.array(weights)) / (RINGS * POINTS)).round(4).tolist(),
        },
        "one_scan": _compared(found.one_scan),
        "several_scans": _compared(found.several_scans),
        "several_scans_used": tuning.several,
        "several_scans_method": tuning.settings.several_scans,
        "coverage": {
            "predicted": (said / voxels).round(4).tolist(),
            "observed": (seen / voxels).round(4).tolist(),
        },
        "dose": _dose(found) if len(found.dvh_points["planning"]) > 1 else None,
    }


def _wilcoxon_p(values: ArrayLike, others: ArrayLike) -> float | None:
    """Wilcoxon's signed-rank p, or None below six differences, with which it can't reach 0.05."""
    differences = np.subtract(values, others)
    differences = differences[np.abs(differences) > 1e-9]
    return float(scipy.stats.wilcoxon(differences).pvalue) if len(differences) >= 6 else None


def _compared(figures: Mapping[str, Mapping[str, list[float]]]) -> dict[str, Any]:
    first = next(iter(figures.values()), {})
    return {
        key: {name: {"mean": float(np.mean(v)), "p": _wilcoxon_p(v, first[name])} for name, v in each.items()}
        for key, each in figures.items()
    }


def _dose(found: Evaluation) -> dict[str, Any]:
    points = {key: np.array(each) for key, each in found.dvh_points.items()}
    count = len(points["planning"])
    reached = np.flatnonzero(points["planning"].any(axis=0)).max(initial=0) + 2
    in_paper = np.clip(DOSE_LEVELS_GY, *DVH_RANGE_GY) == DOSE_LEVELS_GY
    errors = {
        key: {"dvh_52_to_65_gy_points": points[key][:, in_paper].mean(axis=1), **found.dose[key]}
        for key in points
    }
    figures: dict[str, Any] = {"patients": count, "dose_gy": DOSE_LEVELS_GY[:reached].tolist()}
    for key, each in errors.items():
        margin = scipy.stats.t.ppf(0.975, count - 1) * points[key].std(axis=0, ddof=1) / np.sqrt(count)
        figures[key] = {
            "dvh_bias_points": points[key].mean(axis=0)[:reached].round(3).tolist(),
            "dvh_bias_margin_points": margin[:reached].round(3).tolist(),
        } | {
            name: {
                "bias": float(np.mean(values)),
                "absolute_error": float(np.abs(values).mean()),
                "p": _wilcoxon_p(np.abs(values), np.abs(errors["planning"][name])),
            }
            for name, values in each.items()
        }
    return figures


def report(figures: Mapping[str, Any]) -> tuple[Section, ...]:
    """The validation figures as the sections of the model's card."""
    before, after = (figures["one_scan"][key] for key in ("planning", "shrinkage"))
    summary = [
        "Each patient was left out in turn, and judged against the mean of their later scans.",
        f"From the planning shape to the estimate, Dice went from {before['dice']['mean']:.3f} to "
        f"{after['dice']['mean']:.3f}, and the Hausdorff distance from "
        f"{before['hausdorff_mm']['mean']:.1f} to {after['hausdorff_mm']['mean']:.1f} mm.",
        "In the paper, Dice rose from 0.74 to 0.78, and the Hausdorff distance fell from 15.6 to 13.4 mm.",
    ]
    if after["dice"]["mean"] <= before["dice"]["mean"]:
        summary.append("On this cohort the estimate is no better than the planning shape.")
    if volumes := figures["outliers_planning_cc"]:
        summary.append(
            f"Left out of the model for a shape far outside the rest of the cohort: {len(volumes)} of the "
            f"patients, with planning volumes of about {', '.join(f'{each:.0f}' for each in volumes)} cc. "
            "Check that their structures are the rectum."
        )
    if figures["patients"] < _FEW_PATIENTS:
        summary.append("With so few patients, these figures and the model itself are uncertain.")
    tables = [_shape_table("From the planning scan", figures["one_scan"])]
    if several := figures["several_scans"]:
        tables.append(_shape_table(f"From the first {figures['several_scans_used']} scans", several))
    charts = _lambda_chart(figures), _coverage_chart(figures["coverage"])
    counts = {f"Repeat scans aligned by: {ALIGNMENT_NAMES[k]}": n for k, n in figures["alignments"].items()}
    counts |= {REMARKS.get(code, code): n for code, n in figures["remarks"].items()}
    cohort = [(label, counted(n, "patient")) for label, n in counts.items()]
    return (
        Section(title="Shape", blocks=(Text(paragraphs=tuple(summary)), *tables, *charts)),
        Section(title="Dose", blocks=_dose_blocks(figures["dose"])),
        Section(title="The scans", blocks=(Facts(items=(("Scans", str(figures["scans"])), *cohort)),)),
    )


def _p_text(p: float | None) -> str:
    return "" if p is None else f" (p = {p_value(p)})".replace("= <", "< ")


def _shape_table(title: str, candidates: Mapping[str, Any]) -> Table:
    def cell(name: str, figure: Mapping[str, Any]) -> str:
        return f"{figure['mean']:.{3 if name == 'dice' else 2}f}{_p_text(figure['p'])}"

    return Table(
        title=title,
        columns=("Shape", *MEASURES.values()),
        rows=tuple(
            (_CANDIDATES[key], *(cell(n, each[n]) for n in MEASURES)) for key, each in candidates.items()
        ),
        note="p is Wilcoxon's signed-rank test against the first row, where six or more patients differ.",
    )


def _lambda_chart(figures: Mapping[str, Any]) -> Chart:
    curve, chosen = figures["lambda_curve"], figures["lambda"]
    error_mm = float(np.interp(chosen, curve["lambda"], curve["rms_mm"]))
    return Chart(
        title="Error against λ",
        description=f"The error of patients left out is least at λ = {figures['best_lambda']:g}.",
        x=Axis(label="Shrinkage λ", low=0, high=1),
        y=Axis(label=MEASURES["rms_mm"]),
        series=(
            Series(label="Patients left out", x=curve["lambda"], y=curve["rms_mm"]),
            Series(
                label=f"This model, {chosen:g}", x=(chosen,), y=(error_mm,), mark="highlight", ink="orange"
            ),
        ),
        guides=(Guide(axis="x", value=SHRINKAGE, label="The papers' λ"),),
        half_width=True,
    )


def _coverage_chart(coverage: Mapping[str, list[float]]) -> Chart:
    said, seen = (tuple(round(100 * each, 1) for each in coverage[key]) for key in ("predicted", "observed"))
    return Chart(
        title="Calibration of the coverage map",
        description="How often later scans occupied the voxels given each probability (leave-one-out).",
        x=Axis(label="Coverage probability (%)", low=0, high=100),
        y=Axis(label="Later scans that occupy the voxel (%)", low=0, high=100),
        series=(
            Series(label="Patients left out", x=said, y=seen, mark="line+points"),
            Series(label="Perfect calibration", x=(0, 100), y=(0, 100), ink="grey", stroke="dashed"),
        ),
        half_width=True,
    )


def _dose_blocks(dose: Mapping[str, Any] | None) -> tuple[Block, ...]:
    if dose is None:
        return (Text(paragraphs=("Fewer than two patients have a usable dose, so no DVH was compared.",)),)
    looks: dict[str, tuple[Ink, Stroke]] = {"planning": ("orange", "dashed"), "shrinkage": ("blue", "solid")}
    rows = []
    for name, label in _DOSE_MEASURES.items():
        before, after = dose["planning"][name], dose["shrinkage"][name]
        errors = f"{before['absolute_error']:.2f}", f"{after['absolute_error']:.2f}{_p_text(after['p'])}"
        if before["absolute_error"]:  # a lower prescription never reaches the paper's dose range
            rows.append((label, *(formatted(each["bias"], "+.2f") for each in (before, after)), *errors))
    series = []
    for key, (ink, stroke) in looks.items():
        bias, margin = np.array(dose[key]["dvh_bias_points"]), dose[key]["dvh_bias_margin_points"]
        band = {"low": (bias - margin).round(3).tolist(), "high": (bias + margin).round(3).tolist()}
        look = {"ink": ink, "stroke": stroke, "spread_label": "95% interval"}
        series.append(Series(label=_CANDIDATES[key], x=dose["dose_gy"], y=bias.tolist(), **band, **look))
    table = Table(
        title=f"Error against the mean of the later scans, in {counted(dose['patients'], 'patient')}",
        columns=(
            "Measure",
            *(f"{error}, {whose}" for error in _ERRORS for whose in ("planned", "estimated")),
        ),
        rows=tuple(rows),
        note="The paper's DVH bias went from −1.3 to −0.2 points, with no gain in gEUD or D5%.",
    )
    chart = Chart(
        title="DVH bias by dose level",
        description="The planning and the estimated DVH, less that of the later scans' mean shape.",
        x=Axis(label="Dose (Gy)", low=0),
        y=Axis(label="Bias (percentage points of volume)"),
        series=tuple(series),
        guides=(Guide(axis="y", value=0),),
    )
    return table, chart
