"""A worker's answers to its job's process, which asks for features: see `core.contract.shards.Peers`."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from acclimate.core.contract.job import Job
from acclimate.core.contract.shards import SUFFIX, Handout, Order
from acclimate.core.files import written_aside
from acclimate.tasks.errors import Damaged
from acclimate.tasks.jobs import roster, shards
from acclimate.tasks.jobs.lifecycle import Attempt
from acclimate.tasks.store.records import JobRow, ShardRow

_ON_OFFER = 200
"""Shards at a time. It bounds each query, and is more than other workers do while this one does one."""
_FETCHED_AT_ONCE = 8


class Sharing:
    """Each call may be repeated after an outage."""

    def __init__(self, attempt: Attempt, job: Job, worker_id: str) -> None:
        self._attempt, self._workspace, self._worker_id = attempt, attempt.workspace, worker_id
        self._source = {image.sha256 for image in job.source.images}

    def open(self, order: Order, images: Sequence[str]) -> None:
        self._order, self._missing, self._total = order, dict.fromkeys(images), len(images)
        self._plan()

    def take(self) -> Handout | None:
        if not self._missing:
            return None
        offered = self._offer()
        stored = [shard for shard in offered if shard.files]
        if len(offered) < len(self._pending[:_ON_OFFER]) or not all(map(self._bring, stored[:_FETCHED_AT_ONCE])):
            self._plan()  # around a damaged one
        elif len(stored) <= _FETCHED_AT_ONCE and (unfinished := [shard for shard in offered if not shard.files]):
            unclaimed = (shard.id for shard in unfinished if not shard.worker_id)
            claimed = (each for each in unclaimed if shards.claim(self._workspace, each, self._worker_id))
            self._taken = next(claimed, unfinished[0].id)
            return Handout(shards.images_of(self._workspace, self._taken), self._done())
        return Handout((), self._done())

    def hand_in(self, files: Sequence[Path]) -> None:
        shards.hand_in(self._workspace, self._taken, self._order, files)
        with self._attempt.transaction(crashes=0):
            pass
        self._tick_off(self._taken, shards.images_of(self._workspace, self._taken))

    def _plan(self) -> None:
        with self._attempt.transaction() as session:
            job, needs_gpu = session.get_one(JobRow, self._attempt.job_id), self._order.needs_gpu
            self._cache = self._workspace.cache_of(job.project_id)
            free = roster.count_free(session, needs_gpu=needs_gpu)
        dataset_id = job.source_id if self._source.issuperset(self._missing) else job.target_id
        self._pending = shards.plan(self._workspace, dataset_id, self._order, self._missing)
        if (helpers := min(free, sum(not shard.files for shard in self._offer()) - 1)) > 0:
            self._workspace.broker.call_helpers(job.id, helpers, gpu=needs_gpu)

    def _offer(self) -> list[ShardRow]:
        return shards.offer(self._workspace, self._attempt.job_id, self._pending[:_ON_OFFER])

    def _bring(self, shard: ShardRow) -> bool:
        """Copy it into this machine's cache, and say whether it was whole."""
        assert shard.files
        images = shards.images_of(self._workspace, shard.id)
        try:
            for folder in self._order.folders:
                sha256 = shard.files[folder]
                with written_aside(self._cache / folder / f"{sha256}{SUFFIX}") as aside:
                    shutil.copyfile(self._workspace.storage.fetch(sha256), aside)
        except Damaged:
            shards.discard(self._workspace, shard.id)
            return False
        self._tick_off(shard.id, images)
        return True

    def _tick_off(self, shard_id: str, images: Sequence[str]) -> None:
        if images:  # or another job has discarded it, which `take` then notices
            self._pending.remove(shard_id)
        for sha256 in images:
            self._missing.pop(sha256, None)

    def _done(self) -> float:
        return 1 - len(self._missing) / self._total
