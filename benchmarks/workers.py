"""Reading a DICOM cohort on PostgreSQL: one worker against two, each held to a core, and with one killed.

`python -m benchmarks.workers [PLANS]`. It needs Linux, two cores and PostgreSQL's server programs.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from app.clinic.accounts.roles import SYSTEM
from app.clinic.cohorts import cohorts, from_cases
from app.clinic.jobs import jobs
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.toolkit.contract.demo_kit import write_files
from app.tools import load_tools
from app.tools.liver import simulate
from app.tools.liver.simulated_patients import simulate_patient
from benchmarks.harness import FOREDOSE, Row, main
from tests.support.postgres import postgres_server

ANATOMIES = 10
_LABEL = "XXXXX"


def write_plans(folder, count):
    """A few simulated plans under many IDs. Each is still read and computed afresh."""
    for anatomy in range(ANATOMIES):
        files = simulate.dicom_files(simulate_patient(np.random.default_rng(anatomy), 1), _LABEL, anatomy)
        for number in range(anatomy, count, ANATOMIES):
            renamed = {
                name: data.replace(f"-{_LABEL}".encode(), b"-%05d" % number) for name, data in files.items()
            }
            write_files(folder / str(number), renamed)


def read_cohort(clinic, folder, cores, kill=False):
    """The job's seconds, from being stored to done, and the rows that it gave."""
    place = {
        "FOREDOSE_DATA_DIR": str(clinic.settings.data_dir),
        "FOREDOSE_DATABASE_URL": clinic.settings.database_url,
    }
    with ExitStack() as stack:

        def start(core):
            pin = partial(os.sched_setaffinity, 0, {core})
            worker = subprocess.Popen([FOREDOSE, "worker"], env=os.environ | place, preexec_fn=pin)
            stack.enter_context(worker)
            stack.callback(worker.terminate)
            return worker

        workers = [start(core) for core in cores]
        time.sleep(5)
        options = from_cases.extraction_of(clinic, "liver").options()
        job = from_cases.from_cases(clinic, SYSTEM, "liver", "Benchmark", [folder], options)
        if kill:
            while (job := jobs.wait(clinic, job.id, 0.2)).progress < 0.3 and not job.finished_at:
                pass
            workers[0].kill()
            start(cores[0])
        job = jobs.wait(clinic, job.id, 3600)
    assert job.state == "done", job.message
    with clinic.reading() as session:
        rows = cohorts.rows(clinic, session, cohorts.find(session, job.cohort_id))
    return (job.finished_at - job.created_at).total_seconds(), rows


def measure(count=1000):
    cores = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as temporary, postgres_server(durable=True) as server:
        folder = Path(temporary)
        write_plans(folder / "plans", count)
        clinic = open_clinic(
            Settings(data_dir=folder / "data", database_url=server.new_database()), load_tools()
        )
        one_s, expected = read_cohort(clinic, folder / "plans", cores[:1])
        two_s, by_two = read_cohort(clinic, folder / "plans", cores)
        killed_s, after_kill = read_cohort(clinic, folder / "plans", cores, kill=True)
        clinic.close()
    assert len(expected) == count and by_two == after_kill == expected
    size = f"{count:,} liver plans"
    return [
        Row("Read a cohort, two workers", "job", size, two_s, "one worker", one_s),
        Row(
            "The same, one killed and restarted", "job", size, killed_s, "not killed", two_s, "the same rows"
        ),
    ]


if __name__ == "__main__":
    main(partial(measure, *map(int, sys.argv[1:])))
