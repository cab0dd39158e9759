"""The DICOM receiver: C-ECHO and C-STORE, from listed senders only."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import register_uid, uid_to_service_class
from pynetdicom.transport import ThreadedAssociationServer
from sqlalchemy.exc import SQLAlchemyError

from app.clinic.cases import inbox
from app.clinic.clinic import Clinic
from app.errors import ForedoseError, InputError, UnavailableError
from app.formats.dicom.files import SOP_CLASSES
from app.formats.limits import FILE_BYTES

_log = logging.getLogger("foredose")

_VERIFICATION = "1.2.840.10008.1.1"
# PS3.4 B.2.3
_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
# PS3.8 9.3.4: rejected for good, by the service user, which doesn't know the calling AE title.
_UNKNOWN_SENDER = (0x01, 0x01, 0x03)
_MAX_ASSOCIATIONS = 10


@dataclass(frozen=True)
class Sender:
    """Anyone can claim an AE title, so a sender is also tied to its address."""

    ae_title: str
    network: IPv4Network | IPv6Network

    @classmethod
    def parse(cls, text: str) -> "Sender":
        title, _, address = (part.strip() for part in text.partition("@"))
        try:
            if not 0 < len(title) <= 16:
                raise ValueError
            return cls(title, ip_network(address or "127.0.0.0/8"))
        except ValueError:
            remedy = (
                "Write AE_TITLE@ADDRESS, with an IP address or network; the title alone means this computer."
            )
            raise InputError(f"“{text}” is not a sender.", remedy) from None


def start_receiver(
    clinic: Clinic, senders: Sequence[Sender], ae_title: str, address: tuple[str, int]
) -> ThreadedAssociationServer:
    # pynetdicom's and pydicom's logs quote the objects, which name patients.
    for name in ("pynetdicom", "pydicom"):
        logging.getLogger(name).propagate = False
    entity = AE(ae_title)
    entity.require_called_aet = True
    entity.maximum_associations = _MAX_ASSOCIATIONS
    entity.maximum_pdu_size = 2**20
    entity.add_supported_context(_VERIFICATION)
    for sop_class in SOP_CLASSES:
        if uid_to_service_class(sop_class) is not StorageServiceClass:
            register_uid(sop_class, f"Private{sop_class.replace('.', '_')}", StorageServiceClass)
        entity.add_supported_context(sop_class, [ImplicitVRLittleEndian, ExplicitVRLittleEndian])
    # A planning system exports its images with the plan, and gives up if they are refused.
    for context in AllStoragePresentationContexts:
        if context.abstract_syntax and context.abstract_syntax.name.endswith("Image Storage"):
            entity.add_supported_context(context.abstract_syntax, context.transfer_syntax)
    handlers: list[evt.EventHandlerType] = [
        (evt.EVT_REQUESTED, _admit, [senders]),
        (evt.EVT_C_STORE, _store, [clinic]),
    ]
    server = entity.start_server(address, block=False, evt_handlers=handlers)
    assert server is not None
    return server


def _admit(event: evt.Event, senders: Sequence[Sender]) -> None:
    requestor = event.assoc.requestor
    title, address = requestor.primitive.calling_ae_title.strip(), ip_address(requestor.address)  # type: ignore[union-attr]
    if not any(sender.ae_title == title and address in sender.network for sender in senders):
        _log.warning("Refused %r from %s, which is not a listed sender.", title, address)
        event.assoc.acse.send_reject(*_UNKNOWN_SENDER)
        event.assoc.kill()
        return
    received = 0

    def count(data: evt.Event) -> None:
        nonlocal received
        received += len(data.data)
        if received > FILE_BYTES.most:
            _log.warning("Dropped %r, whose object is over %s bytes.", title, f"{FILE_BYTES.most:,}")
            data.assoc.dul.socket.close()  # type: ignore[union-attr]

    def restart(_: evt.Event) -> None:
        nonlocal received
        received = 0

    event.assoc.bind(evt.EVT_DATA_RECV, count)
    event.assoc.bind(evt.EVT_DIMSE_RECV, restart)


def _store(event: evt.Event, clinic: Clinic) -> Dataset:
    answer, sender = Dataset(), event.assoc.requestor.ae_title.strip()
    answer.Status = _SUCCESS
    if event.context.abstract_syntax in SOP_CLASSES:
        try:
            inbox.receive(clinic, sender, event.encoded_dataset())
        except (OSError, SQLAlchemyError, UnavailableError) as error:
            _log.error("Could not store an object from %s (%s).", sender, type(error).__name__)
            answer.Status, answer.ErrorComment = (
                _OUT_OF_RESOURCES,
                "Disk or database unavailable. Send it again.",
            )
        except ForedoseError as error:
            _log.warning("Refused an object from %s: %s", sender, error.cause)
            answer.Status, answer.ErrorComment = _CANNOT_UNDERSTAND, "Damaged or incomplete. Export it again."
    return answer
