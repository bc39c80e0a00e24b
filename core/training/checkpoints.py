"""When and where a job saves its work, so that it can go on after a crash."""

import hashlib
import io
import time
from pathlib import Path
from typing import Any

import torch

from acclimate.core.features.cache_seal import read_sealed, write_sealed

INTERVAL_SECONDS = 15
MOST_AT_RISK = 0.25
"""The share of its work that a young job may lose, so it saves more often in its first minute."""
MOST_OF_THE_TIME = 0.05
"""The share of its time that a job may spend on saving. A large model is saved less often."""


class Checkpoints:
    """Save and load named states. A file in `saved` is whole, and the caller may take it away at any time."""

    def __init__(self, restored: Path | None = None, saved: Path | None = None) -> None:
        """Load from `restored`, with each name's latest file, and save to `saved`. With no folders, nothing is kept."""
        self._restored, self._saved = restored, saved
        self._began = self._next = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def load(self, name: str) -> dict[str, Any] | None:
        """Return the saved state, or None if it is missing or damaged, so that its work is done again."""
        if self._restored is None or (content := read_sealed(self._restored / _file_name(name))) is None:
            return None
        return dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))

    def save(self, name: str, state: dict[str, Any]) -> None:
        start = time.monotonic()
        if self._saved:
            torch.save(state, content := io.BytesIO())  # torch's own error for a full disk does not name the cause
            write_sealed(self._saved / _file_name(name), content.getbuffer())
        interval = min(INTERVAL_SECONDS, MOST_AT_RISK * (start - self._began))
        self._next = start + max(interval, (time.monotonic() - start) / MOST_OF_THE_TIME)


def _file_name(name: str) -> str:
    return f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.pt"
