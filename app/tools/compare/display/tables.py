"""A comparison's tables, with a row for each group."""

from collections.abc import Callable, Sequence

from app.toolkit.display.numbers import ABSENT, p_value, significant
from app.toolkit.display.presentation import Table
from app.tools.compare.display.wording import amount, difference_unit, finding_label, span, worst_words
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
        needed = f" (needs {group.patients_needed:,})" if group.patients_needed else ""
        return {
            "Group": group.label + _star(group),
            "Patients": f"{group.patients:,}",
            "Difference (%)": _with_interval(group.difference_pct),
            "Absolute difference": _with_interval(group.difference, difference_unit(group)),
            "Holm p": p_value(group.holm_p),
            "Verdict": finding_label(group) + (needed if group.tolerance != "exceeded" else ""),
        }

    starred = " A star marks a group with a caution in the notes." if any(map(_star, groups)) else ""
    note = f"Means over patients, with 95% CIs. “Needs” is the patients needed in all for a verdict.{starred}"
    return _table(title, groups, cells, note)


def patients_table(groups: Sequence[GroupResult], title: str = "Worst patient of each group") -> Table:
    def cells(group: GroupResult) -> dict[str, str]:
        row = {"Group": group.label, "Worst patient": worst_words(group)}
        if not has_margins:
            return row
        past = ABSENT if group.margin is None else f"{group.patients_past_margin:,} of {group.patients:,}"
        return row | {"Margin": str(group.margin or ABSENT), "Past it": past, "Verdict": finding_label(group)}

    has_margins = any(group.margin for group in groups)
    return _table(title, groups, cells, "A patient's difference is the mean of their rows in the group.")


def tests_table(groups: Sequence[GroupResult]) -> Table:
    def cells(group: GroupResult) -> dict[str, str]:
        return {
            "Group": group.label,
            "Pairs": f"{group.pairs:,}",
            "Wilcoxon p": p_value(group.wilcoxon_p),
            "Shapiro-Wilk p": p_value(group.shapiro_p),
            "Skewness": significant(group.skewness),
            "Spearman r": significant(group.spearman_r),
            "Limits of agreement (%)": span(group.agreement_pct.low, group.agreement_pct.high),
        }

    note = "They take every pair as independent, and are not corrected for the number of groups."
    return _table("The paper's tests, pair by pair", groups, cells, note)
