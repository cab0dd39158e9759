"""What a new installation needs before clinical use. Each step is ticked from what is stored."""

from collections.abc import Callable

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic import commissioning_runs, policies
from app.clinic.accounts import accounts
from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.models import registry
from app.clinic.models.orm import ModelVersion
from app.clinic.protocols import protocols
from app.clinic.storage.backup import last_backup_at
from app.errors import NotFoundError

WAIVABLE = ("colleagues", "regimens", "protocols")
_WAIVED = "setup.waive"


def _has_colleagues(_: Clinic, session: Session) -> bool:
    return sum(user.active for user in accounts.users(session)) > 1


def _has_regimens(clinic: Clinic, session: Session) -> bool:
    """Whether a tool that goes by regimen has a default prescription or a model of the clinic's own."""
    for tool in (tool for tool in clinic.tools.values() if tool.regimen_decides and tool.policy):
        settings = policies.in_force(clinic, session, tool.name).values
        changed = settings.model_dump(exclude_defaults=True)
        active = registry.active_ids(session, tool.name).values()
        own = select(ModelVersion.id).where(ModelVersion.id.in_(active), ModelVersion.origin != "published")
        if changed.keys() & {"default_prescription_gy", "default_fractions"} or session.scalar(own):
            return True
    return False


def _has_protocols(_: Clinic, session: Session) -> bool:
    return any(protocol.confirmed for protocol in protocols.in_force(session))


def _is_commissioned(_: Clinic, session: Session) -> bool:
    last = commissioning_runs.last_verdict(session)
    return last is not None and not last.misses


_STEPS: dict[str, Callable[[Clinic, Session], bool]] = {
    "colleagues": _has_colleagues,
    "regimens": _has_regimens,
    "protocols": _has_protocols,
    "commissioning": _is_commissioned,
    "backup": lambda clinic, _: last_backup_at(clinic) is not None,
}


def states(clinic: Clinic) -> dict[str, str]:
    """Each step's state: done, waived or to_do."""
    with clinic.reading() as session:
        done = {name: "done" for name, is_done in _STEPS.items() if is_done(clinic, session)}
        waived = {entry.subject: "waived" for entry in audit.entries(session, WAIVABLE, [_WAIVED])}
    return dict.fromkeys(_STEPS, "to_do") | waived | done


def waive(clinic: Clinic, actor: Actor, name: str) -> None:
    """Record that a step isn't needed here, as where a clinic's regimens are the published ones."""
    actor.require(Permission.ADMINISTER)
    if name not in WAIVABLE:
        raise NotFoundError("There is no such step to waive.", f"Use one of: {', '.join(WAIVABLE)}.")
    with clinic.transaction() as session:
        if not audit.entries(session, [name], [_WAIVED]):
            audit.log(session, actor, _WAIVED, name)
