"""Holds the model that is served, and replaces it without failing a request."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from acclimate.core.inference.drift import Monitor
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.explaining import Explainer


class Served:
    """One running model, with all that must be replaced together with it."""

    def __init__(self, file: Path, number: int | None = None) -> None:
        """Load the model. `number` is that of the app's version, or None for the file on the command line."""
        self.file, self.number = file, number
        self.engine = Engine(file).__enter__()
        self.model = self.engine.model
        self.version = self.model.version  # It reads the file, which no prediction should depend on.
        self.monitor = Monitor(self.model)
        self.requests = 0

    @cached_property
    def explainer(self) -> Explainer:
        """Open the explainer for heat maps. That waits until first use, since it holds a second copy of the model."""
        return Explainer(self.file, threads=1)

    def close(self) -> None:
        self.engine.__exit__()


class Slot:
    def __init__(self, served: Served) -> None:
        self.served = served
        self._changed = threading.Condition()

    @contextmanager
    def borrow(self) -> Iterator[Served]:
        """Yield the present model, which stays open until the block ends."""
        with self._changed:
            served = self.served
            served.requests += 1
        try:
            yield served
        finally:
            with self._changed:
                served.requests -= 1
                self._changed.notify_all()

    def swap(self, new: Served) -> None:
        """Give new requests the new model, wait for those that have the old one, and close it."""
        with self._changed:
            old, self.served = self.served, new
            self._changed.wait_for(lambda: not old.requests)
        old.close()
