"""Objects that a planning system sent, one at a time and in any order, gathered into cases."""

import io
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydicom import dcmread
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import cases
from app.clinic.cases.orm import CaseFile, SetAside, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients.index import of_patient
from app.clinic.patients.orm import patient_columns
from app.clinic.storage.files import DamagedFileError
from app.clinic.storage.stored_files import remove_unnamed
from app.errors import InputError, NotFoundError
from app.formats.cases.case import Case
from app.formats.cases.grouping import is_nameless
from app.formats.patient import Patient
from app.formats.sources import Source

RECEIVED = "received"
_ONE_AT_A_TIME = threading.Lock()  # or two associations would each start a case for one patient


def receive(clinic: Clinic, sender: str, data: bytes) -> Literal["stored", "repeated", "set aside"]:
    """Store an object that was sent. When this returns, it is on the disk and in the database."""
    case = cases.one_case([Source.from_bytes("The object", data)])
    case.check()
    header = case.headers[0]
    source = replace(header.source, name=f"{header.kind.value} {header.source.sha256[:8]}.dcm")
    actor = Actor(f"({sender})", ())
    with _ONE_AT_A_TIME:
        with clinic.reading() as session:
            received = select(CaseFile).join(StoredCase).where(StoredCase.origin == RECEIVED)
            twins = session.scalars(received.where(CaseFile.uid == header.uid)).all() if header.uid else []
        if any(twin.sha256 == source.sha256 for twin in twins):
            clinic.files.put(source)  # which repairs a damaged copy
        twins = [twin for twin in twins if not clinic.files.fault(twin.sha256)]
        if any(_alike(clinic.files.read(twin.sha256), data) for twin in twins):
            return "repeated"
        if not twins:
            _file(clinic, actor, case.patient, source)
            return "stored"
        sha256 = clinic.files.put(data)
        with clinic.transaction() as session:
            if session.get(SetAside, sha256) is None:
                where = {"case_id": twins[0].case_id, "name": source.name, "sender": sender}
                session.add(SetAside(sha256=sha256, **where, **patient_columns(case.patient)))
                audit.log(session, actor, "case.set_aside", twins[0].case_id, sha256=sha256)
        return "set aside"


def _alike(kept: bytes, sent: bytes) -> bool:
    """Whether two files hold one object, ignoring the transfer syntax and private elements."""
    if kept == sent:
        return True
    one, other = (dcmread(io.BytesIO(data)) for data in (kept, sent))
    one.remove_private_tags()
    other.remove_private_tags()
    return one == other


def _file(clinic: Clinic, actor: Actor, patient: Patient, source: Source) -> StoredCase:
    """Add an object to its patient's received case, or start one."""
    with clinic.reading() as session:
        same_id = of_patient(StoredCase, patient.id) if patient.id else StoredCase.patient_id == ""
        theirs = select(StoredCase).where(StoredCase.origin == RECEIVED, same_id)
        candidates = session.scalars(theirs.order_by(StoredCase.arrival.desc()).limit(20)).all()
    for stored in candidates:
        try:
            together = cases.one_case([*cases.load(clinic, stored).sources, source])
        except (InputError, DamagedFileError):
            continue  # someone else with that ID, or a case that can't be used until it is mended
        # Of objects that name nobody, only those of one study are known to be one patient's.
        if not is_nameless(together.patient) or _of_one_study(together):
            return cases.store(clinic, actor, together, origin=RECEIVED, into=stored.id)
    return cases.store(clinic, actor, cases.one_case([source]), origin=RECEIVED)


def _of_one_study(case: Case) -> bool:
    studies = {header.study_uid for header in case.headers}
    return len(studies) == 1 and all(studies)


def set_aside(session: Session) -> Sequence[SetAside]:
    return session.scalars(select(SetAside).order_by(SetAside.at)).all()


def _find(session: Session, sha256: str) -> SetAside:
    found = session.get(SetAside, sha256)
    if found is None:
        raise NotFoundError("No such object is set aside.", "Someone may have dealt with it already.")
    return found


def settle(clinic: Clinic, actor: Actor, sha256: str, keep: bool) -> StoredCase | None:
    """Keep or discard an object that was set aside. A kept one joins its case beside the first version."""
    with clinic.reading() as session:
        aside = _find(session, sha256)
    source = clinic.files.source(sha256, aside.name)
    stored = _file(clinic, actor, aside.patient, source) if keep else None
    with clinic.transaction() as session:
        session.delete(_find(session, sha256))
        audit.log(session, actor, "case.keep_changed" if keep else "case.discard_changed", aside.case_id)
        if not keep:
            remove_unnamed(clinic, session, [sha256])
    return stored


def lacking(clinic: Clinic, stored: StoredCase) -> list[str]:
    """What has yet to arrive, in words."""
    case = cases.load(clinic, stored)
    present = {"structure set": case.structure_sets, "plan": case.plans, "dose": case.doses}
    missing = [f"No {kind} yet." for kind, found in present.items() if not found]
    for structure_set in case.structure_sets[-1:]:
        try:
            for choice in case.dose_choices(structure_set):
                total = case.plan_dose(structure_set, choice)
                # Adding up the parts of a plan is what finds a missing beam.
                if total and total.has_grid and total.files[0].summation != "PLAN":
                    total.grid()
        except InputError as error:
            missing.append(error.cause)
    return missing
