"""The clinic's own structure names: typed, imported, or learned from the mappings that users confirm."""

import re
from collections.abc import Mapping, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.cases.orm import Alias
from app.clinic.clinic import Clinic
from app.clinic.storage.database import lock
from app.errors import ConflictError, NotFoundError
from app.formats.alias_files import ALIASES, LONGEST_NAME, checked_standard
from app.formats.names import candidates, standard_name
from app.formats.patient import Patient
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import StructureNeed


class NewAlias(Inputs):
    name: str = entry("Name", hint="As in your structure sets.", min_length=1, max_length=LONGEST_NAME)
    standard: str = entry(
        "Standard name", hint="TG-263, such as Liver or PTV.", min_length=1, max_length=LONGEST_NAME
    )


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
            if need.standard and need.standard not in map(standard_name, structure_set_names):
                keep(session, actor, name, need.standard, patient)


def keep(session: Session, actor: Actor, name: str, standard: str, patient: Patient) -> None:
    """Make a confirmed name an alias, unless it already means something or holds a patient's name or ID."""
    if standard_name(name) or candidates([name], standard) or _identifies(name, patient):
        return
    lock(session, "aliases")
    if session.get(Alias, name) is None:
        _add(session, actor, name, standard)


def _add(session: Session, actor: Actor, name: str, standard: str) -> None:
    session.add(Alias(name=name, standard=standard))
    # A structure's name can hold a patient's, so the log leaves it out.
    audit.log(session, actor, "alias.add", standard)


def add(clinic: Clinic, actor: Actor, given: Mapping[str, str]) -> int:
    """Add aliases, and return how many are new. One that contradicts the clinic's refuses them all."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, "aliases")
        before = {name.casefold(): standard for name, standard in known(session).items()}
        new = {}
        for name, typed in given.items():
            standard = checked_standard(name, typed)
            if name.casefold() not in before:
                new[name] = standard
            elif before[name.casefold()].casefold() != standard.casefold():
                cause = f"“{name}” is already an alias of {before[name.casefold()]}."
                raise ConflictError(cause, "Forget that alias first.", field="name")
        ALIASES.check(len(before) + len(new), None)
        for name, standard in new.items():
            _add(session, actor, name, standard)
        return len(new)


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
