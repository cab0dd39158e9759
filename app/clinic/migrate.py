"""Bring a database up to this release's schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Engine

from app.bundled import MIGRATIONS
from app.clinic.database import begin_writing, lock
from app.clinic.schema import now
from app.errors import ConflictError


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(engine: Engine, backups: Path, revision: str = "head") -> None:
    """All or nothing, and safe when several processes start at once. SQLite is copied first."""
    config = alembic_config()
    scripts = ScriptDirectory.from_config(config)
    sqlite = engine.dialect.name == "sqlite"
    with engine.connect() as connection:
        if sqlite:
            # A batch migration drops and remakes a table, which must not cascade. The setting can't
            # change inside a transaction, so this connection is not used again.
            connection.detach()
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        begin_writing(connection)
        lock(connection, "migrate")
        current = MigrationContext.configure(connection).get_current_revision()
        if current == scripts.get_current_head():
            return
        if current and current not in {script.revision for script in scripts.walk_revisions()}:
            raise ConflictError(
                "The database was written by a newer release of Foredose.",
                "Upgrade Foredose, or restore a backup that this release made.",
            )
        if current and sqlite:
            backups.mkdir(mode=0o700, exist_ok=True)
            copy_sqlite(engine, backups / f"before-upgrade-from-{current}-{now():%Y%m%dT%H%M%S}.sqlite")
        config.attributes["connection"] = connection
        command.upgrade(config, revision)
        connection.commit()


def copy_sqlite(engine: Engine, target: Path) -> None:
    with (
        closing(sqlite3.connect(str(engine.url.database))) as source,
        closing(sqlite3.connect(target)) as copy,
    ):
        source.backup(copy)
