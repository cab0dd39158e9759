"""Every group of a study, in tables and in words."""

from collections.abc import Iterator, Sequence

from app.toolkit.display.presentation import Block, Facts, Table, Text
from app.tools.compare.display.estimates import (
    ABSENT,
    VERDICTS,
    number,
    own_unit,
    p_value,
    span,
    with_interval,
)
from app.tools.compare.method.patient_level import MOST_PATIENTS
from app.tools.compare.schemas import GroupResult

MOST_SENTENCES = 12


def sentences(groups: Sequence[GroupResult]) -> Iterator[Block]:
    if 0 < len(groups) <= MOST_SENTENCES:
        yield Facts(title="In words", items=tuple((group.label, group.sentence) for group in groups))


def notes_by_group(groups: Sequence[GroupResult]) -> Iterator[Block]:
    labels: dict[str, list[str]] = {}
    for group in groups:
        for notice in group.warnings:
            labels.setdefault(notice.message, []).append(group.label)
    if labels:
        yield Text(paragraphs=tuple(f"{', '.join(names)}: {message}" for message, names in labels.items()))


def _star(group: GroupResult) -> str:
    return " *" if any(each.severity == "caution" for each in group.warnings) else ""


def verdict_table(groups: Sequence[GroupResult]) -> Table:
    def needed(group: GroupResult) -> str:
        if group.verdict != "too_few" or group.p is None:
            return ABSENT
        return f"{group.patients_needed:,}" if group.patients_needed else f"> {MOST_PATIENTS:,}"

    return Table(
        title="Verdicts",
        columns=(
            "Group",
            "Patients",
            "Difference (%)",
            "In its own unit",
            "Holm p",
            "Verdict",
            "Patients needed",
        ),
        rows=tuple(
            (
                group.label + _star(group),
                f"{group.patients:,}",
                with_interval(group.difference_pct),
                with_interval(group.difference, own_unit(group.unit)),
                p_value(group.holm_p),
                VERDICTS[group.verdict],
                needed(group),
            )
            for group in groups
        ),
        note="Means over patients, with 95% intervals."
        + (" A star marks a group with a caution in the notes." if any(map(_star, groups)) else ""),
    )


def tests_table(groups: Sequence[GroupResult]) -> Table:
    return Table(
        title="The paper's tests, pair by pair",
        columns=(
            "Group",
            "Pairs",
            "Wilcoxon p",
            "Shapiro-Wilk p",
            "Skewness",
            "Spearman r",
            "Limits of agreement (%)",
        ),
        rows=tuple(
            (
                group.label,
                f"{group.pairs:,}",
                p_value(group.wilcoxon_p),
                p_value(group.shapiro_p),
                number(group.skewness),
                number(group.spearman_r),
                span(group.agreement_pct.low, group.agreement_pct.high),
            )
            for group in groups
        ),
        note="They take every pair as independent, and are not corrected for the number of groups.",
    )
