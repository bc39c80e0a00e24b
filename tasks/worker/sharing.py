"""A job's side of shared embedding: it sends a Celery task for each shard, and takes in what those store.

The tasks go out from the first shard on, while the job's own process works back from the last. So the job never waits
for a message or for another worker.
"""

import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from acclimate.core.contract.job import Job
from acclimate.core.contract.shards import Order, Peers
from acclimate.tasks.jobs import roster, shards
from acclimate.tasks.jobs.lifecycle import Attempt
from acclimate.tasks.jobs.shards import Shard
from acclimate.tasks.store.records import JobRow

TASKS_PER_WORKER = 4
"""So many are out at a time. That keeps a worker busy between two looks, and the broker's queue short."""


class Sharing(Peers):
    """Shares a job's embedding with other workers. Each call may be repeated after an outage."""

    def __init__(self, attempt: Attempt, job: Job, row: JobRow, on_shard: Callable[[], None] = lambda: None) -> None:
        """`on_shard` is called before each of the many shards of earlier jobs, and may raise to stop the rest."""
        self._attempt, self._workspace, self._row, self._on_shard = attempt, attempt.workspace, row, on_shard
        self._source = {image.sha256 for image in job.source.images}
        self._cache = attempt.workspace.cache_of(row.project_id)
        self._left: dict[int, Shard] = {}
        self._lost_at: dict[int, float] = {}
        """For each shard that was sent, when its task counts as lost."""
        self._arrived: set[int] = set()

    def spread(self, order: Order, images: Sequence[str]) -> list[Sequence[str]]:
        dataset_id, missing = self._row.source_id if self._source.issuperset(images) else self._row.target_id, {*images}
        for row in shards.stored_for(self._workspace, dataset_id, order):
            self._on_shard()
            if not missing.isdisjoint(row.images) and shards.bring(self._workspace, row, order.folders, self._cache):
                missing.difference_update(row.images)
        cuts = order.cut([sha256 for sha256 in images if sha256 in missing])
        self._left = {number: Shard(dataset_id=dataset_id, order=order, images=cut) for number, cut in enumerate(cuts)}
        self._lost_at, self._arrived = {}, set()
        return cuts

    def arrived(self) -> set[int]:
        self.look()
        arrived, self._arrived = self._arrived, set()
        return arrived

    def store(self, number: int, files: Sequence[Path]) -> None:
        with self._attempt.transaction(crashes=0):
            pass
        if number in self._left:
            shards.store(self._workspace, self._left[number], files)
            del self._left[number]

    def look(self) -> None:
        """Copy the shards that other workers have stored into the cache, and send the next tasks."""
        if not self._left:
            return
        sent = {self._left[number].id: number for number in self._lost_at.keys() & self._left.keys()}
        for row in shards.stored(self._workspace, sent):
            if shards.bring(self._workspace, row, self._left[sent[row.id]].order.folders, self._cache):
                del self._left[sent[row.id]]
                self._arrived.add(sent[row.id])
        self._send()

    def _send(self) -> None:
        """Send the next tasks. While a GPU worker is free, CPU workers get none, as they would only delay the end."""
        with self._workspace.transaction() as session:
            gpus, workers = (roster.count_free(session, needs_gpu=needs_gpu) for needs_gpu in (True, False))
        count = min(TASKS_PER_WORKER * (gpus or workers), len(self._left) - 1)  # the job itself is at the last
        for number, shard in islice(self._left.items(), max(0, count)):
            if (gpus or not shard.order.needs_gpu) and self._lost_at.get(number, 0) < time.monotonic():
                self._lost_at[number] = time.monotonic() + TASKS_PER_WORKER * shard.seconds_allowed
                self._workspace.broker.send_shard(self._row.id, self._attempt.number, shard, gpu=gpus > 0)
