"""A comparison as CSV: its results, and its pairs in a form that can be read in again."""

from app.formats.tables.csv_export import write_csv
from app.toolkit.display.provenance import left_out_csv
from app.tools.compare.schemas import Comparison, ComparisonResult

_ESTIMATES = ("difference_pct", "difference", "agreement_pct")
_PLAIN = (
    *("patients", "pairs", "verdict", "basis", "unit", "p", "holm_p", "patients_needed"),
    *("primary", "tolerance", "patients_past_margin"),
    *("wilcoxon_p", "shapiro_w", "shapiro_p", "skewness", "spearman_r", "sentence"),
)
_LAST = (
    *("margin", "margin_unit", "worst_patient", "worst_difference"),
    *("notes", "margin_pct", "seed", "simulated"),
)


def exports(study: Comparison, result: ComparisonResult) -> dict[str, bytes]:
    return {"results.csv": _results_csv(study, result), "pairs.csv": _pairs_csv(study), **left_out_csv(study)}


def _results_csv(study: Comparison, result: ComparisonResult) -> bytes:
    ends = [f"{name}{end}" for name in _ESTIMATES for end in ("", "_low", "_high")]
    rows = (
        [
            *group.group.values(),
            *(value for name in _ESTIMATES for _, value in getattr(group, name)),
            *(getattr(group, name) for name in _PLAIN),
            *(dict(group.margin).values() if group.margin else (None, None)),
            *(dict(group.worst_patient).values() if group.worst_patient else (None, None)),
            " ".join(notice.message for notice in group.warnings),
            *(study.margin_pct, study.seed, study.simulated),
        ]
        for group in result.groups
    )
    return write_csv([*study.group_columns, *ends, *_PLAIN, *_LAST], rows)


def _pairs_csv(study: Comparison) -> bytes:
    named = any(pair.patient for pair in study.pairs)
    columns = ["patient", *study.group_columns, "item", "unit", study.a_label, study.b_label, "simulated"]
    rows = (
        [
            pair.patient or f"(unnamed {index})",
            *pair.group,
            pair.item,
            pair.unit,
            pair.a,
            pair.b,
            study.simulated,
        ]
        for index, pair in enumerate(study.pairs, 1)
    )
    return write_csv(columns[not named :], (row[not named :] for row in rows))
