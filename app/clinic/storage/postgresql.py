"""A PostgreSQL connection that notices when its server has frozen."""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

CONNECT_TIMEOUT_S = 3
_SILENCE_S = 1.5

T = TypeVar("T")


class WatchfulConnection(psycopg.Connection[Any]):
    """Gives up on a statement when the server has been silent and doesn't answer a new connection either.

    A frozen server's host still acknowledges packets, so TCP never times out, and the server can't enforce a
    statement timeout. A fixed deadline would cut off slow statements and waits for a lock.
    """

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._watching(gen), *args, **kwargs)

    def _watching(self, steps: PQGen[T]) -> PQGen[T]:
        heard_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if ready:
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > _SILENCE_S:
                    self._require_answer()
                    heard_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _require_answer(self) -> None:
        try:
            psycopg.connect(self.info.dsn, password=self.info.password).close()
        except psycopg.errors.ConnectionTimeout:
            self.pgconn.finish()
            raise
        except psycopg.OperationalError:
            return  # a refusal is an answer, as from a server that has no connection to spare
