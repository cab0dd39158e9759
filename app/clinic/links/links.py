"""Setting up, using, testing and removing links.

A link's secrets are a file in the data folder, which every process shares and no backup holds. A link without
its file is off, even if it has no secrets, so that a restored copy doesn't contact the hospital's systems.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.links.link import (
    CHECK_SETTINGS,
    TRY_LATER,
    Kind,
    Link,
    LinkError,
    LinkOffError,
    LinkSettings,
    S,
)
from app.clinic.links.orm import StoredLink
from app.clinic.storage.database import lock
from app.clinic.storage.files import writing
from app.clinic.storage.schema import digest, new_id, now
from app.errors import ConflictError, InputError, NotFoundError
from app.toolkit.contract.inputs import validate

State = Literal["on", "off", "restored"]


def stored(session: Session, kind: Kind[Any] | None = None) -> Sequence[StoredLink]:
    query = select(StoredLink).where(StoredLink.kind == kind.name) if kind else select(StoredLink)
    return sorted(session.scalars(query), key=lambda row: (row.kind, row.settings.get("name", "")))


def get(session: Session, link_id: str) -> StoredLink:
    row = session.get(StoredLink, link_id)
    if row is None:
        raise NotFoundError("There is no such link.", "An admin may have removed it.")
    return row


def _secrets_file(clinic: Clinic, version: str) -> Path:
    return clinic.folder("secrets") / f"{version}.json"


def secrets_folder(clinic: Clinic, link_id: str) -> Path:
    """A folder for the secrets that a link is given while in use. It is removed with the link."""
    folder = clinic.folder("secrets") / link_id
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def secrets_of(clinic: Clinic, row: StoredLink) -> dict[str, str] | None:
    """A link's secrets by field, or None if their file isn't in this data folder."""
    try:
        return json.loads(_secrets_file(clinic, row.version).read_bytes())
    except FileNotFoundError:
        return None


def state(clinic: Clinic, row: StoredLink) -> State:
    if secrets_of(clinic, row) is None:
        return "restored"
    return "on" if row.settings["enabled"] else "off"


def _opened(clinic: Clinic, kind: Kind[S], row: StoredLink) -> Link[S]:
    secrets = secrets_of(clinic, row)
    if secrets is None:
        cause = "This link came from a backup, which holds no secrets, so it is disabled."
        raise LinkError(cause, "An admin must check its settings, enter any secrets again and save it.")
    return Link(row.id, kind, _validated(kind.settings, json.dumps(row.settings | secrets)))


@lru_cache(maxsize=32)
def _validated(schema: type[LinkSettings], values: str) -> Any:
    """Settings from their JSON. Most pages ask which links are on, and checking a private key takes 0.3 s."""
    return validate(schema, json.loads(values))


def switched_on(clinic: Clinic, kind: Kind[S]) -> list[Link[S]]:
    """The links of a kind that may be used. Nothing is contacted."""
    with clinic.reading() as session:
        rows = stored(session, kind)
    return [_opened(clinic, kind, row) for row in rows if state(clinic, row) == "on"]


def only(clinic: Clinic, kind: Kind[S]) -> Link[S] | None:
    """The one link of a kind that has only one, if it is on."""
    return next(iter(switched_on(clinic, kind)), None)


def use(clinic: Clinic, kind: Kind[S], link_id: str | None = None) -> Link[S]:
    """A link that is on: the only one of its kind, or the one with this ID."""
    with clinic.reading() as session:
        row = session.get(StoredLink, link_id or kind.name)
    if row is None or row.kind != kind.name or not row.settings["enabled"]:
        raise LinkOffError(f"{kind.system} is not set up, or is disabled.", "Ask an admin.")
    return _opened(clinic, kind, row)


def save(
    clinic: Clinic,
    actor: Actor,
    kind: Kind[Any],
    values: Mapping[str, Any],
    link_id: str | None = None,
    version: str | None = None,
) -> StoredLink:
    """Set a link up, or change the one with `link_id`. What is left out is kept, and None resets."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, "links")
        row = get(session, link_id) if link_id else _new(session, kind)
        if version not in (None, row.version):
            cause = "Nothing was saved: this link was changed after you opened it."
            raise ConflictError(cause, "Open it again, and repeat your change.")
        before, kept = row.settings, secrets_of(clinic, row) or {}
        after = validate(kind.settings, {**before, **kept, **values}).model_dump(mode="json")
        secrets = {name: value for name in kind.settings.secret_fields() if (value := after.pop(name))}
        _check_change(session, kind, row, after, [name for name in kept if name not in values])
        replaced, row.version, row.settings = row.version, new_id(), after
        row.tested_at = row.test_passed = row.test_message = None
        session.add(row)
        audit.log(
            session,
            actor,
            "link.change" if link_id else "link.create",
            row.id,
            kind=kind.title,
            changed=_changes(kind, before, after),
            secrets_changed=[name for name in kept | secrets if kept.get(name) != secrets.get(name)],
        )
        with writing(_secrets_file(clinic, row.version)) as file:
            file.write(json.dumps(secrets).encode())
    _secrets_file(clinic, replaced).unlink(missing_ok=True)
    return row


def _changes(kind: Kind[Any], before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that differ, by title, for the audit log."""
    return {
        field.title or name: {"from": _brief(before.get(name)), "to": _brief(after.get(name))}
        for name, field in kind.settings.model_fields.items()
        if (before.get(name) or None) != (after.get(name) or None)
    }


def _brief(value: Any) -> Any:
    if isinstance(value, str) and "BEGIN CERTIFICATE" in value:
        return f"text with SHA-256 {digest(value)[:16]}"
    return value


def _new(session: Session, kind: Kind[Any]) -> StoredLink:
    if not kind.several and stored(session, kind):
        raise ConflictError(f"{kind.system} is already set up.", "Change that link instead.")
    return StoredLink(id=new_id() if kind.several else kind.name, kind=kind.name, settings={}, version="")


def _check_change(
    session: Session, kind: Kind[Any], row: StoredLink, after: Mapping[str, Any], kept_secrets: Sequence[str]
) -> None:
    """Refuse to send a stored secret to a new address, and two links of one name."""
    if kept_secrets and any(after[name] != row.settings.get(name) for name in kind.address):
        title = kind.settings.model_fields[kept_secrets[0]].title
        cause = f"{title}: a stored secret is not sent to a new address."
        raise InputError(cause, "Enter it again.", field=kept_secrets[0])
    others = [each for each in stored(session, kind) if each.id != row.id]
    if any(each.settings["name"].casefold() == after["name"].casefold() for each in others):
        raise ConflictError("Another link has that name.", "Choose another.", field="name")


def remove(clinic: Clinic, actor: Actor, link_id: str) -> None:
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        lock(session, "links")
        row = get(session, link_id)
        session.delete(row)
        audit.log(session, actor, "link.remove", row.id, kind=row.kind, name=row.settings.get("name"))
    _secrets_file(clinic, row.version).unlink(missing_ok=True)
    shutil.rmtree(secrets_folder(clinic, row.id))


def try_out(clinic: Clinic, actor: Actor, kind: Kind[Any], link_id: str) -> StoredLink:
    """Test the saved settings, even of a link that is switched off, and keep the outcome."""
    actor.require(Permission.ADMINISTER)
    with clinic.reading() as session:
        row = get(session, link_id)
    try:
        link = _opened(clinic, kind, row)
        with link.failures_explained():
            row.test_passed, row.test_message = True, kind.test(link)
    except LinkError as error:
        only_names_an_admin = error.remedy in (CHECK_SETTINGS, TRY_LATER)
        row.test_passed, row.test_message = False, error.cause if only_names_an_admin else str(error)
    row.tested_at = now()
    with clinic.transaction() as session:
        lock(session, "links")
        if get(session, link_id).version == row.version:
            session.merge(row)
        audit.log(session, actor, "link.test", row.id, passed=row.test_passed, outcome=row.test_message)
    return row
