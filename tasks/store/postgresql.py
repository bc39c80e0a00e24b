"""A connection to PostgreSQL that tells a long statement from a server that hangs."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")

SILENCE_SECONDS = 3
# Any statement counts, since behind a pooler a connection does not know its server's process.
_AT_WORK = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'active'
AND wait_event_type IS DISTINCT FROM 'Client' AND query_start < now() - interval '1 second'"""


class WatchedConnection(psycopg.Connection[Any]):
    """A connection that gives up on a frozen server.

    psycopg would wait for ever, and TCP's own timeouts miss such a server, since its kernel still answers.
    """

    _open_another: Callable[[], psycopg.Connection[Any]] | None = None

    @classmethod
    def open(cls, **arguments: Any) -> Self:
        connection = cls.connect(**arguments)
        connection._open_another = partial(cls.connect, **arguments, autocommit=True)
        return connection

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        """Run psycopg's `steps`, and raise if the server is silent and is not working on any statement.

        psycopg resumes this generator whenever the socket is ready, and ten times a second while it is not.
        """
        heard_at, is_at_work = time.monotonic(), True
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at, is_at_work = time.monotonic(), True
                elif not is_at_work:  # and its answer did not come while the server was asked
                    self.pgconn.finish()
                    raise psycopg.OperationalError("it has fallen silent")
                elif time.monotonic() - heard_at > SILENCE_SECONDS:
                    is_at_work, heard_at = self._is_at_work(), time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    def _is_at_work(self) -> bool:
        if self._open_another is None:
            return False
        try:
            with self._open_another() as other:
                return bool(other.execute(_AT_WORK).fetchone())
        except psycopg.OperationalError:
            return False
