"""A DVH summary as a table, a chart and CSV."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.formats.tables.csv_export import write_csv
from app.notices import Notice
from app.toolkit.display.charts import Axis, Chart, Ink, Series, Stroke
from app.toolkit.display.numbers import counted, fixed
from app.toolkit.display.presentation import Block, Presentation, Section, Table, Text
from app.toolkit.dvh.schemas import DvhSummary, StructureSummary
from app.toolkit.dvh.summary import EMPTY, Curve


def shown(value: float | None) -> str:
    """A value to two decimals, or more where that would show something as nothing."""
    if not value or abs(value) >= 0.1:
        return fixed(value, 2)
    return fixed(value, 3) if abs(value) >= 0.0005 else "<0.001"


def row_label(summary: DvhSummary, structure: StructureSummary | Curve) -> str:
    return f"{structure.name} · {structure.plan}" if structure.plan and not summary.plan else structure.name


def metric_names(summary: DvhSummary) -> list[str]:
    return list(summary.structures[0].metrics) if summary.structures else []


def headline(summary: DvhSummary) -> str:
    count = sum(not structure.empty for structure in summary.structures)
    plans = {structure.plan for structure in summary.structures if not structure.empty}
    if len(plans) > 1:
        return f"{count} DVHs in {len(plans)} plans."
    words = counted(count, "structure")
    words += f" of “{summary.structure_set}”" if summary.structure_set else ""
    words += f" in the {'sum' if summary.added_plans else 'plan'} “{summary.plan}”" if summary.plan else ""
    words += f", prescribed {summary.prescription_gy:g} Gy." if summary.prescription_gy else "."
    ratio_gy = summary.sum_alpha_beta_gy
    return words + (f" Doses are in EQD2, with α/β = {ratio_gy:g} Gy." if ratio_gy else "")


def leading_notices(summary: DvhSummary) -> list[Notice]:
    """What stands above the table. Mere notes about single structures go below it, among the remarks."""
    general = _about_all(summary)
    return [notice for notice in summary.warnings if notice.severity == "caution" or notice in general]


def remarks(summary: DvhSummary) -> list[str]:
    """Why values are missing, and what else to know. Structures with the same remark share it."""
    about, leading = defaultdict(list), leading_notices(summary)
    for structure in summary.structures:
        for remark in _remarks_on(structure):
            about[remark].append(row_label(summary, structure))
    everything = len(summary.structures)
    shared = [
        remark if len(names) == everything > 1 else f"{', '.join(names)}: {remark}"
        for remark, names in sorted(about.items(), key=lambda pair: pair[0] != EMPTY)
    ]
    return shared + [n.message for n in summary.warnings if n not in leading and n.code != "separate_pieces"]


def _remarks_on(structure: StructureSummary) -> list[str]:
    # A partly covered structure has a note that explains its missing values.
    cut_off = [metric for metric, why in structure.withheld.items() if "outside the dose grid" in why]
    note = structure.note
    if cut_off:
        note = f"{note or 'Part of it is outside the dose grid.'} Not evaluable: {', '.join(cut_off)}."
    found = [note, *(why for metric, why in structure.withheld.items() if metric not in cut_off)]
    if any(notice.code == "separate_pieces" for notice in structure.warnings):
        found.append("In separate pieces. The slices between them are not counted as volume.")
    return list(dict.fromkeys(filter(None, found)))


def present(summary: DvhSummary) -> Presentation:
    rows = tuple(
        (
            row_label(summary, structure),
            "empty" if structure.empty else shown(structure.volume_cc),
            *map(shown, structure.metrics.values()),
        )
        for structure in summary.structures
    )
    blocks: list[Block] = [
        Table(title="", columns=("Structure", "Volume[cc]", *metric_names(summary)), rows=rows)
    ]
    if notes := remarks(summary):
        blocks.append(Text(title="Notes", paragraphs=tuple(notes)))
    return Presentation(headline=headline(summary), sections=(Section(blocks=tuple(blocks)),))


def _about_all(summary: DvhSummary) -> list[Notice]:
    """The notices that are not about a single structure."""
    single = {notice for structure in summary.structures for notice in structure.warnings}
    return [notice for notice in summary.warnings if notice not in single]


def metrics_csv(summary: DvhSummary) -> bytes:
    """The table. Each row's notes repeat what holds for all of them, since rows get copied alone."""
    rows = []
    for each in summary.structures:
        notices = (notice.message for notice in (*_about_all(summary), *each.warnings))
        notes = " ".join(dict.fromkeys(filter(None, [*notices, each.note, *each.withheld.values()])))
        rows.append([each.name, each.plan or summary.plan, each.volume_cc, *each.metrics.values(), notes])
    return write_csv(["Structure", "Plan", "Volume[cc]", *metric_names(summary), "Notes"], rows)


def dose_steps_gy(curves: Sequence[Curve], most: int) -> np.ndarray:
    """Round steps up to the highest dose. They widen only in the enormous doses beside a seed."""
    dvhs = [curve.dvh for curve in curves if curve.dvh]
    highest_gy = max((float(dvh.dose_gy[-1]) for dvh in dvhs), default=0)
    even_to_gy = max(min(highest_gy, 1.5 * chart_limit_gy(curves)), 0.01)
    step_gy = min(
        s for power in range(-5, 10) for f in (1, 2, 5) if (s := f * 10.0**power) * most >= even_to_gy
    )
    steps_gy = np.arange(even_to_gy // step_gy + 2) * step_gy
    if steps_gy[-1] < highest_gy:
        steps_gy = np.append(steps_gy, np.geomspace(steps_gy[-1], 1.001 * highest_gy, 41)[1:])
    return steps_gy.round(5)


def chart_limit_gy(curves: Sequence[Curve]) -> float:
    """The highest dose worth drawing: the maximum, unless a source puts that far beyond everything else."""
    dvhs = [curve.dvh for curve in curves if curve.dvh and curve.dvh.covered_fraction]
    highest_gy = max((float(dvh.dose_gy[-1]) for dvh in dvhs), default=0)
    bulk_gy = max((float(dvh.dose_at(0.05 * dvh.covered_fraction)) for dvh in dvhs), default=0)
    return bulk_gy if 0 < 5 * bulk_gy < highest_gy else highest_gy


def curve_label(summary: DvhSummary, curve: Curve) -> str:
    partly = curve.dvh is not None and curve.dvh.covered_fraction < 0.9995
    return row_label(summary, curve) + (" (partly outside the grid)" if partly else "")


def _dose_heading(curves: Sequence[Curve]) -> str:
    return (
        "Effective dose (Gy)" if any(curve.dvh and curve.dvh.effective for curve in curves) else "Dose (Gy)"
    )


def dvh_chart(
    summary: DvhSummary, curves: Sequence[tuple[Curve, Ink, Stroke]], is_beside_slices: bool
) -> Chart | None:
    drawn = [curve for curve, _, _ in curves]
    steps_gy, limit_gy = dose_steps_gy(drawn, 400), chart_limit_gy(drawn)
    series = tuple(
        Series(
            label=curve_label(summary, curve),
            x=steps_gy[:count].tolist(),
            y=(100 * curve.dvh.fraction_at(steps_gy[:count])).round(3).tolist(),
            ink=ink,
            stroke=stroke,
        )
        for curve, ink, stroke in curves
        if curve.dvh and curve.dvh.covered_fraction
        for count in [steps_gy.searchsorted(curve.dvh.dose_gy[-1], side="right") + 1]
    )
    if not series:
        return None
    return Chart(
        title="Cumulative DVH",
        description=f"Volume against dose for {', '.join(each.label for each in series)}.",
        x=Axis(label=_dose_heading(drawn), low=0, high=1.04 * limit_gy or 1),
        y=Axis(label="Volume (%)", low=0, high=102),
        series=series,
        size_px=(560, 470) if is_beside_slices else (900, 460),
    )


def _marks(summary: DvhSummary, curve: Curve) -> str:
    codes = [each.code for each in (*_about_all(summary), *curve.warnings) if each.severity == "caution"]
    return "".join(f", {code.removesuffix('_case').replace('_', ' ')}" for code in dict.fromkeys(codes))


def curves_csv(summary: DvhSummary, curves: Sequence[Curve]) -> bytes:
    """The cumulative DVHs, in % of each whole structure. A heading names each caution about its curve."""
    steps_gy = dose_steps_gy(curves, 1000)
    columns = [
        (
            f"{curve_label(summary, curve)}{_marks(summary, curve)} (%)",
            (100 * curve.dvh.fraction_at(steps_gy)).round(5),
        )
        for curve in curves
        if curve.dvh and curve.dvh.covered_fraction
    ]
    table = np.column_stack([steps_gy, *(values for _, values in columns)])
    return write_csv([_dose_heading(curves), *(title for title, _ in columns)], table.tolist())
