"""Every kind of link, in the order of the admin's page."""

from typing import Any

from app.clinic.links.deliveries.destination import Destination
from app.clinic.links.dicom.peer import PEER, STORAGE
from app.clinic.links.fhir.documents import FILING
from app.clinic.links.fhir.server import FHIR
from app.clinic.links.link import Kind
from app.clinic.links.sign_on.directory import DIRECTORY
from app.clinic.links.sign_on.provider import PROVIDER
from app.errors import NotFoundError

KINDS: list[Kind[Any]] = [PROVIDER, DIRECTORY, PEER, FHIR]
DESTINATIONS: list[Destination[Any]] = [STORAGE, FILING]


def kind_named(name: str) -> Kind[Any]:
    for kind in KINDS:
        if kind.name == name:
            return kind
    raise NotFoundError("There is no such kind of link.", f"Use one of: {', '.join(k.name for k in KINDS)}.")
