"""A record's deliveries to hospital systems: showing, requesting and retrying them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Request, Response

from app.clinic.accounts.roles import Actor
from app.clinic.clinic import Clinic
from app.clinic.jobs import jobs
from app.clinic.links import kinds
from app.clinic.links.deliveries import deliveries
from app.clinic.links.deliveries.deliveries import Offer
from app.clinic.links.deliveries.orm import REPORT, Delivery
from app.clinic.records import records, standing
from app.clinic.records.standing import Standing
from app.clinic.turns import carried_through
from app.errors import ConflictError, InputError
from app.toolkit.contract.inputs import Inputs, entry
from app.ui.access import Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router
from app.web.records import pdfs

pages = Router(prefix="/records/{record_id}/deliveries")
api = Router(prefix="/records/{record_id}/deliveries", tags=["Records"])


class Sending(Inputs):
    link_id: str = entry("Link", hint="One of those that the record offers.", max_length=64)
    item: str = entry("Item", REPORT, hint="“report”, or the name of one of its exports.", max_length=200)


@dataclass(frozen=True)
class Outbox:
    """A record's deliveries, and what else could be sent, each with the reason why it can't be yet."""

    stands: Standing
    made: Sequence[Delivery]
    offers: Sequence[tuple[Offer, ConflictError | None]]
    unattended: bool

    @classmethod
    def of(cls, clinic: Clinic, record_id: str) -> "Outbox":
        with clinic.reading() as session:
            stands = standing.of(session, records.get(session, record_id))
            made = deliveries.of_record(session, record_id)
        offers = [
            (offer, deliveries.obstacle(stands, offer.item))
            for offer in deliveries.offers(clinic, kinds.DESTINATIONS, stands.record)
            if not (stands.withdrawal or deliveries.existing(made, stands, offer))
        ]
        return cls(stands, made, offers, any(jobs.lacks_worker(clinic, each.job) for each in made))

    @property
    def progress(self) -> str:
        """A text that changes whenever the page would."""
        return "-".join(f"{each.state}{len(each.job.message)}" for each in self.made)


def delivery_json(delivery: Delivery) -> dict[str, Any]:
    shown = ("id", "link_id", "system", "item", "sha256", "state", "created_at", "arrived_at", "recalled_at")
    return {key: getattr(delivery, key) for key in shown} | {
        "message": delivery.job.message if delivery.state in ("waiting", "failed") else "",
        "reference": delivery.reference or None,
        "stopped": delivery.stopped or None,
        "user": delivery.user_name,
    }


def send_automatically(clinic: Clinic, actor: Actor, record_id: str) -> None:
    """Queue a decided record's report for the links that take every real one, or that got an earlier one."""
    outbox = Outbox.of(clinic, record_id)
    for offer, obstacle in outbox.offers:
        corrects = any((e.link_id, e.item) == (offer.link.id, REPORT) and e.attempted for e in outbox.made)
        is_automatic = offer.destination.automatic(offer.link.settings) and not outbox.stands.record.simulated
        if offer.item == REPORT and (corrects or is_automatic) and not obstacle:
            with carried_through():
                _request(clinic, actor, record_id, offer)


def _request(clinic: Clinic, actor: Actor, record_id: str, offer: Offer) -> Delivery:
    issue = partial(pdfs.current_issue, clinic, actor, record_id)
    return deliveries.request(clinic, actor, record_id, offer, issue)


def _send(clinic: Clinic, actor: Actor, record_id: str, sending: Sending) -> Delivery:
    with clinic.reading() as session:
        record = records.get(session, record_id)
    for offer in deliveries.offers(clinic, kinds.DESTINATIONS, record):
        if (offer.link.id, offer.item) == (sending.link_id, sending.item):
            return _request(clinic, actor, record_id, offer)
    cause = "That link is off, or doesn't take that item of this record."
    raise InputError(cause, "Choose one of those that the record offers.", field="link_id")


@pages.post("")
def send_form(record_id: str, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    _send(clinic, actor, record_id, Form(Sending, posted).parse())
    return redirect(f"/records/{record_id}#deliveries")


@pages.post("/{delivery_id}/retry")
def retry_form(record_id: str, delivery_id: str, clinic: TheClinic, actor: User) -> Response:
    deliveries.retry(clinic, actor, record_id, delivery_id)
    return redirect(f"/records/{record_id}#deliveries")


@pages.get("")
def deliveries_part(record_id: str, request: Request, clinic: TheClinic, seen: str = "") -> Response:
    """The card that the record's page asks for while a delivery waits. It is replaced only on a change."""
    outbox = Outbox.of(clinic, record_id)
    if seen == outbox.progress and seen:
        return Response(status_code=204)
    return render(request, "links/deliveries.html", outbox=outbox)


@api.get("")
def list_a_records_deliveries(record_id: str, clinic: TheClinic) -> dict[str, Any]:
    """`state` is waiting, arrived, failed, stopped or recalled. `offers` are what else could be sent."""
    outbox = Outbox.of(clinic, record_id)
    offers = [
        {"link_id": o.link.id, "system": o.link.system, "item": o.item, "obstacle": why and str(why)}
        for o, why in outbox.offers
    ]
    return {"deliveries": list(map(delivery_json, outbox.made)), "offers": offers}


@api.post("", status_code=202)
def send_a_report_or_file(record_id: str, sending: Sending, clinic: TheClinic, actor: User) -> dict[str, Any]:
    """A job sends it. Asking again makes no duplicate."""
    return delivery_json(_send(clinic, actor, record_id, sending))


@api.post("/{delivery_id}/retry", status_code=202)
def retry_a_delivery(record_id: str, delivery_id: str, clinic: TheClinic, actor: User) -> dict[str, Any]:
    return delivery_json(deliveries.retry(clinic, actor, record_id, delivery_id))
