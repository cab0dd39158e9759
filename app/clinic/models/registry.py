"""The model registry: immutable versions, of which one is active in each slot, such as a regimen."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import SYSTEM, Actor
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.models.orm import Activation, ModelVersion, Rejection
from app.clinic.storage.database import lock
from app.errors import ConflictError, NotFoundError
from app.toolkit.models.model_file import ModelFile, ModelKind, load_model
from app.toolkit.models.training import kind_of


@dataclass(frozen=True)
class LoadedModel:
    version: ModelVersion
    file: ModelFile[Any]


def active_ids(session: Session, tool: str) -> dict[str, str]:
    """The active version's ID in each of the tool's slots."""
    newest = select(func.max(Activation.id)).filter_by(tool=tool).group_by(Activation.slot)
    active = select(Activation.slot, Activation.model_id).where(Activation.id.in_(newest))
    return {slot: each for slot, each in session.execute(active.order_by(Activation.slot)) if each}


def active_id(session: Session, version: ModelVersion) -> str | None:
    """The ID of the version that is active in this one's slot."""
    return active_ids(session, version.tool).get(version.slot)


def all_active(clinic: Clinic, session: Session) -> list[ModelVersion]:
    """Every tool's active versions, in the order of the tools and then of their slots."""
    newest = select(func.max(Activation.id)).group_by(Activation.tool, Activation.slot)
    active = select(ModelVersion).join(Activation).where(Activation.id.in_(newest))
    versions = session.scalars(active.order_by(Activation.slot)).all()
    return [version for tool in clinic.tools for version in versions if version.tool == tool]


def find(session: Session, model_id: str) -> ModelVersion:
    version = session.get(ModelVersion, model_id)
    if version is None:
        raise NotFoundError("There is no such model.", "Choose one from the list of models.")
    return version


def published_id(session: Session, tool: str) -> str | None:
    """The paper's model, whether or not it is active."""
    published = select(ModelVersion.id).filter_by(tool=tool, origin="published")
    return session.scalar(published.order_by(ModelVersion.number).limit(1))


def draft_of(session: Session, model: ModelFile[Any]) -> ModelVersion | None:
    """The draft that is this very model, if there is one."""
    activated = select(Activation.id).where(Activation.model_id == ModelVersion.id).exists()
    rejected = select(Rejection.model_id).where(Rejection.model_id == ModelVersion.id).exists()
    same = select(ModelVersion).filter_by(sha256=model.sha256())
    return session.scalar(same.where(~activated, ~rejected).limit(1))


def trained_on(session: Session, cohort_id: str) -> Sequence[ModelVersion]:
    versions = select(ModelVersion).filter_by(cohort_id=cohort_id)
    return session.scalars(versions.order_by(ModelVersion.number)).all()


def kinds(clinic: Clinic) -> list[ModelKind[Any]]:
    return [tool.model for tool in clinic.tools.values() if tool.model]


# A version never changes, so each process loads it once.
@cached(LRUCache(32), key=lambda clinic, session, model_id: model_id, lock=Lock())
def load(clinic: Clinic, session: Session, model_id: str) -> LoadedModel:
    version = find(session, model_id)
    loaded = LoadedModel(version, load_model(version.content, kinds(clinic)))
    session.expunge(version)
    return loaded


def add_version(
    clinic: Clinic, session: Session, actor: Actor, model: ModelFile[Any], cohort_id: str | None = None
) -> ModelVersion:
    lock(session, f"models {model.kind}")
    last = session.scalar(select(func.max(ModelVersion.number)).where(ModelVersion.tool == model.kind))
    version = ModelVersion(
        tool=model.kind,
        slot=kind_of(clinic.tool(model.kind)).slot(model.parameters),
        number=(last or 0) + 1,
        name=model.name,
        origin=model.origin,
        sha256=model.sha256(),
        content=model.to_bytes(),
        cohort_id=cohort_id,
        user_name=actor.name,
    )
    session.add(version)
    session.flush()
    audit.log(session, actor, "model.add", version.id, tool=version.tool, sha256=version.sha256)
    return version


def set_active(session: Session, actor: Actor, version: ModelVersion, comment: str, **details: Any) -> None:
    """With no check of who may; `approval.activate` has those."""
    lock(session, f"models {version.tool}")
    where = {"tool": version.tool, "slot": version.slot}
    session.add(
        Activation(**where, action="activate", model_id=version.id, comment=comment, user_name=actor.name)
    )
    audit.log(session, actor, "model.activate", version.id, tool=version.tool, comment=comment, **details)


def refuse_simulated(clinic: Clinic) -> None:
    """The demo's database can reach a clinic as a copy or by its URL, without the mark on its folder."""
    with clinic.reading() as session:
        active = all_active(clinic, session)
    if not clinic.demo and any(version.origin == "simulated" for version in active):
        cause = "This database is the demo's: a simulated model is active in it."
        raise ConflictError(cause, "Set FOREDOSE_DATA_DIR and FOREDOSE_DATABASE_URL to the clinic's own.")


def install_published(clinic: Clinic) -> None:
    """A tool that has no model yet starts with its paper's."""
    with clinic.transaction() as session:
        for tool in clinic.tools.values():
            lock(session, f"models {tool.name}")
            if tool.model and tool.model.published and not published_id(session, tool.name):
                version = add_version(clinic, session, SYSTEM, tool.model.published())
                set_active(session, SYSTEM, version, "Installed as published.")
