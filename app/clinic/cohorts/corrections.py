"""Correcting a DICOM cohort: a patient's structures, plan or files, or one name for all who have it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import aliases
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, from_cases, member_files
from app.clinic.cohorts.orm import Cohort, Member, MemberFile
from app.clinic.jobs.orm import Job
from app.errors import ConflictError, InputError, NotFoundError
from app.formats.names import is_aid, standard_name
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.models.extraction import PLAN, SCAN, SCAN_AND_PLAN, Cell, Survey

MOST_SUGGESTED = 12
Name = Annotated[str, Field(max_length=400)]
_Choices = list[tuple[StructureNeed, Cell, list[str]]]  # each part, what it had, and its new names


class Keeping(Inputs):
    keep_alias: bool = entry(
        "Keep as an alias", False, hint="Every tool then matches the name, for later patients too."
    )


class Correction(Keeping):
    """One patient's choices."""

    choices: dict[str, tuple[Name, ...]] = entry(
        "Choices", hint="The names for each part, or the label of the `structure_set` or `plan`."
    )
    for_all: bool = entry(
        "Do the same for all who have these names",
        False,
        hint="It changes those who have no match, or the same match as this patient had.",
    )


class NameChoice(Keeping):
    """One name, for all who have it and nothing else for the part."""

    part: str = entry("Structure or plan", max_length=200)
    name: Name = entry("Name")


@dataclass(frozen=True)
class Gap:
    """A part that some patients have no match for, and the names that could fill it."""

    need: StructureNeed
    patients: int
    names: list[tuple[str, int]]  # each with the number of those patients who have it


def parts_of(clinic: Clinic, cohort: Cohort) -> list[StructureNeed]:
    """The columns of a cohort's grid: the tool's structures, then the structure set and the plan."""
    from_cases.require_dicom(cohort)
    extraction = from_cases.extraction_of(clinic, cohort.tool)
    return [*extraction.needs(extraction.options.model_validate(cohort.options)), *SCAN_AND_PLAN]


def survey_of(member: Member) -> Survey:
    return Survey.model_validate(member.survey or {})


def _surveyed(session: Session, cohort: Cohort) -> list[tuple[Member, Survey]]:
    query = select(Member).where(
        Member.cohort_id == cohort.id, Member.survey.is_not(None), Member.state != "set_aside"
    )
    members = session.scalars(query.options(undefer(Member.survey)).order_by(Member.id))
    return [(member, survey_of(member)) for member in members]


def gaps(clinic: Clinic, session: Session, cohort: Cohort) -> list[Gap]:
    """The parts that are unmatched in some patients, with the names to try, the commonest first."""
    surveys = [survey for _, survey in _surveyed(session, cohort)]
    taken = {name for survey in surveys for cell in survey.cells for name in cell.names}
    found = []
    for need in parts_of(clinic, cohort) if surveys else ():
        cells = [(survey, cell) for survey in surveys if (cell := survey.cell(need.field))]
        unmatched = [(survey, cell) for survey, cell in cells if _is_open(cell, need)]
        # A name that most patients have beside their match, or that plays another part, is something else.
        own = {name for _, cell in cells for name in cell.names}
        settled = [survey for survey, cell in cells if cell.names]
        beside = Counter(name for survey in settled for name in survey.structures)
        others = ({name for name, count in beside.items() if 2 * count > len(settled)} | taken) - own
        counts = Counter(
            name for survey, cell in unmatched for name in cell.candidates or _unrecognised(survey, others)
        )
        if unmatched and (counts or any(cell.status != "none" for _, cell in unmatched)):
            found.append(Gap(need, len(unmatched), counts.most_common(MOST_SUGGESTED)))
    return found


def _is_open(cell: Cell, need: StructureNeed) -> bool:
    """Whether a part lacks its match. One that is never matched by name lacks nothing."""
    if need.field == SCAN and len(cell.candidates) == 1:
        return False  # the tool needs another structure set, and choosing this one gives none
    return cell.status in ("ambiguous", "missing") or (cell.status == "none" and bool(need.standard))


def _unrecognised(survey: Survey, others: set[str]) -> list[str]:
    return [n for n in survey.structures if n not in others and not standard_name(n) and not is_aid(n)]


def choose_name(clinic: Clinic, actor: Actor, cohort_id: str, choice: NameChoice) -> Job | None:
    """Give a part this name in each patient who has it and no match. Returns the job that reads them."""
    with cohorts.changing(clinic, actor, cohort_id) as (session, cohort):
        need = _need(parts_of(clinic, cohort), choice.part)
        changed = [
            member
            for member, survey in _surveyed(session, cohort)
            if (cell := survey.cell(need.field))
            and (
                (not cell.names and cell.status != "chosen" and choice.name in survey.choices(need.field))
                or (member.state != "used" and need.standard and choice.name in survey.on_other_scans)
            )
        ]
        if not changed:
            cause = f"No patient who lacks a match for {need.label} has “{choice.name[:64]}”."
            raise InputError(
                cause, "Check its spelling, or open a patient to change their match.", field="name"
            )
        for member in changed:
            _choose(member, need.field, [choice.name])
        if choice.keep_alias:
            _keep(clinic, session, actor, need, [choice.name], changed[0])
        return _read(session, actor, cohort, changed)


def correct(clinic: Clinic, actor: Actor, cohort_id: str, member_id: int, given: Correction) -> Job | None:
    """Change one patient's matches, and perhaps those of all alike. Returns the job that reads them."""
    with cohorts.changing(clinic, actor, cohort_id) as (session, cohort):
        member = cohorts.member(session, cohort_id, member_id)
        parts, survey, changed = parts_of(clinic, cohort), survey_of(member), {member.id: member}
        others = _surveyed(session, cohort) if given.for_all else []
        choices = _changes(parts, survey, given.choices)
        if not choices and member.state == "invalid":
            choices = _confirmations(parts, survey)
        if not choices:
            raise InputError("Nothing was changed.", "Choose another structure, structure set or plan.")
        for need, cell, names in choices:
            _choose(member, need.field, names)
            for other, theirs in others:
                if other is not member and (same := _likewise(need, cell, names, theirs)) is not None:
                    _choose(other, need.field, same)
                    changed[other.id] = other
            if given.keep_alias:
                _keep(clinic, session, actor, need, names, member)
        return _read(session, actor, cohort, list(changed.values()))


def _changes(
    parts: Sequence[StructureNeed], survey: Survey, choices: Mapping[str, Sequence[str]]
) -> _Choices:
    """The choices that differ from what the patient has, each checked against their files."""
    changes = []
    for field, given in choices.items():
        need, cell, names = _need(parts, field), survey.cell(field), list(dict.fromkeys(given))
        offered = survey.choices(field)
        if cell is None or not set(names) <= set(offered):
            remedy = f"Choose from: {', '.join(offered)}." if offered else "Correct their files first."
            raise InputError(f"{need.label}: this patient has no such name.", remedy, field=field)
        if len(names) > 1 and not need.several:
            raise InputError(f"{need.label}: only one can be chosen.", "Choose one.", field=field)
        if not names and need.without is None and cell.names:
            raise InputError(f"{need.label}: it can't be left without one.", "Choose one.", field=field)
        if set(names) != set(cell.names) or (cell.status == "missing" and need.without):
            changes.append((need, cell, names))
    return changes


def _confirmations(parts: Sequence[StructureNeed], survey: Survey) -> _Choices:
    """The parts that take every match, as they stand. Confirming one says that an empty match isn't meant."""
    cells = [(need, survey.cell(need.field)) for need in parts if need.all_matches]
    return [(need, cell, list(cell.names)) for need, cell in cells if cell and cell.status == "matched"]


def _likewise(need: StructureNeed, was: Cell, names: Sequence[str], other: Survey) -> list[str] | None:
    """Another patient's names after the same change, or None if it isn't for them."""
    cell, offered = other.cell(need.field), set(other.choices(need.field))
    if cell is None:
        return None
    if need.all_matches:
        dropped = set(was.names) - set(names)
        added = [name for name in names if name in offered and name not in (*was.names, *cell.names)]
        result = [name for name in cell.names if name not in dropped] + added
        return result if result != list(cell.names) and (result or need.without) else None
    is_alike = set(cell.names) == set(was.names) or (not cell.names and cell.status != "chosen")
    return list(names) if is_alike and set(names) <= offered and (names or cell.names) else None


def match_again(clinic: Clinic, actor: Actor, cohort_id: str, member_id: int) -> Job | None:
    """Forget a patient's corrections, so that their structures are matched by name again."""
    with cohorts.changing(clinic, actor, cohort_id) as (session, cohort):
        member = cohorts.member(session, cohort_id, member_id)
        if not member.corrections:
            raise ConflictError("This patient has no corrections.", "Nothing needs to be done.")
        member.corrections = None
        return _read(session, actor, cohort, [member])


def remove_file(clinic: Clinic, actor: Actor, cohort_id: str, member_id: int, sha256: str) -> Job | None:
    """Take one file from a patient, and return the job that reads the rest."""
    with cohorts.changing(clinic, actor, cohort_id) as (session, cohort):
        member = cohorts.member(session, cohort_id, member_id)
        files = member_files.of_member(session, member_id)
        if sha256 not in files:
            raise NotFoundError("The patient has no such file.", "It may have been removed already.")
        if len(files) == 1:
            raise ConflictError("This is the patient's only file.", "Remove the patient instead.")
        session.delete(session.get_one(MemberFile, (member_id, sha256)))
        return _read(session, actor, cohort, [member], "cohort.remove_file")


def _need(parts: Sequence[StructureNeed], field: str) -> StructureNeed:
    for need in parts:
        if need.field == field:
            return need
    remedy = f"Use one of: {', '.join(need.field for need in parts)}."
    raise InputError(f"“{field[:40]}” is not a part of this cohort.", remedy, field="part")


def _choose(member: Member, field: str, names: Sequence[str]) -> None:
    kept = dict(member.corrections or {})
    if field == SCAN:  # the plans on offer are those of the structure set
        kept.pop(PLAN, None)
    member.corrections = kept | {field: list(names)}


def _keep(
    clinic: Clinic, session: Session, actor: Actor, need: StructureNeed, names: Sequence[str], member: Member
) -> None:
    """Keep names as aliases. The patient's name, which no alias may hold, is only in their files."""
    if need.standard:
        case = member_files.case_of(clinic, member_files.of_member(session, member.id))
        for name in names:
            aliases.keep(session, actor, name, need.standard, case.patient)


def _read(
    session: Session,
    actor: Actor,
    cohort: Cohort,
    members: Sequence[Member],
    action: str = "cohort.correct",
) -> Job | None:
    """Have the changed patients read again. Those who are set aside wait until they are taken back."""
    for member in members:
        from_cases.mark_unread(member)
    audit.log(session, actor, action, cohort.id, rows=[member.id for member in members])
    if all(member.state == "set_aside" for member in members):
        return None
    return from_cases.read_unread(session, actor, cohort)
