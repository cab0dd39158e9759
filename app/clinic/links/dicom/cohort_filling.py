"""Filling a cohort from a list of patient IDs. A job retrieves each patient's files, and reads them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, from_cases, member_files
from app.clinic.cohorts.orm import Cohort, Member, MemberFile
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.links.dicom import peer as peers
from app.clinic.links.dicom import retrieval
from app.clinic.links.dicom.query import Listed, matching_key
from app.clinic.links.link import LinkDownError, LinkError
from app.clinic.request_keys import made_before, remember
from app.clinic.storage.database import lock
from app.errors import ConflictError, InputError
from app.formats.cases.case import Case
from app.formats.dicom.files import Kind
from app.formats.patient import patient_key
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.models import cohort_rows
from app.toolkit.models.trainer import Progress

_WAITING = {"state": "unread", "reason": "Its files have not been retrieved."}


class PlanChoice(Inputs):
    plan_label: str = entry(
        "Plan label contains",
        "",
        hint="Optional. Approved plans are preferred, and rejected ones are never retrieved.",
        max_length=16,
    )
    unplanned_scans: bool = entry(
        "Also retrieve structure sets that have no plan", True, hint="Such as those of repeat scans."
    )


class PatientList(PlanChoice):
    patient_ids: tuple[str, ...] = entry(
        "List of patient IDs",
        hint="One on each line, with its leading zeros.",
        lines=8,
        min_length=1,
        max_length=5000,
    )
    link_id: str | None = entry("DICOM node", None, max_length=64)


def new_cohort(
    clinic: Clinic,
    actor: Actor,
    tool: str,
    name: str,
    options: Inputs,
    asked: PatientList,
    key: str | None = None,
) -> Job:
    """Make a cohort of these patients, and return the job that fills it."""
    from_cases.extraction_of(clinic, tool)
    given = options.model_dump(mode="json", exclude_unset=True)
    return _fill(
        clinic,
        actor,
        asked,
        key,
        lambda session: cohorts.create(session, actor, tool, name, "dicom", options=given),
    )


def add_patients(
    clinic: Clinic, actor: Actor, cohort_id: str, asked: PatientList, key: str | None = None
) -> Job:
    """Add patients to a cohort. Those who already have files in it are left as they are."""
    return _fill(clinic, actor, asked, key, lambda session: from_cases.hold_with_files(session, cohort_id))


def without_files(session: Session, cohort_id: str) -> Sequence[str]:
    """The IDs of a cohort's patients who were not found, or not yet retrieved."""
    lacking = ~exists().where(MemberFile.member_id == Member.id), Member.state != "set_aside"
    theirs = select(Member.patient_id).where(Member.cohort_id == cohort_id, Member.patient_id != "", *lacking)
    return session.scalars(theirs.order_by(Member.id)).all()


def _fill(
    clinic: Clinic, actor: Actor, asked: PatientList, key: str | None, hold: Callable[[Session], Cohort]
) -> Job:
    actor.require(Permission.TRAIN)
    peer, ids = peers.source(clinic, asked.link_id), _distinct(asked.patient_ids)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Job):
            return earlier
        jobs.require_room(session)
        cohort = hold(session)
        present = session.scalars(select(Member).filter_by(cohort_id=cohort.id)).all()
        known = {patient_key(member.patient_id): member for member in present}
        cohort_rows.COHORT_ROWS.check(len(known.keys() | ids.keys()), None)
        with_files = member_files.files_of(session, Member.cohort_id == cohort.id)
        wanted = []
        for patient, patient_id in ids.items():
            member = known.get(patient) or Member(
                cohort_id=cohort.id, place=f"ID {patient_id}", patient_id=patient_id, simulated=False
            )
            if member.id not in with_files and member.state != "set_aside":
                member.state, member.reason = _WAITING["state"], _WAITING["reason"]
                wanted.append(member)
        if not wanted:
            raise ConflictError("The cohort already has all of these patients.", "Nothing needs doing.")
        session.add_all(wanted)
        session.flush()
        audit.log(session, actor, "cohort.retrieve", cohort.id, system=peer.system, patients=len(wanted))
        choice = asked.model_dump(include=set(PlanChoice.model_fields))
        pieces = [{"members": [each.id], "link": peer.id, "choice": choice} for each in wanted]
        job = jobs.submit(
            session, actor, "retrieval", cohort.tool, pieces, cohort_id=cohort.id, options=cohort.options
        )
        return remember(session, key, job)


def _distinct(patient_ids: Sequence[str]) -> dict[str, str]:
    """Each ID as it was first spelt, by its key."""
    for number, patient_id in enumerate(patient_ids, 1):
        try:
            matching_key(patient_id)
        except InputError as error:
            raise InputError(f"Entry {number}: {error.cause}", error.remedy, field="patient_ids") from None
    distinct: dict[str, str] = {}
    for patient_id in patient_ids:
        distinct.setdefault(patient_key(patient_id), patient_id)
    return distinct


def retrieve(
    clinic: Clinic, job: Job, payload: Mapping[str, Any], progress: Progress
) -> Callable[[Session, Job], None]:
    """Retrieve one patient's files, then read them as an upload's are. A peer that is down postpones it."""
    ours = Member.cohort_id == job.cohort_id, Member.id.in_(payload["members"])
    with clinic.reading() as session:
        member = session.scalar(select(Member).where(*ours))
        has_files = bool(member_files.files_of(session, *ours))
    if member and not has_files:
        several_scans = from_cases.extraction_of(clinic, job.tool).reads_several_scans
        peer, case, reason = peers.source(clinic, payload["link"]), None, ""
        with retrieval.opened(clinic, peer, member.patient_id) as archive:
            try:
                case = archive.case_of(_chosen(archive, PlanChoice(**payload["choice"]), several_scans))
            except LinkDownError:
                raise
            except (InputError, LinkError) as error:  # about this patient alone
                reason = str(error)
        _keep(clinic, ours, member, case, reason, several_scans)
    return from_cases.extract(clinic, job, payload, progress)


def _chosen(archive: retrieval.Archive, choice: PlanChoice, several_scans: bool) -> list[Listed]:
    """The approved plans, or else all. A tool of several scans chooses so on each structure set."""
    plans, scans = archive.of_kind(Kind.PLAN), archive.of_kind(Kind.STRUCTURE_SET)
    if not (plans or scans):
        raise InputError("The DICOM node has no plan or structure set under this ID.", "Check the ID.")
    rivals = defaultdict(list)
    for plan in plans:
        if choice.plan_label.casefold() in plan.label.casefold() and plan.approval != "rejected":
            rivals[tuple(archive.structure_sets_of(plan) if several_scans else ())].append(plan)
    if (plans or choice.plan_label) and not rivals:
        raise InputError("Every plan is rejected, or has another label.", "Add the ID again, with its label.")
    best = [[each for each in some if each.approval == "approved"] or some for some in rivals.values()]
    return [*chain(*best), *(scans if (several_scans and choice.unplanned_scans) or not plans else ())]


def _keep(
    clinic: Clinic, ours: Sequence[Any], asked: Member, case: Case | None, reason: str, several_scans: bool
) -> None:
    """Give the patient their files, or the reason why they have none, unless they were erased meanwhile."""
    with clinic.transaction() as session:
        lock(session, "files", shared=True)
        cohorts.hold(session, asked.cohort_id)
        member = session.scalar(select(Member).where(*ours, Member.patient_id == asked.patient_id))
        if member is None or member_files.files_of(session, *ours):
            return
        if case is None:
            member.state, member.reason = "invalid", reason
            return
        for source in case.sources:
            clinic.files.put(source)
        member.simulated = case.simulated
        from_cases.mark_unread(member)
        member_files.add(clinic, session, member, {}, case, several_scans)
