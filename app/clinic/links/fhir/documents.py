"""Filing a report as a DocumentReference, superseding it, and marking it entered in error."""

import base64
import hashlib
import uuid
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from app.clinic.clinic import Clinic
from app.clinic.links.deliveries.destination import Destination, Parcel
from app.clinic.links.deliveries.orm import REPORT, Delivery
from app.clinic.links.fhir import patients
from app.clinic.links.fhir.resources import DocumentReference
from app.clinic.links.fhir.server import FHIR, Server, connected
from app.clinic.links.fhir.settings import FhirSettings
from app.clinic.links.link import Link
from app.clinic.storage.schema import now

# How long a server may still act on a request that Foredose has given up on.
LATE_ARRIVAL = timedelta(minutes=10)
_URI = "urn:ietf:rfc:3986"  # the system of an identifier that is itself a URI
_IN_ERROR = "entered-in-error"
_TEST_DATA = {
    "system": "http://terminology.hl7.org/CodeSystem/v3-ActReason",
    "code": "HTEST",
    "display": "test health data",
}


def _identifier(delivery: Delivery) -> str:
    """The same at every attempt, and different for each report."""
    return uuid.uuid5(uuid.NAMESPACE_URL, f"foredose:report:{delivery.sha256}").urn


def _document(
    settings: FhirSettings, parcel: Parcel, subject: str, replaced: Sequence[DocumentReference]
) -> dict[str, Any]:
    record, decision, pdf = parcel.stands.record, parcel.stands.decision, parcel.content
    identifier = {"system": _URI, "value": _identifier(parcel.delivery)}
    system, _, code = settings.document_type.partition("|")
    label = "SIMULATED, not for treating anyone. " if record.simulated else ""
    title, made = f"{label}Foredose: {record.title}", parcel.delivery.created_at.isoformat(timespec="seconds")
    attachment = {
        "contentType": "application/pdf",
        "data": base64.b64encode(pdf).decode(),
        "size": len(pdf),
        "hash": base64.b64encode(hashlib.sha1(pdf, usedforsecurity=False).digest()).decode(),
        "title": title,
        "creation": made,
    }
    elements: dict[str, Any] = {
        "resourceType": "DocumentReference",
        "meta": {"security": [_TEST_DATA]} if record.simulated else None,
        "masterIdentifier": identifier,
        "identifier": [identifier],
        "status": "current",
        "docStatus": "final",
        "type": {"coding": [{"system": system, "code": code}]},
        "subject": {"reference": subject},
        "date": made,
        "author": [{"display": record.user_name}],
        "authenticator": decision and {"display": decision.user_name},
        "relatesTo": [{"code": "replaces", "target": {"reference": each.reference}} for each in replaced],
        "description": f"{title} (record {record.id})",
        "securityLabel": [{"coding": [_TEST_DATA]}] if record.simulated else None,
        "content": [{"attachment": attachment}],
    }
    return {name: value for name, value in elements.items() if value}  # FHIR allows no empty element


def _filed(server: Server, delivery: Delivery) -> list[DocumentReference]:
    """A delivery's document, and any copies. Only one that bears its identifier is ever touched."""
    identifier = _identifier(delivery)
    found = server.search(DocumentReference, _URI, identifier)
    if delivery.reference and not found:  # a server's index can lag, or hide superseded documents
        found = list(filter(None, [server.read(DocumentReference, delivery.reference)]))
    own = [each for each in found if identifier in each.identifiers_in(_URI)]
    if found and not own:
        raise server.link.error(
            "gave another document in place of this report",
            "Ask an admin whether the link still leads to the same server.",
        )
    return own


def send(_clinic: Clinic, link: Link[FhirSettings], parcel: Parcel) -> str:
    """File a report under its patient unless it is there, and mark those of earlier decisions superseded."""
    with connected(link) as server:
        earlier = [document for each in parcel.earlier for document in _filed(server, each)]
        current = [each for each in earlier if each.status == "current"]
        if there := _filed(server, parcel.delivery):
            reference = there[0].reference
        else:
            subject = _subject(server, parcel)
            reference = server.create_once(_document(link.settings, parcel, subject, current))
        for document in current:
            server.update(document, status="superseded")
    return reference


def _subject(server: Server, parcel: Parcel) -> str:
    """The reference to the record's patient, who must agree in a second identifier."""
    patient = parcel.stands.record.patient
    registered = patients.find(server, patient.id)
    registered.require_agreement(patient, "Nothing was filed. Check whose record this is.")
    if not registered.compared_with(patient):
        raise server.link.error(
            "has no name or birth date that could be compared with the record’s",
            "Have one added to the patient in the EHR, and try again.",
        )
    return registered.resource.reference


def recall(_clinic: Clinic, link: Link[FhirSettings], parcel: Parcel) -> None:
    """Mark a withdrawn record's report entered in error, even one that arrives after the withdrawal."""
    with connected(link) as server:
        filed = _filed(server, parcel.delivery)
        for document in filed:
            if document.status != _IN_ERROR:
                server.update(document, status=_IN_ERROR, docStatus=_IN_ERROR)
    withdrawal = parcel.stands.withdrawal
    if not (filed or parcel.delivery.arrived_at) and withdrawal and now() < withdrawal.at + LATE_ARRIVAL:
        raise link.outage("doesn't have the report, but it may yet arrive", "Wait.")


FILING = Destination(
    FHIR,
    takes=lambda settings, item: item == REPORT and settings.reports != "never",
    automatic=lambda settings: settings.reports == "automatic",
    send=send,
    recall=recall,
)
