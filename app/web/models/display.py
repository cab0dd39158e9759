"""A model version as its pages and the API describe it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.models import approval, registry, review
from app.clinic.models.orm import ModelVersion, Rejection
from app.clinic.models.registry import LoadedModel
from app.clinic.models.review import Comparison
from app.clinic.records.orm import Record
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.display.presentation import Table
from app.toolkit.models.training import kind_of
from app.ui.rendering.pages import when

_ORIGINS = {
    "published": "Published",
    "local": "Trained in this clinic",
    "simulated": "Trained on simulated patients",
}
_ALWAYS_SHOWN = ("Technique", "Contouring rules", "Hospital")
_NOT_STATED = "Not stated"


class HistoryQuery(Inputs):
    on: date | None = entry("Active on", None, ge=date(1970, 1, 2), le=date(2999, 1, 1))
    tool: str | None = entry("Tool", None, max_length=40)


class CohortChoice(Inputs):
    cohort_id: str | None = entry("Cohort to evaluate both models on", None, max_length=64)


def periods(clinic: Clinic, session: Session, query: HistoryQuery) -> list[approval.Period]:
    """A day is the server's, as the times on the pages are."""
    where = {"tool": clinic.tool(query.tool).name} if query.tool else {}
    if query.on is None:
        return approval.history(session, None, **where)
    start, end = (
        datetime.combine(day, time()).astimezone() for day in (query.on, query.on + timedelta(days=1))
    )
    return approval.history(session, (start, end), **where)


def purpose(clinic: Clinic, loaded: LoadedModel) -> dict[str, str]:
    """What a model is for, by label."""
    stated = dict(kind_of(clinic.tool(loaded.version.tool)).purpose(loaded.file))
    return stated | {label: stated.get(label, _NOT_STATED) for label in _ALWAYS_SHOWN}


def differences(clinic: Clinic, session: Session, loaded: LoadedModel) -> list[dict[str, str]]:
    """Where a version's purpose and cohort differ from those of the active one that it would replace."""
    active_id = registry.active_id(session, loaded.version)
    if active_id is None:
        return []
    this, active = (
        purpose(clinic, each) | {"Patients": f"{each.file.patients:,}" if each.file.patients else _NOT_STATED}
        for each in (loaded, registry.load(clinic, session, active_id))
    )
    return [
        {"label": label, "this": this.get(label, _NOT_STATED), "active": active.get(label, _NOT_STATED)}
        for label in this | active
        if this.get(label) != active.get(label)
    ]


class Event(Frozen):
    """One decision about a version."""

    what: str
    user: str
    at: datetime
    comment: str
    self_approved: bool = False
    criteria: dict[str, str] = {}  # how each acceptance criterion was settled


def events(session: Session, version: ModelVersion) -> list[Event]:
    """Each activation, replacement, rollback and rejection of a version, newest first."""
    found = []
    approvals = iter(audit.entries(session, [version.id], ["model.activate"]))
    previous: dict[str, str | None] = {}  # the active version, by slot
    for each in approval.activations(session, tool=version.tool):
        was_active = previous.get(each.slot) == version.id
        previous[each.slot] = each.model_id
        event = partial(Event, user=each.user_name, at=each.at, comment=each.comment)
        if each.action == "activate" and each.model_id == version.id:
            details = logged.details if (logged := next(approvals, None)) else {}
            kept = {key: details[key] for key in ("self_approved", "criteria") if key in details}
            found.append(event(what="Activated", **kept))
        elif each.action == "roll_back" and (was_active or each.model_id == version.id):
            found.append(event(what="Rolled back" if was_active else "Restored by a rollback"))
        elif each.action == "activate" and was_active:
            found.append(
                event(what=f"Replaced by version {registry.find(session, str(each.model_id)).number}")
            )
    if rejection := session.get(Rejection, version.id):
        what = "Superseded" if rejection.superseded else "Rejected"
        found.append(Event(what=what, user=rejection.user_name, at=rejection.at, comment=rejection.comment))
    return found[::-1]


def facts(loaded: LoadedModel) -> list[tuple[str, str]]:
    version, model = loaded.version, loaded.file
    brought_in = version.origin == "local" and version.cohort_id is None
    items = [
        ("Origin", "Uploaded or typed in" if brought_in else _ORIGINS[version.origin]),
        ("Patients", f"{model.patients:,}" if model.patients else ""),
        ("Added", f"{when(version.created_at)} by {version.user_name}"),
        ("Self-test", f"{len(model.checks)} of {len(model.checks)} check cases reproduced"),
    ]
    return [(name, value) for name, value in items if value]


@dataclass(frozen=True)
class Compared:
    """`found` is None until the job is done."""

    job: Job | None
    unattended: bool = False
    found: Comparison | None = None
    outdated: bool = False  # another version has been activated since
    scores: Table | None = None
    changes: Sequence[tuple[Record, str]] = ()


def compared(clinic: Clinic, session: Session, version: ModelVersion) -> Compared:
    job = review.latest(session, version.id)
    if job is None or job.state != "done":
        return Compared(job, job is not None and jobs.lacks_worker(clinic, job))
    found = Comparison.model_validate(job.result)
    would_be = {change.record_id: change.would_be for change in found.changes}
    records = session.scalars(select(Record).where(Record.id.in_(would_be)).order_by(Record.number.desc()))
    return Compared(
        job,
        found=found,
        outdated=found.active_id != registry.active_id(session, version),
        scores=_scores(session, version, job, found),
        changes=[(record, would_be[record.id]) for record in records],
    )


def _scores(session: Session, version: ModelVersion, job: Job, found: Comparison) -> Table | None:
    if found.this is None:
        return None
    sides = {f"This one (version {version.number})": found.this}
    if found.active and found.active_id:
        sides[f"Active (version {registry.find(session, found.active_id).number})"] = found.active
    notes = [f"{title}: {side.problem}" for title, side in sides.items() if side.problem]
    if job.cohort_id and job.cohort_id == version.cohort_id:
        notes.append(
            "These figures are optimistic, as it was trained on the same patients. See its validation."
        )
    names = dict.fromkeys(name for side in sides.values() for name in side.figures)
    rows = tuple((name, *(figure(side.figures.get(name)) for side in sides.values())) for name in names)
    cohort = f"“{cohorts.find(session, job.cohort_id).name}”" if job.cohort_id else "a cohort since deleted"
    return Table(title=f"On {cohort}", columns=("Measure", *sides), rows=rows, note=" ".join(notes))


def figure(value: float | None) -> str:
    if value is None:
        return "–"
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 8) + 0:.3g}").replace("-", "−")


def version_json(version: ModelVersion, status: str) -> dict[str, Any]:
    kept = ("id", "tool", "slot", "number", "name", "origin", "sha256", "cohort_id", "created_at")
    return {key: getattr(version, key) for key in kept} | {"status": status, "user": version.user_name}


def period_json(period: approval.Period) -> dict[str, Any]:
    kept = {key: getattr(period.activation, key) for key in ("tool", "slot", "model_id", "action", "comment")}
    return kept | {
        "number": period.version.number if period.version else None,
        "from": period.activation.at,
        "until": period.until,
        "user": period.activation.user_name,
    }
