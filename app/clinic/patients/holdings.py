"""All that is stored of one patient: what an erasure would remove."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.cases.orm import CaseFile, SetAside, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.cohorts.orm import Member
from app.clinic.links.deliveries.orm import Delivery
from app.clinic.models.orm import Activation, ModelVersion, Rejection
from app.clinic.patients import index
from app.clinic.patients.mentions import Mentions, is_distinctive, strings_in
from app.clinic.patients.orm import NamesPatients, OfPatient
from app.clinic.patients.terms import words_of
from app.clinic.records.orm import Record, RecordEntry
from app.clinic.records.studies import READINGS_FOLDER
from app.clinic.storage.leftovers import safety_copies
from app.formats.patient import Patient, identifying, patient_key

_COUNTED_AS: dict[type[NamesPatients], str] = {
    StoredCase: "cases",
    Record: "records",
    SetAside: "set_aside",
    Member: "cohort_rows",
}
_MOST_NAMESAKES = 1000


@dataclass(frozen=True)
class Holdings:
    key: str
    spellings: set[str]  # the ID in each form that is stored, and the IDs of their cases that have none
    rows: Mapping[type[NamesPatients], Sequence[Any]]  # in an order in which they can be deleted
    shared_cases: Sequence[StoredCase]  # with no ID, and used for another ID's record too: they stay
    others_set_aside: Sequence[SetAside]  # other patients' objects that wait beside these cases: they stay
    mentions: Mentions

    @property
    def studies(self) -> list[Record]:
        """A record can't be changed, so a study that holds the patient is erased whole."""
        return [record for record in self.rows[Record] if record.study]

    @property
    def identities(self) -> set[Patient]:
        named = (row for rows in self.rows.values() for row in rows if isinstance(row, OfPatient))
        return {row.patient for row in named} - {Patient()}

    @property
    def counts(self) -> dict[str, int]:
        counts = {name: len(self.rows[store]) for store, name in _COUNTED_AS.items()}
        counts |= {"records": counts["records"] - len(self.studies), "studies": len(self.studies)}
        further = (store for store, rows in self.rows.items() if rows and store not in _COUNTED_AS)
        return counts | {store.__table__.name: len(self.rows[store]) for store in further}


def holdings(session: Session, patient_id: str) -> Holdings:
    """What is stored under a patient's ID or, for files that have none, under their case's ID."""
    asked_case = session.get(StoredCase, patient_key(patient_id))
    key = patient_key(asked_case.patient_id if asked_case else "") or patient_key(patient_id)
    rows = index.rows_of(session, key)

    def add(store: type[NamesPatients], found: Sequence[Any]) -> None:
        rows[store] = list(dict.fromkeys([*rows[store], *found]))

    longer_keys = index.keys_containing(session, key) - {key}
    nameless = _nameless_cases(session, rows[Record], Mentions(key, longer_keys, (), ()))
    shared = [case for case in nameless if _used_for_another(session, case, key)]
    add(StoredCase, [case for case in nameless if case not in shared] + ([asked_case] if asked_case else []))
    case_ids = [case.id for case in rows[StoredCase]]
    add(Record, session.scalars(select(Record).where(Record.case_id.in_(case_ids))).all())
    beside = session.scalars(select(SetAside).where(SetAside.case_id.in_(case_ids))).all()
    add(SetAside, [each for each in beside if not patient_key(each.patient_id)])

    names = {row.patient_name for row in (*rows[StoredCase], *rows[Record]) if identifying(row.patient_name)}
    references = {*case_ids, *(file.sha256 for case in rows[StoredCase] for file in case.all_files)}
    mentions = Mentions(
        key, longer_keys, [n for n in names if not _has_namesake(session, n, key)], references
    )
    for store in rows:
        unattributed = session.scalars(select(store).where(store.unattributed()))
        add(store, [row for row in unattributed if any(map(mentions, row.free_text()))])
    others = [each for each in beside if each not in rows[SetAside]]
    return Holdings(key, _spellings(key, rows), rows, shared, others, mentions)


def _spellings(key: str, rows: Mapping[type[NamesPatients], Sequence[Any]]) -> set[str]:
    ids = {each.id for some in rows.values() for row in some for each in row.patients()}
    nameless = {case.id for case in rows[StoredCase] if not case.patient_id}
    return {key, *nameless, *(each for each in ids if patient_key(each) == key)}


def _nameless_cases(session: Session, records: Sequence[Record], mentions: Mentions) -> Sequence[StoredCase]:
    """The cases with no ID that one of these records was made from, or whose paths name the patient."""
    nameless = StoredCase.patient_id == ""
    paths = session.execute(select(CaseFile.case_id, CaseFile.name).join(StoredCase).where(nameless))
    ids = {record.case_id for record in records} | {case_id for case_id, path in paths if mentions(path)}
    return session.scalars(select(StoredCase).where(nameless, StoredCase.id.in_(ids - {None}))).all()


def _used_for_another(session: Session, case: StoredCase, key: str) -> bool:
    ids = session.scalars(select(Record.patient_id).where(Record.case_id == case.id))
    return bool(set(map(patient_key, ids)) - {key, ""})


def _has_namesake(session: Session, name: str, key: str) -> bool:
    """Whether a patient with another ID has this name, which then doesn't tell whom a text is about."""
    stores: tuple[type[OfPatient], ...] = (StoredCase, Record)
    return any(
        patient_key(row.patient_id) not in (key, "")
        and set(words_of(row.patient_name)) >= set(words_of(name))
        for store in stores
        for row in index.search(session, store, name, _MOST_NAMESAKES)
    )


def loose_files(clinic: Clinic, held: Holdings) -> dict[str, list[Path]]:
    """The files outside the file store that hold the patient, by kind. Each is erased whole."""
    readings = []
    for path in clinic.folder(READINGS_FOLDER).glob("*.json"):
        with suppress(FileNotFoundError):  # it was saved or swept just now
            if any(map(held.mentions, strings_in(json.loads(path.read_bytes())))):
                readings.append(path)
    # A short ID occurs by chance in any copy, so a mistyped one must not remove them all.
    is_likely = any(held.counts.values()) or is_distinctive(held.key)
    copies = safety_copies(clinic, held.spellings) if is_likely else []
    return {
        kind: paths for kind, paths in (("unsaved_studies", readings), ("safety_copies", copies)) if paths
    }


def lasting_mentions(session: Session, held: Holdings) -> Iterator[tuple[str, str]]:
    """What may still hold the patient after an erasure: what it is, and the address of its page, if any."""
    for case in held.shared_cases:
        yield "A case with no ID, from which another patient's record was made too", f"/cases/{case.id}"
    bare = held.key.lstrip("0")
    if bare != held.key and any(index.rows_of(session, bare).values()):
        yield "Data under this ID without its leading zeros. If it is theirs, erase that ID too", ""
    going = {record.id for record in held.rows[Record]}
    sent_to = select(Delivery.system).where(Delivery.record_id.in_(going), Delivery.attempted).distinct()
    for system in session.scalars(sent_to):
        yield f"{system}, to which a report or a file was sent. Ask its administrator to erase that copy", ""
    reason = RecordEntry.values["reason"].as_string()
    for record_id, text in session.execute(select(RecordEntry.record_id, reason).where(reason != "")):
        if record_id not in going and held.mentions(text):
            yield "The reason for a decision on another patient's record", f"/records/{record_id}"
    for what, query in (
        ("A model's name", select(ModelVersion.id, ModelVersion.name)),
        ("A comment on activating a model", select(Activation.model_id, Activation.comment)),
        ("A comment on rejecting a model", select(Rejection.model_id, Rejection.comment)),
    ):
        for model_id, text in session.execute(query):
            if held.mentions(text):
                yield what, f"/models/{model_id or ''}"
