"""A cohort: the patients that a model is trained on, and those left out with the reason."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, func, select, true
from sqlalchemy.orm import Session, undefer

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases import removal
from app.clinic.clinic import Clinic
from app.clinic.cohorts import withdrawn
from app.clinic.cohorts.orm import UNREAD_REASON, Cohort, Member, MemberFile
from app.clinic.cohorts.screening import settle
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.models.orm import ModelVersion
from app.clinic.patients import index
from app.clinic.request_keys import made_before, remember
from app.clinic.storage.database import lock
from app.clinic.storage.schema import now
from app.errors import ConflictError, NotFoundError
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.models.cohort_rows import Entry
from app.toolkit.models.trainer import Row
from app.toolkit.models.training import trainer_of

_COPIED = ("place", "patient_id", "simulated", "state", "reason", "row", "corrections", "survey", "traits")
VIEWS: dict[str, ColumnElement[bool]] = {
    "all": true(),
    "used": Member.state == "used",
    "left_out": Member.state != "used",
    "outliers": (Member.state == "used") & (Member.outlier != ""),
}
_CHANGES = ("add_cases", "read_again", "set_aside", "take_back", "correct", "remove_file", "remove_row")
_BUILDING = tuple(f"cohort.{verb}" for verb in ("create", *_CHANGES))


class Naming(Inputs):
    name: str = entry("Cohort's name", hint="Not a patient's name.", min_length=1, max_length=120)


class SetAside(Inputs):
    reason: str = entry("Reason for exclusion", min_length=1, max_length=500)


@dataclass(frozen=True)
class Summary:
    cohort: Cohort
    used: int
    left_out: int
    simulated: bool
    frozen: bool


def find(session: Session, cohort_id: str) -> Cohort:
    cohort = session.get(Cohort, cohort_id)
    if cohort is None:
        raise NotFoundError("There is no such cohort.", "Choose one from the list of cohorts.")
    return cohort


def summaries(session: Session, **where: Any) -> list[Summary]:
    """The cohorts that match `where`, with their counts, newest first."""
    own, used = Member.cohort_id == Cohort.id, Member.state == "used"
    query = (
        select(
            Cohort,
            select(func.count()).where(own, used).scalar_subquery(),
            select(func.count()).where(own, ~used).scalar_subquery(),
            select(Member.id).where(own, used, Member.simulated).exists(),
            select(ModelVersion.id).where(ModelVersion.cohort_id == Cohort.id).exists(),
        )
        .where(*(getattr(Cohort, name) == value for name, value in where.items()))
        .order_by(Cohort.created_at.desc())
    )
    return [Summary(*row) for row in session.execute(query)]


def summary(session: Session, cohort_id: str) -> Summary:
    return summaries(session, id=find(session, cohort_id).id)[0]


def members(
    session: Session, cohort_id: str, view: str = "all", limit: int | None = None, offset: int = 0
) -> Sequence[Member]:
    """The members in one of `VIEWS`, with all that is stored of them."""
    query = select(Member).where(Member.cohort_id == cohort_id, VIEWS[view]).options(undefer("*"))
    return session.scalars(query.order_by(Member.id).offset(offset).limit(limit)).all()


def count(session: Session, cohort_id: str, view: str) -> int:
    return session.scalar(select(func.count()).where(Member.cohort_id == cohort_id, VIEWS[view])) or 0


def case_numbers(session: Session, cohort_id: str) -> dict[int, int]:
    """Each used member's place among those of its regimen, by which a model's report refers to it."""
    number = func.row_number().over(partition_by=Member.regimen, order_by=Member.id)
    query = select(Member.id, number).where(Member.cohort_id == cohort_id, Member.state == "used")
    return dict(session.execute(query).all())


def member(session: Session, cohort_id: str, member_id: int) -> Member:
    found = session.get(Member, member_id)
    if found is None or found.cohort_id != cohort_id:
        raise NotFoundError("The cohort has no such row.", "Choose one from its page.")
    return found


def rows(clinic: Clinic, session: Session, cohort: Cohort, regimen: str | None = None) -> list[Row]:
    """The cohort's used rows, or those of one regimen, as its trainer takes them."""
    schema = trainer_of(clinic.tool(cohort.tool)).row
    query = select(Member.row).filter_by(cohort_id=cohort.id, state="used").order_by(Member.id)
    if regimen:
        query = query.filter_by(regimen=regimen)
    return [schema.model_validate(row) for row in session.scalars(query.execution_options(yield_per=20))]


def regimen_trained_on(session: Session, cohort_id: str, model_id: str) -> str | None:
    """The regimen whose patients a model was trained on, if it is of this cohort and that has several."""
    training = select(Job.options).filter_by(kind="training", cohort_id=cohort_id, model_id=model_id)
    return (session.scalar(training) or {}).get("regimen")


def builders(session: Session, cohort_id: str) -> set[str]:
    """Everyone who chose its patients or how they are read, also in the cohort that it is a copy of."""
    return {
        name
        for step in audit.entries(session, [cohort_id], _BUILDING)
        for name in (step.user_name, *step.details.get("built_by", ()))
    }


def create(
    session: Session, actor: Actor, tool: str, name: str, origin: str, copy_of: str = "", **fields: Any
) -> Cohort:
    cohort = Cohort(tool=tool, name=name, origin=origin, user_name=actor.name, **fields)
    session.add(cohort)
    session.flush()
    inherited = {"copy_of": copy_of, "built_by": sorted(builders(session, copy_of))} if copy_of else {}
    audit.log(session, actor, "cohort.create", cohort.id, tool=tool, origin=origin, **inherited)
    return cohort


def columns_of(found: Entry) -> dict[str, Any]:
    return {
        "place": found.place,
        "patient_id": found.patient_id or "",
        "simulated": found.row is not None and found.row.simulated,
        "state": "invalid" if found.row is None else "used",
        "reason": found.reason,
        "row": None if found.row is None else found.row.model_dump(mode="json"),
    }


def add_entries(session: Session, cohort: Cohort, entries: Iterable[Entry]) -> None:
    session.add_all(Member(cohort_id=cohort.id, **columns_of(each)) for each in entries)


def hold(session: Session, cohort_id: str) -> Cohort:
    lock(session, f"cohort {cohort_id}")
    return find(session, cohort_id)


def hold_to_change(session: Session, cohort_id: str) -> Cohort:
    cohort = hold(session, cohort_id)
    # In this order, since a training job that ends in between leaves its model.
    if jobs.unfinished(session, cohort_id):
        raise ConflictError("A job is using this cohort.", "Let it finish, or cancel it.")
    if summary(session, cohort_id).frozen:
        raise ConflictError("The cohort is locked, since a model was trained on it.", "Change a copy of it.")
    return cohort


@contextmanager
def changing(clinic: Clinic, actor: Actor, cohort_id: str) -> Iterator[tuple[Session, Cohort]]:
    """The transaction in which a cohort is changed. Files that it loses are deleted after the commit."""
    actor.require(Permission.TRAIN)
    files = select(MemberFile.sha256).join(Member).where(Member.cohort_id == cohort_id)
    with clinic.transaction() as session:
        cohort = hold_to_change(session, cohort_id)
        before = set(session.scalars(files))
        yield session, cohort
        lost = before - set(session.scalars(files))
    if lost:
        removal.release(clinic, lost)


def set_aside(clinic: Clinic, actor: Actor, cohort_id: str, member_id: int, reason: str | None) -> None:
    """Leave a patient out or, with no reason, take them back in."""
    with changing(clinic, actor, cohort_id) as (session, cohort):
        found = member(session, cohort_id, member_id)
        if found.state in ("invalid", "unread"):
            raise ConflictError("That row has no usable values.", "Correct it, and import it again.")
        if reason:
            found.state, found.reason = "set_aside", f"Excluded by {actor.name}: {reason}"
        else:
            found.state, found.reason = ("used", "") if found.row else ("unread", UNREAD_REASON)
        settle(clinic, session, cohort)
        action = "cohort.set_aside" if reason else "cohort.take_back"
        audit.log(session, actor, action, cohort_id, row=member_id)


def copy(clinic: Clinic, actor: Actor, cohort_id: str, key: str | None = None) -> Cohort:
    actor.require(Permission.TRAIN)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Cohort):
            return earlier
        old = hold(session, cohort_id)
        name = f"Copy of {old.name}"[:120]
        new = create(session, actor, old.tool, name, old.origin, old.id, options=old.options, notes=old.notes)
        twins = {
            each.id: Member(cohort_id=new.id, **{key: getattr(each, key) for key in _COPIED})
            for each in members(session, old.id)
        }
        session.add_all(twins.values())
        session.flush()
        for file in session.scalars(select(MemberFile).join(Member).where(Member.cohort_id == old.id)).all():
            session.add(MemberFile(member_id=twins[file.member_id].id, sha256=file.sha256, name=file.name))
        withdrawn.leave_out(session, new, old)
        settle(clinic, session, new)
        return remember(session, key, new)


def remove(clinic: Clinic, actor: Actor, cohort_id: str) -> None:
    with changing(clinic, actor, cohort_id) as (session, cohort):
        session.delete(cohort)
        index.prune(session, Member)
        audit.log(session, actor, "cohort.delete", cohort_id)


def remove_member(clinic: Clinic, actor: Actor, cohort_id: str, member_id: int) -> None:
    """Take a patient and their files out of a cohort for good."""
    with changing(clinic, actor, cohort_id) as (session, cohort):
        session.delete(member(session, cohort_id, member_id))
        settle(clinic, session, cohort)
        audit.log(session, actor, "cohort.remove_row", cohort_id, row=member_id)


def note_erasure(session: Session, actor: Actor, erased: Sequence[Member]) -> None:
    """Note on each cohort, frozen or not, that a patient's rows are about to be erased from it."""
    erased_ids = {each.id for each in erased}
    for cohort_id in sorted({each.cohort_id for each in erased}):
        cohort = hold(session, cohort_id)
        numbers = case_numbers(session, cohort_id)
        note = f"A patient was erased on {now().astimezone():%Y-%m-%d}."
        if number := min((numbers[each] for each in erased_ids & numbers.keys()), default=None):
            note += (
                f" They were case {number}, so in a model trained before then, later cases are one higher."
            )
        cohort.notes = [*cohort.notes, note]
        audit.log(session, actor, "cohort.erase_patient", cohort_id)
