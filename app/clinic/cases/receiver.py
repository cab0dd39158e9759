"""The DICOM receiver: C-ECHO and C-STORE, from listed senders only.

It accepts every storage class in every transfer syntax, since a sender gives up at the first refusal.
"""

import logging
import socket
import ssl
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Any, cast

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import _config, evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.transport import ThreadedAssociationServer
from sqlalchemy.exc import SQLAlchemyError

from app.clinic.cases import inbox
from app.clinic.clinic import Clinic
from app.clinic.links.dicom import handover
from app.clinic.links.dicom.entity import (
    CANNOT_UNDERSTAND,
    OUT_OF_RESOURCES,
    READ_SYNTAXES,
    SUCCESS,
    VERIFICATION,
    Entity,
    size_limit,
)
from app.errors import ForedoseError, InputError, UnavailableError
from app.formats.dicom.files import SOP_CLASSES, read_header
from app.formats.limits import FILE_BYTES
from app.formats.sources import Source

_log = logging.getLogger("foredose")

MAX_ASSOCIATIONS = 10
IDLE_S = 60
# PS3.8 9.3.4: rejected for good, by the service user, which doesn't know the calling AE title.
_UNKNOWN_SENDER = (0x01, 0x01, 0x03)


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


def server_tls(certificate: Path, key: Path | None = None, senders_ca: Path | None = None) -> ssl.SSLContext:
    """The receiver's TLS context. With `senders_ca`, a sender needs a certificate of that authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
        if senders_ca:
            context.load_verify_locations(senders_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError:
        remedy = "Give readable PEM files, with the certificate's own key and no password."
        raise InputError("The TLS certificate, key or authority can't be used.", remedy) from None
    return context


class _Server(ThreadedAssociationServer):
    """Shakes hands in each connection's thread. In pynetdicom's server, one silent client blocks all."""

    def get_request(self) -> tuple[socket.socket, Any]:
        assert self.socket is not None
        connection, address = self.socket.accept()
        connection.settimeout(IDLE_S)
        return connection, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            if self.ssl_context:
                request = self.ssl_context.wrap_socket(request, server_side=True)
        except OSError as error:
            reason = getattr(error, "reason", type(error).__name__)
            _log.warning("Refused %s, whose TLS handshake failed (%s).", client_address[0], reason)
        else:
            super().finish_request(request, client_address)


class _Receiver(Entity):
    def make_server(self, *args: Any, **options: Any) -> Any:
        options["server_class"] = _Server
        return super().make_server(*args, **options)


def start_receiver(
    clinic: Clinic,
    senders: Sequence[Sender],
    ae_title: str,
    address: tuple[str, int],
    tls: ssl.SSLContext | None = None,
) -> ThreadedAssociationServer:
    _config.UNRESTRICTED_STORAGE_SERVICE = True
    entity = _Receiver(ae_title)
    entity.require_called_aet = True
    entity.maximum_associations, entity.network_timeout = MAX_ASSOCIATIONS, IDLE_S
    entity.add_supported_context(VERIFICATION)
    handlers: list[evt.EventHandlerType] = [(evt.EVT_REQUESTED, _admit, [clinic, senders])]
    server = entity.start_server(address, block=False, ssl_context=tls, evt_handlers=handlers)
    assert server is not None
    return server


def _admit(event: evt.Event, clinic: Clinic, senders: Sequence[Sender]) -> None:
    association, request = event.assoc, event.assoc.requestor.primitive
    assert request is not None
    title, address = request.calling_ae_title.strip(), ip_address(association.requestor.address)
    if not any(sender.ae_title == title and address in sender.network for sender in senders):
        _log.warning("Refused %r from %s, which is not a listed sender.", title, address)
        association.acse.send_reject(*_UNKNOWN_SENDER)
        association.kill()
        return
    # pynetdicom accepts each context's first transfer syntax, so a readable one is put first.
    for context in request.presentation_context_definition_list:
        readable = [each for each in READ_SYNTAXES if each in context.transfer_syntax]
        context.transfer_syntax = [*(readable or context.transfer_syntax)]
    outcomes: Counter[str] = Counter()
    too_large = f"Dropped %r, whose object is over {FILE_BYTES.most:,} bytes."
    for handler in size_limit(partial(_log.warning, too_large, title)):
        association.bind(*handler)
    association.bind(evt.EVT_C_STORE, _store, [clinic, outcomes])
    association.bind(evt.EVT_REJECTED, _log_rejection, [title])
    association.bind(evt.EVT_CONN_CLOSE, _log_outcomes, [title, outcomes])


def _log_rejection(event: evt.Event, title: str) -> None:
    _log.warning("Refused %r: %s.", title, event.assoc.acceptor.primitive.reason_str)  # type: ignore[union-attr]


def _log_outcomes(_: evt.Event, title: str, outcomes: Counter[str]) -> None:
    if outcomes:
        _log.info("From %r: %s.", title, "; ".join(f"{count} {what}" for what, count in outcomes.items()))
        outcomes.clear()


def _store(event: evt.Event, clinic: Clinic, outcomes: Counter[str]) -> Dataset:
    answer, sender = Dataset(), event.assoc.requestor.ae_title.strip()
    answer.Status, outcome = SUCCESS, "refused"
    try:
        outcome = _take(event, clinic, sender)
    except (OSError, SQLAlchemyError, UnavailableError) as error:
        _log.error("Could not store an object from %r (%s).", sender, type(error).__name__)
        answer.Status, answer.ErrorComment = OUT_OF_RESOURCES, "Disk or database unavailable. Send it again."
    except ForedoseError as error:
        _log.warning("Refused an object from %r: %s", sender, error.cause)
        answer.Status, answer.ErrorComment = CANNOT_UNDERSTAND, "Damaged or incomplete. Export it again."
    sop_class = event.context.abstract_syntax
    outcomes[f"{sop_class.name if sop_class.keyword else 'of a private class'} {outcome}"] += 1
    return answer


def _take(event: evt.Event, clinic: Clinic, sender: str) -> str:
    """Deal with an object, and say what became of it."""
    request, data = cast(C_STORE, event.request), event.encoded_dataset()
    if not _is_needed(event.context.abstract_syntax, data):
        return "discarded"
    if handover.hand_over(clinic, str(request.AffectedSOPInstanceUID), data):
        return "retrieved"
    # What Foredose's own C-MOVE brings late, or without being asked for, is nobody's.
    if (request.MoveOriginatorApplicationEntityTitle or "").strip() == event.assoc.ae.ae_title:
        return "discarded"
    return inbox.receive(clinic, sender, data)


def _is_needed(sop_class: UID, data: bytes) -> bool:
    """Whether the file reader uses such an object. It knows one of a private class by its modality."""
    if sop_class.is_private and sop_class not in SOP_CLASSES:
        with suppress(InputError):
            return read_header(Source.from_bytes("The object", data)) is not None
    return sop_class in SOP_CLASSES
