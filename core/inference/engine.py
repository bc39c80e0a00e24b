"""Keeps a device busy with images that come one by one, from any thread."""

import os
import queue
import threading
from concurrent.futures import Future
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acclimate.core.inference.model import CUDA, Model, Scores, offers_cuda

_GPU_BATCH = 32


_Order = tuple[NDArray[np.uint8], Future[Scores]]


class Engine:
    """Run a model on the images that are submitted to it.

    On a GPU, waiting images form a batch. On a CPU each core takes one image, which then stays in its cache.
    """

    def __init__(self, file: Path, *, cuda: bool = True) -> None:
        self.model = Model(file, cuda=cuda and offers_cuda(), threads=1)
        self._batch, lanes = (_GPU_BATCH, 1) if self.model.provider == CUDA else (1, os.cpu_count() or 1)
        self.queue_length = 2 * self._batch * lanes
        """How many images should wait, so that it never idles."""
        self._waiting: queue.SimpleQueue[_Order | None] = queue.SimpleQueue()
        self._lanes = [threading.Thread(target=self._work, daemon=True) for _ in range(lanes)]

    def __enter__(self) -> Self:
        for lane in self._lanes:
            lane.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        for lane in self._lanes:
            lane.join()

    def submit(self, pixels: NDArray[np.uint8]) -> Future[Scores]:
        """Queue one RGB image `[H, W, 3]`, and return the future of its outputs."""
        future: Future[Scores] = Future()
        self._waiting.put((pixels, future))
        return future

    def _work(self) -> None:
        while True:
            taken = [self._waiting.get()]
            with suppress(queue.Empty):
                while len(taken) < self._batch:
                    taken.append(self._waiting.get_nowait())
            orders = [order for order in taken if order and order[1].set_running_or_notify_cancel()]
            for _, alike in groupby(orders, key=lambda order: order[0].shape):
                self._run(list(alike))
            if None in taken:
                self._waiting.put(None)  # for the next lane
                return

    def _run(self, orders: list[_Order]) -> None:
        try:
            scores = self.model.run(np.stack([pixels for pixels, _ in orders]))
        except Exception as error:
            for _, future in orders:
                future.set_exception(error)
        else:
            for at, (_, future) in enumerate(orders):
                future.set_result({name: values[at] for name, values in scores.items()})
