"""What Foredose's application entity has in common when it calls and when it listens."""

import logging
import warnings
from collections.abc import Callable

from pydicom import uid
from pynetdicom import AE, evt

from app import __version__
from app.formats.dicom.new_files import new_uid
from app.formats.limits import FILE_BYTES

IMPLEMENTATION_CLASS_UID = new_uid("Foredose")
VERIFICATION = "1.2.840.10008.1.1"
FIND, MOVE, GET = (f"1.2.840.10008.5.1.4.1.2.2.{each}" for each in (1, 2, 3))  # Study Root
MAX_PDU_BYTES = 2**20
# Those that the file reader handles, best first. Explicit VR can't hold a contour of over 64 kB as numbers.
READ_SYNTAXES = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.ExplicitVRBigEndian,
)
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000  # PS3.4 B.2.3


class Entity(AE):
    def __init__(self, ae_title: str) -> None:
        super().__init__(ae_title)
        self.implementation_class_uid = IMPLEMENTATION_CLASS_UID
        self.implementation_version_name = f"FOREDOSE_{__version__}"[:16]
        self.maximum_pdu_size = MAX_PDU_BYTES
        # These libraries' logs and warnings quote the objects, which name patients.
        for name in ("pynetdicom", "pydicom"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module="pydicom")


def size_limit(exceeded: Callable[[], None]) -> list[evt.EventHandlerType]:
    """Event handlers that close a connection once a message is larger than a file may be."""
    received = 0

    def count(event: evt.Event) -> None:
        nonlocal received
        received += len(event.data)
        if received > FILE_BYTES.most:
            exceeded()
            event.assoc.dul.socket.close()  # type: ignore[union-attr]

    def restart(_: evt.Event) -> None:
        nonlocal received
        received = 0

    return [(evt.EVT_DATA_RECV, count), (evt.EVT_DIMSE_RECV, restart)]
