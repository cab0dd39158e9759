"""A clinic's own limits and choices. Each change is a new, audited version."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.storage.database import lock
from app.clinic.storage.schema import Base, now
from app.errors import ConflictError, NotFoundError
from app.toolkit.contract.inputs import Inputs, entry

CLINIC = "clinic"  # the scope that is no tool's


class PolicyVersion(Base):
    """A clinic's settings for one tool, or for the clinic as a whole. The newest is in force."""

    __tablename__ = "policy_versions"

    scope: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    values: Mapped[dict[str, Any]]
    at: Mapped[datetime] = mapped_column(default=now)
    user_name: Mapped[str]


class ClinicPolicy(Inputs):
    name: str = entry("Clinic’s name", "", hint="It heads each PDF report.", max_length=200)
    allow_self_approval: bool = entry(
        "Let an admin approve their own model",
        False,
        hint="For a clinic with one admin. Otherwise a second person activates each model.",
    )
    unused_case_days: int | None = entry(
        "Delete unused cases after",
        None,
        unit="days",
        hint="Cases that no record uses, counted from their last file. This includes those already stored. "
        "Leave it empty to keep them.",
        ge=1,
        le=36500,
    )
    acceptance_criteria: tuple[Annotated[str, Field(max_length=300)], ...] = entry(
        "Acceptance criteria for models",
        (),
        hint="One per line. A limit on a figure of the model’s review page, by the name and unit shown "
        "there, is checked automatically: “Patients >= 20” or, for one tool, “Seeds: Ran short <= 7”. The "
        "approver confirms any other line.",
        lines=4,
        max_length=50,
    )


@dataclass(frozen=True)
class InForce:
    values: Any  # an instance of the scope's schema
    number: int  # 0 until the defaults are first changed


def schemas(clinic: Clinic) -> dict[str, type[Inputs]]:
    return {name: tool.policy for name, tool in clinic.tools.items() if tool.policy} | {CLINIC: ClinicPolicy}


def schema_of(clinic: Clinic, scope: str) -> type[Inputs]:
    known = schemas(clinic)
    if scope not in known:
        raise NotFoundError("There are no such settings.", f"Use one of: {', '.join(known)}.")
    return known[scope]


def in_force(clinic: Clinic, session: Session, scope: str) -> InForce:
    schema = schema_of(clinic, scope)
    newest = session.scalar(_newest_first(scope).limit(1))
    return InForce(schema.model_validate(newest.values), newest.number) if newest else InForce(schema(), 0)


def history(session: Session, scope: str) -> Sequence[PolicyVersion]:
    return session.scalars(_newest_first(scope)).all()


def _newest_first(scope: str) -> Select[PolicyVersion]:
    return select(PolicyVersion).filter_by(scope=scope).order_by(PolicyVersion.number.desc())


def change(clinic: Clinic, actor: Actor, scope: str, values: Inputs, based_on: int | None = None) -> InForce:
    """`based_on` is the version that the admin was looking at."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, f"policy {scope}")
        current = in_force(clinic, session, scope)
        before, after = current.values.model_dump(mode="json"), values.model_dump(mode="json")
        if after == before:
            return current
        if based_on not in (None, current.number):
            cause = "Nothing was saved: these settings were changed after you opened them."
            raise ConflictError(cause, "Compare yours with the newest saved version, and save again.")
        session.add(PolicyVersion(scope=scope, number=current.number + 1, values=after, user_name=actor.name))
        changed = audit.changes(before, after)
        audit.log(session, actor, "settings.change", scope, version=current.number + 1, changed=changed)
        return InForce(values, current.number + 1)
