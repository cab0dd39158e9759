"""Which version is in use: activation by a second person, rejection, rollback and the history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic import policies
from app.clinic.accounts import accounts
from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts
from app.clinic.models import acceptance, drafts, registry
from app.clinic.models.orm import Activation, ModelVersion, Rejection
from app.clinic.patients.index import refuse_patient_ids
from app.clinic.storage.database import lock
from app.errors import ConflictError, ForbiddenError, ForedoseError, InputError
from app.toolkit.contract.inputs import Inputs, entry

Status = Literal["draft", "active", "retired", "rejected", "superseded"]
NO_MODEL = "none"


class Comment(Inputs):
    comment: str = entry(
        "Comment", hint="It is kept in the history. Name no patient.", lines=2, min_length=1, max_length=2000
    )


_prescription = partial(entry, "Prescription", unit="Gy", gt=0, le=300)


class Prescription(Inputs):
    prescription_gy: float = _prescription(hint="The one that all the model's patients had.")


class Approval(Comment):
    replaces: str | None = entry(
        "Version that it replaces",
        None,
        hint=f"The ID that you saw active, or “{NO_MODEL}”. If another is by now, nothing changes.",
        max_length=64,
    )
    confirmed: tuple[str, ...] = entry(
        "Acceptance criteria that you confirm",
        (),
        hint="The text of each that no figure decides, or that you waive although it is not met.",
        max_length=50,
    )
    prescription_gy: float | None = _prescription(None, hint="Only for a version that states none.")


@dataclass(frozen=True)
class Period:
    """`version` is None where the slot was left empty, and `until` for the present."""

    activation: Activation
    version: ModelVersion | None
    until: datetime | None


def statuses(session: Session, tool: str) -> list[tuple[ModelVersion, Status]]:
    """Every version, newest first."""
    known: dict[str | None, Status] = {
        each.model_id: "superseded" if each.superseded else "rejected"
        for each in session.scalars(select(Rejection))
    }
    known |= dict.fromkeys(session.scalars(select(Activation.model_id).filter_by(tool=tool)), "retired")
    known |= dict.fromkeys(registry.active_ids(session, tool).values(), "active")
    versions = session.scalars(select(ModelVersion).filter_by(tool=tool).order_by(ModelVersion.number.desc()))
    return [(version, known.get(version.id, "draft")) for version in versions]


def status(session: Session, version: ModelVersion) -> Status:
    return next(state for each, state in statuses(session, version.tool) if each.id == version.id)


def obstacle(clinic: Clinic, session: Session, actor: Actor, version: ModelVersion) -> ForedoseError | None:
    """Why this admin can't activate the version. One that was active before needs no second approval."""
    state = status(session, version)
    if state == "active":
        return ConflictError("This version is already active.", "Nothing needs to be done.")
    if state == "rejected":
        return ConflictError("This version was rejected.", "Train or upload a new one.")
    if state == "superseded":
        return ConflictError(
            "A later version is this model with its prescription stated.", "Review that one."
        )
    if error := _simulated(clinic, version):
        return error
    part = part_in(session, actor, version) if state == "draft" else ""
    if part and not policies.in_force(clinic, session, policies.CLINIC).values.allow_self_approval:
        remedy = "Ask an admin who had no part in it. A clinic with none can allow self-approval in Settings."
        return ForbiddenError(f"You {part}, so a second person must activate it.", remedy)
    return None


def _simulated(clinic: Clinic, version: ModelVersion) -> ConflictError | None:
    if version.origin != "simulated" or clinic.demo:
        return None
    cause = "A model trained on simulated patients can't be activated outside the demo."
    return ConflictError(cause, "Train one on your clinic's own patients.")


def part_in(session: Session, actor: Actor, version: ModelVersion) -> str:
    """What they did to make the version, if anything. Choosing its patients shapes it as training does."""
    if version.user_name == actor.name:
        return "made this version"
    built = version.cohort_id and actor.name in cohorts.builders(session, version.cohort_id)
    return "helped to build this version's cohort" if built else ""


def approvers(clinic: Clinic, session: Session, version: ModelVersion) -> list[str]:
    """The admins who can activate it."""
    users = (Actor(user.name, tuple(user.roles)) for user in accounts.users(session) if user.active)
    admins = (user for user in users if user.may(Permission.ADMINISTER))
    return [admin.name for admin in admins if not obstacle(clinic, session, admin, version)]


def _hold(session: Session, model_id: str) -> ModelVersion:
    version = registry.find(session, model_id)
    lock(session, f"models {version.tool}")
    return version


def activate(clinic: Clinic, actor: Actor, model_id: str, approval: Approval) -> ModelVersion:
    actor.require(Permission.ADMINISTER)
    with clinic.reading() as session:
        version = registry.load(clinic, session, model_id).version  # it must still pass its check cases
        if error := obstacle(clinic, session, actor, version):
            raise error
    if approval.prescription_gy and version.slot != f"{approval.prescription_gy:g} Gy":
        model_id = drafts.state_prescription(clinic, actor, model_id, approval.prescription_gy).id
    elif drafts.lacks_prescription(clinic, version):
        cause = "This model doesn't state which prescription it is for."
        raise InputError(cause, "Enter the one that its patients had.", field="prescription_gy")
    with clinic.transaction() as session:
        version = _hold(session, model_id)
        if error := obstacle(clinic, session, actor, version):
            raise error
        before = registry.active_id(session, version) or NO_MODEL
        if approval.replaces not in (None, before):
            raise ConflictError("The active version changed while you reviewed this one.", "Review it again.")
        details: dict[str, Any] = {"replaces": before, "self_approved": False}
        if status(session, version) == "draft":
            details["self_approved"] = bool(part_in(session, actor, version))
            details["criteria"] = _ticked_off(acceptance.criteria(clinic, session, version), approval)
        refuse_patient_ids(session, approval.comment, "comment")
        registry.set_active(session, actor, version, approval.comment, **details)
        return version


def _ticked_off(criteria: Sequence[acceptance.Criterion], approval: Approval) -> dict[str, str]:
    """How each acceptance criterion was settled. It raises while one is neither met nor ticked."""
    if waiting := [
        each.text for each in criteria if each.status != "met" and each.text not in approval.confirmed
    ]:
        cause = f"These acceptance criteria are neither met nor confirmed: {'; '.join(waiting)}."
        raise InputError(cause, "Confirm or waive each, or reject the draft.", field="confirmed")
    settled = {"met": "met", "to_confirm": "confirmed", "not_met": "not met, and waived"}
    return {each.text: settled[each.status] for each in criteria}


def reject(clinic: Clinic, actor: Actor, model_id: str, comment: str) -> ModelVersion:
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        version = _hold(session, model_id)
        if (state := status(session, version)) != "draft":
            raise ConflictError(
                f"Only a draft can be rejected, and this version is {state}.", "Reload the page."
            )
        refuse_patient_ids(session, comment, "comment")
        session.add(Rejection(model_id=version.id, comment=comment, user_name=actor.name))
        audit.log(session, actor, "model.reject", version.id, tool=version.tool, comment=comment)
        return version


def predecessor(session: Session, version: ModelVersion) -> ModelVersion | None:
    """What rolling back the active version returns to. Rolling back again goes further, never forward."""
    stack: list[str | None] = []
    for each in activations(session, tool=version.tool, slot=version.slot):
        stack = stack[:-1] if each.action == "roll_back" else [*stack, each.model_id]
    return session.get(ModelVersion, stack[-2]) if len(stack) > 1 else None


def can_roll_back(session: Session, version: ModelVersion) -> bool:
    return version.origin != "published" or predecessor(session, version) is not None


def roll_back(clinic: Clinic, actor: Actor, model_id: str, comment: str) -> ModelVersion | None:
    """Take the active version `model_id` out of use. It returns the one now active, if there is one."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        version = _hold(session, model_id)
        if status(session, version) != "active":
            raise ConflictError(
                "This version isn't the active one.", "See the list of models for the one that is."
            )
        if not can_roll_back(session, version):
            raise ConflictError(
                "No version came before the published model.", "Activate another in its place."
            )
        earlier = predecessor(session, version)
        if earlier and (error := _simulated(clinic, earlier)):
            raise error
        restored = earlier.id if earlier else None
        where = {"tool": version.tool, "slot": version.slot}
        refuse_patient_ids(session, comment, "comment")
        session.add(
            Activation(**where, action="roll_back", model_id=restored, comment=comment, user_name=actor.name)
        )
        audit.log(
            session, actor, "model.roll_back", version.id, tool=version.tool, to=restored, comment=comment
        )
        return earlier


def activations(session: Session, **where: str) -> Sequence[Activation]:
    return session.scalars(select(Activation).filter_by(**where).order_by(Activation.id)).all()


def history(session: Session, during: tuple[datetime, datetime] | None = None, **where: str) -> list[Period]:
    """Newest first. With `during`, only the periods that overlap it."""
    periods = []
    ends: dict[tuple[str, str], datetime] = {}
    for each in reversed(activations(session, **where)):
        until = ends.get((each.tool, each.slot))
        if each.action == "move":  # the period that began in the unnamed slot goes on in this one
            if each.model_id and until:
                ends[each.tool, ""] = until
            continue
        ends[each.tool, each.slot] = each.at
        if during is None or (each.at < during[1] and (until is None or until > during[0])):
            periods.append(
                Period(each, session.get(ModelVersion, each.model_id) if each.model_id else None, until)
            )
    return periods
