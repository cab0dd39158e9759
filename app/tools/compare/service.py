"""Analysing a study, and adding patients to one."""

from app.errors import ConflictError, InputError
from app.notices import Notice
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.inputs import validate
from app.toolkit.display.presentation import Presentation
from app.tools.compare.display.exports import exports
from app.tools.compare.display.provenance import joined, provenance_notices
from app.tools.compare.method.groups import split
from app.tools.compare.method.verdict import clearest_first, judge
from app.tools.compare.schemas import PairedRows, Study, StudyResult


def run(study: Study, context: Context) -> Answer:
    groups = split(study)
    if study.detail_group and study.detail_group > len(groups):
        raise InputError("The study has no such group.", f"Choose 1 to {len(groups)}.", field="detail_group")
    judged = judge(groups, study)
    warnings = list(provenance_notices(study))
    if not all(pair.patient for pair in study.pairs):
        message = (
            "Each pair with no patient ID counts as a patient of its own. If some are beams of one patient, "
            "add a patient column: without it the interval is too narrow."
        )
        warnings.append(Notice(code="no_patients", message=message))
    if study.extends:
        message = (
            "This study adds patients to an earlier one. Its p-values don't allow for that earlier look, so "
            "settle on the final number of patients first."
        )
        warnings.append(Notice(code="extended", message=message, severity="note"))
    if len(judged) == 1:
        warnings += [notice for notice in judged[0].warnings if notice.code != "rows_left_out"]
    result = StudyResult(
        groups=tuple(judged),
        detail_group=study.detail_group or clearest_first(judged)[0] + 1,
        seed=study.seed,
        extends=study.extends,
        warnings=tuple(warnings),
    )

    def presentation() -> Presentation:
        from app.tools.compare.display.result import present

        return present(study, groups, result)

    return Answer(result, presentation, lambda: exports(study, result))


def extend(earlier: Study, earlier_id: str, added: PairedRows) -> Study:
    """The earlier study's settings and pairs, and then the new pairs."""
    added = _aligned(earlier, added)
    # With no patient IDs, the values alone show that the old rows came again with the new ones.
    old, new = ({(pair.group, pair.a, pair.b) for pair in rows.pairs} for rows in (earlier, added))
    same_file = {origin.sha256 for origin in added.origins} & {origin.sha256 for origin in earlier.origins}
    if same_file or (old <= new and not all(pair.patient for pair in (*earlier.pairs, *added.pairs))):
        raise ConflictError("The study already holds these very values.", "Give only the new patients.")
    known = {(pair.patient.casefold(), pair.group) for pair in earlier.pairs if pair.patient}
    if repeats := sum((pair.patient.casefold(), pair.group) in known for pair in added.pairs):
        cause = f"{repeats:,} of the new pairs belong to patients who are already in the study."
        raise ConflictError(cause, "Give only the new patients, each with an ID of their own.")
    return validate(Study, joined(earlier, earlier_id, added) | {"pairs": earlier.pairs + added.pairs})


def _aligned(earlier: Study, added: PairedRows) -> PairedRows:
    """`added` with its groups in the study's order and spelling."""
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
    regrouped = {
        field: tuple(each.model_copy(update={"group": keys[each.group]}) for each in getattr(added, field))
        for field in ("pairs", "left_out")
    }
    return added.model_copy(update=regrouped)
