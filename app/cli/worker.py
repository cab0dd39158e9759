"""`foredose worker`, and the one that `serve` runs within itself."""

import logging
import os
import sys
from contextlib import AbstractContextManager

from app.cli.installation import installed_clinic, wait_for_stop
from app.clinic.clinic import Clinic
from app.clinic.jobs.work import LoadTools
from app.clinic.operations.logs import start_logging
from app.tools import load_tools


def worker() -> None:
    """Run background jobs on every core. Several workers can share one PostgreSQL database."""
    start_logging()
    with worker_process(installed_clinic()):
        logging.getLogger("foredose").info("The worker is running.")
        wait_for_stop()


def worker_process(clinic: Clinic, tools: LoadTools = load_tools) -> AbstractContextManager[None]:
    """Make this process a worker, for the length of a `with` block."""
    # Its processes must import this `app`, and not one in the current folder.
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    # DBOS would take a cloud service's address from these, as it is imported.
    for name in [name for name in os.environ if name.startswith("DBOS_")]:
        del os.environ[name]
    from app.clinic.jobs.worker import working

    return working(clinic, tools)
