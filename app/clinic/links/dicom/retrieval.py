"""Retrieving plans with the structure sets and doses that belong to them, by C-GET or C-MOVE."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydicom import Dataset
from pynetdicom import evt

from app.clinic.cases import cases
from app.clinic.clinic import Clinic
from app.clinic.links.dicom import handover
from app.clinic.links.dicom.association import SEE_ITS_LOG, Connection, Peer, connected
from app.clinic.links.dicom.entity import FIND, GET, MOVE, SUCCESS
from app.clinic.links.dicom.query import MODALITIES, Listed, list_objects, matching_key
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.dose import DoseFile
from app.formats.dicom.files import SOP_CLASSES, Kind, read_header
from app.formats.dicom.new_files import new_item
from app.formats.dicom.plan import read_plan
from app.formats.patient import patient_key
from app.formats.sources import Source

MODELS = {"get": GET, "move": MOVE}
RETRIEVED_CLASSES = [each for each, kind in SOP_CLASSES.items() if kind in MODALITIES.values()]
_CHECK_RECEIVER = (
    "An admin must check that Foredose’s receiver runs, that it lists the node as a sender, and that "
    "the node has the receiver’s AE title and address."
)


class Archive:
    """One patient's RT objects in a peer. Each is fetched once, when it is first needed."""

    def __init__(self, clinic: Clinic, connection: Connection, patient_id: str) -> None:
        self._clinic, self._connection, self._patient_id = clinic, connection, patient_id
        self._peer = connection.peer
        self._fetched: dict[str, Source] = {}
        self.objects = list_objects(connection, patient_id)

    def of_kind(self, kind: Kind) -> list[Listed]:
        return [each for each in self.objects if each.kind is kind]

    def case_of(self, chosen: Sequence[Listed]) -> Case:
        """These plans and structure sets, with all that belongs to them."""
        wanted = dict.fromkeys(each for one in chosen for each in (one, *self._belonging_to(one)))
        if len({each.patient.birth_date for each in wanted} - {""}) > 1:
            cause = f"{self._peer.system} has more than one birth date under this ID."
            raise InputError(cause, "Retrieve one person’s objects at a time.")
        return cases.one_case(map(self._fetch, wanted))

    def _belonging_to(self, chosen: Listed) -> Iterator[Listed]:
        if chosen.kind is Kind.PLAN:
            yield from self.structure_sets_of(chosen)
        for dose in self.of_kind(Kind.DOSE):
            if self._is_dose_of(dose, chosen):
                yield dose

    def structure_sets_of(self, plan: Listed) -> list[Listed]:
        uids = set(read_plan(self._fetch(plan)).structure_set_uids)
        found = [each for each in self.of_kind(Kind.STRUCTURE_SET) if each.uid in uids]
        if len(found) < len(uids):
            cause = f"{self._peer.system} lacks the structure set that the plan refers to, under this ID."
            raise InputError(cause, "Export it from the planning system.")
        return found

    def _is_dose_of(self, dose: Listed, chosen: Listed) -> bool:
        """Whether a dose refers to this plan alone or, having no plan, to this structure set."""
        if dose.plan_uids and set(dose.plan_uids) != {chosen.uid}:
            return False
        if chosen.kind is Kind.STRUCTURE_SET and dose.study_uid != chosen.study_uid:
            return False
        # A peer need not tell a dose's references, so the file decides.
        file = DoseFile(self._fetch(dose))
        return set(file.plan_uids or file.structure_set_uids) == {chosen.uid}

    def _fetch(self, listed: Listed) -> Source:
        if listed.uid not in self._fetched:
            self._fetched[listed.uid] = self._retrieved(listed)
        return self._fetched[listed.uid]

    def _retrieved(self, listed: Listed) -> Source:
        """An object from the peer, if it is the one that was asked for."""
        by_get, kind = self._peer.settings.retrieval == "get", listed.kind.value
        data = self._get(listed) if by_get else self._move(listed)
        if not data:
            remedy = SEE_ITS_LOG if by_get else _CHECK_RECEIVER
            raise self._peer.error(f"didn't send a {kind} that it lists", remedy)
        source = Source.from_bytes(f"{kind} {hashlib.sha256(data).hexdigest()[:8]}.dcm", data)
        header = read_header(source)
        sent = header and (header.kind, header.uid, patient_key(header.patient.id))
        if sent != (listed.kind, listed.uid, patient_key(self._patient_id)):
            what = "sent another patient’s or another object than was asked for"
            raise self._peer.error(what, "Nothing was kept. Tell its administrator.")
        return source

    def _get(self, listed: Listed) -> bytes:
        data, association = b"", self._connection.association

        def keep(event: evt.Event) -> int:
            nonlocal data
            if event.file_meta.MediaStorageSOPInstanceUID == listed.uid:
                data = event.encoded_dataset()
            return SUCCESS

        association.bind(evt.EVT_C_STORE, keep)
        for status, _ in association.send_c_get(_identifier(listed), GET):
            self._connection.require_success(status, "the C-GET")
        return data

    def _move(self, listed: Listed) -> bytes:
        association, destination = self._connection.association, self._peer.settings.own_ae_title
        with handover.awaiting(self._clinic, listed.uid) as path:
            for status, _ in association.send_c_move(_identifier(listed), destination, MOVE):
                self._connection.require_success(status, "the C-MOVE", _CHECK_RECEIVER)
            return path.read_bytes()


def _identifier(listed: Listed) -> Dataset:
    return new_item(
        QueryRetrieveLevel="IMAGE",
        StudyInstanceUID=listed.study_uid,
        SeriesInstanceUID=listed.series_uid,
        SOPInstanceUID=listed.uid,
    )


@contextmanager
def opened(clinic: Clinic, peer: Peer, patient_id: str) -> Iterator[Archive]:
    """A patient's objects, over one association."""
    matching_key(patient_id)  # before anything is contacted
    method = peer.settings.retrieval
    with connected(peer, [FIND, MODELS[method]], RETRIEVED_CLASSES if method == "get" else ()) as connection:
        yield Archive(clinic, connection, patient_id)
