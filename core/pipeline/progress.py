"""One fraction for a whole job, from stages whose lengths are only estimated."""

import time
from collections.abc import Callable

from acclimate.core.contract.job import Epoch, Listener, Progress
from acclimate.core.training.loop import Step

SMALLEST_NEWS = 0.002
LONGEST_SILENCE = 2
"""Seconds. Any progress is told after that long, so that a slow job does not pass for a hung one."""


class Tracker:
    """Turn each stage's progress, from 0 to 1, into the job's, and keep its epochs. Plan every stage first."""

    def __init__(self, listener: Listener, device: str, score: Callable[[Step], None]) -> None:
        """Start tracking. `score` may add figures to an epoch before the listener gets it."""
        self._listener, self.device, self._score = listener, device, score
        self._seconds: dict[str, float] = {}
        self.epochs: list[Epoch] = []
        self._tell(Progress(stage="Loading the pretrained network", fraction=0, device=device))

    def plan(self, stage: str, seconds: float) -> None:
        self._seconds[stage] = self._seconds.get(stage, 0) + seconds

    def drop_plan(self) -> None:
        """Forget the planned stages. The fraction then waits until a new plan has caught up with it."""
        self._seconds.clear()

    def advance(self, stage: str, share: float) -> None:
        seconds, at = list(self._seconds.values()), list(self._seconds).index(stage)
        fraction = min(1.0, max(self._last.fraction, (sum(seconds[:at]) + share * seconds[at]) / sum(seconds)))
        if stage != self._last.stage or fraction - self._last.fraction >= SMALLEST_NEWS or share == 1:
            self._tell(Progress(stage=stage, fraction=fraction, device=self.device))
        self.keep_alive()

    def keep_alive(self) -> None:
        """Repeat the last progress after a silence, during uncounted work such as a pass between two steps."""
        if time.monotonic() - self._told_at > LONGEST_SILENCE:
            self._tell(self._last)

    def step(self, stage: str, step: Step) -> None:
        self.advance(stage, step.progress)
        if step.epoch:
            self._score(step)
            self.epochs.append(step.epoch)
            self._listener(step.epoch)

    def _tell(self, progress: Progress) -> None:
        self._last, self._told_at = progress, time.monotonic()
        self._listener(progress)
