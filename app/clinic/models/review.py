"""A version beside the active one: their figures on one cohort, and the past advice that would change."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.models import registry
from app.clinic.models.orm import ModelVersion
from app.clinic.models.registry import LoadedModel
from app.clinic.records.answering import rerun
from app.clinic.records.orm import Record
from app.errors import ForedoseError, InputError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress, Row, Trainer

MOST_RECORDS = 500


class Scores(Frozen):
    figures: dict[str, float | None] = {}
    problem: str = ""


class Change(Frozen):
    record_id: str
    would_be: str  # the record's own headline says what it was


class Comparison(Frozen):
    """A comparison job's result."""

    active_id: str | None
    this: Scores | None  # None without a cohort
    active: Scores | None
    records: int  # how many were run again
    changes: tuple[Change, ...]


def submit(session: Session, actor: Actor, version: ModelVersion, cohort_id: str | None) -> Job:
    return jobs.submit(session, actor, "comparison", version.tool, model_id=version.id, cohort_id=cohort_id)


def start(clinic: Clinic, actor: Actor, model_id: str, cohort_id: str | None) -> Job:
    actor.require(Permission.TRAIN)
    with clinic.transaction() as session:
        version = registry.find(session, model_id)
        if cohort_id and cohorts.hold(session, cohort_id).tool != version.tool:
            raise InputError("That cohort is another tool's.", "Choose one of this tool.", field="cohort_id")
        jobs.require_room(session)
        return submit(session, actor, version, cohort_id or None)


def latest(session: Session, model_id: str) -> Job | None:
    return next(iter(jobs.recent(session, 1, kind="comparison", model_id=model_id)), None)


def compare(
    clinic: Clinic, job: Job, _: Mapping[str, Any], progress: Progress
) -> Callable[[Session, Job], None]:
    trainer = clinic.tool(job.tool).trainer
    with clinic.reading() as session:
        this = registry.load(clinic, session, job.model_id or "")
        active_id = registry.active_id(session, this.version)
        active = registry.load(clinic, session, active_id).file if active_id else None
        rows = []
        if job.cohort_id:
            regimen = cohorts.regimen_trained_on(session, job.cohort_id, this.version.id)
            rows = cohorts.rows(clinic, session, cohorts.find(session, job.cohort_id), regimen)
        # A regimen without a model has been answered by the published one.
        replaced = or_(ModelVersion.slot == this.version.slot, ModelVersion.origin == "published")
        earlier = select(ModelVersion.id).where(ModelVersion.tool == job.tool, replaced)
        past = select(Record.number).where(
            Record.tool == job.tool, Record.model_id.in_(earlier), Record.in_force()
        )
        numbers = session.scalars(past.order_by(Record.number.desc()).limit(MOST_RECORDS)).all()
    progress(0, "Scoring both models")
    scores = [
        _score(trainer, model, rows) if trainer and model and rows else None for model in (this.file, active)
    ]
    again: list[Change | None] = []
    for count, number in enumerate(numbers):
        progress(count / len(numbers), f"Running record {count + 1} of {len(numbers)} again")
        again += _run_again(clinic, number, this)
    changes = tuple(change for change in again if change)
    found = Comparison(
        active_id=active_id, this=scores[0], active=scores[1], records=len(again), changes=changes
    )

    def store(_: Session, job: Job) -> None:
        job.result = found.model_dump(mode="json")

    return store


def _score(trainer: Trainer, model: ModelFile[Any], rows: Sequence[Row]) -> Scores:
    try:
        figures = trainer.score(model, rows)
    except ForedoseError as error:
        return Scores(problem=str(error))
    return Scores(figures={name: float(v) if math.isfinite(v) else None for name, v in figures.items()})


def _run_again(clinic: Clinic, number: int, model: LoadedModel) -> Iterator[Change | None]:
    """How a record would change, or None if it wouldn't. One that this model isn't for yields nothing."""
    with clinic.reading() as session:
        record = session.get(Record, number)
        if record is None:  # erased meanwhile
            return
        advised = record.basis["choices"].get(record.basis["advice"])
    try:
        answer = rerun(clinic, record, model)
    except ForedoseError as error:
        yield Change(record_id=record.id, would_be=f"No answer. {error.cause}")
        return
    if answer is None:
        return
    # By its wording, since one choice, such as the recommended order, can stand for other numbers.
    if advised and advised == answer.choices.get(answer.advice or ""):
        yield None
    else:
        headline = answer.present().headline
        yield Change(record_id=record.id, would_be=headline) if headline != record.headline else None
