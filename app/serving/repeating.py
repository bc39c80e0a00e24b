"""Background work that goes on through any failure."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from acclimate.app.serving.metrics import Metrics
from acclimate.app.serving.upstream import AppFailure

LONGEST_PAUSE = 30.0
_log = logging.getLogger(__name__)


@contextmanager
def repeating(task: str, step: Callable[[], None], seconds: float, metrics: Metrics) -> Iterator[None]:
    """Call `step` on a thread, with `seconds` between the calls. Each failure in a row doubles that pause."""
    stop = threading.Event()

    def repeat() -> None:
        pause, logged = 0.0, None
        while not stop.wait(pause):
            try:
                step()
                pause, logged = seconds, None
            except Exception as error:
                metrics.app_failures.inc(isinstance(error, AppFailure))
                if str(error) != logged:
                    _log.warning("%s failed, and will be tried again: %s", task, error)
                pause, logged = min(2 * max(pause, seconds), LONGEST_PAUSE), str(error)

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
