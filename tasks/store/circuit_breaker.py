"""A circuit breaker, which makes calls fail at once for a short while after a server has timed out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from acclimate.tasks.errors import Unreachable

_SLOW_SECONDS = 1
"""A quicker failure, such as a refused connection, costs the next call nothing."""


class CircuitBreaker:
    """A circuit breaker: after a call has waited in vain for a server, further calls fail at once for `seconds`.

    Without it, a request would wait once for each of its calls, and behind others for a thread or a lock.
    """

    def __init__(self, code: str, seconds: float = 2) -> None:
        self._code, self._seconds, self._message, self._until = code, seconds, "", 0.0

    @contextmanager
    def guard(self) -> Iterator[None]:
        if (start := time.monotonic()) < self._until:
            raise Unreachable(self._code, self._message)
        try:
            yield
        except Unreachable as error:
            if error.code == self._code and time.monotonic() - start > _SLOW_SECONDS:
                self._message, self._until = error.message, time.monotonic() + self._seconds
            raise
