"""A DICOM node, or peer, as a kind of link, and as a destination of deliveries."""

from pydicom import uid

from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.links.deliveries.destination import Destination
from app.clinic.links.dicom import query, retrieval, sending
from app.clinic.links.dicom.association import Peer, connected
from app.clinic.links.dicom.entity import FIND, VERIFICATION
from app.clinic.links.dicom.settings import PeerSettings
from app.clinic.links.link import Kind, LinkOffError
from app.errors import InputError
from app.formats.dicom.new_files import new_uid


def _test(peer: Peer) -> str:
    """Negotiate all that the node is set up for, then echo, and query for a study that doesn't exist."""
    settings = peer.settings
    uses = {"C-ECHO": VERIFICATION}
    if settings.retrieval != "none":
        uses |= {"C-FIND": FIND, f"C-{settings.retrieval.upper()}": retrieval.MODELS[settings.retrieval]}
    if settings.reports != "none":
        uses["Encapsulated PDF"] = uid.EncapsulatedPDFStorage
    if settings.structure_sets:
        uses["RT Structure Set"] = uid.RTStructureSetStorage
    with connected(peer, list(uses.values())) as connection:
        connection.require_success(connection.association.send_c_echo(), "the C-ECHO")
        if "C-FIND" in uses:
            query.find(connection, "STUDY", (), StudyInstanceUID=new_uid())
    return f"It answers {'over TLS' if settings.use_tls else 'without TLS'}, and offers {', '.join(uses)}."


PEER = Kind(
    "dicom",
    "DICOM node (planning system or PACS)",
    "Users retrieve plans from it, and send it reports and structure sets. Foredose’s AE title and address "
    "must also be entered on the node.",
    "The DICOM node",
    PeerSettings,
    _test,
    address=("host", "port"),
    several=True,
)
STORAGE = Destination(PEER, sending.takes, lambda settings: settings.reports == "automatic", sending.send)


def sources(clinic: Clinic) -> list[Peer]:
    """The peers that users can retrieve from."""
    return [each for each in links.switched_on(clinic, PEER) if each.settings.retrieval != "none"]


def source_names(clinic: Clinic) -> dict[str, str]:
    return {each.id: each.settings.name for each in sources(clinic)}


def source(clinic: Clinic, link_id: str | None) -> Peer:
    """The peer with this ID to retrieve from or, with no ID, the only one."""
    found = [each for each in sources(clinic) if link_id in (None, each.id)]
    if len(found) > 1:
        raise InputError("Several DICOM nodes are set up.", "Choose one.", field="link_id")
    if not found:
        raise LinkOffError("No such DICOM node is set up to retrieve from.", "Ask an admin.")
    return found[0]
