"""How a comparison reads: every group's verdict, then one group in full."""

from collections.abc import Iterator, Sequence

from app.toolkit.display.numbers import counted, p_value, significant
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Text
from app.toolkit.display.provenance import provenance_sections
from app.tools.compare.display.detail import detail_sections
from app.tools.compare.display.forest import ROWS, forest
from app.tools.compare.display.tables import patients_table, tests_table, verdict_table
from app.tools.compare.display.wording import (
    Finding,
    amount,
    difference_unit,
    finding,
    hides_a_patient,
    judged_unit,
    most_important_first,
    span,
)
from app.tools.compare.method.groups import Group
from app.tools.compare.paper import ALPHA, RESAMPLES
from app.tools.compare.schemas import Comparison, ComparisonResult, GroupResult

DETAIL = "In detail: "
_MOST_SENTENCES = 12
_MOST_DRAWN = 6 * ROWS
_MOST_NAMED = 2  # of the groups with one finding, in a headline
_PAPER = "Chaikh, Bresciani, Balosso. Int J Cancer Ther Oncol 2017;5(1):512."


def present(study: Comparison, groups: list[Group], result: ComparisonResult) -> Presentation:
    chosen = result.groups[result.detail_group - 1]
    if len(groups) == 1:
        first = [Section(blocks=(forest("Mean difference, with its 95% CI", result.groups, study),))]
    else:
        paragraphs = (chosen.sentence, *(notice.message for notice in chosen.warnings))
        blocks = (Text(paragraphs=paragraphs), Facts(items=tuple(map(_as_fact, _key_numbers(chosen)))))
        first = [*_overview(study, result.groups), Section(title=f"{DETAIL}{chosen.label}", blocks=blocks)]
    detail = detail_sections(groups[result.detail_group - 1], chosen, study)
    return _under_headline(study, result.groups, *first, *detail, *provenance_sections(study), _basis(study))


def summary(study: Comparison, result: ComparisonResult) -> Presentation:
    """The terminal's presentation: every group, with no resampling."""
    groups = result.groups
    blocks: list[Block] = [tests_table(groups)]
    if len(groups) > 1:
        worded = _sentences([group for group in groups if group.primary] or groups)
        blocks = [*worded, verdict_table(groups), patients_table(groups), *blocks, *_notes_by_group(groups)]
    return _under_headline(study, groups, Section(blocks=tuple(blocks)))


def _under_headline(study: Comparison, groups: Sequence[GroupResult], *sections: Section) -> Presentation:
    leading = [group for group in groups if group.primary] or groups
    findings = set(map(finding, leading))
    exceeding = [group for group in groups if finding(group) == "exceeds"]
    hiding = sum(map(hides_a_patient, groups))
    tone = "neutral" if "differs" in findings else "caution"
    if exceeding or hiding:
        tone = "caution"
    elif findings <= {"equivalent", "identical"}:
        tone = "positive"
    if len(groups) == 1:
        numbers = tuple(_key_numbers(groups[0]))
        return Presentation(headline=groups[0].sentence, tone=tone, numbers=numbers, sections=sections)
    sentences = list(_findings(study, leading))
    if secondary := sum(group not in leading for group in exceeding):
        sentences.append(f"The margin is exceeded in {counted(secondary, 'secondary endpoint')}.")
    if hiding:
        sentences.append(f"A patient is outside the margin in {counted(hiding, 'equivalent comparison')}.")
    return Presentation(headline=" ".join(sentences), tone=tone, sections=sections)


def _findings(study: Comparison, groups: Sequence[GroupResult]) -> Iterator[str]:
    """A sentence for each finding among some groups, with the size of the clearest differences."""
    if len(groups) == 1:
        yield f"Primary endpoint {groups[0].label}: {groups[0].sentence}"
        return
    a, b = study.a_label, study.b_label
    whole = counted(len(groups), "primary endpoint" if groups[0].primary else "comparison")
    phrases: dict[Finding, str] = {
        "exceeds": f"{b} differs from {a} by more than the margin",
        "differs": f"{b} differs from {a}",
        "equivalent": f"{b} is equivalent to {a}",
        "identical": f"{b} is identical to {a}",
        "too_few": "The result is inconclusive",
    }
    ranked = [groups[index] for index in most_important_first(groups)]
    for key, phrase in phrases.items():
        found = [group for group in ranked if finding(group) == key]
        has_size = key in ("exceeds", "differs")
        names = [f"{group.label} ({_size(group)})" if has_size else group.label for group in found]
        if len(found) > _MOST_NAMED:
            clearest = f", most clearly {names[0]}" if has_size else ""
            yield f"{phrase} in {len(found):,} of {whole}{clearest}."
        elif found:
            yield f"{phrase} for {' and '.join(names)}."
    if not any(group.margin for group in groups) and {finding(group) for group in groups} == {"too_few"}:
        yield "Add patients, or set a margin to test for equivalence."


def _size(group: GroupResult) -> str:
    """A mean difference on the scale that is judged, and in its own unit too: “+3.37%, +18.4 MU”."""
    own = amount(group.difference.value, difference_unit(group), signed=True)
    return own if group.basis == "unit" else f"{amount(group.difference_pct.value, '%', signed=True)}, {own}"


def _key_numbers(group: GroupResult) -> Iterator[KeyNumber]:
    for label, estimate, unit in (
        ("Relative difference", group.difference_pct, "%"),
        ("Mean difference", group.difference, difference_unit(group)),
    ):
        if estimate.value is not None:
            note = "" if estimate.low is None else f"95% CI {span(estimate.low, estimate.high)}"
            yield KeyNumber(label=label, value=significant(estimate.value, True), unit=unit, note=note)
    yield KeyNumber(label="Patients", value=f"{group.patients:,}", note=counted(group.pairs, "pair"))
    if worst := group.worst_patient:
        value = significant(worst.difference, True)
        yield KeyNumber(label="Largest difference", value=value, unit=judged_unit(group), note=worst.patient)
    if group.margin:
        outside = f"{group.patients_past_margin:,} of {group.patients:,}"
        yield KeyNumber(label="Patients outside the margin", value=outside, note=str(group.margin))
    if group.p is not None:
        adjusted = "" if group.holm_p == group.p else f", Holm-adjusted from {p_value(group.p)}"
        yield KeyNumber(label="p-value", value=p_value(group.holm_p), note=f"paired t-test{adjusted}")


def _as_fact(number: KeyNumber) -> tuple[str, str]:
    value = f"{number.value} {number.unit}".strip().replace(" %", "%")
    return number.label, f"{value} ({number.note})" if number.note else value


def _overview(study: Comparison, groups: Sequence[GroupResult]) -> Iterator[Section]:
    """The verdicts, with all else about every group folded. Of many groups, the most important come first."""
    primary = [group for group in groups if group.primary]
    if 0 < len(primary) < len(groups):
        plot = forest("Primary endpoints", primary[:ROWS], study)
        yield Section(blocks=(plot, verdict_table(primary, "Verdicts on the primary endpoints")))
    ranked, shown, title = most_important_first(groups), groups, "Mean differences, with 95% CIs"
    if len(groups) > ROWS:
        shown = [groups[index] for index in ranked[: ROWS // 2]]
        title = f"The {len(shown)} most important of {len(groups):,} comparisons"
    yield Section(blocks=(forest(title, shown, study), *_adjustment(groups), verdict_table(shown)))
    if hiding := [group for group in groups if hides_a_patient(group)]:
        yield Section(blocks=(patients_table(hiding, "Equivalent, but with a patient outside the margin"),))
    folded: dict[str, Sequence[Block]] = {"Each verdict in words": [*_sentences(groups)]}
    if len(groups) > ROWS:
        drawn = [groups[index] for index in sorted(ranked[:_MOST_DRAWN])]
        parts = {start: drawn[start : start + ROWS] for start in range(0, len(drawn), ROWS)}
        which = "all" if len(drawn) == len(groups) else "the most important"
        folded[f"Forest plot of {which} {len(drawn)} comparisons"] = [
            forest(f"{start + 1} to {start + len(part)}", part, study) for start, part in parts.items()
        ]
        folded[f"Table of all {len(groups):,} comparisons"] = [verdict_table(groups)]
    folded["Patients who differ most"] = [patients_table(groups)]
    folded["Wilcoxon, Shapiro-Wilk and Spearman for every comparison"] = [tests_table(groups)]
    yield from (Section(title=name, blocks=tuple(each), folded=True) for name, each in folded.items() if each)
    if notes := tuple(_notes_by_group(groups)):
        has_caution = any(each.severity == "caution" for group in groups for each in group.warnings)
        is_open = has_caution and len(groups) <= _MOST_SENTENCES
        yield Section(title="Cautions and notes on single comparisons", blocks=notes, folded=not is_open)


def _adjustment(groups: Sequence[GroupResult]) -> Iterator[Block]:
    """What the p-values are adjusted for, where that explains a verdict."""
    tested = [group for group in groups if group.p is not None]
    if 0 < (primary := sum(group.primary for group in tested)) < len(tested):
        why = (
            f"Holm's adjustment is for {counted(primary, 'primary endpoint')}. The other comparisons are "
            f"exploratory, and are adjusted for all {len(tested):,}."
        )
        yield Text(paragraphs=(why,))
    elif any((group.p or 0) < ALPHA <= (group.holm_p or 0) for group in tested):
        why = (
            f"Some differences aren't significant once p is adjusted for {len(tested):,} comparisons, though "
            "their CI may exclude zero. To adjust for fewer, name primary endpoints."
        )
        yield Text(paragraphs=(why,))


def _sentences(groups: Sequence[GroupResult]) -> Iterator[Block]:
    if len(groups) <= _MOST_SENTENCES:
        yield Facts(items=tuple((group.label, group.sentence) for group in groups))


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
        "Relative difference": f"100 × ({b} − {a}) / {b}, as in the paper: in percent of {b}, not of {a}. "
        "It is averaged within each patient, and then over patients.",
        "95% CI": "Student's t interval on the patients' means, adjusted for skewness",
        "Margins": "; ".join([*margins, *study.margins]) or "None, so equivalence isn't tested",
        "Primary endpoints": "; ".join(study.primary) or "None, so p-values are adjusted for all comparisons",
        "Differs": "The t-test's p-value is below 0.05 after Holm's adjustment, and the CI excludes zero.",
        "Equivalent": "The whole CI is within the margin. Single patients may still be outside it.",
        "Exceeds margin": "The whole CI is outside the margin. Like equivalence, this is not adjusted for "
        "multiple comparisons.",
        "Patients needed": "In all, for 80% power, assuming normal differences with this mean and SD",
        "Bootstrap": f"{RESAMPLES:,} resamples of each size, with random seed {study.seed}",
        "Limitations": "The result holds for patients like these. Adding patients until a difference appears "
        "inflates the false-positive rate.",
        "Paper": _PAPER,
    }
    return Section(title="Basis", blocks=(Facts(items=tuple(facts.items())),))
