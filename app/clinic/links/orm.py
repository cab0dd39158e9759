"""The table of links."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from app.clinic.storage.schema import Base


class StoredLink(Base):
    """A link's settings without its secrets, and the outcome of its last test."""

    __tablename__ = "links"

    id: Mapped[str] = mapped_column(primary_key=True)  # the kind's name, where there is only one of a kind
    kind: Mapped[str]
    settings: Mapped[dict[str, Any]]
    version: Mapped[str]  # new at each change; it names the file of secrets
    tested_at: Mapped[datetime | None]
    test_passed: Mapped[bool | None]
    test_message: Mapped[str | None]
