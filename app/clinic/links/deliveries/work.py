"""A delivery's job: sending it or, after a withdrawal, recalling it."""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy.orm import Session

from app.clinic.accounts.roles import SYSTEM
from app.clinic.clinic import Clinic
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.links import kinds, links
from app.clinic.links.deliveries import deliveries
from app.clinic.links.deliveries.destination import Parcel
from app.clinic.links.deliveries.orm import Delivery
from app.clinic.links.link import LinkDownError
from app.clinic.records import records, standing
from app.clinic.storage.database import lock
from app.clinic.storage.schema import now
from app.errors import ForedoseError
from app.toolkit.models.trainer import Progress


def deliver(
    clinic: Clinic, job: Job, _payload: Mapping[str, Any], _progress: Progress
) -> Callable[[Session, Job], None]:
    with clinic.transaction() as session:
        delivery = _hold(session, job)
        if delivery is None or not (delivery.needs_sending or delivery.needs_recall):
            return lambda session, job: jobs.finish(session, SYSTEM, job, "cancelled", "No longer needed.")
        # Committed first, so that a withdrawal from now on knows that there may be something to recall.
        delivery.attempted = True
        stands = standing.of(session, records.get(session, delivery.record_id))
        earlier = [
            each for each in deliveries.of_record(session, delivery.record_id) if _precedes(each, delivery)
        ]
    recalling, reference, failure = delivery.needs_recall, "", ""
    destination = next(each for each in kinds.DESTINATIONS if each.kind.name == delivery.link_kind)
    try:
        link = links.use(clinic, destination.kind, delivery.link_id)
        parcel = Parcel(delivery, clinic.files.read(delivery.sha256), stands, earlier)
        with link.failures_explained():
            if recalling and destination.recall:
                destination.recall(clinic, link, parcel)
            else:
                reference = destination.send(clinic, link, parcel)
    except LinkDownError:
        raise  # the job waits, and tries again
    except ForedoseError as error:
        failure = str(error)

    def store(session: Session, job: Job) -> None:
        if (delivery := _hold(session, job)) is None:
            return
        if failure:
            jobs.finish(session, SYSTEM, job, "failed", failure)
            deliveries.log(session, SYSTEM, "delivery.fail", delivery, job=job.id)
        elif recalling:
            delivery.recalled_at = now()
            deliveries.log(session, SYSTEM, "delivery.recall", delivery)
        else:
            delivery.arrived_at, delivery.reference = now(), reference
            deliveries.log(session, SYSTEM, "delivery.arrive", delivery)
        if delivery.needs_recall and not recalling:  # it was withdrawn while on its way
            deliveries.queue(session, SYSTEM, stands.record, delivery)

    return store


def _hold(session: Session, job: Job) -> Delivery | None:
    """A job's delivery, under its record's lock. None if the patient has been erased."""
    if (delivery := session.get(Delivery, job.options["delivery"])) is None:
        return None
    lock(session, delivery.record_id)
    return session.get(Delivery, delivery.id, populate_existing=True)


def _precedes(one: Delivery, other: Delivery) -> bool:
    same = (one.link_id, one.item) == (other.link_id, other.item)
    return same and one.attempted and one.decision_id < other.decision_id
