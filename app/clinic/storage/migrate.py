"""Bring a database up to this release's schema."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine
from sqlalchemy.orm import Session

from app.bundled import MIGRATIONS
from app.clinic.storage.database import begin_writing, lock
from app.clinic.storage.schema import now
from app.errors import ConflictError


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


@cache
def _revisions() -> list[str]:
    """This release's migrations, newest first."""
    return [each.revision for each in ScriptDirectory.from_config(_config()).walk_revisions()]


@contextmanager
def changing_schema(engine: Engine) -> Iterator[Connection]:
    """A transaction in which tables can be changed, by one process at a time."""
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # A batch migration drops and remakes a table, which must not cascade. The setting can't
            # change inside a transaction, so this connection is not used again.
            connection.detach()
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        begin_writing(connection)
        with Session(connection) as session:
            lock(session, "schema")
        yield connection


def revision_of(connection: Connection) -> str | None:
    """The database's last migration, or None if it is empty. A newer release's is refused."""
    current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in _revisions():
        raise ConflictError(
            "The database was written by a newer release of Foredose.",
            "Upgrade Foredose, or restore a backup that this release made.",
        )
    return current


def is_current(connection: Connection) -> bool:
    """Whether the database has this release's schema."""
    return revision_of(connection) == _revisions()[0]


def upgrade(connection: Connection, revision: str = "head") -> None:
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def migrate(engine: Engine, backups: Path) -> None:
    """Upgrade the database if need be. SQLite is copied into `backups` first."""
    with changing_schema(engine) as connection:
        if is_current(connection):
            return
        current = revision_of(connection)
        if current and engine.dialect.name == "sqlite":
            backups.mkdir(mode=0o700, exist_ok=True)
            _copy_sqlite(engine, backups / f"before-upgrade-from-{current}-{now():%Y%m%dT%H%M%S}.sqlite")
        upgrade(connection)


def _copy_sqlite(engine: Engine, target: Path) -> None:
    with (
        closing(sqlite3.connect(str(engine.url.database))) as source,
        closing(sqlite3.connect(target)) as copy,
    ):
        source.backup(copy)
