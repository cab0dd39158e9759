"""What a user does with a peer: looking a patient up, and retrieving their plan as a case."""

from collections.abc import Collection

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.links.dicom import retrieval
from app.clinic.links.dicom.association import Peer
from app.clinic.links.dicom.query import Listed
from app.errors import InputError

RETRIEVED = "retrieved"


def look_up(clinic: Clinic, actor: Actor, peer: Peer, patient_id: str) -> list[Listed]:
    """The RT objects that a peer holds under an ID."""
    with retrieval.opened(clinic, peer, patient_id) as archive:
        found = archive.objects
    with clinic.transaction() as session:
        audit.log(session, actor, "link.query", peer.id, system=peer.system, objects=len(found))
    return found


def fetch_case(
    clinic: Clinic, actor: Actor, peer: Peer, patient_id: str, uids: Collection[str]
) -> StoredCase:
    """Store these plans or structure sets of a patient, with what belongs to them, or else nothing."""
    with retrieval.opened(clinic, peer, patient_id) as archive:
        chosen = [each for each in archive.objects if each.uid in uids]
        if len(chosen) < len(set(uids)):
            cause = f"{peer.system} doesn't list all of those under this ID."
            raise InputError(cause, "Find the patient again.", field="uids")
        case = archive.case_of(chosen)
    stored = cases.store(clinic, actor, case, origin=RETRIEVED)
    with clinic.transaction() as session:
        audit.log(session, actor, "case.retrieve", stored.id, system=peer.system)
    return stored
