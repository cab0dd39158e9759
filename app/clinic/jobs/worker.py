"""A worker: DBOS queues the stored pieces and recovers interrupted ones, and Pebble runs each apart."""

import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from itertools import count

from dbos import DBOS, DBOSPortableJSONSerializer, EnqueueOptions
from pebble import ProcessExpired, concurrent
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.clinic.cases import removal
from app.clinic.clinic import Clinic
from app.clinic.cohorts import imports
from app.clinic.jobs import jobs, work
from app.clinic.jobs.orm import Piece
from app.clinic.storage import presence
from app.clinic.storage.outages import code_of
from app.toolkit.commands.batch import core_count

QUEUE = "pieces"
MOST_ATTEMPTS = 3
_TICK_S = 0.5
_TICKS_IN_AN_HOUR = 7200
_QUEUED_AHEAD = 200

_log = logging.getLogger(__name__)


@contextmanager
def working(clinic: Clinic, load_tools: work.LoadTools) -> Iterator[None]:
    """Run jobs in the background until the block ends. The next worker takes up what is unfinished then."""
    stop, cores = threading.Event(), threading.Semaphore(core_count())
    # Each piece is forked from a process that has loaded the tools, and gives its memory back when it ends.
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload([work.__name__, *(name for name in sys.modules if name.endswith(".tool"))])
    # Pebble's annotations say `mp_context`, which it would ignore.
    start = concurrent.process(daemon=False, context=context)(work.run_apart)  # type: ignore[call-overload]

    def job_if_due(piece_id: str) -> str | None:
        with clinic.reading() as session:
            return session.scalar(select(Piece.job_id).where(Piece.id == piece_id, Piece.is_due()))

    def is_called_off(job_id: str) -> bool:
        with clinic.reading() as session:
            return stop.is_set() or jobs.find(session, job_id).state == "cancelled"

    def attempt(piece_id: str) -> BaseException | None:
        """Run a piece in a process, if it is still to do. Returns what made that fail."""
        if stop.is_set() or (job_id := job_if_due(piece_id)) is None:
            return None
        running = start(clinic.settings, load_tools, piece_id)
        try:
            while not wait([running], _TICK_S).done:
                if is_called_off(job_id):
                    # It may just have finished, and Pebble raises if a result comes after the cancellation.
                    wait([running], 2 * _TICK_S)
                    return None
            return running.exception()
        finally:
            running.cancel()

    @DBOS.workflow(name="piece", max_recovery_attempts=None)
    def workflow(piece_id: str) -> None:
        try:
            for _ in range(MOST_ATTEMPTS):
                with cores:
                    if (error := attempt(piece_id)) is None:
                        return
                _log.error("A piece of a job failed (%s).", code_of(error))
                message = _explain(error)
                stop.wait(2 * _TICK_S)
            jobs.fail(clinic, piece_id, message)
        except SQLAlchemyError as outage:  # the piece is still stored, so it will be queued again
            _log.warning("A job waits for the database (%s).", code_of(outage))

    def keep_queueing() -> None:
        for tick in count():
            try:
                _queue_pieces(clinic)
                if tick % _TICKS_IN_AN_HOUR == 0:
                    imports.forget_abandoned_tables(clinic)
                    removal.expire(clinic)
            except Exception as error:
                _log.warning("The job queue can't be reached (%s); trying again.", code_of(error))
                stop.wait(2)
            if stop.wait(_TICK_S):
                return

    with presence.present(clinic, "worker") as name:
        _launch(clinic, name)
        threading.Thread(target=keep_queueing, daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=2)


def _launch(clinic: Clinic, name: str) -> None:
    DBOS(
        config={
            "name": "foredose",
            "system_database_url": clinic.settings.database.render_as_string(hide_password=False),
            "application_version": "1",  # or an earlier release's pieces would stay pending
            "executor_id": name,
            "serializer": DBOSPortableJSONSerializer(),
            "enable_otlp": False,
            "use_listen_notify": False,
            "sys_db_pool_size": 5,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    # The limit is shared, so it suits the largest worker. The spare piece saves waiting for a poll.
    limits = [core_count() + 1, *(queue.worker_concurrency or 0 for queue in DBOS.list_queues())]
    DBOS.register_queue(QUEUE, worker_concurrency=max(limits), on_conflict="always_update")


def _queue_pieces(clinic: Clinic) -> None:
    """Queue the stored pieces that DBOS doesn't hold, and recover those of workers that have died."""
    with clinic.reading() as session:
        # By number, so that a short job doesn't wait for the whole of a long one.
        first = select(Piece.id, Piece.number).where(Piece.is_due()).order_by(Piece.number, Piece.id)
        pieces = dict(session.execute(first.limit(_QUEUED_AHEAD)).all())
    if not pieces:
        return
    known = DBOS.list_workflows(load_input=False, load_output=False)
    busy = {each.executor_id or "" for each in known if each.status == "PENDING"}
    DBOS.recover_workflows(list(busy - presence.running(clinic, "worker")))
    live = {each.workflow_id for each in known if each.status in ("PENDING", "ENQUEUED")}
    DBOS.delete_workflows([each.workflow_id for each in known if each.workflow_id not in live])
    for piece_id in [each for each in pieces if each not in live]:
        # The workflow has the piece's ID, so it is queued once however many workers offer it.
        options = EnqueueOptions(workflow_name="piece", queue_name=QUEUE, workflow_id=piece_id)
        DBOS.enqueue_workflow_with_options({**options, "priority": pieces[piece_id] + 1}, piece_id)
    DBOS.wake_queue(QUEUE)


def _explain(error: BaseException) -> str:
    if isinstance(error, ProcessExpired):
        cause = f"Its process was stopped {MOST_ATTEMPTS} times, most likely for lack of memory."
        return f"{cause} Give the worker more, or use a smaller cohort."
    return f"It failed {MOST_ATTEMPTS} times ({code_of(error)}). Ask IT to run `foredose verify`."
