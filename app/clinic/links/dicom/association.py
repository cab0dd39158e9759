"""An association that Foredose opens with a peer, and its failures in words."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.status import STATUS_FAILURE, STATUS_UNKNOWN, code_to_category

from app.clinic.links.dicom.entity import MAX_PDU_BYTES, READ_SYNTAXES, Entity, size_limit
from app.clinic.links.dicom.settings import PeerSettings
from app.clinic.links.link import Link, LinkError
from app.formats.limits import FILE_BYTES

Peer = Link[PeerSettings]

PROPOSED_SYNTAX = uid.ImplicitVRLittleEndian  # which every peer must accept (PS3.5 10.1)
_TRANSIENT = 0x02  # PS3.8 9.3.4
# Out of resources. A702, that an object couldn't be sent, is about that object or its destination.
_BUSY = set(range(0xA700, 0xA800)) - {0xA702}
SEE_ITS_LOG = "Ask its administrator to look in its log."


class Connection:
    """An association, with what is needed to tell why it ended. pynetdicom only logs that."""

    association: Association

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self._was_open = self._too_large = False
        self._rejected: A_ASSOCIATE_RJ | None = None
        self._heard_at = time.monotonic()

    def open(self, sop_classes: Sequence[str], incoming: Sequence[str]) -> None:
        settings = self.peer.settings
        entity = Entity(settings.own_ae_title)
        entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = settings.timeout_s
        entity.network_timeout = None
        contexts = [build_context(each, PROPOSED_SYNTAX) for each in sop_classes]
        contexts += [build_context(each, syntax) for each in incoming for syntax in READ_SYNTAXES]
        with self.peer.failures_explained():
            self.association = entity.associate(
                settings.host,
                settings.port,
                contexts,
                settings.ae_title,
                MAX_PDU_BYTES,
                [build_role(each, scp_role=True) for each in incoming],
                tls_args=(settings.tls(), settings.host) if settings.use_tls else None,
                evt_handlers=[
                    (evt.EVT_CONN_OPEN, self._on_open),
                    (evt.EVT_DATA_RECV, self._on_data),
                    (evt.EVT_PDU_RECV, self._on_pdu),
                    *size_limit(self._on_too_large),
                ],
            )
            _keep_responses_for_their_request(self.association)
            if not (self._was_open or self._has_timed_out()):
                self._connect_again()
        if self._rejected is not None:
            raise self._rejection(self._rejected)
        if not (self.association.is_established or self.association.rejected_contexts):
            raise self._silence()
        accepted = {context.abstract_syntax for context in self.association.accepted_contexts}
        if refused := [uid.UID(each).name for each in sop_classes if each not in accepted]:
            self.association.release()
            raise self.peer.error(f"doesn't offer {', or '.join(refused)}")

    def _on_open(self, event: evt.Event) -> None:
        self._was_open = True
        connection: socket.socket = event.assoc.dul.socket.socket  # type: ignore[union-attr, assignment]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a request is two small writes
        # Or a peer that stops reading, or stops in mid-message, would hold the thread for ever.
        connection.settimeout(self.peer.settings.timeout_s)

    def _on_data(self, _: evt.Event) -> None:
        self._heard_at = time.monotonic()

    def _on_pdu(self, event: evt.Event) -> None:
        # pynetdicom's `is_rejected` misses a rejection if the peer closes the connection at once.
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            self._rejected = event.pdu

    def _on_too_large(self) -> None:
        self._too_large = True

    def _has_timed_out(self) -> bool:
        return time.monotonic() - self._heard_at >= self.peer.settings.timeout_s

    def _connect_again(self) -> None:
        """Raise the socket's or TLS error that kept the connection from opening."""
        settings = self.peer.settings
        with socket.create_connection((settings.host, settings.port), settings.timeout_s) as plain:
            if settings.use_tls:
                settings.tls().wrap_socket(plain, server_hostname=settings.host).close()

    def _rejection(self, answer: A_ASSOCIATE_RJ) -> LinkError:
        what = f"rejected the association ({answer.reason_str})"
        if answer.result == _TRANSIENT:
            return self.peer.outage(what)
        return self.peer.error(what, "An admin must check both AE titles, and that the node knows Foredose.")

    def _silence(self) -> LinkError:
        if self._too_large:
            return self.peer.error(f"sent an object of over {FILE_BYTES.most:,} bytes", FILE_BYTES.remedy)
        if self._has_timed_out():
            return self.peer.explain(TimeoutError())
        remedy = "Try again. If it recurs, an admin must check TLS, and that the node permits Foredose this."
        return self.peer.outage("broke off the association", remedy)

    def require_success(self, status: Dataset, what: str, remedy: str = SEE_ITS_LOG) -> None:
        """Raise if no response came, or its status is a failure. Its comment may name the patient."""
        if "Status" not in status:
            raise self._silence()
        refused = f"refused {what} (status {status.Status:04X})"
        if status.Status in _BUSY:
            raise self.peer.outage(refused, remedy)
        if code_to_category(status.Status) in (STATUS_FAILURE, STATUS_UNKNOWN, "Cancel"):
            raise self.peer.error(refused, remedy)


def _keep_responses_for_their_request(association: Association) -> None:
    """Stop pynetdicom's own thread from polling for messages, which a requestor doesn't need.

    A request pauses that thread, but on a busy machine it can poll once more, and drop the response.
    """
    get_message = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get_message(True) if block else (None, None)  # type: ignore[method-assign]


@contextmanager
def connected(peer: Peer, sop_classes: Sequence[str], incoming: Sequence[str] = ()) -> Iterator[Connection]:
    """An association that offers all of `sop_classes`. C-GET may bring objects of the `incoming` classes."""
    connection = Connection(peer)
    connection.open(sop_classes, incoming)
    try:
        with peer.failures_explained(RuntimeError):  # a request on an association that has just ended
            yield connection
    except BaseException:
        connection.association.abort()
        raise
    connection.association.release()
