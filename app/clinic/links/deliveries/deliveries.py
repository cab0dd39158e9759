"""Asking for a delivery, retrying it, and stopping it when its record is withdrawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.links import links
from app.clinic.links.deliveries.destination import Destination
from app.clinic.links.deliveries.orm import REPORT, SUPERSEDED, WITHDRAWN, Delivery
from app.clinic.links.link import Link
from app.clinic.records import records, standing
from app.clinic.records.orm import Record
from app.clinic.records.standing import Standing
from app.clinic.storage.schema import new_id
from app.errors import ConflictError, NotFoundError

IssueReport = Callable[[], str]  # issues the record's PDF as it reads now, and returns its SHA-256


@dataclass(frozen=True)
class Offer:
    """An item of a record, and a link that takes it."""

    destination: Destination[Any]
    link: Link[Any]
    item: str


def of_record(session: Session, record_id: str) -> Sequence[Delivery]:
    query = select(Delivery).where(Delivery.record_id == record_id)
    return session.scalars(query.order_by(Delivery.decision_id, Delivery.created_at)).all()


def failed(session: Session) -> list[Delivery]:
    """The deliveries that someone has to retry, newest first. Nothing can be sent to a removed link."""
    ended_badly = select(Delivery).join(Job).where(Job.state.in_(("failed", "cancelled")))
    found = session.scalars(ended_badly.order_by(Job.arrival.desc()))
    linked = {row.id for row in links.stored(session)}
    return [
        each for each in found if each.state == "failed" and (each.link_id in linked or each.needs_recall)
    ]


def offers(clinic: Clinic, destinations: Sequence[Destination[Any]], record: Record) -> Iterator[Offer]:
    """Each item of a record with each link that takes it. Nothing is contacted."""
    items = [*([REPORT] if record.decidable else []), *record.basis["exports"]]
    for destination in destinations:
        for link in links.switched_on(clinic, destination.kind):
            yield from (Offer(destination, link, i) for i in items if destination.takes(link.settings, i))


def obstacle(stands: Standing, item: str) -> ConflictError | None:
    """Why an item can't be sent now, if it can't."""
    record = stands.record
    if stands.withdrawal:
        return ConflictError("A withdrawn record is never sent.", "Send the corrected record.")
    if not (record.patient_id and (record.patient_name or record.patient_birth_date)):
        cause = "The record lacks the patient’s ID and a second identifier, so it can’t be filed."
        return ConflictError(cause, "Correct the record.")
    if item == REPORT and stands.decision is None:
        return ConflictError("The report is sent only after the decision.", "An oncologist records it.")
    return None


def existing(made: Sequence[Delivery], stands: Standing, offer: Offer) -> Delivery | None:
    """The delivery of this item to this link. A new decision calls for a new delivery of the report."""
    key = offer.link.id, offer.item, _decision_id(stands, offer.item)
    return next((each for each in made if (each.link_id, each.item, each.decision_id) == key), None)


def _decision_id(stands: Standing, item: str) -> int:
    return stands.decision.id if item == REPORT and stands.decision else 0


def request(clinic: Clinic, actor: Actor, record_id: str, offer: Offer, issue: IssueReport) -> Delivery:
    """Queue a delivery. Asking again gives the same one, and retries it if it failed."""
    with clinic.reading() as session:
        seen = standing.of(session, records.get(session, record_id))
    if refusal := obstacle(seen, offer.item):
        raise refusal
    sha256 = issue() if offer.item == REPORT else seen.record.basis["exports"][offer.item]
    with clinic.transaction() as session:
        stands = standing.of(session, records.hold(session, record_id))
        if refusal := obstacle(stands, offer.item):
            raise refusal
        if _decision_id(stands, offer.item) != _decision_id(seen, offer.item):
            raise ConflictError("The decision has just changed, so nothing was sent.", "Send it again.")
        if delivery := existing(of_record(session, record_id), stands, offer):
            _retry(session, actor, stands.record, delivery)
            return delivery
        delivery = Delivery(
            id=new_id(),
            record_id=record_id,
            link_id=offer.link.id,
            link_kind=offer.link.kind.name,
            system=offer.link.system,
            item=offer.item,
            decision_id=_decision_id(stands, offer.item),
            sha256=sha256,
            recallable=offer.destination.recall is not None,
            user_name=actor.name,
        )
        queue(session, actor, stands.record, delivery)
        session.add(delivery)
        log(session, actor, "delivery.request", delivery, sha256=sha256)
        return delivery


def retry(clinic: Clinic, actor: Actor, record_id: str, delivery_id: str) -> Delivery:
    """Try a failed or waiting delivery now. One that has arrived is left as it is."""
    with clinic.transaction() as session:
        record, delivery = records.hold(session, record_id), session.get(Delivery, delivery_id)
        if delivery is None or delivery.record_id != record_id:
            raise NotFoundError("The record has no such delivery.", "Choose one of those that it lists.")
        if delivery.state == "stopped":
            raise ConflictError(f"This is {delivery.stopped}, so it is not sent.", "Nothing needs doing.")
        _retry(session, actor, record, delivery)
        return delivery


def _retry(session: Session, actor: Actor, record: Record, delivery: Delivery) -> None:
    if delivery.state == "failed":
        log(session, actor, "delivery.retry", delivery)
    if delivery.state in ("failed", "waiting"):
        queue(session, actor, record, delivery)


def on_decision(session: Session, record: Record) -> None:
    """Keep the reports of earlier decisions from being sent."""
    for delivery in of_record(session, record.id):
        if delivery.item == REPORT:
            delivery.stopped = SUPERSEDED


def on_withdrawal(session: Session, actor: Actor, record: Record) -> None:
    """Stop the record's deliveries, and recall those that may have arrived."""
    for delivery in of_record(session, record.id):
        delivery.stopped = WITHDRAWN
        if delivery.needs_recall:
            queue(session, actor, record, delivery)


def queue(session: Session, actor: Actor, record: Record, delivery: Delivery) -> None:
    """Start a job for the delivery, or end the wait of the one under way."""
    delivery.job = jobs.submit(session, actor, "delivery", record.tool, options={"delivery": delivery.id})
    jobs.hasten(session, delivery.job)


def log(session: Session, actor: Actor, action: str, delivery: Delivery, **details: Any) -> None:
    audit.log(session, actor, action, delivery.record_id, item=delivery.item, to=delivery.system, **details)
