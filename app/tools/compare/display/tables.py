"""A comparison's tables, with a row for each group."""

from collections.abc import Callable, Sequence

from app.toolkit.display.numbers import ABSENT, p_value, significant
from app.toolkit.display.presentation import Table
from app.tools.compare.display.wording import amount, difference_unit, finding_label, judged_unit, span
from app.tools.compare.schemas import Estimate, GroupResult


def _star(group: GroupResult) -> str:
    return " *" if any(each.severity == "caution" for each in group.warnings) else ""


def _with_interval(estimate: Estimate, unit: str = "") -> str:
    value = amount(estimate.value, unit, signed=True)
    # In a narrow cell the interval then moves to the next line whole.
    interval = span(estimate.low, estimate.high).replace(" ", "\N{NO-BREAK SPACE}")
    return value if estimate.low is None else f"{value} ({interval})"


def _table(
    title: str, groups: Sequence[GroupResult], cells: Callable[[GroupResult], dict[str, str]], note: str
) -> Table:
    """A row for each group, whose cells are given under their columns' headings."""
    rows = [cells(group) for group in groups]
    return Table(
        title=title, columns=tuple(rows[0]), rows=tuple(tuple(row.values()) for row in rows), note=note
    )


def verdict_table(groups: Sequence[GroupResult], title: str = "Verdicts") -> Table:
    def cells(group: GroupResult) -> dict[str, str]:
        needed = f" (about {group.patients_needed:,} patients needed)" if group.patients_needed else ""
        return {
            "Comparison": group.label + _star(group),
            "Verdict": finding_label(group) + (needed if group.tolerance != "exceeded" else ""),
            "Patients": f"{group.patients:,}",
            "Relative difference (%)": _with_interval(group.difference_pct),
            "Mean difference": _with_interval(group.difference, difference_unit(group)),
            "Adjusted p": p_value(group.holm_p),
        }

    note = (
        "Means over patients, with skewness-adjusted 95% CIs. p is the t-test's, with Holm's adjustment. "
        "“Differs” needs both p < 0.05 and a CI that excludes zero."
    )
    starred = " * See the cautions on single comparisons." if any(map(_star, groups)) else ""
    return _table(title, groups, cells, note + starred)


def patients_table(groups: Sequence[GroupResult], title: str = "Largest difference in one patient") -> Table:
    def cells(group: GroupResult) -> dict[str, str]:
        worst = group.worst_patient
        row = {
            "Comparison": group.label,
            "Patient": worst.patient if worst else ABSENT,
            "Difference": amount(worst.difference if worst else None, judged_unit(group), signed=True),
        }
        if not has_margins:
            return row
        past = ABSENT if group.margin is None else f"{group.patients_past_margin:,} of {group.patients:,}"
        return row | {"Margin": str(group.margin or ABSENT), "Patients outside it": past}

    has_margins = any(group.margin for group in groups)
    return _table(title, groups, cells, "A patient's difference is the mean of their rows.")


def tests_table(groups: Sequence[GroupResult]) -> Table:
    def cells(group: GroupResult) -> dict[str, str]:
        return {
            "Comparison": group.label,
            "Pairs": f"{group.pairs:,}",
            "Wilcoxon p": p_value(group.wilcoxon_p),
            "Shapiro-Wilk p": p_value(group.shapiro_p),
            "Skewness": significant(group.skewness),
            "Spearman r": significant(group.spearman_r),
            "Limits of agreement (%)": span(group.agreement_pct.low, group.agreement_pct.high),
        }

    note = "They take every pair as independent, and are not adjusted for multiple comparisons."
    return _table("Tests as in Chaikh 2017", groups, cells, note)
