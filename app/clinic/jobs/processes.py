"""The processes in which a worker computes: one a core, started for work and ended when idle.

So the worker itself stays small, a cancelled job stops at once, and a crash takes only its own piece.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Literal

from app.clinic.clinic import Clinic
from app.clinic.settings import Settings
from app.toolkit.contract.tool import Tool

LoadTools = Callable[[], Mapping[str, Tool]]  # a top-level function, since it is sent by name

IDLE_S = 15
_NICENESS = 10  # calculators in the web process come first


class WorkProcess:
    def __init__(self, settings: Settings, load_tools: LoadTools) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, settings, load_tools))
        self._process.start()
        theirs.close()
        self.used_at = time.monotonic()

    def run(self, piece_id: str, wanted: Callable[[], bool]) -> Literal["ended", "retry", "crashed"]:
        try:
            self._pipe.send(piece_id)
            while not self._pipe.poll(1):
                # The second wait lets a piece that has just stored its result say so.
                if not wanted() and not self._pipe.poll(1):
                    self.end()
                    return "ended"
            return "ended" if self._pipe.recv() else "retry"
        except (EOFError, OSError):
            self.end()
            return "crashed"
        finally:
            self.used_at = time.monotonic()

    @property
    def alive(self) -> bool:
        return not self._pipe.closed

    def end(self) -> None:
        if self.alive:
            self._pipe.close()
            if os.name == "posix" and self._process.pid:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()


class WorkProcesses:
    def __init__(self, settings: Settings, load_tools: LoadTools, most: int) -> None:
        self._start = lambda: WorkProcess(settings, load_tools)
        self._room = threading.Semaphore(most)
        self._lock = threading.Lock()
        self._idle: list[WorkProcess] = []

    @contextmanager
    def one(self) -> Iterator[WorkProcess]:
        with self._room:
            with self._lock:
                process = self._idle.pop() if self._idle else self._start()
            try:
                yield process
            except BaseException:
                process.end()
                raise
            if process.alive:
                with self._lock:
                    self._idle.append(process)

    def end_idle(self) -> None:
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0].used_at > IDLE_S:
                self._idle.pop(0).end()


def _serve(pipe: Connection, settings: Settings, load_tools: LoadTools) -> None:
    if os.name == "posix":
        os.setpgid(0, 0)  # a group of its own, so that the processes that a trainer starts end with it
        os.nice(_NICENESS)
    threading.Thread(target=_end_with_worker, daemon=True).start()

    from sqlalchemy.exc import DBAPIError

    from app.clinic.jobs.work import run_piece

    clinic = Clinic(settings, load_tools())
    with suppress(EOFError, BrokenPipeError):
        while True:
            try:
                run_piece(clinic, pipe.recv())
            except DBAPIError:
                pipe.send(False)
            else:
                pipe.send(True)


def _end_with_worker() -> None:
    worker = multiprocessing.parent_process()
    assert worker is not None
    worker.join()
    if os.name == "posix":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)
