"""How a study reads: every group's verdict, then one group in full."""

from collections import Counter
from collections.abc import Iterator, Sequence

from app.toolkit.presentation import Block, Facts, KeyNumber, Presentation, Section, Table, Text
from app.tools.compare.bootstrap import RESAMPLES
from app.tools.compare.detail import detail_sections
from app.tools.compare.forest import ROWS, forest
from app.tools.compare.groups import Group
from app.tools.compare.patient_level import MOST_PATIENTS
from app.tools.compare.provenance import provenance_sections
from app.tools.compare.schemas import GroupResult, Study, StudyResult, Verdict
from app.tools.compare.verdict import clearest_first
from app.tools.compare.wording import (
    ABSENT,
    VERDICTS,
    counted,
    number,
    own_unit,
    p_value,
    span,
    with_interval,
)

DETAIL = "In detail: "
_MOST_DRAWN = 6 * ROWS
_MOST_SENTENCES = 12
_PAPER = "Chaikh, Bresciani, Balosso. Int J Cancer Ther Oncol 2017;5(1):512."


def present(study: Study, groups: list[Group], result: StudyResult) -> Presentation:
    chosen = result.groups[result.detail_group - 1]
    detail = detail_sections(groups[result.detail_group - 1], chosen, study)
    closing = (*provenance_sections(study), _basis(study))
    if len(groups) == 1:
        sections = (Section(blocks=(forest("The difference", result.groups, study),)), *detail, *closing)
    else:
        paragraphs = (chosen.sentence, *(notice.message for notice in chosen.warnings))
        opening = Section(
            title=f"{DETAIL}{chosen.label}",
            blocks=(Text(paragraphs=paragraphs), Facts(items=tuple(_as_facts(_key_numbers(chosen))))),
        )
        sections = (*_overview(study, result.groups), opening, *detail, *closing)
    return _opening(study, result.groups).model_copy(update={"sections": sections})


def summary(study: Study, result: StudyResult) -> Presentation:
    """For the terminal: every group, with no resampling."""
    blocks: list[Block] = [verdict_table(result.groups), _tests_table(result.groups)]
    if len(result.groups) == 1:
        del blocks[0]
    else:
        blocks += [*_sentences(result.groups), *_notes(result.groups)]
    return _opening(study, result.groups).model_copy(update={"sections": (Section(blocks=tuple(blocks)),)})


def _opening(study: Study, groups: Sequence[GroupResult]) -> Presentation:
    tally = Counter(group.verdict for group in groups)
    agreeing = tally["equivalent"] + tally["identical"]
    tone = "positive" if agreeing == len(groups) else "neutral" if tally["differs"] else "caution"
    if len(groups) == 1:
        return Presentation(headline=groups[0].sentence, tone=tone, numbers=tuple(_key_numbers(groups[0])))
    numbers = (
        KeyNumber(label=label, value=f"{tally[verdict]:,}", note=f"of {len(groups):,} groups")
        for verdict, label in VERDICTS.items()
        if tally[verdict]
    )
    return Presentation(headline=_headline(study, tally), tone=tone, numbers=tuple(numbers))


def _headline(study: Study, tally: Counter[Verdict]) -> str:
    a, b, groups = study.a_label, study.b_label, f"{tally.total():,} groups"
    if tally["too_few"] == tally.total():
        return f"There are too few patients to tell whether {b} differs from {a} in any of the {groups}."
    phrases: dict[Verdict, str] = {
        "differs": f"differs from {a}",
        "equivalent": f"is equivalent to {a} (±{study.margin_pct or 0:g}%)",
        "identical": f"is identical to {a}",
    }
    *first, last = (
        f"{phrase} in {tally[verdict]:,}" for verdict, phrase in phrases.items() if tally[verdict]
    )
    rest = f"; in {tally['too_few']:,} there are too few patients to tell" if tally["too_few"] else ""
    return f"Of {groups}, {b} {', '.join(first)}{' and ' if first else ''}{last}{rest}."


def _key_numbers(group: GroupResult) -> Iterator[KeyNumber]:
    for label, estimate, unit in (
        ("Difference", group.difference_pct, "%"),
        ("In its own unit", group.difference, own_unit(group.unit)),
    ):
        if estimate.value is not None:
            note = "" if estimate.low is None else f"95% interval {span(estimate.low, estimate.high)}"
            yield KeyNumber(label=label, value=number(estimate.value, True), unit=unit, note=note)
    yield KeyNumber(label="Patients", value=f"{group.patients:,}", note=counted(group.pairs, "pair"))
    if group.p is not None:
        note = "over patients" if group.holm_p == group.p else f"{p_value(group.p)} before Holm's correction"
        yield KeyNumber(label="p-value", value=p_value(group.holm_p), note=note)


def _as_facts(numbers: Iterator[KeyNumber]) -> Iterator[tuple[str, str]]:
    for each in numbers:
        yield each.label, f"{each.value} {each.unit}".strip() + (f" ({each.note})" if each.note else "")


def _overview(study: Study, groups: Sequence[GroupResult]) -> Iterator[Section]:
    if len(groups) <= ROWS:
        blocks = (forest("Difference by group", groups, study), *_sentences(groups), verdict_table(groups))
        yield Section(blocks=blocks)
    else:
        clearest = sorted(clearest_first(groups)[: ROWS // 2])
        yield Section(
            blocks=(
                forest(f"The {len(clearest)} clearest differences", [groups[i] for i in clearest], study),
            )
        )
        drawn = [groups[index] for index in sorted(clearest_first(groups)[:_MOST_DRAWN])]
        plots = tuple(
            forest(
                f"Groups {start + 1} to {min(start + ROWS, len(drawn))}", drawn[start : start + ROWS], study
            )
            for start in range(0, len(drawn), ROWS)
        )
        which = "all" if len(drawn) == len(groups) else "the clearest"
        yield Section(title=f"Forest plot of {which} {len(drawn)} groups", blocks=plots, folded=True)
        yield Section(
            title=f"Table of all {len(groups):,} groups", blocks=(verdict_table(groups),), folded=True
        )
    yield Section(title="The paper's tests for every group", blocks=(_tests_table(groups),), folded=True)
    if notes := tuple(_notes(groups)):
        yield Section(title="Notes on single groups", blocks=notes, folded=len(groups) > _MOST_SENTENCES)


def _sentences(groups: Sequence[GroupResult]) -> Iterator[Block]:
    if len(groups) <= _MOST_SENTENCES:
        yield Facts(title="In words", items=tuple((group.label, group.sentence) for group in groups))


def _notes(groups: Sequence[GroupResult]) -> Iterator[Block]:
    labels: dict[str, list[str]] = {}
    for group in groups:
        for notice in group.warnings:
            labels.setdefault(notice.message, []).append(group.label)
    if labels:
        yield Text(paragraphs=tuple(f"{', '.join(names)}: {message}" for message, names in labels.items()))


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
                group.label + (" *" if any(each.severity == "caution" for each in group.warnings) else ""),
                f"{group.patients:,}",
                with_interval(group.difference_pct),
                with_interval(group.difference, own_unit(group.unit)),
                p_value(group.holm_p),
                VERDICTS[group.verdict],
                needed(group),
            )
            for group in groups
        ),
        note="Means over patients, with 95% intervals. A star marks a group with a caution in the notes.",
    )


def _tests_table(groups: Sequence[GroupResult]) -> Table:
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


def _basis(study: Study) -> Section:
    a, b, margin = study.a_label, study.b_label, study.margin_pct
    equivalent = (
        f"The whole 95% interval lies within ±{margin:g}%." if margin else "Not judged: no margin was set."
    )
    facts = (
        ("Difference", f"100 × ({b} − {a}) / {b}, averaged within each patient and then over patients"),
        ("Interval", "Student's t on the patients' means"),
        ("Differs", "Its p-value is below 0.05 after Holm's correction across the groups."),
        ("Equivalent", equivalent),
        (
            "Patients needed",
            "For 80% power, if the mean and spread seen so far are the true ones. It is a rough guide.",
        ),
        ("Resampling", f"{RESAMPLES:,} resamples of each size, with random seed {study.seed}"),
        (
            "Limits",
            "The result holds for patients like these. Adding patients until a difference appears "
            "raises false alarms.",
        ),
        ("Paper", _PAPER),
    )
    return Section(title="Basis", blocks=(Facts(items=facts),))
