"""How a comparison reads: every group's verdict, then one group in full."""

from collections import Counter
from collections.abc import Iterator, Sequence

from app.toolkit.display.numbers import counted, p_value, significant
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Text
from app.toolkit.display.provenance import provenance_sections
from app.tools.compare.display.detail import detail_sections
from app.tools.compare.display.forest import ROWS, forest
from app.tools.compare.display.tables import patients_table, tests_table, verdict_table
from app.tools.compare.display.wording import (
    FINDINGS,
    Finding,
    difference_unit,
    finding,
    hides_a_patient,
    judged_unit,
    most_important_first,
    span,
    worst_words,
)
from app.tools.compare.method.groups import Group
from app.tools.compare.paper import ALPHA, RESAMPLES
from app.tools.compare.schemas import Comparison, ComparisonResult, GroupResult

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
    groups = result.groups
    blocks: list[Block] = [tests_table(groups)]
    if len(groups) > 1:
        primary = [group for group in groups if group.primary]
        worded = _sentences(primary, "Primary endpoints") if primary else _sentences(groups)
        blocks = [*worded, verdict_table(groups), patients_table(groups), *blocks, *_notes_by_group(groups)]
    return _opening(study, groups).model_copy(update={"sections": (Section(blocks=tuple(blocks)),)})


def _opening(study: Comparison, groups: Sequence[GroupResult]) -> Presentation:
    leading = [group for group in groups if group.primary] or groups
    tally = Counter(map(finding, leading))
    tone = "neutral" if tally["differs"] else "caution"
    if any(finding(group) == "exceeds" or hides_a_patient(group) for group in groups):
        tone = "caution"
    elif tally["equivalent"] + tally["identical"] == len(leading):
        tone = "positive"
    if len(groups) == 1:
        return Presentation(headline=groups[0].sentence, tone=tone, numbers=tuple(_key_numbers(groups[0])))
    whole = counted(len(leading), "primary endpoint" if leading[0].primary else "group")
    numbers = (
        KeyNumber(label=label, value=f"{tally[key]:,}", note=f"of {whole}")
        for key, label in FINDINGS.items()
        if tally[key]
    )
    headline = _headline(study, leading, whole)
    if others := sum(finding(group) == "exceeds" for group in groups) - tally["exceeds"]:
        headline += f" The tolerance is exceeded in {counted(others, 'secondary endpoint')}."
    if hiding := sum(map(hides_a_patient, groups)):
        headline += f" A patient is past the margin in {counted(hiding, 'equivalent group')}."
    return Presentation(headline=headline, tone=tone, numbers=tuple(numbers))


def _headline(study: Comparison, groups: Sequence[GroupResult], whole: str) -> str:
    """The findings in some groups. `whole` counts them, as in “3 groups”."""
    if len(groups) == 1:
        return f"Primary endpoint {groups[0].label}: {groups[0].sentence}"
    tally, a, b = Counter(map(finding, groups)), study.a_label, study.b_label
    if tally["too_few"] == len(groups):
        return f"There are too few patients to tell whether {b} differs from {a} in any of the {whole}."
    margins = {str(group.margin) for group in groups if group.verdict == "equivalent"}
    phrases: dict[Finding, str] = {
        "exceeds": "exceeds the tolerance",
        "differs": f"differs from {a}",
        "equivalent": f"is equivalent to {a}" + (f" ({margins.pop()})" if len(margins) == 1 else ""),
        "identical": f"is identical to {a}",
    }
    if len(tally) == 1:
        return f"{b} {phrases[next(iter(tally))]} in each of the {whole}."
    named = sum(len(group.label) + 2 for group in groups) <= _NAMED_LETTERS

    def where(key: Finding) -> str:
        labels = [group.label for group in groups if finding(group) == key]
        return f"for {', '.join(labels)}" if named else f"in {len(labels):,}"

    *first, last = (f"{phrase} {where(key)}" for key, phrase in phrases.items() if tally[key])
    rest = f"; {where('too_few')} there are too few patients to tell" if tally["too_few"] else ""
    opening = "" if named and not groups[0].primary else f"Of {whole}, "
    return f"{opening}{b} {', '.join(first)}{' and ' if first else ''}{last}{rest}."


def _key_numbers(group: GroupResult) -> Iterator[KeyNumber]:
    for label, estimate, unit in (
        ("Difference", group.difference_pct, "%"),
        ("Absolute difference", group.difference, difference_unit(group)),
    ):
        if estimate.value is not None:
            note = "" if estimate.low is None else f"95% CI {span(estimate.low, estimate.high)}"
            yield KeyNumber(label=label, value=significant(estimate.value, True), unit=unit, note=note)
    yield KeyNumber(label="Patients", value=f"{group.patients:,}", note=counted(group.pairs, "pair"))
    if worst := group.worst_patient:
        value = significant(worst.difference, True)
        yield KeyNumber(label="Worst patient", value=value, unit=judged_unit(group), note=worst.patient)
    if group.margin:
        past = f"{group.patients_past_margin:,} of {group.patients:,}"
        yield KeyNumber(label="Patients past the margin", value=past, note=str(group.margin))
    if group.p is not None:
        note = (
            "t-test over patients"
            if group.holm_p == group.p
            else f"{p_value(group.p)} before Holm's correction"
        )
        yield KeyNumber(label="p-value", value=p_value(group.holm_p), note=note)


def _as_facts(numbers: Iterator[KeyNumber]) -> Iterator[tuple[str, str]]:
    for each in numbers:
        yield (
            each.label,
            f"{each.value} {each.unit}".strip().replace(" %", "%") + (f" ({each.note})" if each.note else ""),
        )


def _overview(study: Comparison, groups: Sequence[GroupResult]) -> Iterator[Section]:
    ranked = most_important_first(groups)
    primary = [group for group in groups if group.primary]
    if primary and len(primary) < len(groups):
        plot = forest("Primary endpoints", primary[:ROWS], study)
        blocks = (plot, *_sentences(primary), verdict_table(primary, "Verdicts on the primary endpoints"))
        yield Section(blocks=blocks)
    if len(groups) <= ROWS:
        plot = forest("Difference by group", groups, study)
        worded = _sentences([group for group in groups if not group.primary] or groups)
        yield Section(
            blocks=(plot, *_correction(groups), *worded, verdict_table(groups), patients_table(groups))
        )
    else:
        leading = [groups[index] for index in ranked[: ROWS // 2]]
        plot = forest(f"The {len(leading)} most important differences", leading, study)
        differing = [each for each in groups if finding(each) in ("exceeds", "differs") and not each.primary]
        yield Section(blocks=(plot, *_correction(groups), *_sentences(differing)))
        if hiding := [group for group in groups if hides_a_patient(group)]:
            yield Section(blocks=(patients_table(hiding, "Equivalent, but with a patient past the margin"),))
        yield from _every_group(study, groups, sorted(ranked[:_MOST_DRAWN]))
    yield Section(
        title="Wilcoxon, Shapiro-Wilk and Spearman for every group",
        blocks=(tests_table(groups),),
        folded=True,
    )
    if notes := tuple(_notes_by_group(groups)):
        yield Section(title="Notes on single groups", blocks=notes, folded=len(groups) > _MOST_SENTENCES)


def _correction(groups: Sequence[GroupResult]) -> Iterator[Block]:
    """What the p-values are corrected over, where that explains a verdict."""
    tested = [group for group in groups if group.p is not None]
    if 0 < (primary := sum(group.primary for group in tested)) < len(tested):
        why = (
            f"Holm's correction is over {counted(primary, 'primary endpoint')}. The other groups are "
            f"exploratory, and are corrected over all {len(tested):,}."
        )
        yield Text(paragraphs=(why,))
    elif any((group.p or 0) < ALPHA <= (group.holm_p or 0) for group in tested):
        why = (
            f"Some intervals exclude zero but aren't significant after Holm's correction for {len(tested):,} "
            "groups. To correct over fewer, name primary endpoints."
        )
        yield Text(paragraphs=(why,))


def _every_group(study: Comparison, groups: Sequence[GroupResult], shown: Sequence[int]) -> Iterator[Section]:
    drawn = [groups[index] for index in shown]
    plots = tuple(
        forest(f"Groups {start + 1} to {min(start + ROWS, len(drawn))}", drawn[start : start + ROWS], study)
        for start in range(0, len(drawn), ROWS)
    )
    which = "all" if len(drawn) == len(groups) else "the most important"
    yield Section(title=f"Forest plot of {which} {len(drawn)} groups", blocks=plots, folded=True)
    yield Section(title=f"Table of all {len(groups):,} groups", blocks=(verdict_table(groups),), folded=True)
    yield Section(title="Worst patients", blocks=(patients_table(groups),), folded=True)


def _sentences(groups: Sequence[GroupResult], title: str = "In words") -> Iterator[Block]:
    if 0 < len(groups) <= _MOST_SENTENCES:
        yield Facts(title=title, items=tuple((each.label, _naming_the_worst(each)) for each in groups))


def _naming_the_worst(group: GroupResult) -> str:
    if group.worst_patient is None:
        return group.sentence
    if group.patients_past_margin:  # the sentence ends with their difference
        return f"{group.sentence.removesuffix('.')} ({group.worst_patient.patient})."
    return f"{group.sentence} Worst patient: {worst_words(group)}."


def _notes_by_group(groups: Sequence[GroupResult]) -> Iterator[Block]:
    labels: dict[str, list[str]] = {}
    for group in groups:
        for notice in group.warnings:
            labels.setdefault(notice.message, []).append(group.label)
    if labels:
        yield Text(paragraphs=tuple(f"{', '.join(names)}: {message}" for message, names in labels.items()))


def _basis(study: Comparison) -> Section:
    a, b = study.a_label, study.b_label
    margins = [f"±{study.margin_pct:g}%"] if study.margin_pct else []
    facts = {
        "Difference": f"100 × ({b} − {a}) / {b}, averaged within each patient and then over patients",
        "95% CI": "Student's t on the patients' means, lengthened on the side to which they are skewed",
        "Margins": "; ".join([*margins, *study.margins])
        or "None, so equivalence and tolerance aren't judged",
        "Primary endpoints": "; ".join(study.primary) or "None, so every group is corrected over all",
        "Differs": "The t-test's p-value is below 0.05 after Holm's correction, and the CI excludes zero.",
        "Equivalent": "The whole CI lies within the margin. Single patients may still be past it.",
        "Exceeds tolerance": "The whole CI lies beyond the margin. Like equivalence, this is not corrected "
        "for the number of groups.",
        "Patients needed": "A rough guide: for 80% power after the correction, with normal differences of "
        "the mean and SD seen so far.",
        "Resampling": f"{RESAMPLES:,} resamples of each size, with random seed {study.seed}",
        "Limits": "The result holds for patients like these. Adding patients until a difference appears "
        "raises false alarms.",
        "Paper": _PAPER,
    }
    return Section(title="Basis", blocks=(Facts(items=tuple(facts.items())),))
