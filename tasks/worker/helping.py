"""The task of a worker with no job: it embeds one shard of another worker's job, and stores it."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache_limit import trim
from acclimate.tasks.errors import Problem, explain
from acclimate.tasks.jobs import backbones, queue, shards
from acclimate.tasks.jobs.shards import Shard
from acclimate.tasks.store.records import JobRow, WorkerRow
from acclimate.tasks.store.workspace import Workspace
from acclimate.tasks.worker import job_folder, training_process

POLL_SECONDS = 0.5
LINGER_SECONDS = 60
"""The encoders stay loaded for so long after a shard, since the job soon asks for its next images."""

log = logging.getLogger(__name__)


class Helper:
    def __init__(self, workspace: Workspace, me: WorkerRow, stopping: threading.Event) -> None:
        self._workspace, self._me, self._stopping = workspace, me, stopping
        self._lock, self._process, self._used_at = threading.Lock(), ExitStack(), 0.0
        self._loaded_for: tuple[str, int] | None = None
        """The job and the attempt whose encoders the process has."""

    def embed(self, job_id: str, attempt: int, shard: Shard) -> None:
        """Embed and store a shard, unless it is stored or the attempt is over. A failure never fails the job."""
        with self._workspace.transaction() as session:
            job = session.get(JobRow, job_id)
        if not job or (job.status, job.attempt) != ("running", attempt) or shards.stored(self._workspace, [shard.id]):
            return
        try:
            with self._lock:
                self._me.helps = job_id
                shards.store(self._workspace, shard, self._compute(job, shard))
                self._me.helps, self._used_at = None, time.monotonic()
        except Exception as error:
            log.warning("job=%s goes on without this worker. %s", job_id, explain(error).message)
            self.unload()
            self._pause(shard.seconds_allowed)

    def unload(self, after_seconds: float = 0) -> None:
        """End the process that holds the encoders, if it has been idle for `after_seconds`."""
        with self._lock:
            if time.monotonic() - self._used_at >= after_seconds:
                self._loaded_for = self._me.helps = None
                self._process.close()

    def _compute(self, job: JobRow, shard: Shard) -> Sequence[Path]:
        workspace = self._workspace
        if self._loaded_for != (job.id, job.attempt):
            self._start(job)
        images = [ImageRecord(each, each, workspace.storage.place(each)) for each in shard.images]
        job_folder.fetch_images(workspace, images, "a shard")
        deadline = time.monotonic() + workspace.allowances.stall_seconds
        try:
            self._pipe.send((shard.order, images))
            while not self._pipe.poll(POLL_SECONDS):
                if self._stopping.is_set() or time.monotonic() > deadline:
                    raise AcclimateError("crashed", "It is stopping, or its process hangs.")
            answer: Sequence[Path] | Problem = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise AcclimateError("crashed", "Its process ended.") from None
        if isinstance(answer, Problem):
            raise AcclimateError(answer.code, answer.message)
        return answer

    def _start(self, job: JobRow) -> None:
        log.info("job=%s gets help from this worker", job.id)
        workspace, stack = self._workspace, self._process
        stack.close()
        stack.callback(trim, workspace.cache, workspace.allowances.cache_bytes)
        folder = stack.enter_context(workspace.scratch_folder(f"{job.id}-"))
        job_folder.copy_in(workspace, backbones.weights_among(job.inputs), folder)
        arguments = workspace.cache_of(job.project_id), self._me.has_gpu
        _, self._pipe = stack.enter_context(
            training_process.running(training_process.embed, job.id, folder, *arguments)
        )
        self._loaded_for = job.id, job.attempt

    def _pause(self, seconds: float) -> None:
        """Wait, unless a job needs this worker. Otherwise a failing worker would use up tasks that others can do."""
        end = time.monotonic() + seconds
        while not self._stopping.is_set() and time.monotonic() < end:
            if queue.first(self._workspace, has_gpu=self._me.has_gpu):
                return
            time.sleep(POLL_SECONDS)
