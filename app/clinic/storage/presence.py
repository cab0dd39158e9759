"""Which of an installation's processes are running. Each locks a file, which is released however it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from filelock import FileLock, Timeout

from app.clinic.clinic import Clinic
from app.clinic.storage.schema import new_id
from app.errors import ConflictError

Role = Literal["server", "worker", "receiver", "backup", "restore"]


@contextmanager
def present(clinic: Clinic, role: Role) -> Iterator[str]:
    """Count this process as running, and give its name. A restore runs alone."""
    name = f"{role}-{new_id()}"
    with FileLock(clinic.folder("running") / name):
        if others := running(clinic, "*" if role == "restore" else "restore") - {name}:
            roles = ", ".join(sorted({other.partition("-")[0] for other in others}))
            remedy = "Stop those processes first." if role == "restore" else "Wait until it has ended."
            raise ConflictError(f"This installation is in use ({roles}).", remedy)
        yield name


def running(clinic: Clinic, role: Role | Literal["*"]) -> set[str]:
    """The names of the running processes in a role."""
    names = set()
    for path in clinic.folder("running").glob(f"{role}-*"):
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        except Timeout:
            names.add(path.name)
    return names
