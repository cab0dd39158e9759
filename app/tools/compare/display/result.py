"""How a study reads: every group's verdict, then one group in full."""

from collections import Counter
from collections.abc import Iterator, Sequence

from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Text
from app.tools.compare.display.detail import detail_sections
from app.tools.compare.display.estimates import VERDICTS, number, own_unit, p_value, span
from app.tools.compare.display.forest import ROWS, forest
from app.tools.compare.display.group_tables import (
    MOST_SENTENCES,
    notes_by_group,
    sentences,
    tests_table,
    verdict_table,
)
from app.tools.compare.display.provenance import provenance_sections
from app.tools.compare.method.bootstrap import RESAMPLES
from app.tools.compare.method.groups import Group
from app.tools.compare.method.patient_level import ALPHA
from app.tools.compare.method.verdict import clearest_first
from app.tools.compare.schemas import GroupResult, Study, StudyResult, Verdict

DETAIL = "In detail: "
_MOST_DRAWN = 6 * ROWS
_NAMED_LETTERS = 60  # a headline names the groups if their names fit in this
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
    blocks: list[Block] = [verdict_table(result.groups), tests_table(result.groups)]
    if len(result.groups) == 1:
        del blocks[0]
    else:
        blocks += [*sentences(result.groups), *notes_by_group(result.groups)]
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
    return Presentation(headline=_headline(study, groups), tone=tone, numbers=tuple(numbers))


def _headline(study: Study, results: Sequence[GroupResult]) -> str:
    tally = Counter(group.verdict for group in results)
    a, b, groups = study.a_label, study.b_label, f"{tally.total():,} groups"
    if tally["too_few"] == tally.total():
        return f"There are too few patients to tell whether {b} differs from {a} in any of the {groups}."
    phrases: dict[Verdict, str] = {
        "differs": f"differs from {a}",
        "equivalent": f"is equivalent to {a} (±{study.margin_pct or 0:g}%)",
        "identical": f"is identical to {a}",
    }
    if len(tally) == 1:
        return f"{b} {phrases[next(iter(tally))]} in each of the {groups}."
    named = sum(len(group.label) + 2 for group in results) <= _NAMED_LETTERS

    def where(verdict: Verdict) -> str:
        labels = [group.label for group in results if group.verdict == verdict]
        return f"for {', '.join(labels)}" if named else f"in {len(labels):,}"

    *first, last = (f"{phrase} {where(verdict)}" for verdict, phrase in phrases.items() if tally[verdict])
    rest = f"; {where('too_few')} there are too few patients to tell" if tally["too_few"] else ""
    return f"{'' if named else f'Of {groups}, '}{b} {', '.join(first)}{' and ' if first else ''}{last}{rest}."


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
        yield (
            each.label,
            f"{each.value} {each.unit}".strip().replace(" %", "%") + (f" ({each.note})" if each.note else ""),
        )


def _overview(study: Study, groups: Sequence[GroupResult]) -> Iterator[Section]:
    tested = sum(group.p is not None for group in groups)
    explained: tuple[Block, ...] = ()
    if any(group.verdict == "too_few" and group.p is not None and group.p < ALPHA for group in groups):
        why = (
            f"Some intervals exclude zero and yet give no verdict: among {tested:,} groups, that "
            "happens by chance too."
        )
        explained = (Text(paragraphs=(why,)),)
    if len(groups) <= ROWS:
        plot = forest("Difference by group", groups, study)
        yield Section(blocks=(plot, *explained, *sentences(groups), verdict_table(groups)))
    else:
        clearest = [groups[index] for index in clearest_first(groups)[: ROWS // 2]]
        plot = forest(f"The {len(clearest)} clearest differences", clearest, study)
        differing = [group for group in groups if group.verdict == "differs"]
        yield Section(blocks=(plot, *explained, *sentences(differing)))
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
    yield Section(
        title="Wilcoxon, Shapiro-Wilk and Spearman for every group",
        blocks=(tests_table(groups),),
        folded=True,
    )
    if notes := tuple(notes_by_group(groups)):
        yield Section(title="Notes on single groups", blocks=notes, folded=len(groups) > MOST_SENTENCES)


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
            "For 80% power among this many groups, if the mean and spread seen so far are the true ones. "
            "It is a rough guide.",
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
