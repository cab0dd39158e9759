"""Drafts: what a user has typed on a page, and the page that answered a form, kept for a few hours.

They are files in the data folder, so typing takes no database lock, and no backup holds them. Each user has a
folder of their own. Keeping is best effort: with a full disk, pages work without it.
"""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from app.clinic.accounts.roles import Actor
from app.clinic.clinic import Clinic
from app.clinic.storage.files import writing
from app.clinic.storage.schema import digest
from app.formats.limits import MB

DRAFTS_FOLDER = "drafts"
KEPT_HOURS = 8
_MOST_BYTES_A_USER = 100 * MB
_SWEEP_EVERY_S = 60

Part = TypeVar("Part", bound=BaseModel)


def _digest(text: str) -> str:
    return digest(text)[:32]


def _root(clinic: Clinic) -> Path:
    return clinic.settings.data_dir / DRAFTS_FOLDER


def _age_s(path: Path) -> float:
    return abs(time.time() - path.stat().st_mtime)


@dataclass(frozen=True)
class Drafts:
    """One user's drafts. A draft has a key, and parts of several kinds, each under a name."""

    folder: Path

    @classmethod
    def of(cls, clinic: Clinic, actor: Actor) -> "Drafts":
        # With other roles, the user may no longer see what a kept page shows.
        return cls(_root(clinic) / _digest(repr((actor.name, sorted(actor.roles)))))

    @classmethod
    def of_token(cls, clinic: Clinic, token: str) -> "Drafts | None":
        """Those of the user who was lately served pages with this form token, signed in or not."""
        for mark in _root(clinic).glob(f"*/{_digest(token)}.token"):
            with suppress(OSError):
                return cls(mark.parent) if _age_s(mark) < KEPT_HOURS * 3600 else None
        return None

    def note_token(self, token: str) -> None:
        """Note that this user's pages carry this form token."""
        with suppress(OSError):
            self.create()
            (self.folder / f"{_digest(token)}.token").touch(0o600)
            _sweep(self.folder.parent)

    def create(self) -> None:
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)

    def path(self, key: str, kind: type[BaseModel], name: str = "") -> Path:
        return self.folder / f"{_digest(key)}.{kind.__name__}.{_digest(name)}.json"

    def keep(self, key: str, part: BaseModel, name: str = "") -> bool:
        """Keep a part in place of any of its kind and name, and say whether that worked."""
        try:
            self.create()
            with writing(self.path(key, type(part), name), durable=False) as file:
                file.write(part.model_dump_json().encode())
            _sweep(self.folder.parent)
        except (OSError, ValueError):  # the latter for text that isn't Unicode
            return False
        return True

    def parts(self, key: str, kind: type[Part], within_s: float = KEPT_HOURS * 3600) -> list[Part]:
        """A draft's parts of one kind, oldest first."""
        found = []
        for path in self.folder.glob(f"{_digest(key)}.{kind.__name__}.*.json"):
            with suppress(OSError, ValidationError):  # it was swept just now, or another release wrote it
                if _age_s(path) < within_s:
                    found.append((path.stat().st_mtime_ns, kind.model_validate_json(path.read_bytes())))
        return [part for _, part in sorted(found, key=lambda each: each[0])]

    def discard(self, key: str, kind: type[BaseModel]) -> None:
        self.path(key, kind).unlink(missing_ok=True)


def erase_all(clinic: Clinic) -> None:
    """Remove everyone's drafts: one can hold a patient's values without any identifier."""
    shutil.rmtree(_root(clinic), ignore_errors=True)


def erase_mentioning(clinic: Clinic, mentions: Callable[[str], bool]) -> None:
    for path in _root(clinic).glob("*/*.json"):
        with suppress(FileNotFoundError):
            if mentions(path.read_text(errors="replace")):
                path.unlink()


def _sweep(root: Path) -> None:
    """Remove what is too old and, past a user's share of the disk, their oldest."""
    marker = root / ".swept"
    if marker.exists() and _age_s(marker) < _SWEEP_EVERY_S:
        return
    marker.touch()
    for folder in filter(Path.is_dir, root.iterdir()):
        held = 0
        with suppress(FileNotFoundError):  # another process is sweeping
            for path in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
                held += path.stat().st_size
                if held > _MOST_BYTES_A_USER or _age_s(path) > KEPT_HOURS * 3600:
                    path.unlink()
