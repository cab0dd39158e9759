"""The table of protocols."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.storage.schema import Base, now


class ProtocolVersion(Base):
    """One version of a protocol. The newest is in force, and a starter's first is in the source code."""

    __tablename__ = "protocol_versions"

    key: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    values: Mapped[dict[str, Any]]  # a toolkit ProtocolText
    confirmed: Mapped[bool]
    retired: Mapped[bool]
    at: Mapped[datetime] = mapped_column(default=now)
    user_name: Mapped[str]
