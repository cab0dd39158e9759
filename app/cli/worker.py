"""`foredose worker`, and the one that `serve` runs beside itself."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from app.tools import load_tools

if TYPE_CHECKING:
    from app.clinic.clinic import Clinic
    from app.clinic.jobs.processes import LoadTools

_LOOK_EVERY_S = 0.2
_RESTART_AFTER_S = 2


def worker(child: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
    """Run background jobs on every core. Several workers can share one PostgreSQL database."""
    from app.clinic.clinic import Clinic
    from app.clinic.settings import read_settings

    stop = threading.Event()
    if child:
        # The parent has migrated the database. Its pipe closes however it ends, even when it is killed.
        threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
        clinic = Clinic(read_settings(), {})
    else:
        from app.cli.installation import installed_clinic

        clinic = installed_clinic()
        print("The worker is running. Press Ctrl+C to stop it.", file=sys.stderr)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    work_until(stop, clinic, load_tools, until_idle=child)


def work_until(stop: threading.Event, clinic: "Clinic", tools: "LoadTools", until_idle: bool = False) -> None:
    """This ends the process, without waiting for the piece in hand, which the next worker takes up."""
    # DBOS would take a cloud service's address from these.
    for name in [name for name in os.environ if name.startswith("DBOS_")]:
        del os.environ[name]
    from app.clinic.jobs.queue import Worker

    Worker(clinic, tools).run(stop, until_idle)
    os._exit(0)


@contextmanager
def worker_process(clinic: "Clinic") -> Iterator[None]:
    """Run a worker as a child process whenever there is work. An idle one would hold 80 MB for nothing."""
    from sqlalchemy.exc import SQLAlchemyError

    # -P: an `app` in the current folder is not ours.
    command = [sys.executable, "-P", "-m", "app.cli", "worker", "--child"]
    settings = clinic.settings
    place = {"FOREDOSE_DATA_DIR": str(settings.data_dir), "FOREDOSE_DATABASE_URL": settings.database_url}
    stop = threading.Event()

    def keep_ready() -> None:
        while not stop.wait(_LOOK_EVERY_S):
            try:
                if not _has_work(clinic):
                    continue
                # Its own session, so that Ctrl+C reaches it only through us.
                with subprocess.Popen(
                    command, stdin=subprocess.PIPE, env=os.environ | place, start_new_session=True
                ) as process:
                    while process.poll() is None and not stop.wait(_LOOK_EVERY_S):
                        pass
                    process.kill()
                failed = process.returncode != 0
            except (OSError, SQLAlchemyError):  # no memory to start it, or the database is away
                failed = True
            if failed:
                stop.wait(_RESTART_AFTER_S)

    keeper = threading.Thread(target=keep_ready, name="worker", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()


def _has_work(clinic: "Clinic") -> bool:
    from app.clinic.cohorts import imports
    from app.clinic.jobs import jobs

    with clinic.reading() as session:
        return jobs.any_unfinished(session) or imports.any_abandoned(session)
