"""The clinic's own structure names, learned from the mappings that users confirm."""

import re
from collections.abc import Mapping, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases.orm import Alias
from app.clinic.clinic import Clinic
from app.clinic.storage.database import lock
from app.errors import NotFoundError
from app.formats.names import candidates, standard_name
from app.formats.patient import Patient
from app.toolkit.contract.mapping import StructureNeed


def known(session: Session) -> dict[str, str]:
    return {alias.name: alias.standard for alias in session.scalars(select(Alias).order_by(Alias.name))}


def learn(
    session: Session,
    actor: Actor,
    needs: Sequence[StructureNeed],
    mapping: Mapping[str, Sequence[str]],
    structure_set_names: Sequence[str],
    patient: Patient,
) -> None:
    """Only names that mean nothing yet: using a CTV as the target once doesn't make it a PTV.

    Nor is a structure that was chosen over the real rectum another word for the rectum.
    """
    for need in needs:
        for name in mapping.get(need.field, ()):
            if not need.standard or standard_name(name) or candidates([name], need.standard):
                continue
            if need.standard in map(standard_name, structure_set_names) or _identifies(name, patient):
                continue
            lock(session, "aliases")
            if session.get(Alias, name) is None:
                session.add(Alias(name=name, standard=need.standard))
                # A structure's name can hold a patient's, so the log leaves it out.
                audit.log(session, actor, "alias.add", need.standard)


def _identifies(name: str, patient: Patient) -> bool:
    """An alias outlives its patient's erasure, and such a name would fit nobody else."""
    words = (patient.id, *re.findall(r"\w+", patient.name))
    return any(len(word) > 2 and word.casefold() in name.casefold() for word in words)


def forget(clinic: Clinic, actor: Actor, name: str) -> None:
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        alias = session.get(Alias, name)
        if alias is None:
            raise NotFoundError("There is no such alias.", "It may have been removed already.")
        session.delete(alias)
        audit.log(session, actor, "alias.remove", alias.standard)
