"""What a worker with no job does: it embeds shards of another worker's."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from acclimate.core.contract.shards import Order
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache_limit import cache_in_use
from acclimate.tasks.errors import Problem, explain
from acclimate.tasks.jobs import backbones, queue, shards
from acclimate.tasks.store.records import JobRow, ShardRow, WorkerRow
from acclimate.tasks.store.workspace import Workspace
from acclimate.tasks.worker import job_folder, training_process

POLL_SECONDS = 0.2
LINGER_SECONDS = 3
"""A job soon asks for its next images, and loading the encoder again would take longer."""
DECLINED_SECONDS = 60
"""After a failure, features of that kind are left to others for so long."""

log = logging.getLogger(__name__)


class Helper:
    def __init__(self, workspace: Workspace, me: WorkerRow, stopping: threading.Event) -> None:
        self._workspace, self._me, self._stopping = workspace, me, stopping
        self._failed_at: dict[str, float] = {}

    def first_offered(self, job_id: str | None = None) -> ShardRow | None:
        declined = [key for key, at in self._failed_at.copy().items() if time.monotonic() - at < DECLINED_SECONDS]
        return shards.first_offered(self._workspace, self._me, job_id, declined)

    def help(self, job_id: str) -> None:
        """Return once nothing is on offer, or a job waits for a worker. A failure here never fails the job."""
        workspace = self._workspace
        if self._is_called_away() or not (first := self.first_offered(job_id)):
            return
        log.info("job=%s gets help from this worker", job_id)
        key = first.key
        try:
            with (
                cache_in_use(workspace.cache, workspace.allowances.cache_bytes),
                workspace.scratch_folder(f"{job_id}-") as folder,
            ):
                with workspace.transaction() as session:
                    job = session.get_one(JobRow, job_id)
                job_folder.copy_in(workspace, backbones.weights_among(job.inputs), folder)
                cache = workspace.cache_of(job.project_id)
                with training_process.running(training_process.embed, job_id, folder, cache) as (_, pipe):
                    for shard in self._offers(job_id):
                        key = shard.key
                        self._embed(shard, pipe)
        except Exception as error:
            self._failed_at[key] = time.monotonic()
            log.warning("job=%s goes on without this worker. %s", job_id, explain(error).message)
            with suppress(AcclimateError):
                shards.give_back(workspace, self._me.id)

    def _is_called_away(self) -> bool:
        return self._stopping.is_set() or queue.first(self._workspace, has_gpu=self._me.has_gpu) is not None

    def _offers(self, job_id: str) -> Iterator[ShardRow]:
        last = time.monotonic()
        while not self._is_called_away() and time.monotonic() - last < LINGER_SECONDS:
            if shard := self.first_offered(job_id):
                yield shard
                last = time.monotonic()
            else:
                time.sleep(POLL_SECONDS)

    def _embed(self, shard: ShardRow, pipe: Connection) -> None:
        workspace = self._workspace
        self._ask(pipe, shard.order, [])  # so that it holds no claim while the encoder loads
        if shards.claim(workspace, shard.id, self._me.id):
            images = [
                ImageRecord(each, each, workspace.storage.place(each)) for each in shards.images_of(workspace, shard.id)
            ]
            job_folder.fetch_images(workspace, images, "a shard")
            shards.hand_in(workspace, shard.id, shard.order, self._ask(pipe, shard.order, images))

    def _ask(self, pipe: Connection, order: Order, images: list[ImageRecord]) -> Sequence[Path]:
        deadline = time.monotonic() + self._workspace.allowances.stall_seconds
        try:
            pipe.send((order, images))
            while not pipe.poll(POLL_SECONDS):
                if self._stopping.is_set() or time.monotonic() > deadline:
                    raise AcclimateError("crashed", "It is stopping, or its process hangs.")
            answer: Sequence[Path] | Problem = pipe.recv()
        except (EOFError, ConnectionError):
            raise AcclimateError("crashed", "Its process ended.") from None
        if isinstance(answer, Problem):
            raise AcclimateError(answer.code, answer.message)
        return answer
