"""Who may do what. Every signed-in user may use the tools, upload cases, and save and read records."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal, get_args

from app.errors import ForbiddenError

Role = Literal["oncologist", "planner", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


class Permission(Enum):
    DECIDE = ("record the clinical decision", ("oncologist",))
    TRAIN = ("build cohorts, train models and run commissioning", ("planner", "admin"))
    ADMINISTER = ("manage models, settings, users and the audit log", ("admin",))


@dataclass(frozen=True)
class Actor:
    name: str
    roles: tuple[str, ...]

    def may(self, permission: Permission) -> bool:
        return any(role in self.roles for role in permission.value[1])

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            what, roles = permission.value
            cause = f"Only the role {' or '.join(roles)} may {what}."
            raise ForbiddenError(cause, "Ask a colleague who has it, or ask an admin to give it to you.")


# No user's name can hold brackets.
SYSTEM = Actor("(system)", ROLES)
COMMAND_LINE = Actor("(command line)", ROLES)
