"""Heavy requests take turns, so that many at once need no more memory than a few.

Whatever reads a patient's files or draws a PDF calls `take_turn` first. In a request, that waits for one of
the server's few places and keeps it until the request ends. In a command or a job it does nothing.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

from app.errors import UnavailableError

MOST_WAITING = 100

_take: ContextVar[Callable[[], None]] = ContextVar("take_turn", default=lambda: None)


class Abandoned(Exception):
    """Nobody is waiting for this request's answer any more."""


def take_turn() -> None:
    """Wait for this request's turn at heavy work. Call it outside any transaction."""
    _take.get()()


@contextmanager
def carried_through() -> Iterator[None]:
    """Heavy work that a stored change calls for. It goes on if the user has gone, or the queue is full."""
    with suppress(Abandoned, UnavailableError):
        take_turn()
    before = _take.set(lambda: None)
    try:
        yield
    finally:
        _take.reset(before)


class Turns:
    """One server's places for heavy work, and the queue for them."""

    def __init__(self, places: int) -> None:
        self._places = threading.Semaphore(places)
        self._queue = threading.Semaphore(places + MOST_WAITING)

    @contextmanager
    def offered(self, is_abandoned: Callable[[], bool]) -> Iterator[None]:
        """Let the request inside the block take a turn, which ends with the block."""
        has_turn = False

        def take() -> None:
            nonlocal has_turn
            if not has_turn:
                if not self._queue.acquire(blocking=False):
                    raise UnavailableError("Too many requests are waiting.", "Try again in a minute.")
                held.callback(self._queue.release)
                held.enter_context(self._places)
                has_turn = True
            if is_abandoned():
                raise Abandoned

        with ExitStack() as held:
            held.callback(_take.reset, _take.set(take))
            yield
