"""What a user does with a peer: looking a patient up, and retrieving their plan as a case."""

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.links.dicom import retrieval
from app.clinic.links.dicom.peer import source
from app.clinic.links.dicom.query import Listed
from app.errors import InputError
from app.toolkit.contract.inputs import Inputs, entry

RETRIEVED = "retrieved"


class Lookup(Inputs):
    patient_id: str = entry(
        "Patient ID", hint="The whole ID, with its leading zeros.", min_length=1, max_length=64
    )
    link_id: str | None = entry("DICOM node", None, max_length=64)


class Choice(Lookup):
    uids: tuple[str, ...] = entry(
        "Plan or structure set",
        hint="The SOP Instance UID of each.",
        min_length=1,
        max_length=100,
    )


def look_up(clinic: Clinic, actor: Actor, asked: Lookup) -> list[Listed]:
    """The RT objects that a peer holds under an ID."""
    peer = source(clinic, asked.link_id)
    with retrieval.opened(clinic, peer, asked.patient_id) as archive:
        found = archive.objects
    with clinic.transaction() as session:
        audit.log(session, actor, "link.query", peer.id, system=peer.system, objects=len(found))
    return found


def fetch_case(clinic: Clinic, actor: Actor, asked: Choice) -> StoredCase:
    """Store these plans or structure sets of a patient, with what belongs to them, or else nothing."""
    peer = source(clinic, asked.link_id)
    with retrieval.opened(clinic, peer, asked.patient_id) as archive:
        chosen = [each for each in archive.objects if each.uid in asked.uids]
        if len(chosen) < len(set(asked.uids)):
            cause = f"{peer.system} doesn't list all of those under this ID."
            raise InputError(cause, "Find the patient again.", field="uids")
        case = archive.case_of(chosen)
    stored = cases.store(clinic, actor, case, origin=RETRIEVED)
    with clinic.transaction() as session:
        audit.log(session, actor, "case.retrieve", stored.id, system=peer.system)
    return stored
