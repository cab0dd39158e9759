"""Creating and changing users."""

from collections.abc import Sequence

from pwdlib import PasswordHash
from pydantic import field_validator
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.clinic.accounts import lockout
from app.clinic.accounts.orm import Credential, User
from app.clinic.accounts.roles import ROLES, Actor, Permission, Role
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.storage.database import lock
from app.errors import ConflictError, InputError, NotFoundError
from app.toolkit.contract.inputs import Inputs, Secret, entry

PASSWORDS = PasswordHash.recommended()
MIN_PASSWORD = 10
_PASSWORD_HINT = f"At least {MIN_PASSWORD} characters. A few unrelated words make a good one."
_ROLE_LABELS = {
    "oncologist": "Oncologist: records clinical decisions",
    "planner": "Planner (physicist or dosimetrist): trains models and runs commissioning",
    "admin": "Admin (usually the responsible physicist): approves models, and manages settings and users",
}


class NewAccount(Inputs):
    name: str = entry("User name", hint="Letters, digits and . _ - @", max_length=64)
    password: Secret = entry("Password", hint=_PASSWORD_HINT, min_length=MIN_PASSWORD, max_length=256)

    @field_validator("name")
    @classmethod
    def _plain(cls, name: str) -> str:
        if not name[:1].isalnum() or not all(letter.isalnum() or letter in "._-@" for letter in name):
            remedy = "Start with a letter or digit, and use no spaces and no symbols but . _ - @"
            raise InputError("That can't be a user name.", remedy, field="name")
        return name.lower()


class NewUser(NewAccount):
    roles: tuple[Role, ...] = entry("Roles", labels=_ROLE_LABELS, min_length=1)


class UserChange(Inputs):
    roles: tuple[Role, ...] = entry("Roles", (), labels=_ROLE_LABELS, min_length=1)
    active: bool = entry("May sign in", True, hint="Turning this off ends their sign-ins and API tokens.")
    password: Secret | None = entry(
        "New password", None, hint="Leave it empty to keep theirs.", min_length=MIN_PASSWORD, max_length=256
    )
    version: str | None = entry(
        "Version",
        None,
        hint="As you read it. If the user has changed since, nothing is saved.",
        max_length=100,
    )


class PasswordChange(Inputs):
    current: Secret = entry("Current password", max_length=256)
    password: Secret = entry("New password", hint=_PASSWORD_HINT, min_length=MIN_PASSWORD, max_length=256)


def users(session: Session) -> Sequence[User]:
    return session.scalars(select(User).order_by(User.name)).all()


def get(session: Session, name: str) -> User:
    user = session.get(User, name.lower())
    if user is None:
        raise NotFoundError("There is no such user.", "Check the name.")
    return user


def has_admin(session: Session) -> bool:
    """Whether there is a local admin, who can sign in while the hospital's sign-on is down."""
    return any(map(_is_local_admin, users(session)))


def _is_local_admin(user: User) -> bool:
    return user.active and "admin" in user.roles and user.identity is None


def add(session: Session, actor: Actor, name: str, password_hash: str | None, roles: Sequence[str]) -> User:
    lock(session, "users")
    if session.get(User, name):
        raise ConflictError("That user name is taken.", "Choose another.", field="name")
    ordered = [role for role in ROLES if role in roles]
    user = User(name=name, password_hash=password_hash, roles=ordered, identity=None)
    session.add(user)
    session.flush()
    audit.log(session, actor, "user.create", name, roles=user.roles)
    return user


def create(clinic: Clinic, actor: Actor, new: NewUser) -> User:
    actor.require(Permission.ADMINISTER)
    password_hash = PASSWORDS.hash(new.password)
    with clinic.transaction() as session:
        return add(session, actor, new.name, password_hash, new.roles)


def change(clinic: Clinic, actor: Actor, name: str, wanted: UserChange) -> User:
    actor.require(Permission.ADMINISTER)
    password_hash = PASSWORDS.hash(wanted.password) if wanted.password else None
    with clinic.transaction() as session:
        lock(session, "users")
        user = get(session, name)
        if wanted.version not in (None, user.version):
            cause = "Nothing was saved: this user was changed after you opened them."
            raise ConflictError(cause, "Check their roles and status as they are now, and save again.")
        roles: list[str] = [role for role in ROLES if role in (wanted.roles or user.roles)]
        if user.identity and (password_hash or roles != user.roles):
            cause = "A hospital account’s roles and password come from the hospital’s sign-on."
            raise ConflictError(cause, "Ask IT to change them there.")
        was_admin = _is_local_admin(user)
        before = {"roles": user.roles, "active": user.active}
        user.roles = roles
        # A change of roles alone must not let a disabled user back in.
        if "active" in wanted.model_fields_set:
            user.active = wanted.active
        user.password_hash = password_hash or user.password_hash
        if was_admin and not has_admin(session):
            remedy = "Make another local account an admin first."
            raise ConflictError("That would leave no admin with a Foredose password.", remedy, field="roles")
        if password_hash or not user.active:
            session.execute(delete(Credential).where(Credential.user_name == user.name))
        if password_hash:
            lockout.lift(session, user.name)
        after = {"roles": user.roles, "active": user.active}
        details = {"changed": audit.changes(before, after), "password_reset": bool(password_hash)}
        audit.log(session, actor, "user.change", user.name, **after, **details)
        return user


def unlock(clinic: Clinic, actor: Actor, name: str) -> User:
    """Lift a user's lockout, and leave their password as it is."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        user = get(session, name)
        lockout.lift(session, user.name)
        audit.log(session, actor, "user.unlock", user.name)
        return user
