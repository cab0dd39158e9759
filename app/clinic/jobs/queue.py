"""A worker. DBOS queues the stored pieces, gives each to one worker, and recovers those of a dead one."""

import logging
import threading
import time
from datetime import datetime, timedelta

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID
from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError

from app.clinic.clinic import Clinic
from app.clinic.cohorts import imports
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Heartbeat, Piece
from app.clinic.jobs.processes import IDLE_S, LoadTools, WorkProcesses
from app.clinic.storage.schema import new_id, now
from app.toolkit.commands.batch import core_count

# Pinned: DBOS would derive it from the source, and leave an earlier release's jobs pending.
APPLICATION_VERSION = "1"
QUEUE = "pieces"
TICK_S = 0.2
BEAT_S = 1.5
DEAD_AFTER_S = 6
MOST_CRASHES = 3
_QUEUED_AHEAD = 200
_TIDY_EVERY_S = 3600

_log = logging.getLogger(__name__)


class Worker:
    """One to a process, as DBOS is."""

    def __init__(self, clinic: Clinic, load_tools: LoadTools) -> None:
        self.clinic = clinic
        self.id = new_id()
        self._processes = WorkProcesses(clinic.settings, load_tools, core_count())
        self._offered: set[str] = set()
        self._heard: dict[str, tuple[datetime | None, float]] = {}  # a worker's last beat, and when we saw it
        self._beat_due = self._tidy_due = self._busy_at = 0.0

        @DBOS.workflow(name="piece", max_recovery_attempts=None)
        def workflow(piece_id: str) -> None:
            DBOS.run_step({"name": "run"}, self._run, piece_id)

        self._workflow = workflow

    def run(self, stop: threading.Event, until_idle: bool = False) -> None:
        """Until `stop`. What is unfinished then is recovered, as after a crash."""
        if until_idle:  # it was started for a job, so a process gets ready while DBOS does
            with self._processes.one():
                pass
        self._launch()
        self._busy_at = time.monotonic()
        while not stop.is_set():
            try:
                self._tick()
            except Exception as error:
                _log.warning("The job queue can't be reached (%s); trying again.", type(error).__name__)
                stop.wait(2)
            else:
                if until_idle and time.monotonic() - self._busy_at > IDLE_S:
                    return
            stop.wait(TICK_S)

    def _launch(self) -> None:
        url = self.clinic.settings.database.render_as_string(hide_password=False)
        DBOS(
            config={
                "name": "foredose",
                "system_database_url": url,
                "application_version": APPLICATION_VERSION,
                "executor_id": self.id,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "use_listen_notify": False,
                "sys_db_pool_size": 5,
                "log_level": "ERROR",
            }
        )
        DBOS.launch()
        # The limit is shared, so it suits the largest worker. The spare piece saves waiting for a poll.
        limits = [queue.worker_concurrency or 0 for queue in DBOS.list_queues() if queue.name == QUEUE]
        DBOS.register_queue(
            QUEUE, worker_concurrency=max([core_count() + 1, *limits]), on_conflict="always_update"
        )

    def _tick(self) -> None:
        self._processes.end_idle()
        if time.monotonic() >= self._tidy_due:
            self._tidy_due = time.monotonic() + _TIDY_EVERY_S
            imports.forget_abandoned_tables(self.clinic)
        with self.clinic.reading() as session:
            # By number, so that a short job doesn't wait for the whole of a long one.
            first = select(Piece.id, Piece.number).order_by(Piece.number, Piece.id).limit(_QUEUED_AHEAD)
            pieces = dict(session.execute(first).all())
        if not pieces:
            if self._offered:
                ended = DBOS.list_workflows(status="SUCCESS", load_input=False, load_output=False)
                DBOS.delete_workflows([workflow.workflow_id for workflow in ended])
                self._offered.clear()
            return
        self._busy_at = time.monotonic()
        if time.monotonic() >= self._beat_due:
            self._beat_due = time.monotonic() + BEAT_S
            self._recover(list(pieces), self._beat())
        for piece_id in [each for each in pieces if each not in self._offered]:
            # The workflow has the piece's ID, so every worker can offer it and it is queued once.
            with SetWorkflowID(piece_id), SetEnqueueOptions(priority=pieces[piece_id] + 1):
                DBOS.enqueue_workflow(QUEUE, self._workflow, piece_id)
            self._offered.add(piece_id)
        DBOS.wake_queue(QUEUE)

    def _beat(self) -> dict[str, datetime]:
        with self.clinic.transaction() as session:
            session.merge(Heartbeat(id=self.id, at=now()))
            session.execute(delete(Heartbeat).where(Heartbeat.at < now() - timedelta(days=1)))
            return dict(session.execute(select(Heartbeat.id, Heartbeat.at)).all())

    def _recover(self, piece_ids: list[str], beats: dict[str, datetime]) -> None:
        """Requeue the pieces of a worker whose heartbeat has stopped, and any that DBOS gave up on."""
        workflows = DBOS.list_workflows(workflow_ids=piece_ids, load_input=False, load_output=False)
        for worker in {each.executor_id or "" for each in workflows if each.status == "PENDING"} - {self.id}:
            # Timed by our own clock, since machines' clocks differ.
            if worker not in self._heard or self._heard[worker][0] != beats.get(worker):
                self._heard[worker] = beats.get(worker), time.monotonic()
            elif time.monotonic() - self._heard[worker][1] > DEAD_AFTER_S:
                DBOS.recover_workflows([worker])
        live = {each.workflow_id for each in workflows if each.status in ("PENDING", "ENQUEUED")}
        if ended := [each.workflow_id for each in workflows if each.workflow_id not in live]:
            DBOS.delete_workflows(ended)
        self._offered -= set(piece_ids) - live

    def _run(self, piece_id: str) -> None:
        crashes = 0
        while self._wanted(piece_id):
            with self._processes.one() as process:
                outcome = process.run(piece_id, lambda: self._wanted(piece_id))
            if outcome == "ended":
                return
            crashes += outcome == "crashed"
            if crashes == MOST_CRASHES:
                cause = f"Its process was stopped {crashes} times, most likely for lack of memory."
                jobs.fail(self.clinic, piece_id, f"{cause} Give the worker more, or use a smaller cohort.")
                return
            time.sleep(BEAT_S)

    def _wanted(self, piece_id: str) -> bool:
        try:
            with self.clinic.reading() as session:
                return session.get(Piece, piece_id) is not None
        except SQLAlchemyError:
            return True
