"""How a model's predictions have held up against the outcomes that users recorded."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean, stdev
from threading import Lock
from typing import Any

import scipy
from cachetools import LRUCache, cached
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.clinic.audit.orm import AuditEntry
from app.clinic.clinic import Clinic
from app.clinic.models import drift, registry
from app.clinic.models.orm import ModelVersion
from app.clinic.records import outcomes
from app.clinic.records.orm import RecordEntry, Withdrawal
from app.clinic.records.outcomes import Recorded
from app.formats.patient import patient_key
from app.toolkit.contract.analysis import Observation
from app.toolkit.contract.frozen import Frozen

MOST_OUTCOMES = 1000  # the newest, for one version
MOST_TALLIED = 50_000


@dataclass(frozen=True)
class Track:
    """One predicted quantity, oldest first."""

    times: Sequence[datetime]
    observations: Sequence[Observation]
    record_ids: Sequence[str]


class Figures(Frozen):
    quantity: str
    unit: str
    outcomes: int
    bias: float  # observed less predicted
    bias_low: float | None  # its 95% interval
    bias_high: float | None
    mean_absolute_error: float
    coverage: float | None
    claimed_coverage: float | None
    drift: tuple[str, ...]


class Year(Frozen):
    year: int
    outcomes: int
    means: dict[str, float]


def _counted(clinic: Clinic, session: Session, limit: int, **where: Any) -> list[Recorded]:
    return outcomes.newest_first(session, limit, **(where if clinic.demo else where | {"simulated": False}))


def tracks(clinic: Clinic, session: Session, model_id: str) -> list[Track]:
    """A version's outcomes by quantity. A patient counts by their newest record, so replans weigh no more."""
    found: dict[tuple[str, str], dict[str, tuple[datetime, Observation, str]]] = defaultdict(dict)
    for each in _counted(clinic, session, MOST_OUTCOMES, part="observations", model_id=model_id):
        for seen in map(Observation.model_validate, each.finding["observations"] or ()):
            patient = patient_key(each.patient_id) or each.record_id
            found[seen.quantity, seen.unit].setdefault(patient, (each.predicted_at, seen, each.record_id))
    oldest_first = (zip(*reversed(patients.values()), strict=True) for patients in found.values())
    return [Track(*columns) for columns in oldest_first]


def figures(observations: Sequence[Observation]) -> Figures:
    errors = [each.observed - each.predicted for each in observations]
    bias, low, high = fmean(errors), None, None
    if len(errors) > 1:
        half = float(scipy.special.stdtrit(len(errors) - 1, 0.975)) * stdev(errors) / math.sqrt(len(errors))
        low, high = bias - half, bias + half
    bounded = drift.with_intervals(observations)
    return Figures(
        quantity=observations[0].quantity,
        unit=observations[0].unit,
        outcomes=len(errors),
        bias=bias,
        bias_low=low,
        bias_high=high,
        mean_absolute_error=fmean(map(abs, errors)),
        coverage=fmean(map(drift.covered, bounded)) if bounded else None,
        claimed_coverage=fmean(each.level or 0 for each in bounded) if bounded else None,
        drift=tuple(drift.drift(observations)),
    )


def years(clinic: Clinic, session: Session, tool: str) -> list[Year]:
    """The tool's tallies under every version, by the year of the record."""
    by_year: dict[int, list[dict[str, float]]] = defaultdict(list)
    for each in _counted(clinic, session, MOST_TALLIED, part="tallies", tool=tool):
        if tallies := each.finding.get("tallies"):
            by_year[each.predicted_at.astimezone().year].append(tallies)
    return [
        Year(
            year=year,
            outcomes=len(found),
            means={
                name: fmean(t[name] for t in found if name in t) for name in {n: 0 for t in found for n in t}
            },
        )
        for year, found in sorted(by_year.items())
    ]


def _last_change(session: Session) -> object:
    """A value that changes whenever outcomes are added, withdrawn, erased or restored."""
    added = select(func.max(RecordEntry.id))
    removals = select(AuditEntry.at).where(
        AuditEntry.subject == "", AuditEntry.action.in_(("patient.erase", "database.restore"))
    )
    withdrawn = select(func.max(Withdrawal.at))
    return tuple(map(session.scalar, (added, withdrawn, removals.order_by(AuditEntry.id.desc()).limit(1))))


def drifting(clinic: Clinic, session: Session) -> Iterator[tuple[ModelVersion, list[str]]]:
    """Each active version that shows signs of drift, with them."""
    newest = _last_change(session)
    for version in registry.all_active(clinic, session):
        if signs := _signs(clinic, session, version.id, newest):
            yield version, signs


# Each visit to the admin's home page asks, and the answer holds until the outcomes change.
@cached(LRUCache(64), key=lambda clinic, session, *which: which, lock=Lock())
def _signs(clinic: Clinic, session: Session, model_id: str, _last_change: object) -> list[str]:
    return [sign for track in tracks(clinic, session, model_id) for sign in drift.drift(track.observations)]
