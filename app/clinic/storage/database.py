"""Connections to SQLite or PostgreSQL that behave alike."""

import zlib
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.clinic.storage.postgresql import CONNECT_TIMEOUT_S, WatchfulConnection

WRITE_WAIT_S = 30


def connect(url: URL) -> Engine:
    """An engine for either database, which connects when it is first used."""
    # A statement's parameters name patients, and would otherwise be in the text of its errors.
    common: dict[str, Any] = {"hide_parameters": True, "pool_size": 10, "max_overflow": 40}
    if url.get_backend_name() != "sqlite":
        return _connect_postgresql(url, common)

    # The driver begins no transaction by itself here; `begin_writing` does.
    engine = create_engine(url, connect_args={"timeout": WRITE_WAIT_S, "isolation_level": None}, **common)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # FULL: what was acknowledged survives a power cut. secure_delete: what was erased is overwritten.
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _connect_postgresql(url: URL, options: dict[str, Any]) -> Engine:
    engine = create_engine(url, pool_pre_ping=True, **options)

    @event.listens_for(engine, "do_connect")
    def watchfully(_dialect: object, _record: object, args: Any, keywords: dict[str, Any]) -> Any:
        return WatchfulConnection.connect(*args, **{"connect_timeout": CONNECT_TIMEOUT_S, **keywords})

    return engine


def begin_writing(connection: Connection) -> None:
    """Take SQLite's write lock at the start, since it fails a reader that turns writer, without waiting."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def lock(session: Session, name: str, *, shared: bool = False) -> None:
    """Hold `name` against every other process until this transaction ends. SQLite has one writer anyway."""
    connection = session.connection()
    if connection.dialect.name == "postgresql":
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(take(zlib.crc32(name.encode()))))


def next_number(session: Session, column: InstrumentedAttribute[int]) -> int:
    """One more than the column's highest. It orders events, as a clock that can be corrected doesn't."""
    lock(session, str(column))
    return (session.scalar(select(func.max(column))) or 0) + 1
