"""What both kinds of sign-on share: groups that map to roles, and the person whom they vouch for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from pydantic import model_validator

from app.clinic.accounts.roles import ROLES, Role
from app.clinic.links.link import Link, LinkSettings
from app.errors import InputError
from app.toolkit.contract.inputs import entry

_TURNS = threading.Semaphore(10)
_WAIT_FOR_TURN_S = 2


class SignOnSettings(LinkSettings):
    """The groups that give each role, and how long a person's groups are believed."""

    oncologist_groups: tuple[str, ...] = entry(
        "Oncologist groups",
        (),
        hint="One per line: for LDAP the distinguished name, and for OpenID the name in the groups claim.",
        lines=2,
        max_length=50,
    )
    planner_groups: tuple[str, ...] = entry("Planner groups", (), lines=2, max_length=50)
    admin_groups: tuple[str, ...] = entry("Admin groups", (), lines=2, max_length=50)
    confirm_minutes: int = entry(
        "Recheck group membership within",
        15,
        unit="minutes",
        hint="Someone removed from every group is signed out, and loses their API tokens, within this time.",
        ge=1,
        le=1440,
    )

    def groups(self) -> list[tuple[Role, str]]:
        return [(role, group) for role in ROLES for group in getattr(self, f"{role}_groups")]

    def roles(self, is_member: Callable[[str], bool]) -> tuple[Role, ...]:
        return tuple(dict.fromkeys(role for role, group in self.groups() if is_member(group)))

    @model_validator(mode="after")
    def _has_a_group(self) -> Self:
        if not self.groups():
            remedy = "Enter a group for at least one role."
            raise InputError("Nobody could sign in.", remedy, field="oncologist_groups")
        return self


@dataclass(frozen=True)
class Person:
    """Someone as the hospital's sign-on knows them now. Only `issuer` and `subject` identify them."""

    issuer: str
    subject: str
    name: str
    roles: tuple[Role, ...]


class UnconfirmedError(Exception):
    """The person's groups can't be learned until they sign in again."""


@contextmanager
def in_turn(link: Link[Any]) -> Iterator[None]:
    """Limit the threads that wait for a sign-on server, so that one which hangs leaves some for others."""
    if not _TURNS.acquire(timeout=_WAIT_FOR_TURN_S):
        raise link.outage("is slow to answer")
    try:
        yield
    finally:
        _TURNS.release()
