"""Jobs under real worker processes, and the guarantee that each takes effect once."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import select, text

from app.clinic.jobs import jobs, work
from app.clinic.jobs.orm import Piece
from app.clinic.models import drafts, registry
from app.clinic.storage import presence
from tests.support import lifecycle, toy
from tests.support.environment import ROOT
from tests.support.jobs import run_jobs
from tests.support.pelvis import pelvis_file
from tests.support.web import actor

WORKER = """
from app.cli.installation import wait_for_stop
from app.cli.worker import worker_process
from app.clinic.clinic import Clinic
from app.clinic.settings import read_settings
from tests.support.toy import load_tools
with worker_process(Clinic(read_settings(), {}), load_tools):
    wait_for_stop()
"""


@pytest.fixture
def start_worker(clinic):
    started = []
    place = {
        "FOREDOSE_DATA_DIR": str(clinic.settings.data_dir),
        "FOREDOSE_DATABASE_URL": clinic.settings.database_url,
    }

    def start():
        command = [sys.executable, "-c", WORKER]
        started.append(subprocess.Popen(command, cwd=ROOT, env=os.environ | place))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def train(clinic, cohort_id, **options):
    return drafts.start_training(clinic, actor("planner"), cohort_id, toy.Options(**options))


def held(clinic, cohort_id, gate):
    """A job that is in the middle of its fit, and the process that it is in."""
    gate.touch()
    job, started = train(clinic, cohort_id, hold_while=str(gate)), Path(f"{gate}.started")
    return job, int(until(lambda: started.exists() and started.read_text()))


def versions(clinic, cohort_id):
    with clinic.reading() as session:
        return [version.id for version in registry.trained_on(session, cohort_id)]


@pytest.mark.both_engines
def test_a_killed_job_finishes_once_after_a_restart_and_a_cancelled_one_never(clinic, start_worker, tmp_path):
    cohort_id, worker = lifecycle.cohort(clinic), start_worker()
    cancelled, pid = held(clinic, cohort_id, tmp_path / "first")
    jobs.cancel(clinic, actor("planner"), cancelled.id)
    until(lambda: not is_running(pid))

    job, pid = held(clinic, cohort_id, tmp_path / "second")
    worker.kill()
    until(lambda: not is_running(pid))
    (tmp_path / "second").unlink()
    assert (jobs.wait(clinic, job.id, 0).state, versions(clinic, cohort_id)) == ("running", [])

    start_worker()
    job = jobs.wait(clinic, job.id, 120)
    assert (job.state, versions(clinic, cohort_id)) == ("done", [job.model_id])
    ends = {each.subject: each.details["state"] for each in lifecycle.audited(clinic, "job.finish")}
    assert (ends[cancelled.id], ends[job.id]) == ("cancelled", "done")


def test_a_running_worker_takes_over_from_one_that_is_stopped(clinic, start_worker, tmp_path):
    cohort_id, first = lifecycle.cohort(clinic), start_worker()
    job, pid = held(clinic, cohort_id, tmp_path / "gate")
    second = start_worker()
    until(lambda: len(presence.running(clinic, "worker")) == 2)
    first.terminate()
    assert first.wait(60) == 0
    until(lambda: not is_running(pid))
    (tmp_path / "gate").unlink()
    assert not jobs.lacks_worker(clinic, job)
    assert jobs.wait(clinic, job.id, 120).state == "done"
    second.kill()
    second.wait()
    assert jobs.lacks_worker(clinic, job)


def test_a_lasting_crash_or_database_error_ends_the_job_and_the_worker_lives(clinic, start_worker, capfd):
    cohort_id = lifecycle.cohort(clinic)
    job = train(clinic, cohort_id)
    with clinic.transaction() as session:
        session.execute(text("ALTER TABLE cohort_members RENAME TO mislaid"))
    worker = start_worker()
    job = jobs.wait(clinic, job.id, 120)
    assert job.state == "failed" and "3 times (SQLITE_ERROR)" in job.message
    assert capfd.readouterr().err.count("A piece of a job failed (SQLITE_ERROR)") == 3

    with clinic.transaction() as session:
        session.execute(text("ALTER TABLE mislaid RENAME TO cohort_members"))
    crashing = jobs.wait(clinic, train(clinic, cohort_id, fault="crash").id, 120)
    assert worker.poll() is None
    assert crashing.state == "failed" and "stopped 3 times" in crashing.message


@pytest.mark.both_engines
def test_a_piece_that_two_workers_compute_takes_effect_once(clinic, tmp_path):
    cohort_id, gate = lifecycle.cohort(clinic), tmp_path / "gate"
    gate.touch()
    train(clinic, cohort_id, hold_while=str(gate))
    with clinic.reading() as session:
        piece_id = session.scalar(select(Piece.id))
    with ThreadPoolExecutor(2) as pool:
        both = [pool.submit(work.run_piece, clinic, piece_id) for _ in range(2)]
        started = Path(f"{gate}.started")
        until(lambda: started.exists() and len(started.read_text().split()) == 2)
        gate.unlink()
        for each in both:
            each.result()
    assert len(versions(clinic, cohort_id)) == len(lifecycle.audited(clinic, "job.finish")) == 1


def test_a_job_is_stored_with_its_audit_entry_or_not_at_all(clinic, monkeypatch):
    cohort_id = lifecycle.cohort(clinic)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(jobs.audit, "log", lambda *_, **__: 1 / 0)
        train(clinic, cohort_id)
    with clinic.reading() as session:
        assert jobs.recent(session, 5) == []
    job, double_click = train(clinic, cohort_id), train(clinic, cohort_id)
    assert [each.subject for each in lifecycle.audited(clinic, "job.submit")] == [job.id] == [double_click.id]


@pytest.mark.both_engines
def test_a_damaged_cohort_file_leaves_out_only_its_patient_until_it_is_added_again(clinic, api):
    planner = api("planner")
    files = [("files", (f"{name}.dcm", pelvis_file(name))) for name in "AB"]
    form = {"tool": "toy", "name": "Plans", "options": '{"organ": "Rectum"}'}
    job = planner.post("/api/v1/cohorts/dicom", data=form, files=files).json()
    url = f"/api/v1/cohorts/{job['cohort_id']}"
    clinic.files.path(clinic.files.put(files[0][1][1])).write_bytes(files[1][1][1])
    run_jobs(clinic)
    cohort = planner.get(url).json()
    assert cohort["used"] == 1 and "stored file is damaged" in cohort["excluded"][0]["reason"]
    planner.post(f"{url}/files", files=files[:1])
    run_jobs(clinic)
    assert planner.get(url).json()["used"] == 2
