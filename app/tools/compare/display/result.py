"""How a comparison reads: every group's verdict, then one group in full."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from app.toolkit.display.numbers import ABSENT, counted, p_value, significant
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Table, Text
from app.toolkit.display.provenance import provenance_sections
from app.tools.compare.display.detail import detail_sections
from app.tools.compare.display.forest import ROWS, forest
from app.tools.compare.display.wording import VERDICTS, amount, own_unit, span
from app.tools.compare.method.groups import Group
from app.tools.compare.method.patient_level import MOST_PATIENTS, Verdict
from app.tools.compare.paper import ALPHA, RESAMPLES
from app.tools.compare.schemas import Comparison, ComparisonResult, Estimate, GroupResult

_MOST_SENTENCES = 12
DETAIL = "In detail: "
_MOST_DRAWN = 6 * ROWS
_NAMED_LETTERS = 60  # a headline names the groups if their names fit in this
_PAPER = "Chaikh, Bresciani, Balosso. Int J Cancer Ther Oncol 2017;5(1):512."


def present(study: Comparison, groups: list[Group], result: ComparisonResult) -> Presentation:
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


def summary(study: Comparison, result: ComparisonResult) -> Presentation:
    """The terminal's presentation: every group, with no resampling."""
    blocks: list[Block] = [_verdict_table(result.groups), _tests_table(result.groups)]
    if len(result.groups) == 1:
        del blocks[0]
    else:
        blocks += [*_sentences(result.groups), *_notes_by_group(result.groups)]
    return _opening(study, result.groups).model_copy(update={"sections": (Section(blocks=tuple(blocks)),)})


def clearest_first(groups: Sequence[GroupResult]) -> list[int]:
    """The groups' indices, by p-value. Groups without a test come last."""
    return sorted(range(len(groups)), key=lambda index: (groups[index].p is None, groups[index].p))


def _opening(study: Comparison, groups: Sequence[GroupResult]) -> Presentation:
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


def _headline(study: Comparison, results: Sequence[GroupResult]) -> str:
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
            yield KeyNumber(label=label, value=significant(estimate.value, True), unit=unit, note=note)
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


def _overview(study: Comparison, groups: Sequence[GroupResult]) -> Iterator[Section]:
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
        yield Section(blocks=(plot, *explained, *_sentences(groups), _verdict_table(groups)))
    else:
        clearest = [groups[index] for index in clearest_first(groups)[: ROWS // 2]]
        plot = forest(f"The {len(clearest)} clearest differences", clearest, study)
        differing = [group for group in groups if group.verdict == "differs"]
        yield Section(blocks=(plot, *explained, *_sentences(differing)))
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
            title=f"Table of all {len(groups):,} groups", blocks=(_verdict_table(groups),), folded=True
        )
    yield Section(
        title="Wilcoxon, Shapiro-Wilk and Spearman for every group",
        blocks=(_tests_table(groups),),
        folded=True,
    )
    if notes := tuple(_notes_by_group(groups)):
        yield Section(title="Notes on single groups", blocks=notes, folded=len(groups) > _MOST_SENTENCES)


def _sentences(groups: Sequence[GroupResult]) -> Iterator[Block]:
    if 0 < len(groups) <= _MOST_SENTENCES:
        yield Facts(title="In words", items=tuple((group.label, group.sentence) for group in groups))


def _notes_by_group(groups: Sequence[GroupResult]) -> Iterator[Block]:
    labels: dict[str, list[str]] = {}
    for group in groups:
        for notice in group.warnings:
            labels.setdefault(notice.message, []).append(group.label)
    if labels:
        yield Text(paragraphs=tuple(f"{', '.join(names)}: {message}" for message, names in labels.items()))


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


def _verdict_table(groups: Sequence[GroupResult]) -> Table:
    def cells(group: GroupResult) -> dict[str, str]:
        needed = f"{group.patients_needed:,}" if group.patients_needed else f"> {MOST_PATIENTS:,}"
        return {
            "Group": group.label + _star(group),
            "Patients": f"{group.patients:,}",
            "Difference (%)": _with_interval(group.difference_pct),
            "In its own unit": _with_interval(group.difference, own_unit(group.unit)),
            "Holm p": p_value(group.holm_p),
            "Verdict": VERDICTS[group.verdict],
            "Patients needed": needed if group.verdict == "too_few" and group.p is not None else ABSENT,
        }

    starred = " A star marks a group with a caution in the notes." if any(map(_star, groups)) else ""
    return _table("Verdicts", groups, cells, f"Means over patients, with 95% intervals.{starred}")


def _tests_table(groups: Sequence[GroupResult]) -> Table:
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


def _basis(study: Comparison) -> Section:
    a, b, margin = study.a_label, study.b_label, study.margin_pct
    equivalent = (
        f"The whole 95% interval lies within ±{margin:g}%." if margin else "Not judged: no margin was set."
    )
    facts = {
        "Difference": f"100 × ({b} − {a}) / {b}, averaged within each patient and then over patients",
        "Interval": "Student's t on the patients' means",
        "Differs": "Its p-value is below 0.05 after Holm's correction across the groups.",
        "Equivalent": equivalent,
        "Patients needed": "For 80% power among this many groups, if the mean and spread seen so far are the "
        "true ones. It is a rough guide.",
        "Resampling": f"{RESAMPLES:,} resamples of each size, with random seed {study.seed}",
        "Limits": "The result holds for patients like these. Adding patients until a difference appears "
        "raises false alarms.",
        "Paper": _PAPER,
    }
    return Section(title="Basis", blocks=(Facts(items=tuple(facts.items())),))
