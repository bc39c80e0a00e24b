"""Sends the queue's most useful images to the app, at a limited rate."""

import logging
import time

from acclimate.app.serving.keeping import Kept
from acclimate.app.serving.metrics import Metrics
from acclimate.app.serving.queue import Queue
from acclimate.app.serving.upstream import Upstream

SEND_SECONDS = 1.0
BURST_SECONDS = 600
"""After a quiet time, the images of this many seconds may go at once."""
_log = logging.getLogger(__name__)


class Sender:
    def __init__(self, queue: Queue, upstream: Upstream, images_an_hour: int, metrics: Metrics) -> None:
        self._queue, self._upstream, self._metrics = queue, upstream, metrics
        self._rate = images_an_hour / 3600
        self._burst = self._allowance = max(1, images_an_hour * BURST_SECONDS / 3600)
        self._time = time.monotonic()

    def step(self) -> None:
        """Send as many images as the rate allows now."""
        before, self._time = self._time, time.monotonic()
        self._allowance = min(self._burst, self._allowance + (self._time - before) * self._rate)
        while batch := self._queue.best(int(self._allowance)):
            self._send(batch)

    def _send(self, batch: list[Kept]) -> None:
        if self._upstream.send(batch):
            outcome = self._metrics.sent
        elif len(batch) == 1:
            _log.warning("The app refused the image %r, so it is dropped.", batch[0].entry.name)
            outcome = self._metrics.dropped.labels("refused")
        else:
            for image in batch:
                self._send([image])
            return
        self._allowance -= len(batch)
        self._queue.remove(batch)
        outcome.inc(len(batch))
