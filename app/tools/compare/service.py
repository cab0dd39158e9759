"""Comparing two methods group by group, and adding patients to a saved comparison."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from app.errors import ConflictError, InputError
from app.formats.patient import patient_key
from app.notices import Notice
from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.study import respellings
from app.toolkit.models.cohort_columns import NO_COLUMN
from app.tools.compare import paper
from app.tools.compare.display.exports import exports
from app.tools.compare.display.result import present
from app.tools.compare.display.wording import group_notices, most_important_first, sentence, study_notices
from app.tools.compare.method.endpoints import Key, primary_groups
from app.tools.compare.method.groups import Estimate, Group
from app.tools.compare.method.patient_level import decide, holm
from app.tools.compare.schemas import Comparison, ComparisonResult, GroupResult, Pair, PairedRows, Settings


def split(study: Comparison) -> dict[Key, Group]:
    """Each group's pairs as arrays with its margin, under its values in the group columns."""
    members: dict[Key, list[Pair]] = {key: [] for key in study.group_keys()}
    for pair in study.pairs:
        members[pair.group].append(pair)
    units, margins, groups = study.group_units(), study.group_margins(), {}
    for key, pairs in members.items():
        a, b = np.array([pair.a for pair in pairs], float), np.array([pair.b for pair in pairs], float)
        groups[key] = Group.of(a, b, [pair.patient for pair in pairs], units[key], margins.get(key))
    return groups


def run(study: Comparison, context: Context) -> Answer:
    groups = split(study)
    if study.detail_group and study.detail_group > len(groups):
        raise InputError("The study has no such group.", f"Choose 1 to {len(groups)}.", field="detail_group")
    primary = primary_groups(study.primary, groups)
    corrected = _corrected(groups) | _corrected({key: groups[key] for key in primary})
    lost = Counter(each.group for each in study.left_out)
    judged = []
    for key, group in groups.items():
        holm_p, tested = corrected[key]
        decision = decide(group.judged.summary, holm_p, group.margin.value if group.margin else None, tested)
        judged.append(
            GroupResult(
                group=dict(zip(study.group_columns, key, strict=True)),
                primary=key in primary,
                verdict=decision.verdict,
                tolerance=decision.tolerance,
                holm_p=holm_p,
                patients_needed=decision.patients_needed,
                sentence=sentence(group, decision, study, tested),
                warnings=group_notices(group, decision, study, lost[key]),
                **_figures(group),
            )
        )
    warnings = list(study_notices(study))
    if len(judged) == 1:
        warnings += [notice for notice in judged[0].warnings if notice.code != "rows_left_out"]
    result = ComparisonResult(
        groups=tuple(judged),
        detail_group=study.detail_group or most_important_first(judged)[0] + 1,
        seed=study.seed,
        extends=study.extends,
        warnings=tuple(warnings),
    )
    presentation = partial(present, study, list(groups.values()), result)
    return Answer(result, presentation, partial(exports, study, result))


def _corrected(family: Mapping[Key, Group]) -> dict[Key, tuple[float | None, int]]:
    """Each group's p-value after Holm's correction within a family, and the number of tests in it."""
    p_values = [group.p for group in family.values()]
    tested = sum(p is not None for p in p_values)
    return {key: (holm_p, tested) for key, holm_p in zip(family, holm(p_values), strict=True)}


def _figures(group: Group) -> dict[str, Any]:
    """The fields of a group's result that don't depend on the other groups."""
    percent = group.percent.values
    shapiro_w, shapiro_p = paper.shapiro_wilk(percent) or (None, None)
    agreement = Estimate()
    if len(percent) >= 3:
        low, high = paper.limits_of_agreement(percent)
        agreement = Estimate.of((low + high) / 2, low, high)
    summary = group.judged.summary
    return {
        "patients": len(group.own.means),
        "pairs": len(group.a),
        "basis": "percent" if group.in_percent else "unit",
        "difference_pct": group.percent.estimate,
        "difference": group.own.estimate,
        "t_interval": Estimate.of(summary.mean, *summary.t_interval) if summary else Estimate(),
        "unit": group.own.unit,
        "margin": group.margin,
        "patients_past_margin": group.patients_past_margin(),
        "worst_patient": group.worst(),
        "p": group.p,
        "wilcoxon_p": paper.wilcoxon_p(group.own.values),
        "shapiro_w": shapiro_w,
        "shapiro_p": shapiro_p,
        "skewness": paper.skewness(percent),
        "spearman_r": paper.spearman_r(group.a, group.b),
        "agreement_pct": agreement,
    }


def extend(earlier: Comparison, added: PairedRows) -> Comparison:
    """The earlier study's pairs and then the new ones, under its settings unless `added` states others."""
    added = _aligned(earlier, added)
    named = [all(pair.patient for pair in rows.pairs) for rows in (earlier, added)]
    if named == [True, False] and added.patient_column != NO_COLUMN:
        cause = "The study's pairs name patients and the new ones don't, so patients would be miscounted."
        raise InputError(cause, "Give each new pair its patient.", field="patient")
    # With no patient IDs, the values alone show that the old rows came again with the new ones.
    old, new = ({(pair.group, pair.a, pair.b) for pair in rows.pairs} for rows in (earlier, added))
    same_file = {origin.sha256 for origin in added.origins} & {origin.sha256 for origin in earlier.origins}
    if same_file or (old <= new and not all(named)):
        raise ConflictError("The study already holds these very values.", "Give only the new patients.")
    known = {(patient_key(pair.patient), pair.group) for pair in earlier.pairs if pair.patient}
    if repeats := sum((patient_key(pair.patient), pair.group) in known for pair in added.pairs):
        cause = f"{repeats:,} of the new pairs belong to patients who are already in the study."
        remedy = "Give only the new patients, each with an ID that differs by more than leading zeros."
        raise ConflictError(cause, remedy)
    return validate(Comparison, earlier.joined(added, Settings) | {"pairs": earlier.pairs + added.pairs})


def _aligned(earlier: Comparison, added: PairedRows) -> PairedRows:
    """The added rows, with their groups and patients spelt as in the study."""
    old, new = ([name.casefold() for name in rows.group_columns] for rows in (earlier, added))
    if sorted(old) != sorted(new):
        wanted = ", ".join(earlier.group_columns) or "nothing"
        raise InputError(
            "The new values are grouped differently.", f"Group them by {wanted}, as the study is."
        )
    old_a, old_b, new_a, new_b = (
        label.casefold() for rows in (earlier, added) for label in (rows.a_label, rows.b_label)
    )
    if (new_a, new_b) != (old_a, old_b) and ("a", "b") not in ((old_a, old_b), (new_a, new_b)):
        cause = f"The new values compare {added.a_label} (A) with {added.b_label} (B)."
        raise InputError(
            cause, f"In this study A is {earlier.a_label} and B is {earlier.b_label}: name them so."
        )
    spelling = {tuple(map(str.casefold, key)): key for key in earlier.group_keys()}
    keys: dict[tuple[str, ...] | None, tuple[str, ...] | None] = {None: None}
    for key in added.group_keys():
        ordered = tuple(key[new.index(name)] for name in old)
        keys[key] = spelling.get(tuple(map(str.casefold, ordered)), ordered)
    ids = respellings((pair.patient for pair in added.pairs), (pair.patient for pair in earlier.pairs))
    pairs = tuple(
        pair.model_copy(update={"group": keys[pair.group], "patient": ids.get(pair.patient, pair.patient)})
        for pair in added.pairs
    )
    left_out = tuple(each.model_copy(update={"group": keys[each.group]}) for each in added.left_out)
    return added.model_copy(update={"pairs": pairs, "left_out": left_out})


def late_choices(earlier: Sequence[Mapping[str, Any]], inputs: Mapping[str, Any]) -> Iterator[Notice]:
    """Cautions on margins and primary endpoints that were chosen after an earlier version's result."""
    yield from _margin_changes(earlier, inputs)
    for name, what in ("margins", "margins by metric"), ("primary", "primary endpoints"):
        if any(set(each.get(name, ())) != set(inputs.get(name, ())) for each in earlier):
            message = (
                f"The {what} were changed after an earlier version’s result was seen. "
                "The verdicts hold only for those chosen beforehand."
            )
            yield Notice(code=f"{name}_changed", message=message)


def _margin_changes(earlier: Sequence[Mapping[str, Any]], inputs: Mapping[str, Any]) -> Iterator[Notice]:
    """A caution if the equivalence margin was set or widened after an earlier version's result was seen."""
    margin_pct = inputs["margin_pct"]
    if margin_pct is None:
        return
    narrowest_pct = min((each["margin_pct"] for each in earlier if each["margin_pct"]), default=None)
    if narrowest_pct is not None and margin_pct > narrowest_pct:
        change = f"widened from {narrowest_pct:g}% to {margin_pct:g}%"
    elif earlier[0]["margin_pct"] is None:
        change = f"set to {margin_pct:g}%"
    else:
        return
    message = (
        f"The equivalence margin was {change} after an earlier version’s result was seen. "
        "A finding of equivalence holds only for a margin chosen beforehand."
    )
    yield Notice(code="margin_changed", message=message)


COMPARISON = Analysis(
    "compare.study",
    "Plan comparison",
    "/compare",
    Comparison,
    ComparisonResult,
    run,
    extend=extend,
    revised=late_choices,
)
