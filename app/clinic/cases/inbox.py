"""Objects that a planning system sent, one at a time and in any order, gathered into cases."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from sqlalchemy import select

from app.clinic.accounts.roles import Actor
from app.clinic.audit import audit
from app.clinic.cases import cases
from app.clinic.cases.cases import RECEIVED
from app.clinic.cases.orm import CaseFile, SetAside, StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients.index import of_patient
from app.clinic.patients.orm import patient_columns
from app.clinic.storage.files import DamagedFileError
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.grouping import is_nameless
from app.formats.cases.summation import PlanDose
from app.formats.cases.versions import is_repeat
from app.formats.dicom.structure_set import StructureSet
from app.formats.sources import Source

_ONE_AT_A_TIME = threading.Lock()  # or two associations would each start a case for one patient


def receive(clinic: Clinic, sender: str, data: bytes) -> Literal["stored", "repeated", "set aside"]:
    """Store an object that was sent. When this returns, it is on the disk and in the database."""
    case = cases.one_case([Source.from_bytes("The object", data)])
    case.check()
    header = case.headers[0]
    source = replace(header.source, name=f"{header.kind.value} {header.source.sha256[:8]}.dcm")
    case = Case(case.patient, (replace(header, source=source),))
    actor = Actor(f"({sender})", ())
    with _ONE_AT_A_TIME:
        with clinic.reading() as session:
            received = (
                select(CaseFile).join(StoredCase).where(StoredCase.origin == RECEIVED, CaseFile.disuse == "")
            )
            twins = session.scalars(received.where(CaseFile.uid == header.uid)).all() if header.uid else []
        if any(twin.sha256 == source.sha256 for twin in twins):
            clinic.files.put(source)  # which repairs a damaged copy
        twins = [twin for twin in twins if not clinic.files.fault(twin.sha256)]
        if _holds_repeat(clinic, twins, source):
            return "repeated"
        if not twins:
            file_under_patient(clinic, actor, case)
            return "stored"
        if _holds_repeat(clinic, cases.read(clinic, twins[0].case_id).set_aside, source):
            return "set aside"
        sha256 = clinic.files.put(data)
        with clinic.transaction() as session:
            if session.get(SetAside, sha256) is None:
                where = {"case_id": twins[0].case_id, "name": source.name, "sender": sender}
                session.add(SetAside(sha256=sha256, **where, **patient_columns(case.patient)))
                audit.log(session, actor, "case.set_aside", twins[0].case_id, sha256=sha256)
        return "set aside"


def _holds_repeat(clinic: Clinic, files: Iterable[CaseFile | SetAside], sent: Source) -> bool:
    intact = (file for file in files if not clinic.files.fault(file.sha256))
    return any(is_repeat(clinic.files.source(file.sha256, file.name), sent) for file in intact)


def file_under_patient(clinic: Clinic, actor: Actor, sent: Case) -> StoredCase:
    """Add an object to its patient's received case, or start one."""
    patient, (source,) = sent.patient, sent.sources
    with clinic.reading() as session:
        same_id = of_patient(StoredCase, patient.id) if patient.id else StoredCase.patient_id == ""
        theirs = select(StoredCase).where(StoredCase.origin == RECEIVED, StoredCase.in_use(), same_id)
        candidates = session.scalars(theirs.order_by(StoredCase.arrival.desc()).limit(20)).all()
    for stored in candidates:
        try:
            together = cases.one_case([*cases.load(clinic, stored).sources, source])
        except (InputError, DamagedFileError):
            continue  # someone else with that ID, or a case that can't be used until it is repaired
        # Of objects that name nobody, only those of one study are known to be one patient's.
        if not is_nameless(together.patient) or _of_one_study(together):
            return cases.store(clinic, actor, together, origin=RECEIVED, into=stored.id)
    return cases.store(clinic, actor, sent, origin=RECEIVED)


def _of_one_study(case: Case) -> bool:
    studies = {header.study_uid for header in case.headers}
    return len(studies) == 1 and all(studies)


def doses_on(case: Case, scan: StructureSet) -> list[PlanDose]:
    """The doses that were calculated for a structure set."""
    totals = (option.value for option in case.dose_options(scan))
    return [total for total in totals if _is_own(case, scan, total.structure_set_uids)]


def _is_own(case: Case, scan: StructureSet, named_uids: Sequence[str]) -> bool:
    """Whether a plan or dose names this structure set, or none of the case's. Scans can share a frame."""
    return scan.uid in named_uids or all(other.uid not in named_uids for other in case.structure_sets)


def lacking(case: Case) -> list[str]:
    """What has yet to arrive for the newest scan, in words."""
    if not case.structure_sets:
        present = {"structure set": [], "plan": case.plans, "dose": case.doses}
        return [f"No {kind} yet." for kind, found in present.items() if not found]
    newest = case.newest_first[0]
    plans = [plan for plan in case.plans_for(newest) if _is_own(case, newest, plan.structure_set_uids)]
    missing = [] if plans else ["No plan yet."]
    try:
        totals = doses_on(case, newest)
        if not totals:
            missing.append("No dose yet.")
        else:
            dosed = {total.plan.uid for total in totals if total.plan}
            missing += [f"No dose yet for “{plan.label}”." for plan in plans if plan.uid not in dosed]
        for total in totals:
            # Adding up the parts of a plan is what finds a missing beam.
            if total.has_grid and total.files[0].summation != "PLAN":
                total.grid()
    except InputError as error:
        missing.append(error.cause)
    return missing
