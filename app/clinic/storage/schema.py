"""What every table is declared with, and the times, IDs and hashes that rows hold."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """For anything that appears in a URL: it says nothing, and can't be guessed."""
    return secrets.token_hex(12)


def digest(text: str) -> str:
    """The SHA-256 of a text, which stands for it where the text itself mustn't be kept."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class UtcTime(TypeDecorator[datetime]):
    """SQLite keeps no time zone, so both engines store UTC without one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


# SQLite numbers rows by itself only where the key is a plain INTEGER, which there has 64 bits.
Serial = BigInteger().with_variant(Integer(), "sqlite")


class Base(DeclarativeBase):
    # SQLite's batch migrations can only alter constraints that have names.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {
        int: Serial,
        str: Text,
        datetime: UtcTime,
        dict[str, Any]: JSON,
        list[str]: JSON,
    }
