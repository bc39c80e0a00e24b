"""Keeps the served model the same as the app's live version."""

import logging
import time

from acclimate.app.serving.live_files import LiveFiles
from acclimate.app.serving.metrics import Metrics
from acclimate.app.serving.slot import Slot
from acclimate.app.serving.upstream import AppFailure, Upstream, Version

POLL_SECONDS = 3.0
REFUSAL_SECONDS = 600
"""A refused version is fetched again after this long, since the fault may have been the network's or the disk's."""
_log = logging.getLogger(__name__)


class Follower:
    def __init__(self, slot: Slot, upstream: Upstream, files: LiveFiles, metrics: Metrics) -> None:
        self._slot, self._upstream, self._files, self._metrics = slot, upstream, files, metrics
        self._refused_at: dict[Version, float] = {}

    def step(self) -> None:
        """Serve the live version if it is new. While none is live, the present model goes on."""
        version = self._upstream.live()
        if version is None or version == self._files.version:
            return
        if version in self._refused_at and time.monotonic() < self._refused_at[version] + REFUSAL_SECONDS:
            return
        try:
            self._files.delete_all_but(self._slot.served)
            served = self._files.fetch(version)
        except AppFailure:
            raise
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            if version not in self._refused_at:
                _log.warning("Version %d is refused, and the present model goes on: %s", version.number, error)
            self._refused_at[version] = time.monotonic()
            self._metrics.refused_versions.inc()
            return
        if served:
            self._slot.swap(served)
            _log.info("Serving version %d on %s", version.number, served.model.provider)
            self._files.delete_all_but(served)
