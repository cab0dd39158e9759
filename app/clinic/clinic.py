"""One installation: its database, its files and its tools."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.orm import Session

from app.clinic.settings import Settings
from app.clinic.storage.database import WRITE_WAIT_S, begin_writing, connect
from app.clinic.storage.files import FileStore
from app.errors import NotFoundError
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.tool import Tool

CHART_FOLDER = "charts"  # pages fill it, and erasure empties it


class Clinic:
    """An open installation. It creates the data folder, but doesn't migrate the database: see startup.py."""

    def __init__(self, settings: Settings, tools: Mapping[str, Tool], *, demo: bool = False) -> None:
        self.settings = settings
        self.tools = tools
        self.analyses: dict[str, Analysis] = {a.kind: a for tool in tools.values() for a in tool.analyses}
        self.demo = demo
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if settings.data_dir.stat().st_mode & 0o077:
            settings.data_dir.chmod(0o700)
        self.files = FileStore(self.folder("files"))
        self.engine = connect(settings.database)
        self._writer = threading.Lock()

    def folder(self, name: str) -> Path:
        path = self.settings.data_dir / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def tool(self, name: str) -> Tool:
        if name not in self.tools:
            raise NotFoundError("There is no such tool.", f"Use one of: {', '.join(self.tools)}.")
        return self.tools[name]

    def reading(self) -> Session:
        """A session for reading, to use in a `with`. What it loaded stays readable afterwards."""
        return Session(self.engine, expire_on_commit=False, autoflush=False)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """A use case's one transaction. On SQLite it holds the only write lock, so compute before it."""
        # SQLite's writers poll for its lock, and one of many can miss until it times out, so they queue.
        queued = self.engine.dialect.name == "sqlite" and self._writer.acquire(timeout=WRITE_WAIT_S)
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                begin_writing(session.connection())
                yield session
        finally:
            if queued:
                self._writer.release()

    def close(self) -> None:
        self.engine.dispose()
