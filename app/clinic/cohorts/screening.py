"""Deciding, after each change to a cohort, which of its patients a model would be trained on."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session, undefer

from app.clinic.clinic import Clinic
from app.clinic.cohorts.orm import Cohort, Member
from app.errors import AmbiguousError, InputError
from app.formats.patient import patient_key
from app.toolkit.contract.regimen import Regimen
from app.toolkit.models.cohort_rows import Entry, without_duplicates
from app.toolkit.models.extraction import Survey
from app.toolkit.models.screening import screen
from app.toolkit.models.trainer import Row, Trainer, Traits
from app.toolkit.models.training import trainer_of

ALL_REGIMENS = "all"  # for a trainer that can pool them
_CANDIDATES = ("used", "duplicate", "unsuited")
_ROWS_AT_A_TIME = 50


@dataclass(frozen=True)
class RegimenCount:
    regimen: str
    patients: int


def settle(clinic: Clinic, session: Session, cohort: Cohort) -> None:
    """Mark duplicates, patients unlike the rest, regimens and outliers. One change can alter any of them."""
    trainer = trainer_of(clinic.tool(cohort.tool))
    schema = trainer.row
    query = select(Member).where(Member.cohort_id == cohort.id, Member.state.in_(_CANDIDATES))
    members = session.scalars(query.options(undefer(Member.traits)).order_by(Member.id)).all()
    _measure(session, schema, [member for member in members if member.traits is None])
    repeated = _duplicates(schema, members)
    single = [member for member in members if member.id not in repeated]
    traits = [Traits.model_validate(member.traits) for member in single]
    for member, verdict in zip(single, screen(traits, [member.place for member in single]), strict=True):
        member.state, member.reason = "unsuited" if verdict.reason else "used", verdict.reason
        member.regimen, member.outlier = verdict.regimen, verdict.outlier
    for member in members:
        if member.id in repeated:
            member.state, member.reason, member.outlier = "duplicate", repeated[member.id], ""
    _leave_out_unsuited(session, trainer, cohort)


def _leave_out_unsuited(session: Session, trainer: Trainer, cohort: Cohort) -> None:
    """Leave out now, regimen by regimen, the patients whom the tool's training would."""
    if trainer.unsuited is None:
        return
    for each in regimens(session, cohort.id):
        query = select(Member, Member.row).filter_by(cohort_id=cohort.id, state="used", regimen=each.regimen)
        found = session.execute(query.order_by(Member.id)).all()
        with suppress(InputError):  # it can't be trained on at all, and training says why
            for index, reason in trainer.unsuited([trainer.row.model_validate(r) for _, r in found]).items():
                member = found[index][0]
                member.state, member.reason = "unsuited", reason


def _measure(session: Session, schema: type[Row], members: Sequence[Member]) -> None:
    """Keep each row's traits beside it, so that later changes needn't load its shapes and doses."""
    for start in range(0, len(members), _ROWS_AT_A_TIME):
        batch = {member.id: member for member in members[start : start + _ROWS_AT_A_TIME]}
        stored = select(Member.id, Member.row).where(Member.id.in_(batch))
        with session.no_autoflush:
            for member_id, row in session.execute(stored):
                batch[member_id].traits = traits_of(schema.model_validate(row), Survey())


def traits_of(row: Row, survey: Survey) -> dict[str, object]:
    """A row's traits as they are stored, with its targets' and organs' volumes among the measures."""
    traits = row.traits()
    volumes = {
        f"Volume of {cell.label} (cc)": sum(filter(None, cell.volumes_cc))
        for cell in survey.cells
        if cell.volumes_cc
    }
    return traits.model_copy(update={"measures": traits.measures | volumes}).model_dump(mode="json")


def _duplicates(schema: type[Row], members: Sequence[Member]) -> dict[int, str]:
    """Why each row that repeats a patient is left out."""
    counts = Counter(patient_key(member.patient_id) for member in members)
    shared = [m for m in members if m.patient_id and counts[patient_key(m.patient_id)] > 1]
    entries = [Entry(m.place, schema.model_validate(m.row), patient_id=m.patient_id) for m in shared]
    settled = zip(shared, without_duplicates(entries), strict=True)
    return {member.id: entry.reason for member, entry in settled if entry.row is None}


def regimens(session: Session, cohort_id: str) -> list[RegimenCount]:
    """The regimens of the patients who are used, the commonest first. A model is trained on one."""
    query = (
        select(Member.regimen, func.count())
        .filter_by(cohort_id=cohort_id, state="used")
        .group_by(Member.regimen)
        .order_by(func.count().desc(), Member.regimen)
    )
    return [RegimenCount(*row) for row in session.execute(query)]


def regimen_to_train(session: Session, cohort_id: str, asked: str | None, stated: Regimen) -> str | None:
    """The regimen that is asked for, or that the options state. None where the cohort has only one."""
    found = regimens(session, cohort_id)
    labels = [each.regimen for each in found]
    listed = "; ".join(f"{each.regimen} ({each.patients})" for each in found)
    if asked and asked not in labels:
        raise InputError("The cohort has no such regimen.", f"Choose one of: {listed}.", field="regimen")
    if len(found) < 2:
        return None
    fitting = [asked] if asked else [each for each in labels if _is(session, cohort_id, each, stated)]
    if len(fitting) != 1:
        cause = f"The cohort has several regimens: {listed}."
        raise AmbiguousError(
            cause,
            "A model is for one of them. Choose it, or enter its prescription or fractions.",
            field="regimen",
        )
    return fitting[0]


def _is(session: Session, cohort_id: str, label: str, stated: Regimen) -> bool:
    first = select(Member.traits).filter_by(cohort_id=cohort_id, state="used", regimen=label).limit(1)
    own = Traits.model_validate(session.scalar(first) or {}).regimen
    return bool(str(stated)) and not own.differs_from(stated)
