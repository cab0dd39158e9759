"""Bring a database up to this release's schema."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine

from app.bundled import MIGRATIONS
from app.clinic.storage.database import begin_writing, lock
from app.clinic.storage.schema import now
from app.errors import ConflictError


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


@contextmanager
def changing_schema(engine: Engine) -> Iterator[Connection]:
    """All or nothing, and one process at a time."""
    with engine.connect() as connection:
        if engine.dialect.name == "sqlite":
            # A batch migration drops and remakes a table, which must not cascade. The setting can't
            # change inside a transaction, so this connection is not used again.
            connection.detach()
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        begin_writing(connection)
        lock(connection, "schema")
        yield connection
        connection.commit()


def revision_of(connection: Connection) -> str | None:
    """None for an empty database. One that this release doesn't know is refused."""
    current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in {
        each.revision for each in ScriptDirectory.from_config(_config()).walk_revisions()
    }:
        raise ConflictError(
            "The database was written by a newer release of Foredose.",
            "Upgrade Foredose, or restore a backup that this release made.",
        )
    return current


def upgrade(connection: Connection, revision: str = "head") -> None:
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def migrate(engine: Engine, backups: Path) -> None:
    """SQLite is copied into `backups` first."""
    with changing_schema(engine) as connection:
        current = revision_of(connection)
        if current == ScriptDirectory.from_config(_config()).get_current_head():
            return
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
